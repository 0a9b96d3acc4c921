#include "qwenrt/common.h"

namespace qwenrt {

std::string_view version() { return QWENRT_VERSION; }

}  // namespace qwenrt

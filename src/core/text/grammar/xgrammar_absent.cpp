#include "core/base/fail.h"
#include "core/text/grammar/xgrammar_bridge.h"

namespace qwenrt::grammar {

RuleCompiler make_rule_compiler(const std::vector<std::string>& /*tokens*/) {
    fail(ErrorCode::unsupported,
         "this qwenrt was built without xgrammar, which schemas, grammars and forced tool calls need; build it with "
         "tools/dev, or run tools/build-xgrammar FOLDER and configure with -DQWENRT_XGRAMMAR=FOLDER");
}

}  // namespace qwenrt::grammar

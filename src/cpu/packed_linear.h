#pragma once

#include <memory>

#include "core/backend/host_weights.h"
#include "core/base/platform/pages.h"
#include "cpu/thread_pool.h"

namespace qwenrt::cpu {

std::unique_ptr<HostLinear> pack_linear(const LinearSource& source, PageArena& arena, ThreadPool& pool);

}  // namespace qwenrt::cpu

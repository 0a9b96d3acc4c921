#pragma once

#include <span>

#include "core/hub/cache.h"
#include "core/hub/remote.h"

namespace qwenrt::hub {

// Fetches the headers of the large files that the cache lacks, if any, and shows the caller a model made of them and
// of the other files. `entry` is the GGUF file to open, or empty for a folder.
void offer_preview(std::span<const RemoteFile> files, const std::string& entry, Remote& remote, const Cache& cache,
                   const Caller& caller);

}  // namespace qwenrt::hub

// What failed downloads leave in place of a model's file.
#pragma once

#include <cstdint>

#include "core/formats/stored_tensor.h"

namespace qwenrt {

// Throws bad_file for a Git LFS pointer or a web page, and says which it is.
void reject_placeholder(const File& file);

// A downloader that reserves the whole file leaves zeros where it did not get to.
bool is_blank(const StoredTensor& tensor);

[[noreturn]] void fail_cut_short(const File& file, std::uint64_t expected_bytes);

}  // namespace qwenrt

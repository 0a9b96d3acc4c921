// What the targets share.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "support/temp_folder.h"

namespace qwenrt::fuzz {

// These abort when a promise of the product is broken.
void expect(bool holds, std::string_view promise);
void expect_utf8(std::string_view text);

// Removes from `text` all up to and including `separator`, and returns what came before it.
std::string_view take_until(std::string_view& text, std::string_view separator);

// Bytes that are small, finite weights in every tensor type.
std::string filler(std::size_t bytes);

// Each file of `bundle` opens with a line "=== NAME". A safetensors file's is "=== NAME SIZE", and then come its header
// on one line and the start of its SIZE bytes of data.
void write_bundle(std::string_view bundle, const test::TempFolder& folder);

}  // namespace qwenrt::fuzz

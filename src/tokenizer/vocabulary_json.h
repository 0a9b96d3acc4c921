// A JSON tree of Qwen's vocabulary and merges would take ten times the file's size, so they never enter one.
#pragma once

#include <filesystem>

#include "core/base/json_tree.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {

// Streams tokenizer.json's model.vocab and model.merges into `parts`, and returns the rest of the file.
JsonTree stream_tokenizer_json(const std::filesystem::path& path, TokenizerParts& parts);

void stream_vocab_json(const std::filesystem::path& path, TokenizerParts& parts);

}  // namespace qwenrt

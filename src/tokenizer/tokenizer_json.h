// Reading a Hugging Face tokenizer.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {

// tokenizer.json, with the vocabulary not yet finished. Throws unsupported for a setting that would change the ids.
// One that was converted from sentencepiece takes its pieces from the tokenizer.model beside it.
TokenizerParts read_tokenizer_json(const std::filesystem::path& path);

// One entry of "added_tokens", or of tokenizer_config.json's "added_tokens_decoder".
void read_added_token(std::int64_t id, const nlohmann::json& entry, TokenizerParts& parts);

// Replaces nlohmann's comparison, which copies the text although it is noexcept.
bool operator==(const nlohmann::json& value, const char* text);

}  // namespace qwenrt

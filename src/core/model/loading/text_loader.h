// Finds a model's tokenizer and chat template.
#pragma once

#include "core/formats/checkpoint.h"
#include "tokenizer/text_model.h"

namespace qwenrt {

// Moves a GGUF vocabulary out of the checkpoint's settings.
TextModel take_text_model(Checkpoint& checkpoint);

// Needs no weights, and of a sharded GGUF only the first file.
TextModel read_text_model(const std::filesystem::path& path);

// Fine-tunes add tokens, such as one for padding, without rows for them. Throws bad_file where so many lack a row that
// the tokenizer must be another model's.
void check_token_count(const Tokenizer& tokenizer, int rows, const std::string& model);

}  // namespace qwenrt

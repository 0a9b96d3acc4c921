// Finds a model's tokenizer and chat template.
#pragma once

#include "core/formats/checkpoint.h"
#include "tokenizer/text_model.h"

namespace qwenrt {

// Moves a GGUF vocabulary out of the checkpoint's settings. With a `template_file`, the model's own is not read.
TextModel take_text_model(Checkpoint& checkpoint, const std::filesystem::path& template_file = {});

// Needs no weights, and of a sharded GGUF only the first file.
TextModel read_text_model(const std::filesystem::path& path, const std::filesystem::path& template_file = {});

// Fine-tunes add tokens, such as one for padding, without rows for them. Throws bad_file where so many lack a row that
// the tokenizer must be another model's.
void check_token_count(const Tokenizer& tokenizer, int rows, const std::string& model);

}  // namespace qwenrt

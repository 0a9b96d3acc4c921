// The tokenizers in data/, in each form that a checkpoint can hold them.
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "qwenrt/error.h"
#include "tokenizer/text_model.h"

namespace qwenrt::test {

using Files = std::map<std::string, std::string>;  // contents by name

inline const std::string bos_text = "<｜begin▁of▁sentence｜>";
inline const std::string eos_text = "<｜end▁of▁sentence｜>";

std::string fixture_text(const std::string& name);
nlohmann::json fixture_json(const std::string& name);

// `pre` is qwen2, smollm, llama-bpe or hunyuan-dense.
Files with_tokenizer_json(const std::string& pre, Files others = {});
Files qwen_vocab_and_merges();
GgufVocabulary as_gguf(const std::string& pre);

TextModel load_files(const Files& files);
// The qwen2 vocabulary with this template.
TextModel model_with(const std::string& chat_template, bool add_bos = false);
// qwen2.json with the JSON text `value` at `pointer`.
Tokenizer load_changed(const std::string& pointer, const std::string& value);

std::string repeated(std::string_view text, int times);

// The message of the Error with this code that `action` throws, or else what happened instead.
std::string failure(ErrorCode code, const std::function<void()>& action);

}  // namespace qwenrt::test

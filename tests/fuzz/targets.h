// The fuzz targets. Each returns if its input was accepted to the end, and throws the product's own error if it was
// refused. Anything else is a finding.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace qwenrt::fuzz {

// A GGUF header. The tensors' data is supplied.
void gguf(std::string_view input);
// The files of a model's folder, as write_bundle() takes them.
void safetensors(std::string_view input);
// A line that names a tiny model, and then an adapter for it, in either of those two forms.
void adapter(std::string_view input);
// A tokenizer's files, likewise, and the text to encode as one more.
void tokenizer(std::string_view input);
// A chat template.
void jinja(std::string_view input);
// What a model writes, with tools on offer.
void reply(std::string_view input);
// What a client sends on one connection. A byte 0xFF stands for 4,000 more of the one before, to bring the limits
// within reach, and a last byte 0x04 closes the sending half.
void server(std::string_view input);
// A file for --each, read in every format, and as a journal.
void document(std::string_view input);
// A line with "schema", "tool", "xml-tool", "gbnf" or "regex", and then its text.
void grammar(std::string_view input);
// A line with "model" or "request", and then a line for each named option: its name, a space and its value.
void options(std::string_view input);

// Runs the target that the variable QWENRT_FUZZ_TARGET names. Returns the message of a refusal.
std::optional<std::string> run_target(std::string_view input);

}  // namespace qwenrt::fuzz

#include "core/model/text_side.h"

#include <limits>

#include "core/formats/gguf.h"
#include "core/formats/text_file.h"

namespace qwenrt {
namespace {

std::optional<Token> read_token(const Settings& metadata, const std::string& name) {
    // Writers mark "none" with -1, signed or not.
    const std::string key = "tokenizer.ggml." + name + "_token_id";
    const auto id = metadata.number(key, -1, UINT32_MAX);
    if (id == -1 || id == UINT32_MAX) return std::nullopt;
    return metadata.integer(key, 0, std::numeric_limits<Token>::max());
}

TextModel take_from_gguf(Settings& metadata, const std::optional<OllamaModel>& ollama) {
    return load_text_model(GgufVocabulary{
        .source = metadata.source(),
        .model = metadata.required_word("tokenizer.ggml.model"),
        .pre = metadata.word("tokenizer.ggml.pre").value_or(""),
        .tokens = metadata.take_texts("tokenizer.ggml.tokens"),
        .token_types = metadata.integers("tokenizer.ggml.token_type"),
        .merges = metadata.take_texts("tokenizer.ggml.merges"),
        .scores = metadata.floats("tokenizer.ggml.scores"),
        .add_bos = metadata.flag("tokenizer.ggml.add_bos_token"),
        .add_space_prefix = metadata.flag("tokenizer.ggml.add_space_prefix"),
        .remove_extra_whitespaces = metadata.flag("tokenizer.ggml.remove_extra_whitespaces"),
        .bos = read_token(metadata, "bos"),
        .eos = read_token(metadata, "eos"),
        .eot = read_token(metadata, "eot"),
        .eom = read_token(metadata, "eom"),
        .chat_template = metadata.text("tokenizer.chat_template"),
        .tool_template = metadata.text("tokenizer.chat_template.tool_use"),
        .default_system =
            ollama && !ollama->system.empty() ? std::optional(read_text_file(ollama->system)) : std::nullopt,
    });
}

}  // namespace

TextModel take_text_model(Checkpoint& checkpoint) {
    const Location& location = checkpoint.location;
    return location.format == Format::gguf ? take_from_gguf(checkpoint.settings, location.ollama)
                                           : load_text_model(location.folder);
}

TextModel read_text_model(const std::filesystem::path& path) {
    const Location location = locate_model(path);
    if (location.format != Format::gguf) return load_text_model(location.folder);
    Gguf gguf = read_gguf_file(first_gguf_shard(location.file));
    return take_from_gguf(gguf.metadata, location.ollama);
}

}  // namespace qwenrt

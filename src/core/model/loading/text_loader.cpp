#include "core/model/loading/text_loader.h"

#include <limits>

#include "core/base/ascii.h"
#include "core/base/fail.h"
#include "core/formats/gguf.h"
#include "core/formats/go_template.h"
#include "core/formats/pooling.h"
#include "core/formats/text_file.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/jinja/render.h"

namespace qwenrt {
namespace {

std::optional<Token> read_token(const Settings& metadata, const std::string& name) {
    // Writers mark "none" with -1, signed or not.
    const std::string key = "tokenizer.ggml." + name + "_token_id";
    const auto id = metadata.number(key, -1, UINT32_MAX);
    if (id == -1 || id == UINT32_MAX) return std::nullopt;
    return metadata.integer(key, 0, std::numeric_limits<Token>::max());
}

// Files from before the key have none, or "default". Qwen's rules have never changed.
std::string read_pre(const Settings& metadata, const std::string& architecture) {
    const std::string pre = metadata.word("tokenizer.ggml.pre").value_or("");
    return (pre.empty() || pre == "default") && architecture.starts_with("qwen") ? "qwen2" : pre;
}

// Returns warnings.
std::vector<std::string> apply_ollama_layers(const OllamaModel& ollama, GgufVocabulary& vocabulary,
                                             bool with_template) {
    if (!ollama.system.empty()) vocabulary.default_system = read_text_file(ollama.system);
    if (!with_template || ollama.go_template.empty()) return {};
    const std::string source = read_text_file(ollama.go_template);
    // Ollama's stand-in for a model whose prompts it makes in another way.
    const bool is_placeholder = source == "{{ .Prompt }}" && vocabulary.chat_template;
    if (auto jinja = is_placeholder ? std::nullopt : go_template_as_jinja(source)) {
        vocabulary.chat_template = std::move(jinja);
        vocabulary.tool_template.reset();
        return {};
    }
    return {fmt::format("Ollama's Go template for {} is not used; chat follows the GGUF file's own", ollama.name)};
}

TextModel take_from_gguf(Settings& metadata, const std::optional<OllamaModel>& ollama, bool with_template) {
    const std::string architecture = metadata.word("general.architecture").value_or("");
    GgufVocabulary vocabulary{
        .source = metadata.source(),
        .model = metadata.required_word("tokenizer.ggml.model"),
        .pre = read_pre(metadata, architecture),
        .tokens = metadata.take_texts("tokenizer.ggml.tokens"),
        .token_types = metadata.integers("tokenizer.ggml.token_type"),
        .merges = metadata.take_texts("tokenizer.ggml.merges"),
        .scores = metadata.floats("tokenizer.ggml.scores"),
        .add_bos = metadata.flag("tokenizer.ggml.add_bos_token"),
        .add_eos = metadata.flag("tokenizer.ggml.add_eos_token"),
        .add_space_prefix = metadata.flag("tokenizer.ggml.add_space_prefix"),
        .remove_extra_whitespaces = metadata.flag("tokenizer.ggml.remove_extra_whitespaces"),
        .bos = read_token(metadata, "bos"),
        .eos = read_token(metadata, "eos"),
        .eot = read_token(metadata, "eot"),
        .eom = read_token(metadata, "eom"),
        .chat_template = metadata.text("tokenizer.chat_template"),
        .tool_template = metadata.text("tokenizer.chat_template.tool_use"),
        .purpose = read_gguf_pooling(metadata).purpose(),
    };
    const auto warnings = ollama ? apply_ollama_layers(*ollama, vocabulary, with_template) : std::vector<std::string>();
    TextModel text = load_text_model(vocabulary);
    text.warnings = warnings;
    return text;
}

ChatTemplate with_template_from(const std::filesystem::path& file, ChatTemplate::Impl chat) {
    chat.file = file.string();
    chat.text = read_text_file(file);
    chat.text_with_tools.reset();
    // JSON is a valid template too, which would make the whole file the prompt.
    if (trim_start(*chat.text).starts_with('{') && chat.text->find(R"("chat_template":)") != std::string::npos) {
        fail(ErrorCode::chat_template, "{} is JSON; save the text of its chat_template in a file, and give that",
             chat.name());
    }
    jinja::check_syntax(*chat.text, chat.name());
    // Such as a README, or a template for Ollama.
    if (chat.text->find("messages") == std::string::npos) {
        fail(ErrorCode::chat_template,
             "{} never reads `messages`; give a Jinja template, such as a model's chat_template.jinja", chat.name());
    }
    return ChatTemplate(std::make_shared<const ChatTemplate::Impl>(std::move(chat)));
}

// A folder needs no `metadata`.
TextModel take_text(const Location& location, Settings* metadata, const std::filesystem::path& template_file) {
    const bool own_template = template_file.empty();
    TextModel text = location.format == Format::gguf ? take_from_gguf(*metadata, location.ollama, own_template)
                                                     : load_text_model(location.folder, own_template);
    if (!own_template) text.chat_template = with_template_from(template_file, text.chat_template.impl());
    return text;
}

}  // namespace

TextModel take_text_model(Checkpoint& checkpoint, const std::filesystem::path& template_file) {
    return take_text(checkpoint.location, &checkpoint.settings, template_file);
}

void check_token_count(const Tokenizer& tokenizer, int rows, const std::string& model) {
    constexpr int most_without_rows = 1024;
    if (tokenizer.size() - rows <= most_without_rows) return;
    fail(ErrorCode::bad_file,
         "{}: the tokenizer has {} tokens, but the weights have rows for only {}; use the model's own", model,
         tokenizer.size(), rows);
}

TextModel read_text_model(const std::filesystem::path& path, const std::filesystem::path& template_file) {
    const Location location = locate_model(path);
    if (location.format != Format::gguf) return take_text(location, nullptr, template_file);
    Gguf gguf = read_gguf_file(first_gguf_shard(location.file));
    return take_text(location, &gguf.metadata, template_file);
}

}  // namespace qwenrt

// Conversations, and the template that turns one into a prompt.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

struct ToolCall {
    std::string name;
    std::string arguments;  ///< A JSON object. In a message, other text goes to the template as a string.
};

struct Message {
    std::string role;  ///< "system", "user", "assistant" or "tool".
    std::string content;
    std::vector<ToolCall> tool_calls = {};
    /// What the assistant thought first. Qwen3's template shows it to the model until the next user message.
    std::string reasoning = {};
};

struct ChatOptions {
    /// End the prompt with the opening of the assistant's turn.
    bool add_generation_prompt = true;
    /// The template's `enable_thinking` variable; undefined there when empty.
    std::optional<bool> enable_thinking = {};
    /// One JSON function description for each tool that the model may call.
    std::vector<std::string> tools = {};
    /// End the prompt inside the last message, for the model to go on with it. This overrides `add_generation_prompt`.
    bool continue_final_message = false;
    /// More variables for the template, as a JSON object. A control token in its strings stays text. The options here
    /// override it, and it may not set `messages`, `tools`, `add_generation_prompt` or a token such as `eos_token`.
    std::optional<std::string> variables = {};
    /// The variable of that name, unless the template rejects this word: each has its own.
    std::optional<std::string> reasoning_effort = {};
};

/// A model's own Jinja template. Immutable, cheap to copy, and safe to use from several threads.
class QWENRT_API ChatTemplate {
public:
    struct Impl;
    explicit ChatTemplate(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

    /// Reads a model's template and tokenizer without its weights. `file` is as ModelOptions::chat_template_file.
    static ChatTemplate load(const std::filesystem::path& model, const std::filesystem::path& file = {});

    /// The prompt as text. Throws chat_template if the model has no template, or one beyond our subset, and
    /// unsupported if it would leave out the tools.
    [[nodiscard]] std::string render(const std::vector<Message>& messages, const ChatOptions& options = {}) const;
    /// The prompt as tokens. A control token typed in a message stays text.
    [[nodiscard]] std::vector<Token> encode(const std::vector<Message>& messages,
                                            const ChatOptions& options = {}) const;
    /// Whether the template shows the model its tools, and has it call them in <tool_call> blocks, as JSON or XML.
    /// Of `options`, only the template's variables count.
    [[nodiscard]] bool supports_tools(const ChatOptions& options = {}) const;

    [[nodiscard]] const Impl& impl() const { return *impl_; }

private:
    std::shared_ptr<const Impl> impl_;
};

}  // namespace qwenrt

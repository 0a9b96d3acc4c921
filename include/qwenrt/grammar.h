// Structured output: answers that keep to a JSON schema, a grammar or a regular expression, and valid tool calls.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "qwenrt/chat.h"
#include "qwenrt/common.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {

/// At most one of `json_schema`, `gbnf` and `regex` describes the answer. With `tools`, calls may take its place.
struct GrammarOptions {
    /// For any JSON object, this is {"type": "object"}.
    std::optional<std::string> json_schema = {};
    /// A grammar in llama.cpp's notation, which starts at the rule `root`.
    std::optional<std::string> gbnf = {};
    /// Matches the whole answer.
    std::optional<std::string> regex = {};

    /// As in ChatOptions. A call's arguments meet the tool's parameters if it has "strict": true, or if a call is
    /// required.
    std::vector<std::string> tools = {};
    /// Allow only calls, and no answer.
    bool require_tool_call = false;
    /// Allow only calls of this tool.
    std::string tool_name = {};
    /// Allow more than one call.
    bool parallel_tool_calls = true;

    /// For requests of several users. Only those with the same salt share compiled grammars.
    std::optional<std::string> cache_salt = {};
    /// Called often while the grammar compiles, with the processor time so far, and never for one that is cached. It
    /// may wait, or throw to end the work.
    std::function<void(double seconds)> on_progress = {};
};

/// What an answer may be, for one vocabulary. Immutable, cheap to copy, and safe to use from several threads.
class QWENRT_API Grammar {
public:
    struct Impl;
    explicit Grammar(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

    /// Works on the calling thread, for at most about 5 s; the tokenizer keeps recent results. Throws unsupported for a
    /// keyword that cannot be enforced and in a build without xgrammar, and invalid_argument for what is malformed or
    /// too large. Tools need the form below.
    static Grammar compile(const Tokenizer& tokenizer, const GrammarOptions& options);
    /// The same for the template's tokenizer, with calls in the form that the template teaches.
    static Grammar compile(const ChatTemplate& chat, const GrammarOptions& options);

    [[nodiscard]] const Impl& impl() const { return *impl_; }

private:
    std::shared_ptr<const Impl> impl_;
};

}  // namespace qwenrt

// A generation as Anthropic's Message: one object, or typed events.
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "server/api/anthropic.h"
#include "server/api/blocks.h"

namespace qwenrt::tools::anthropic {
namespace {

using enum Block::Kind;

// Clients send back only thinking that has a signature. The block's id serves, and is never checked.
std::string content_block(const Block& block, bool has_ended) {
    if (block.kind == text) return dump({{"type", "text"}, {"text", block.text}});
    if (block.kind == reasoning) {
        return dump({{"type", "thinking"}, {"thinking", block.text}, {"signature", has_ended ? block.id : ""}});
    }
    // The arguments stay as the model wrote them: parsing would round their numbers.
    return join_objects(dump({{"type", "tool_use"}, {"id", fmt::format("toolu_{}", block.id)}, {"name", block.name}}),
                        fmt::format(R"({{"input":{}}})", has_ended ? block.text : "{}"));
}

// Here the cached tokens are no part of the input's.
Json usage(const Result& result) {
    return {
        {"input_tokens", result.prompt_tokens - result.cached_tokens},
        {"cache_creation_input_tokens", 0},
        {"cache_read_input_tokens", result.cached_tokens},
        {"output_tokens", result.tokens.size()},
        {"output_tokens_details", {{"thinking_tokens", result.reasoning_tokens}}},
    };
}

class MessageWriter final : public BlockWriter {
public:
    explicit MessageWriter(Format format) : format_(std::move(format)) {}

    void begin(const Model& /*model*/, const Work& work) override { prompt_tokens_ = work.prompts.front().size(); }

private:
    std::string body(const Result& result) override;
    std::string begin_answer() override;
    std::string begin_block(const Block& block) override;
    std::string extend_block(const Block& block, std::string_view more) override;
    std::string end_block(const Block& block) override;
    std::string end_answer(const Result& result) override;

    [[nodiscard]] Json message(const Json& end, const Json& counts) const;
    [[nodiscard]] Json ending(const Result& result) const;
    [[nodiscard]] const char* stop_reason(const Result& result) const;
    [[nodiscard]] std::string block_event(std::string_view stage, std::string_view fields) const;
    [[nodiscard]] std::string delta_event(const char* type, const char* name, std::string_view value) const;

    Format format_;
    std::size_t prompt_tokens_ = 0;
};

std::string MessageWriter::body(const Result& result) {
    std::vector<std::string> content;
    for (const Block& block : blocks()) content.push_back(content_block(block, /*has_ended=*/true));
    return join_objects(dump(message(ending(result), usage(result))),
                        fmt::format(R"({{"content":[{}]}})", fmt::join(content, ",")));
}

// How much of the prompt was cached comes with the result.
std::string MessageWriter::begin_answer() {
    Json fields = message({{"stop_reason", Json()}, {"stop_sequence", Json()}},
                          {{"input_tokens", prompt_tokens_}, {"output_tokens", 0}});
    fields.emplace("content", Json::array());
    return typed_event("message_start", dump({{"message", fields}}));
}

std::string MessageWriter::begin_block(const Block& block) {
    return block_event("start", fmt::format(R"({{"content_block":{}}})", content_block(block, /*has_ended=*/false)));
}

std::string MessageWriter::extend_block(const Block& block, std::string_view more) {
    if (block.kind == reasoning) return delta_event("thinking_delta", "thinking", more);
    if (block.kind == text) return delta_event("text_delta", "text", more);
    return delta_event("input_json_delta", "partial_json", more);
}

std::string MessageWriter::end_block(const Block& block) {
    const std::string signature = block.kind == reasoning ? delta_event("signature_delta", "signature", block.id) : "";
    return signature + block_event("stop", "{}");
}

std::string MessageWriter::end_answer(const Result& result) {
    return typed_event("message_delta", dump({{"delta", ending(result)}, {"usage", usage(result)}})) +
           typed_event("message_stop", "{}");
}

Json MessageWriter::message(const Json& end, const Json& counts) const {
    Json fields{{"id", new_id("msg_")}, {"type", "message"}, {"role", "assistant"}, {"model", format_.model_name}};
    fields.update(end);
    fields["usage"] = counts;
    return fields;
}

Json MessageWriter::ending(const Result& result) const {
    const std::string_view reason = stop_reason(result);
    return {{"stop_reason", reason}, {"stop_sequence", reason == "stop_sequence" ? Json(result.stop_string) : Json()}};
}

const char* MessageWriter::stop_reason(const Result& result) const {
    if (result.finish_reason == FinishReason::length) {
        const bool is_short = format_.max_tokens && std::ssize(result.tokens) < *format_.max_tokens;
        return is_short ? "model_context_window_exceeded" : "max_tokens";
    }
    // A stream cannot take back a call that broke off, so it must not ask the client to run them all.
    const auto begun = std::ranges::count(blocks(), call, &Block::kind);
    if (begun > 0 && begun == std::ssize(result.tool_calls)) return "tool_use";
    return result.stop_string.empty() ? "end_turn" : "stop_sequence";
}

std::string MessageWriter::block_event(std::string_view stage, std::string_view fields) const {
    return typed_event(fmt::format("content_block_{}", stage),
                       join_objects(dump({{"index", blocks().size() - 1}}), fields));
}

std::string MessageWriter::delta_event(const char* type, const char* name, std::string_view value) const {
    return block_event("delta", dump({{"delta", {{"type", type}, {name, value}}}}));
}

}  // namespace

std::unique_ptr<Writer> make_writer(Format format) { return std::make_unique<MessageWriter>(std::move(format)); }

std::string error_event(const ApiError& error) {
    return typed_event("error", dump({{"error", error.anthropic_fields()}}));
}

}  // namespace qwenrt::tools::anthropic

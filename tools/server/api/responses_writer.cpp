// A generation as a Response: one object, or typed events.
#include <ctime>
#include <utility>

#include "server/api/blocks.h"
#include "server/api/responses.h"

namespace qwenrt::tools::responses {
namespace {

using enum Block::Kind;

std::string item_id(const Block& block) {
    return fmt::format("{}_{}", block.kind == reasoning ? "rs" : block.kind == text ? "msg" : "fc", block.id);
}

Json content_part(const Block& block) {
    if (block.kind == reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

Json usage(const Result& result) {
    return {
        {"input_tokens", result.prompt_tokens},
        {"input_tokens_details", {{"cached_tokens", result.cached_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", result.tokens.size()},
        {"output_tokens_details", {{"reasoning_tokens", result.reasoning_tokens}}},
        {"total_tokens", result.prompt_tokens + result.tokens.size()},
    };
}

// The event's own fields are those of the API's reference, and OpenAI's client raises what it finds in `error`.
Json error_fields(const ApiError& error) {
    Json fields = error.openai_fields();
    fields.erase("type");
    fields.emplace("error", error.openai_fields());
    return fields;
}

class ResponseWriter final : public BlockWriter {
public:
    explicit ResponseWriter(Format format) : format_(std::move(format)) {}

    std::string failure(const ApiError& error) override;

private:
    std::string body(const Result& result) override;
    std::string begin_answer() override;
    std::string begin_block(const Block& block) override;
    std::string extend_block(const Block& block, std::string_view more) override;
    std::string end_block(const Block& block) override;
    std::string end_answer(const Result& result) override;

    [[nodiscard]] std::string response(std::string_view status, const Json& more = Json::object()) const;
    [[nodiscard]] Json item(const Block& block, bool has_ended) const;
    std::string event(std::string_view type, std::string_view fields);
    std::string response_event(std::string_view stage, std::string_view object);
    std::string item_event(std::string_view stage, const Block& block);
    std::string part_event(std::string_view stage, const Block& block);
    std::string text_event(std::string_view stage, const Block& block, const char* name, std::string_view value);
    [[nodiscard]] Json place_of(const Block& block) const;

    Format format_;
    std::string id_ = new_id("resp_");
    std::int64_t created_ = std::time(nullptr);
    std::size_t sequence_number_ = 0;
};

std::string ResponseWriter::body(const Result& result) {
    Json more{{"output", Json::array()}, {"usage", usage(result)}};
    for (const Block& block : blocks()) more["output"].push_back(item(block, /*has_ended=*/true));
    if (result.finish_reason != FinishReason::length) return response("completed", more);
    more["incomplete_details"] = {{"reason", "max_output_tokens"}};
    return response("incomplete", more);
}

std::string ResponseWriter::begin_answer() {
    const std::string events = response_event("created", response("in_progress"));
    return events + response_event("in_progress", response("in_progress"));
}

std::string ResponseWriter::begin_block(const Block& block) {
    const std::string events = item_event("added", block);
    return block.kind == call ? events : events + part_event("added", block);
}

std::string ResponseWriter::extend_block(const Block& block, std::string_view more) {
    return text_event("delta", block, "delta", more);
}

std::string ResponseWriter::end_block(const Block& block) {
    std::string events = text_event("done", block, block.kind == call ? "arguments" : "text", block.text);
    if (block.kind != call) events += part_event("done", block);
    return events + item_event("done", block);
}

std::string ResponseWriter::end_answer(const Result& result) {
    return response_event(result.finish_reason == FinishReason::length ? "incomplete" : "completed", body(result));
}

// Codex reads only the second event.
std::string ResponseWriter::failure(const ApiError& error) {
    std::string events = begin_once();
    events += event("error", dump(error_fields(error)));
    const Json cause{{"code", error.status() < 500 ? "invalid_prompt" : "server_error"}, {"message", error.what()}};
    return events + response_event("failed", response("failed", {{"error", cause}}));
}

std::string ResponseWriter::response(std::string_view status, const Json& more) const {
    Json fields{{"id", id_},       {"object", "response"},         {"created_at", created_},  {"status", status},
                {"error", Json()}, {"incomplete_details", Json()}, {"output", Json::array()}, {"usage", Json()}};
    fields.update(more);
    return join_objects(dump(fields), format_.settings);
}

Json ResponseWriter::item(const Block& block, bool has_ended) const {
    Json fields{{"id", item_id(block)},
                {"status", !has_ended       ? "in_progress"
                           : block.is_whole ? "completed"
                                            : "incomplete"}};
    if (block.kind != call) {
        fields.update(block.kind == text ? Json{{"type", "message"}, {"role", "assistant"}}
                                         : Json{{"type", "reasoning"}, {"summary", Json::array()}});
        fields.emplace("content", has_ended ? Json::array({content_part(block)}) : Json::array());
        return fields;
    }
    fields.update({{"type", "function_call"},
                   {"call_id", fmt::format("call_{}", block.id)},
                   {"name", block.name},
                   {"arguments", block.text}});
    if (const auto tool = format_.namespaced.find(block.name); tool != format_.namespaced.end()) {
        fields.update({{"name", tool->second.name}, {"namespace", tool->second.space}});
    }
    return fields;
}

std::string ResponseWriter::event(std::string_view type, std::string_view fields) {
    return typed_event(type, join_objects(dump({{"sequence_number", sequence_number_++}}), fields));
}

std::string ResponseWriter::response_event(std::string_view stage, std::string_view object) {
    return event(fmt::format("response.{}", stage), fmt::format(R"({{"response":{}}})", object));
}

std::string ResponseWriter::item_event(std::string_view stage, const Block& block) {
    return event(fmt::format("response.output_item.{}", stage),
                 dump({{"output_index", blocks().size() - 1}, {"item", item(block, stage == "done")}}));
}

std::string ResponseWriter::part_event(std::string_view stage, const Block& block) {
    Json fields = place_of(block);
    fields.emplace("part", content_part(block));
    return event(fmt::format("response.content_part.{}", stage), dump(fields));
}

std::string ResponseWriter::text_event(std::string_view stage, const Block& block, const char* name,
                                       std::string_view value) {
    Json fields = place_of(block);
    fields.emplace(name, value);
    if (block.kind == text) fields.emplace("logprobs", Json::array());
    const char* subject = block.kind == reasoning ? "reasoning_text"
                          : block.kind == text    ? "output_text"
                                                  : "function_call_arguments";
    return event(fmt::format("response.{}.{}", subject, stage), dump(fields));
}

Json ResponseWriter::place_of(const Block& block) const {
    Json fields{{"item_id", item_id(block)}, {"output_index", blocks().size() - 1}};
    if (block.kind != call) fields.emplace("content_index", 0);
    return fields;
}

}  // namespace

std::unique_ptr<Writer> make_writer(Format format) { return std::make_unique<ResponseWriter>(std::move(format)); }

std::string error_event(const ApiError& error) {
    return typed_event("error", join_objects(R"({"sequence_number":0})", dump(error_fields(error))));
}

}  // namespace qwenrt::tools::responses

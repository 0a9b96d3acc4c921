#include "server/api/blocks.h"

#include <utility>

namespace qwenrt::tools {

std::string BlockWriter::whole(std::span<const Result> results) {
    const Result& result = results.front();
    if (!result.reasoning.empty()) blocks_.push_back({Block::Kind::reasoning, result.reasoning});
    if (!result.text.empty()) blocks_.push_back({Block::Kind::text, result.text});
    if (!blocks_.empty()) blocks_.back().is_whole = result.finish_reason != FinishReason::length;
    for (const auto& [name, arguments] : result.tool_calls) blocks_.push_back({Block::Kind::call, arguments, name});
    return body(result);
}

std::string BlockWriter::events(std::size_t /*index*/, const Update& update) {
    events_ = begin_once();
    for (const Delta& delta : update.deltas) add(delta);
    if (update.result) {
        release_held_text();
        close(/*is_cut=*/update.result->finish_reason == FinishReason::length);
        events_ += end_answer(*update.result);
    }
    return std::exchange(events_, {});
}

std::string BlockWriter::begin_once() { return std::exchange(has_begun_, true) ? "" : begin_answer(); }

void BlockWriter::add(const Delta& delta) {
    if (delta.tool_call) {
        if (!delta.tool_call->name.empty()) {
            release_held_text();
            open(Block::Kind::call, delta.tool_call->name);
        }
        return extend(delta.tool_call->arguments);
    }
    // The end of a call's arguments may arrive after the text that follows the call.
    if (!blocks_.empty() && blocks_.back().kind == Block::Kind::call) {
        held_text_ += delta.text;
        return;
    }
    const Block::Kind kind = delta.is_reasoning ? Block::Kind::reasoning : Block::Kind::text;
    if (blocks_.empty() || blocks_.back().kind != kind) open(kind);
    extend(delta.text);
}

void BlockWriter::open(Block::Kind kind, const std::string& name) {
    close(/*is_cut=*/false);
    blocks_.push_back({kind, "", name});
    events_ += begin_block(blocks_.back());
}

void BlockWriter::extend(std::string_view text) {
    if (text.empty()) return;
    blocks_.back().text += text;
    events_ += extend_block(blocks_.back(), text);
}

void BlockWriter::close(bool is_cut) {
    if (blocks_.empty()) return;
    Block& block = blocks_.back();
    block.is_whole = block.kind == Block::Kind::call ? Json::accept(block.text) : !is_cut;
    events_ += end_block(block);
}

void BlockWriter::release_held_text() {
    if (held_text_.empty()) return;
    open(Block::Kind::text);
    extend(std::exchange(held_text_, {}));
}

std::string join_objects(std::string first, std::string_view second) {
    if (second == "{}") return first;
    first.back() = ',';
    return first.append(second.substr(1));
}

std::string typed_event(std::string_view type, std::string_view fields) {
    return fmt::format("event: {}\n{}", type, server_sent_event(join_objects(dump({{"type", type}}), fields)));
}

}  // namespace qwenrt::tools

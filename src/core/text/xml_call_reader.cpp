#include "core/text/xml_call_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/text/whitespace.h"

namespace qwenrt {
namespace {

constexpr std::array value_followers{parameter_open, function_close, call_close, function_open, call_open};

// What precedes the '>' that ends `tag`, less any quotes.
std::string_view tag_label(std::string_view tag) {
    constexpr std::string_view padding = " \"'>";
    tag = tag.substr(0, tag.find_last_not_of(padding) + 1);
    return tag.substr(std::min(tag.find_first_not_of(padding), tag.size()));
}

}  // namespace

void TypedValue::push(std::string_view text, std::string& json) {
    if (form_ == Form::string) {
        for (const char byte : text) append_escaped(json, byte);
        return;
    }
    parses_ = parses_ && std::ranges::all_of(text, [&](char byte) { return parsed_.push(byte); });
    const std::string& parsed = parsed_.text();
    if (form_ == Form::undecided) {
        // A short value can wait, and become a string if it is not JSON after all. A long one must stream.
        constexpr std::size_t long_value_bytes = 256;
        text_ += text;
        if (!parses_ || (!parsed.empty() && !types_.allows_unquoted(parsed))) return begin_string(json);
        if (parsed.size() < long_value_bytes) return;
        form_ = Form::other;
    }
    json.append(parsed, std::exchange(written_, parsed.size()));
}

bool TypedValue::finish(std::string& json) {
    const bool is_json = parses_ && parsed_.finish(/*closes_brackets=*/false) && types_.allows_unquoted(parsed_.text());
    if (form_ == Form::undecided && !is_json) begin_string(json);
    json += form_ == Form::string ? "\"" : parsed_.text().substr(written_);
    return form_ == Form::string || is_json;
}

void TypedValue::begin_string(std::string& json) {
    form_ = Form::string;
    json += '"';
    push(text_, json);
}

bool XmlCallReader::push(char byte) {
    if (state_ == State::whole || state_ == State::broken) return false;
    held_ += byte;
    if (state_ == State::name) {
        state_ = read_name();
    } else if (state_ == State::key) {
        state_ = read_key();
    } else {
        state_ = state_ == State::value ? read_value() : read_tag();
    }
    return state_ != State::broken && refused_bytes_ == 1;
}

bool XmlCallReader::finish(bool repairs) {
    if (repairs && (state_ == State::between || state_ == State::after_value) && tag_ == held_.size()) {
        state_ = leave_value(State::whole);
    }
    return state_ == State::whole;
}

XmlCallReader::State XmlCallReader::read_name() {
    if (held_.size() <= function_open.size()) return function_open.starts_with(held_) ? State::name : State::broken;
    if (held_.back() != '>') return is_one_of(held_.back(), "\n<") ? State::broken : State::name;
    const std::string name(tag_label(std::string_view(held_).substr(function_open.size())));
    if (name.empty() || (only_offered_ && !tools_.has(name))) return State::broken;
    call_ = {name, "{"};
    held_.clear();
    return State::between;
}

XmlCallReader::State XmlCallReader::read_key() {
    if (held_.back() != '>') return is_one_of(held_.back(), "\n<") ? State::broken : State::key;
    const std::string key(tag_label(held_));
    call_.arguments += call_.arguments == "{" ? "\"" : ", \"";
    for (const char byte : key) append_escaped(call_.arguments, byte);
    call_.arguments += "\": ";
    value_ = TypedValue(tools_.types(call_.name, key));
    value_began_ = false;
    held_.clear();
    return State::value;
}

XmlCallReader::State XmlCallReader::read_value() {
    if (!value_began_) {
        if (held_ == "\r") return State::value;
        value_began_ = true;
        has_crlf_ = held_ == "\r\n";
        if (has_crlf_ || held_ == "\n") held_.clear();
    }
    const std::string_view held = held_;
    std::size_t safe = held.size();
    for (const std::string_view ender : value_enders) {
        safe = std::min(safe, before_partial_tag(held, ender).size());
        if (!held.ends_with(ender)) continue;
        // Only where these begin a line has the model left out the closing tag, or a closing quote.
        if ((ender == parameter_open || ender == call_close || value_.in_inner_string()) && !begins_line(safe)) break;
        value_end_ = safe;
        tag_ = ender == parameter_open ? safe : held.size();
        if (ender != parameter_open) return State::after_value;
        state_ = State::after_value;
        return read_tag();
    }
    pass_value(before_line_end(safe));
    return State::value;
}

// Values are not escaped, so a closing tag ends one only if another tag of the form follows.
XmlCallReader::State XmlCallReader::read_tag() {
    const std::string_view tag = std::string_view(held_).substr(tag_);
    if (tag.size() == 1 && is_one_of(tag.front(), whitespace)) {
        ++tag_;
        return state_;
    }
    if (tag == function_close || tag == call_close) return leave_value(State::whole);
    if (tag == parameter_open) return leave_value(State::key);
    if (tag == function_open || tag == call_open) {
        refused_bytes_ = tag.size();
        return leave_value(State::whole);
    }
    if (std::ranges::any_of(value_followers, [&](std::string_view one) { return one.starts_with(tag); })) return state_;
    if (state_ != State::after_value) return State::broken;

    // A closing tag may be doubled. One in the middle of a line is more likely the end of a value that is XML.
    const bool is_closed =
        begins_line(value_end_) && std::string_view(held_).substr(value_end_).starts_with(parameter_close);
    if (!is_closed || !parameter_close.starts_with(tag)) return read_value();
    if (tag == parameter_close) tag_ = held_.size();
    return state_;
}

// The form puts a line end on each side of a value.
std::size_t XmlCallReader::before_line_end(std::size_t end) const {
    if (begins_line(end)) --end;
    return has_crlf_ && end > 0 && held_[end - 1] == '\r' ? end - 1 : end;
}

bool XmlCallReader::begins_line(std::size_t at) const { return at > 0 && held_[at - 1] == '\n'; }

void XmlCallReader::pass_value(std::size_t bytes) {
    value_.push(std::string_view(held_).substr(0, bytes), call_.arguments);
    held_.erase(0, bytes);
}

// Ends the last value, if there is one, and goes on to a key or to the end of the call.
XmlCallReader::State XmlCallReader::leave_value(State next) {
    if (state_ == State::after_value) {
        pass_value(before_line_end(value_end_));
        if (!value_.finish(call_.arguments)) return State::broken;
    }
    held_.clear();
    if (next == State::whole) call_.arguments += '}';
    return next;
}

}  // namespace qwenrt

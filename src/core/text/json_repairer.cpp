#include "core/text/json_repairer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/text/whitespace.h"

namespace qwenrt {
namespace {

constexpr std::size_t max_brackets = 63;  // with the arguments around them, as deep as a template takes back

bool is_word_byte(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || is_one_of(byte, "0123456789+-.");
}

bool is_json_number(std::string_view word) {
    const auto skip = [&](std::string_view bytes, std::size_t most) {
        const std::size_t count = std::min({word.find_first_not_of(bytes), word.size(), most});
        word.remove_prefix(count);
        return count > 0;
    };
    const auto digits = [&] { return skip("0123456789", word.size()); };
    skip("-", 1);
    if (!skip("0", 1) && !digits()) return false;
    if (skip(".", 1) && !digits()) return false;
    if (!skip("eE", 1)) return word.empty();
    skip("+-", 1);
    return digits() && word.empty();
}

}  // namespace

void append_escaped(std::string& json, char byte) {
    if (const std::size_t index = std::string_view("\"\\\n\r\t").find(byte); index != std::string_view::npos) {
        json += {'\\', "\"\\nrt"[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
        json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
        json += byte;
    }
}

bool JsonRepairer::push(char byte) {
    if (state_ == State::word && !is_word_byte(byte)) end_word();
    const bool is_space = is_one_of(byte, whitespace);
    switch (state_) {
        case State::item:
            return is_space || begin_item(byte);
        case State::colon:
            if (byte != ':') return is_space;
            text_ += ": ";
            if (in_member()) members_.back().value = text_.size();
            state_ = State::value;
            return true;
        case State::value:
            return is_space || begin_value(byte);
        case State::word:
            word_ += byte;
            return true;
        case State::string:
            read_string(byte);
            return true;
        case State::escape:
            read_escape(byte);
            return true;
        case State::after_value:
            return is_space || follow_value(byte);
        case State::broken:
            break;
    }
    return false;
}

bool JsonRepairer::finish(bool closes_brackets) {
    if (state_ == State::word) end_word();
    if (state_ != State::after_value && !owes_comma_) return false;
    while (closes_brackets && !closers_.empty()) close_bracket();
    return closers_.empty();
}

bool JsonRepairer::begin_item(char byte) {
    if (byte == closers_.back()) {
        close_bracket();
        return true;
    }
    in_key_ = closers_.back() == '}';
    if (in_key_ && !is_one_of(byte, "\"'")) return false;
    if (std::exchange(owes_comma_, false)) text_ += ", ";
    if (in_member()) members_.push_back({text_.size()});
    return begin_value(byte);
}

bool JsonRepairer::begin_value(char byte) {
    if (is_one_of(byte, "{[") && closers_.size() < max_brackets) {
        text_ += byte;
        closers_ += byte == '{' ? '}' : ']';
        state_ = State::item;
    } else if (is_one_of(byte, "\"'")) {
        text_ += '"';
        quote_ = byte;
        state_ = State::string;
    } else {
        word_ = byte;
        state_ = is_word_byte(byte) ? State::word : State::broken;
    }
    return state_ != State::broken;
}

bool JsonRepairer::follow_value(char byte) {
    if (closers_.empty() || (byte != ',' && byte != closers_.back())) return false;
    if (byte == ',') {
        owes_comma_ = true;
        state_ = State::item;
    } else {
        close_bracket();
    }
    return true;
}

void JsonRepairer::read_string(char byte) {
    if (byte == '\\') {
        word_.clear();
        state_ = State::escape;
    } else if (byte != quote_) {
        append_escaped(text_, byte);
    } else {
        text_ += '"';
        state_ = State::colon;
        if (!std::exchange(in_key_, false)) end_value();
    }
}

void JsonRepairer::read_escape(char byte) {
    const bool goes_on = word_.empty() ? is_one_of(byte, "\"\\/bfnrtu") : is_one_of(byte, "0123456789abcdefABCDEF");
    if (goes_on) word_ += byte;
    if (goes_on && word_.starts_with('u') && word_.size() < 5) return;
    state_ = State::string;
    if (goes_on) {
        text_.append("\\").append(word_);
    } else if (word_.empty() && byte == '\'') {
        text_ += byte;
    } else {
        // As in a regular expression or a Windows path, the backslash stands for itself.
        text_.append("\\\\").append(word_);
        read_string(byte);
    }
}

void JsonRepairer::end_word() {
    if (word_ == "True") word_ = "true";
    if (word_ == "False") word_ = "false";
    if (word_ == "None") word_ = "null";
    state_ = State::broken;
    if (word_ != "true" && word_ != "false" && word_ != "null" && !is_json_number(word_)) return;
    text_ += word_;
    end_value();
}

void JsonRepairer::end_value() {
    if (in_member()) members_.back().end = text_.size();
    state_ = State::after_value;
}

void JsonRepairer::close_bracket() {
    text_ += closers_.back();
    closers_.pop_back();
    owes_comma_ = false;
    end_value();
}

}  // namespace qwenrt

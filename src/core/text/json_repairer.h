#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace qwenrt {

// Appends a byte of a JSON string's content.
void append_escaped(std::string& json, char byte);

// Reads one value that is nearly JSON, a byte at a time, and writes it as JSON with the spacing of `tojson`. It mends
// only what has one meaning: raw control characters, unknown escapes, a last comma, and Python's quotes and constants.
// What it has written never changes, so that can be streamed.
class JsonRepairer {
public:
    // Offsets in text(), which are npos until they are reached.
    struct Member {
        std::size_t key = 0;
        std::size_t value = std::string::npos;
        std::size_t end = std::string::npos;
    };

    // False for a byte that cannot come next.
    bool push(char byte);
    // Ends the input, and says whether the value is whole. Brackets can be closed only after a whole item or its comma.
    bool finish(bool closes_brackets);

    // Whether only the outermost object is open, and its last member is a whole object.
    [[nodiscard]] bool follows_inner_object() const {
        return state_ == State::after_value && in_member() && text_.ends_with('}');
    }
    [[nodiscard]] bool in_string() const { return state_ == State::string; }
    [[nodiscard]] const std::string& text() const { return text_; }
    // Those of the outermost object.
    [[nodiscard]] const std::vector<Member>& members() const { return members_; }

private:
    enum class State { item, colon, value, word, string, escape, after_value, broken };

    bool begin_item(char byte);
    bool begin_value(char byte);
    bool follow_value(char byte);
    void read_string(char byte);
    void read_escape(char byte);
    void end_word();
    void end_value();
    void close_bracket();
    [[nodiscard]] bool in_member() const { return closers_ == "}"; }

    State state_ = State::value;
    std::string text_;
    std::string closers_;  // of the open brackets
    std::string word_;     // a number, a constant or an escape, until it is whole
    char quote_ = '"';
    bool in_key_ = false;
    bool owes_comma_ = false;
    std::vector<Member> members_;
};

}  // namespace qwenrt

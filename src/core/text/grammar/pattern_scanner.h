#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/text/grammar/languages.h"
#include "qwenrt/error.h"

namespace qwenrt::grammar {

// What regular expressions and GBNF spell alike: escapes, character classes and counts.
class PatternScanner {
public:
    // Held while a group is read, since reading recurses.
    class Nesting {
    public:
        explicit Nesting(PatternScanner& scanner);
        ~Nesting() { --depth_; }
        Nesting(const Nesting&) = delete;
        Nesting& operator=(const Nesting&) = delete;

    private:
        int& depth_;
    };

    // `what` names the text in messages.
    PatternScanner(std::string_view text, std::string_view what);

    [[nodiscard]] std::string_view rest() const { return text_.substr(offset_); }
    // Whether the next byte is one of these.
    [[nodiscard]] bool sees(std::string_view bytes) const;
    bool skip(std::string_view text);
    void expect(std::string_view text);
    std::string_view take_while(std::string_view bytes);
    void skip_line();

    // One character, which may be escaped.
    char32_t character();
    // The same, or a class: in brackets, or such as \d.
    CharacterSet characters();
    // *, +, ? or {m,n}, if one comes next.
    std::optional<Count> count();

    [[noreturn]] void reject(std::string_view reason, ErrorCode code = ErrorCode::invalid_argument) const;

private:
    // Dialects disagree on whether \w has letters beyond ASCII. Text matches in all if it keeps to `surely`.
    struct Class {
        CharacterSet surely, possibly;
        Class operator~() const { return {~possibly, ~surely}; }
    };

    std::optional<Class> named_class();
    Class bracketed_class();
    char32_t unescaped_character();
    char32_t hexadecimal(std::size_t digits);
    std::optional<int> number();

    std::string_view text_, what_;
    std::size_t offset_ = 0;
    int depth_ = 0;
};

inline constexpr std::string_view name_bytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

}  // namespace qwenrt::grammar

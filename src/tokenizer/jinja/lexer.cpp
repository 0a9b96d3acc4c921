#include "tokenizer/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "core/base/utf8.h"
#include "tokenizer/jinja/limits.h"
#include "tokenizer/jinja/strings.h"

namespace qwenrt::jinja {
namespace {

using LexemeKind = Lexeme::Kind;

constexpr std::string_view decimal_digits = "0123456789";

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_letter(char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_'; }

std::string with_unix_newlines(std::string_view source) {
    std::string result;
    for (std::size_t i = 0; i < source.size(); ++i) {
        if (!source.substr(i).starts_with("\r\n")) result += source[i] == '\r' ? '\n' : source[i];
    }
    if (result.ends_with('\n')) result.pop_back();
    return result;
}

class Lexer {
public:
    Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(&line) {}

    std::vector<Lexeme> run() && {
        while (lex_data()) lex_tag();
        emit(LexemeKind::end, "the end of the template");
        return std::move(lexemes_);
    }

private:
    void emit(LexemeKind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), *line_}); }

    std::string_view take(std::size_t size) {
        const std::string_view taken = rest_.substr(0, size);
        *line_ += static_cast<int>(std::ranges::count(taken, '\n'));
        rest_.remove_prefix(taken.size());
        return taken;
    }

    bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
    void skip_spaces() { take(rest_.size() - strip(rest_, Side::left).size()); }
    [[nodiscard]] char peek(std::size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

    [[nodiscard]] std::size_t find_tag() const {
        std::size_t at = rest_.find('{');
        while (at != npos && peek(at + 1) != '{' && peek(at + 1) != '%' && peek(at + 1) != '#') {
            at = rest_.find('{', at + 1);
        }
        return at;
    }

    // Emits the text before the next tag, and returns whether there is one.
    bool lex_data() {
        const bool at_line_start = rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
        std::string_view data = take(find_tag());
        if (peek(2) == '-') {
            data = strip(data, Side::right);
        } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
            const std::size_t last_line = data.rfind('\n') + 1;  // 0 without a newline
            const bool is_indent =
                (last_line > 0 || at_line_start) && strip(data.substr(last_line), Side::left).empty();
            if (is_indent) data = data.substr(0, last_line);
        }
        if (!data.empty()) emit(LexemeKind::data, data);
        return !rest_.empty();
    }

    void lex_tag() {
        const char kind = take(2)[1];
        if (!accept("-")) accept("+");
        if (kind == '#') return skip_comment();
        emit(kind == '{' ? LexemeKind::output_begin : LexemeKind::block_begin, kind == '{' ? "{{" : "{%");
        const std::string_view closing = kind == '{' ? "}}" : "%}";
        open_braces_ = 0;
        for (skip_spaces(); open_braces_ > 0 || !accept_closing(closing); skip_spaces()) {
            if (rest_.empty()) reject("a tag has no '{}'", closing);
            lex_word();
        }
        emit(LexemeKind::tag_end, closing);
    }

    void skip_comment() {
        const std::size_t end = rest_.find("#}");
        if (end == npos) reject("a comment has no '#}}'");
        const bool has_sign = end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+');
        take(has_sign ? end - 1 : end);
        accept_closing("#}");
    }

    // Takes the end of a tag with the whitespace that it removes.
    bool accept_closing(std::string_view closing) {
        const bool is_output = closing == "}}";
        const char sign = peek(0) == '-' || (peek(0) == '+' && !is_output) ? peek(0) : '\0';
        const std::size_t offset = sign != '\0' ? 1 : 0;
        if (!rest_.substr(offset).starts_with(closing)) return false;
        take(offset + closing.size());
        if (sign == '-') skip_spaces();
        if (sign == '\0' && !is_output) accept("\n");
        return true;
    }

    void lex_word() {
        if (peek(0) == '"' || peek(0) == '\'') return lex_string();
        if (is_digit(peek(0))) return emit(LexemeKind::number, take(number_size()));
        if (!is_letter(peek(0))) return lex_symbol();
        std::size_t size = 1;
        while (is_letter(peek(size)) || is_digit(peek(size))) ++size;
        if (size > max_name_bytes) reject("a name is longer than the limit of {} bytes", max_name_bytes);
        emit(LexemeKind::name, take(size));
    }

    [[nodiscard]] std::size_t number_size() const {
        const auto after_digits = [this](std::size_t at) {
            return std::min(rest_.find_first_not_of(decimal_digits, at), rest_.size());
        };
        std::size_t size = after_digits(0);
        if (lexemes_.back().kind == LexemeKind::symbol && lexemes_.back().text == ".") return size;  // as in pair.0.1
        if (peek(size) == '.' && is_digit(peek(size + 1))) size = after_digits(size + 1);
        const std::size_t exponent = size + (peek(size + 1) == '-' || peek(size + 1) == '+' ? 2 : 1);
        return (peek(size) == 'e' || peek(size) == 'E') && is_digit(peek(exponent)) ? after_digits(exponent) : size;
    }

    void lex_symbol() {
        for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
            if (accept(pair)) return emit(LexemeKind::symbol, pair);
        }
        if (std::string_view("+-*/%~()[]{}<>=.,:|").find(peek(0)) == npos) {
            reject("unexpected character '{}'", rest_.substr(0, first_character(rest_).size));
        }
        if (peek(0) == '{') ++open_braces_;
        if (peek(0) == '}') --open_braces_;
        emit(LexemeKind::symbol, take(1));
    }

    void lex_string() {
        const std::string_view quote = take(1);
        std::string text;
        while (!accept(quote)) {
            if (rest_.empty()) reject("a string has no closing {}", quote);
            if (accept("\\")) {
                lex_escape(text);
            } else {
                text += take(1);
            }
        }
        emit(LexemeKind::string, text);
    }

    void lex_escape(std::string& text) {
        constexpr std::string_view names = "\\'\"abfnrtv";
        constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
        const char name = peek(0);
        if (const std::size_t index = names.find(name); index != npos) {
            take(1);
            text += meanings[index];
        } else if (name == 'x' || name == 'u' || name == 'U') {
            take(1);
            append_utf8(text, take_code(name == 'x' ? 2 : name == 'u' ? 4 : 8, 16));
        } else if (name >= '0' && name <= '7') {
            append_utf8(text, take_code(std::min(rest_.substr(0, 3).find_first_not_of("01234567"), std::size_t{3}), 8));
        } else if (name == 'N') {
            reject("the escape \\N is not supported");
        } else if (!accept("\n")) {
            text += '\\';  // Python keeps an escape that it does not know
        }
    }

    char32_t take_code(std::size_t size, int base) {
        const std::string_view text = take(size);
        std::uint32_t code = 0;
        const char* end = std::from_chars(text.data(), text.data() + text.size(), code, base).ptr;
        if (static_cast<std::size_t>(end - text.data()) != size || code > 0x10FFFF ||
            (code >= 0xD800 && code < 0xE000)) {
            reject("an escape in a string is not a character");
        }
        return code;
    }

    std::string_view source_;
    std::string_view rest_;
    int* line_;
    int open_braces_ = 0;  // inside a dict, }} does not end the tag
    std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, int& line) {
    line = 1;
    return Lexer(with_unix_newlines(source), line).run();
}

}  // namespace qwenrt::jinja

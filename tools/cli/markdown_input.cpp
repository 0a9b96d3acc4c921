#include "cli/markdown_input.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "cli/parts.h"
#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t code_indent = 4;

struct Line {
    std::string_view whole;
    std::string_view body = whole;  // after the indentation and the markers
    std::size_t column = 0;         // of the body
    std::size_t quotes = 0;
    std::size_t margin = 0;  // the column where the content of its quotes and list items starts
    bool opens_item = false;

    [[nodiscard]] std::string_view lead() const { return {whole.begin(), body.begin()}; }
    [[nodiscard]] bool is_indented() const { return column >= margin + code_indent; }
    [[nodiscard]] bool leaves_container_of(const Line& first) const {
        return quotes < first.quotes || (!body.empty() && column < first.margin);
    }

    void skip(std::size_t size) {
        for (; !body.empty() && (size > 0 || body[0] == ' ' || body[0] == '\t'); body.remove_prefix(1)) {
            column += body[0] == '\t' ? 4 - column % 4 : 1;
            if (size > 0) --size;
        }
    }

    void skip_quotes(std::size_t most) {
        for (skip(0); quotes < most && body.starts_with('>'); ++quotes) {
            margin = column + (body.starts_with("> ") ? 2 : 1);
            skip(1);
        }
    }
};

Line take_quoted_line(std::string_view& text, std::size_t most_quotes) {
    Line line{take_line(text)};
    line.skip_quotes(most_quotes);
    return line;
}

std::size_t item_marker_size(std::string_view text) {
    const std::size_t digits = text.find_first_not_of("0123456789");
    if (digits == npos || digits + 1 == text.size()) return 0;
    const bool is_marker = std::string_view(digits == 0 ? "-+*" : ".)").find(text[digits]) != npos;
    return is_marker && (text[digits + 1] == ' ' || text[digits + 1] == '\t') ? digits + 1 : 0;
}

// The backticks or tildes that open fenced code, or nothing.
std::string_view fence_of(std::string_view body) {
    if (!body.starts_with("```") && !body.starts_with("~~~")) return {};
    const std::string_view fence = body.substr(0, body.find_first_not_of(body[0]));
    return body[0] == '`' && body.find('`', fence.size()) != npos ? std::string_view() : fence;
}

bool is_table_rule(std::string_view line) {
    return line.find_first_not_of(" \t>|:-") == npos && line.find('|') != npos && line.find('-') != npos;
}

bool has_unpaired_dollars(std::string_view body) {
    bool is_unpaired = false;
    for (std::size_t at = body.find("$$"); at != npos; at = body.find("$$", at + 2)) is_unpaired = !is_unpaired;
    return is_unpaired && body.find('`') == npos;
}

}  // namespace

// Writes the copy, a line or a block at a time.
class MarkdownInput::Mender {
public:
    explicit Mender(MarkdownInput& copy) : copy_(copy), rest_(copy.original_) {}

    void run() {
        while (!rest_.empty()) add_next();
    }

private:
    enum class Block { none, text, table };

    // Follows the list items too, since indentation counts from their content.
    Line take_next() {
        Line line = take_quoted_line(rest_, npos);
        if (line.body.empty()) return line;
        while (!item_margins_.empty() && item_margins_.back() > line.column) item_margins_.pop_back();
        if (!item_margins_.empty()) line.margin = std::max(line.margin, item_margins_.back());
        while (!line.is_indented() && item_marker_size(line.body) != 0) {
            line.skip(item_marker_size(line.body));
            line.margin = item_margins_.emplace_back(line.column);
            line.opens_item = true;
            line.skip_quotes(npos);
        }
        return line;
    }

    void add_next() {
        const Line line = take_next();
        if (line.body.empty() || line.opens_item) end_block();
        if (line.body.empty() || (line.is_indented() && block_ == Block::none)) {
            add(line.whole);
        } else if (!fence_of(line.body).empty()) {
            add_fenced_code(line);
        } else if (const auto after = after_formula(line)) {
            rest_ = *after;
            add_placeholder(line);
        } else {
            add_text(line);
        }
    }

    void end_block() {
        block_ = Block::none;
        in_inline_formula_ = false;
    }

    // md4c takes no tab after a closing fence. It also lets an indented fence open code, but not close it.
    void add_fenced_code(const Line& first) {
        const std::string_view fence = fence_of(first.body);
        const bool is_hidden = first.is_indented();
        const std::size_t too_deep = (is_hidden ? first.column : first.margin) + code_indent;
        if (!is_hidden) add(first.whole);
        for (bool is_closed = false; !is_closed && !rest_.empty();) {
            std::string_view ahead = rest_;
            const Line line = take_quoted_line(ahead, first.quotes);
            if (line.leaves_container_of(first)) break;
            const std::string_view marks = trim(line.body);
            is_closed = line.column < too_deep && marks.starts_with(fence) && marks == fence_of(marks);
            if (is_hidden && !is_closed && !marks.empty() && line.column < first.margin + code_indent) break;
            rest_ = ahead;
            if (!is_hidden) add(is_closed ? std::string_view(line.whole.begin(), marks.end()) : line.whole);
        }
        is_hidden ? add_placeholder(first) : end_block();
    }

    // What follows the formula that `first` opens, if it does. md4c would find lists and headings in there.
    [[nodiscard]] std::optional<std::string_view> after_formula(const Line& first) const {
        if (in_inline_formula_ || !first.body.starts_with("$$") || !has_unpaired_dollars(first.body)) return {};
        bool follows_blank = false;
        for (std::string_view ahead = rest_; !ahead.empty();) {
            const Line line = take_quoted_line(ahead, first.quotes);
            const std::string_view text = trim(line.body);
            if (line.leaves_container_of(first) || (text.empty() && trim(first.body) != "$$")) break;
            if (const std::size_t dollars = text.find("$$"); dollars != npos) {
                // Stray dollars must not hide the prose up to the next formula.
                std::string_view next = ahead;
                const bool opens_another = follows_blank && !take_quoted_line(next, first.quotes).body.empty();
                if (opens_another || dollars + 2 != text.size()) break;
                return ahead;
            }
            follows_blank = text.empty();
        }
        return {};
    }

    void add_text(const Line& line) {
        std::string_view ahead = rest_;
        if (block_ != Block::table && line.body.find('|') != npos && is_table_rule(take_line(ahead))) {
            // md4c wants a blank line between text and a table.
            if (block_ == Block::text && !line.is_indented()) copy_.text_.append(line.lead()).append("\n");
            block_ = Block::table;
        }
        if (block_ == Block::none) block_ = Block::text;
        if (has_unpaired_dollars(line.body)) in_inline_formula_ = !in_inline_formula_;
        is_table_rule(line.whole) ? add_table_rule(line.whole) : add(line.whole);
    }

    // md4c wants three dashes under each header, where GitHub takes one.
    void add_table_rule(std::string_view rule) {
        for (std::size_t at = 0; at < rule.size(); ++at) {
            const bool starts_dashes = rule[at] == '-' && (at == 0 || rule[at - 1] != '-');
            if (at == 0 || starts_dashes) copy_.anchor(rule.data() + at);
            if (starts_dashes) {
                copy_.text_ += "--";
                copy_.anchor(rule.data() + at);
            }
            copy_.text_ += rule[at];
        }
        copy_.text_ += '\n';
    }

    void add_placeholder(const Line& first) {
        copy_.anchor(first.whole.data());
        copy_.text_.append(first.lead()).append({placeholder, '\n'});
        block_ = Block::text;
    }

    void add(std::string_view line) {
        copy_.anchor(line.data());
        std::ranges::replace_copy(line, std::back_inserter(copy_.text_), placeholder, '?');  // DOS files end in one
        copy_.text_ += '\n';
    }

    MarkdownInput& copy_;
    std::string_view rest_;                  // not yet copied
    std::vector<std::size_t> item_margins_;  // of the open list items
    Block block_ = Block::none;              // what the last line belongs to
    bool in_inline_formula_ = false;         // opened within a line, so that the next dollars close it
};

MarkdownInput::MarkdownInput(std::string_view original) : original_(original) { Mender(*this).run(); }

void MarkdownInput::anchor(const char* position) {
    const Anchor next{text_.size(), static_cast<std::size_t>(position - original_.data())};
    const Anchor last = anchors_.back();
    if (next.copy - last.copy != next.original - last.original) anchors_.push_back(next);
}

// What was inserted has the place of what follows it.
const char* MarkdownInput::origin(const char* position) const {
    const auto offset = static_cast<std::size_t>(position - text_.data());
    const auto next = std::ranges::upper_bound(anchors_, offset, {}, &Anchor::copy);
    const Anchor last = *std::prev(next);
    const std::size_t limit = next == anchors_.end() ? original_.size() : next->original;
    return original_.data() + std::min(last.original + (offset - last.copy), limit);
}

}  // namespace qwenrt::tools

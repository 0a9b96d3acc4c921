#include "cli/markdown.h"

#include <md4c.h>

#include <algorithm>
#include <functional>
#include <new>

#include "cli/markdown_input.h"
#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

// Tells settings from prose between two rules. A comment could be a heading, and a key with spaces a sentence's start,
// so these count only where no blank line suggests paragraphs.
bool looks_like_settings(std::string_view block) {
    const bool is_compact = block.find("\n\n") == std::string_view::npos;
    while (!block.empty()) {
        const std::string_view line = trim(take_line(block));
        if (line.empty() || line.starts_with('#')) continue;
        if (line == "{" || (line.starts_with('[') && line.ends_with(']'))) return true;
        const std::size_t key_end = line.find_first_of(":=");
        return key_end != std::string_view::npos &&
               (is_compact || trim(line.substr(0, key_end)).find(' ') == std::string_view::npos);
    }
    return is_compact;
}

// The YAML or TOML settings that site generators put first, which Markdown would take for a rule and a heading.
std::string_view without_front_matter(std::string_view document) {
    std::string_view rest = document;
    const std::string_view fence = trim(take_line(rest));
    if ((fence != "---" && fence != "+++") || rest.starts_with('\n')) return document;
    for (const char* const begin = rest.data(); !rest.empty();) {
        const std::string_view line = take_line(rest);
        if (trim(line) == fence) return looks_like_settings({begin, line.data()}) ? rest : document;
    }
    return document;
}

// GitHub's [!NOTE] and its like.
bool is_alert_marker(std::string_view text) {
    return text.starts_with("[!") && text.find_first_of(" ]") == text.size() - 1;
}

// Without a footnote's "[^1]:", which md4c takes for text.
std::string_view without_footnote_label(std::string_view text) {
    const std::size_t end = text.find(']');
    const bool has_label =
        text.starts_with("[^") && end != std::string_view::npos && text.substr(end).starts_with("]:");
    return has_label ? trim(text.substr(end + 2)) : text;
}

// md4c gives no block's position, only pointers to the runs of text between inline markup. This widens the runs of
// each line to take that markup in, and leave the blocks' markers out.
class ProseFinder {
public:
    ProseFinder(std::string_view document, PartKind kind) : document_(document), kind_(kind) {}

    std::vector<Part> run() {
        MD_PARSER parser{};
        parser.flags = MD_FLAG_TABLES | MD_FLAG_TASKLISTS | MD_FLAG_LATEXMATHSPANS;
        parser.enter_block = call<&ProseFinder::enter_block>;
        parser.leave_block = call<&ProseFinder::leave_block>;
        parser.enter_span = call<&ProseFinder::enter_span>;
        parser.leave_span = call<&ProseFinder::leave_span>;
        parser.text = call<&ProseFinder::add_run>;
        if (md_parse(document_.data(), static_cast<MD_SIZE>(document_.size()), &parser, this) != 0)
            throw std::bad_alloc();
        return std::move(parts_);
    }

private:
    // From the start of a line's first run to the end of its last.
    struct Runs {
        std::size_t begin, end;
        bool has_prose;
    };

    // No exception may pass through md4c's frames.
    template <class Work>
    static int guarded(const Work& work) {
        try {
            work();
            return 0;
        } catch (const std::bad_alloc&) {
            return -1;
        }
    }

    template <auto Method, class Type>
    static int call(Type type, void* detail, void* self) {
        return guarded([&] { std::invoke(Method, static_cast<ProseFinder*>(self), type, detail); });
    }

    template <auto Method>
    static int call(MD_TEXTTYPE type, const MD_CHAR* text, MD_SIZE size, void* self) {
        return guarded(
            [&] { std::invoke(Method, static_cast<ProseFinder*>(self), type, std::string_view(text, size)); });
    }

    void enter_block(MD_BLOCKTYPE type, const void* detail) {
        end_leaf();
        if (type == MD_BLOCK_H) holder_ = Holder::heading;
        if (type == MD_BLOCK_TH || type == MD_BLOCK_TD) holder_ = Holder::cell;
        if (type == MD_BLOCK_CODE || type == MD_BLOCK_HTML) holder_ = Holder::none;
        if (type != MD_BLOCK_LI) return;
        const auto& item = *static_cast<const MD_BLOCK_LI_DETAIL*>(detail);
        if (item.is_task != 0) taken_ = std::max<std::size_t>(taken_, item.task_mark_offset + 2);
    }

    void leave_block(MD_BLOCKTYPE /*type*/, const void* /*detail*/) { end_leaf(); }
    void enter_span(MD_SPANTYPE type, const void* /*detail*/) { in_formula_ = type == MD_SPAN_LATEXMATH_DISPLAY; }
    void leave_span(MD_SPANTYPE /*type*/, const void* /*detail*/) { in_formula_ = false; }

    void add_run(MD_TEXTTYPE type, std::string_view text) {
        // Line ends and the like come from md4c's own strings.
        const bool is_ours = !std::less()(text.data(), document_.data()) && std::less()(text.data(), document_.end());
        if (holder_ == Holder::none || !is_ours || trim(text).empty()) return;
        const auto begin = static_cast<std::size_t>(text.data() - document_.data());
        if (begin < (lines_.empty() ? taken_ : lines_.back().end)) return;
        if (lines_.empty() || slice(lines_.back().end, begin).find('\n') != std::string_view::npos) {
            lines_.push_back({begin, begin, false});
        }
        lines_.back().end = begin + text.size();
        // Between single dollars may stand the text between two prices.
        lines_.back().has_prose |= type == MD_TEXT_NORMAL || (type == MD_TEXT_LATEXMATH && !in_formula_);
    }

    // The text of a tight list's item has no block of its own, so any block's start or end ends a leaf.
    void end_leaf() {
        const bool has_prose = std::ranges::any_of(lines_, &Runs::has_prose);
        bool continues = false;
        for (const Runs& runs : lines_) {
            const std::size_t begin = content_begin(runs);
            taken_ = content_end(runs);
            const std::string_view whole = trim(slice(begin, taken_));
            const std::string_view text = without_footnote_label(whole);
            if (whole.ends_with(MarkdownInput::placeholder)) {
                continues = false;
                continue;
            }
            if (!(kind_ == PartKind::line ? runs.has_prose : has_prose) || text.empty() || is_alert_marker(text))
                continue;
            add_line(parts_, text, holder_, continues && text.size() == whole.size());
            continues = kind_ == PartKind::paragraph;
        }
        lines_.clear();
        holder_ = Holder::block;
    }

    [[nodiscard]] std::string_view slice(std::size_t begin, std::size_t end) const {
        return document_.substr(begin, std::max(begin, end) - begin);
    }

    [[nodiscard]] bool is_border(std::size_t at) const {
        if (document_[at] == '\n') return true;
        return holder_ == Holder::cell && document_[at] == '|' && (at == 0 || document_[at - 1] != '\\');
    }

    // Before a line's first run stand the blocks' markers, and then what opens inline markup.
    [[nodiscard]] std::size_t content_begin(const Runs& runs) const {
        std::size_t at = runs.begin;
        while (at > taken_ && !is_border(at - 1)) --at;
        for (; at < runs.begin; ++at) {
            const bool is_bullet = document_[at] == '*' && (document_[at + 1] == ' ' || document_[at + 1] == '\t');
            if (!is_bullet && std::string_view("*_[]!`<$\\").find(document_[at]) != std::string_view::npos) break;
        }
        return at;
    }

    // A heading's closing hashes and a hard break's backslash are markers too.
    [[nodiscard]] std::size_t content_end(const Runs& runs) const {
        std::size_t at = runs.end;
        while (at < document_.size() && !is_border(at)) ++at;
        return runs.end + (slice(runs.end, at).find_last_not_of(" \t#\\") + 1);
    }

    std::string_view document_;
    PartKind kind_;
    std::vector<Part> parts_;
    std::vector<Runs> lines_;        // of the open leaf block
    Holder holder_ = Holder::block;  // none in a block that is copied
    std::size_t taken_ = 0;          // no further part starts before this offset
    bool in_formula_ = false;
};

}  // namespace

bool looks_like_markdown(std::string_view document) {
    while (!document.empty()) {
        const std::string_view line = take_line(document);
        const std::size_t hashes = line.find_first_not_of('#');
        if ((hashes >= 1 && hashes <= 6 && line[hashes] == ' ') || line.starts_with("```")) return true;
    }
    return false;
}

std::vector<Part> find_markdown_parts(std::string_view document, PartKind kind) {
    const MarkdownInput copy(without_front_matter(document));
    std::vector<Part> parts = ProseFinder(copy.text(), kind).run();
    for (Part& part : parts) part.source = copy.original_of(part.source);
    // In odd indentation, md4c may find text in a line that only the copy has.
    std::erase_if(parts, [](const Part& part) { return part.source.empty(); });
    return parts;
}

}  // namespace qwenrt::tools

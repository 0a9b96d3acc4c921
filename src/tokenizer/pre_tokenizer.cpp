#include "tokenizer/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "core/base/fail.h"
#include "core/formats/settings.h"
#include "tokenizer/pattern_syntax.h"

namespace qwenrt {
namespace {

constexpr std::size_t max_patterns = 16;
constexpr std::size_t max_pattern_bytes = 4096;
constexpr std::size_t max_steps_per_byte = 256;
// Steps can be saved up from this much text at most, so that a runaway pattern ends soon however long the text is.
constexpr std::size_t max_credited_bytes = 128 << 10;

// Qwen and Llama 3 differ only in how many digits make a word.
constexpr std::string_view one_digit = R"(\p{N})", three_digits = R"(\p{N}{1,3})";

// Spelled as in the models' tokenizer.json, where line breaks are the characters themselves.
constexpr std::string_view hunyuan_word_pattern =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+";

std::string word_pattern(std::string_view digits) {
    return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(digits) +
           R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

// Qwen's, with combining marks as parts of words.
constexpr std::string_view qwen35_word_pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                                 R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// The size of what word_pattern() matches at the start of `text`, if that is a plain English word; otherwise 0.
std::size_t ascii_word_size(std::string_view text) {
    const auto is_letter = [](char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); };
    const std::size_t first = text.starts_with(' ') ? 1 : 0;
    std::size_t end = first;
    while (end < text.size() && is_letter(text[end])) ++end;
    const bool may_go_on = end < text.size() && static_cast<unsigned char>(text[end]) >= 0x80;
    return end == first || may_go_on ? 0 : end;
}

std::string error_text(int code) {
    std::array<PCRE2_UCHAR, 256> text{};
    pcre2_get_error_message(code, text.data(), text.size());
    return reinterpret_cast<const char*>(text.data());
}

// Whether `pattern` is one of ours, which take linear time.
bool is_known(const std::string& pattern) {
    const auto has_it = [&](std::string_view name) {
        return std::ranges::count(named_split_rules(name).value().patterns, pattern) > 0;
    };
    return pattern == spaced_word_pattern ||
           std::ranges::any_of(std::array{"qwen2", "qwen35", "llama-bpe", "hunyuan-dense", "smollm"}, has_it);
}

std::shared_ptr<pcre2_code> compile(const std::string& pattern, std::string_view source) {
    const auto refuse = [&](std::string_view reason) {
        fail(ErrorCode::unsupported, "{}: cannot use the pattern {}: {}", source, excerpt(pattern), reason);
    };
    if (pattern.size() > max_pattern_bytes) refuse(fmt::format("the limit is {} bytes", max_pattern_bytes));
    const std::uint32_t metering = is_known(pattern) ? 0 : PCRE2_AUTO_CALLOUT | PCRE2_NO_START_OPTIMIZE;
    const std::string translated = to_pcre2_syntax(pattern, source);
    int error = 0;
    PCRE2_SIZE offset = 0;
    std::shared_ptr<pcre2_code> code(
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | metering, &error, &offset,
                      nullptr),
        pcre2_code_free);
    if (!code) refuse(error_text(error));

    std::uint32_t matches_nothing = 0;
    pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matches_nothing);
    if (matches_nothing != 0) refuse("it can match an empty string");
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // where it is refused, pcre2_match interprets
    return code;
}

}  // namespace

std::optional<SplitRules> named_split_rules(std::string_view name) {
    if (name == "qwen2" || name == "deepseek-r1-qwen" || name == "hunyuan") {
        return SplitRules{.nfc = true, .patterns = {word_pattern(one_digit)}};
    }
    if (name == "qwen35") return SplitRules{.nfc = true, .patterns = {std::string(qwen35_word_pattern)}};
    if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") {
        return SplitRules{.patterns = {word_pattern(three_digits)}, .whole_words = true};
    }
    if (name == "hunyuan-dense") {
        return SplitRules{.patterns = {std::string(three_digits), "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+",
                                       std::string(hunyuan_word_pattern)}};
    }
    if (name == "smollm") return SplitRules{.patterns = {std::string(digit_pattern), std::string(gpt2_pattern)}};
    if (name == "gpt-2") return SplitRules{.patterns = {std::string(gpt2_pattern)}};
    return std::nullopt;
}

// The state of one split(), since threads share the patterns.
class PreTokenizer::Splitter {
public:
    Splitter(const PreTokenizer& owner, std::size_t text_size, const WordCallback& on_word)
        : owner_(&owner), on_word_(&on_word), meter_(text_size, owner.patterns_.size()) {
        if (!match_ || !context_) throw std::bad_alloc();
        // Ordinary patterns backtrack once over a run of spaces; only a runaway one gets past this.
        pcre2_set_match_limit(context_.get(), static_cast<std::uint32_t>(1'000'000 + (8 * text_size)));
        pcre2_set_callout(context_.get(), Meter::count, &meter_);
    }

    void split(std::string_view text, std::size_t level) {
        if (text.empty()) return;
        if (level == owner_->patterns_.size()) {
            (*on_word_)(text);
            return;
        }
        for (std::size_t done = 0; done < text.size();) {
            const std::size_t word = owner_->is_word_pattern_ ? ascii_word_size(text.substr(done)) : 0;
            const auto [begin, end] =
                word > 0 ? std::pair{done, done + word} : find(*owner_->patterns_[level], text, done);
            split(text.substr(done, begin - done), level + 1);
            split(text.substr(begin, end - begin), level + 1);
            done = end;
        }
    }

private:
    // Counts the elements that a pattern not of ours tries, and the bytes that it passes. PCRE2's own limit is for one
    // match, and overlooks the bytes.
    class Meter {
    public:
        Meter(std::size_t text_size, std::size_t patterns)
            : most_steps_(max_steps_per_byte * std::min(text_size + 1, max_credited_bytes)),
              steps_per_byte_(max_steps_per_byte / std::max<std::size_t>(patterns, 1)) {}

        void begin_at(std::size_t position) { refilled_at_ = position_ = position; }

        // The pattern has done with the text before `position`, and earns its share of steps for it.
        void refill(std::size_t position) {
            steps_left_ = std::min(steps_left_ + (steps_per_byte_ * (position - refilled_at_)), most_steps_);
            refilled_at_ = position;
        }

        static int count(pcre2_callout_block* match, void* self) {
            Meter& meter = *static_cast<Meter*>(self);
            if (match->start_match > meter.refilled_at_) meter.refill(match->start_match);
            const auto [from, to] = std::minmax(meter.position_, match->current_position);
            const std::size_t steps = 1 + to - from;
            if (steps > meter.steps_left_) return PCRE2_ERROR_MATCHLIMIT;
            meter.steps_left_ -= steps;
            meter.position_ = match->current_position;
            return 0;
        }

    private:
        std::size_t most_steps_, steps_per_byte_;
        std::size_t steps_left_ = most_steps_;
        std::size_t refilled_at_ = 0, position_ = 0;
    };

    // The next match, or an empty range at the end of the text.
    std::pair<std::size_t, std::size_t> find(const pcre2_code& pattern, std::string_view text, std::size_t from) {
        meter_.begin_at(from);
        // Checking the UTF-8 again for each word would take quadratic time.
        const int status = pcre2_match(&pattern, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                       PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match_.get(), context_.get());
        if (status == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
        if (status == PCRE2_ERROR_MATCHLIMIT) {
            fail(ErrorCode::unsupported, "the tokenizer's pattern takes more than the limit of {} steps for each byte",
                 max_steps_per_byte);
        }
        if (status < 0) {
            fail(ErrorCode::unsupported, "the tokenizer's pattern failed on this text: {}", error_text(status));
        }
        const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match_.get());
        meter_.refill(range[1]);
        return {range[0], range[1]};
    }

    const PreTokenizer* owner_;
    const WordCallback* on_word_;
    Meter meter_;
    std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{pcre2_match_data_create(1, nullptr),
                                                                               pcre2_match_data_free};
    std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
        pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

PreTokenizer::PreTokenizer(const std::vector<std::string>& patterns, std::string_view source) {
    if (patterns.size() > max_patterns) {
        fail(ErrorCode::unsupported, "{}: {} pre-tokenizers; the limit is {}", source, patterns.size(), max_patterns);
    }
    for (const std::string& pattern : patterns) patterns_.push_back(compile(pattern, source));
    is_word_pattern_ =
        patterns.size() == 1 && (patterns[0] == word_pattern(one_digit) || patterns[0] == word_pattern(three_digits) ||
                                 patterns[0] == qwen35_word_pattern);
}

void PreTokenizer::split(std::string_view text, const WordCallback& on_word) const {
    if (!text.empty()) Splitter(*this, text.size(), on_word).split(text, 0);
}

}  // namespace qwenrt

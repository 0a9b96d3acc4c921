// Splits text into the words that merges stay within.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace qwenrt {

// What happens to text before BPE.
struct SplitRules {
    bool nfc = false;
    // In the syntax of tokenizer.json. Each cuts the pieces of the one before into its matches and the gaps between.
    std::vector<std::string> patterns;
    bool whole_words = false;  // a word that is in the vocabulary skips merging
};

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What the Digits pre-tokenizer takes for a digit: it follows Unicode 17.
inline constexpr std::string_view digit_pattern = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

// For sentencepiece, where a word takes the spaces before it.
inline constexpr std::string_view spaced_word_pattern = " *[^ ]+| +";

// The rules that a GGUF file names in tokenizer.ggml.pre.
std::optional<SplitRules> named_split_rules(std::string_view name);

class PreTokenizer {
public:
    using WordCallback = std::function<void(std::string_view word)>;

    // Throws unsupported, naming `source`, for a pattern that PCRE2 would read differently or not at all.
    PreTokenizer(const std::vector<std::string>& patterns, std::string_view source);

    // `text` is valid UTF-8. Throws unsupported if a pattern's work is out of proportion to it.
    void split(std::string_view text, const WordCallback& on_word) const;

private:
    class Splitter;

    std::vector<std::shared_ptr<pcre2_real_code_8>> patterns_;
    bool is_word_pattern_ = false;  // one of Qwen's or Llama 3's alone, whose commonest match needs no PCRE2
};

}  // namespace qwenrt

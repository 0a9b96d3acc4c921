// What grammars keep for a tokenizer.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/text/grammar/xgrammar_bridge.h"
#include "qwenrt/grammar.h"

namespace qwenrt::grammar {

// Where text stands: between characters, or before a character's last bytes, of which the first may be restricted.
enum class Utf8State : std::uint8_t {
    whole,
    one_more,
    two_more,
    three_more,
    after_e0,
    after_ed,
    after_f0,
    after_f4,
    broken
};

Utf8State utf8_state_after(Utf8State state, std::string_view bytes);

struct PreparedVocabulary {
    explicit PreparedVocabulary(const Tokenizer& tokenizer);

    RuleCompiler compile;  // with end_of_answer as one more token
    // For each state, a bit for each token that keeps text valid. Free text is parsed as mere bytes.
    std::array<std::vector<std::uint32_t>, static_cast<std::size_t>(Utf8State::broken)> well_formed;
    std::vector<Token> control_tags;  // <tool_call> and its partner, if they are control tokens
};

// Thread-safe, and no lock is held while a grammar compiles.
class Store {
public:
    static Store& of(const Tokenizer& tokenizer);

    // Equal for tokenizers with the same tokens, such as those of a model that was loaded twice.
    [[nodiscard]] std::size_t fingerprint() const { return fingerprint_; }
    std::shared_ptr<const PreparedVocabulary> vocabulary(const Tokenizer& tokenizer);

    std::optional<Grammar> find(const std::string& key);
    void keep(std::string key, const Grammar& grammar);

private:
    struct Recent {
        std::string key;
        Grammar grammar;
    };

    std::size_t fingerprint_ = 0;
    std::mutex mutex_;
    std::shared_ptr<const PreparedVocabulary> vocabulary_;
    std::list<Recent> recent_;  // the latest first
};

}  // namespace qwenrt::grammar

struct qwenrt::Grammar::Impl {
    grammar::CompiledRules rules;
    std::shared_ptr<const grammar::PreparedVocabulary> vocabulary;
    std::size_t fingerprint = 0;
    bool has_calls = false;
    bool is_free_text = false;  // outside its calls
};

#include "tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

namespace qwenrt {

AddedTokens::AddedTokens(std::vector<Entry> entries) : entries_(std::move(entries)) {
    std::ranges::stable_sort(entries_, {}, &Entry::text);
    const auto same_text = [](const Entry& a, const Entry& b) { return a.text == b.text; };
    entries_.erase(std::unique(entries_.begin(), entries_.end(), same_text), entries_.end());
    for (const Entry& entry : entries_) first_bytes_.set(static_cast<unsigned char>(entry.text[0]));
}

const AddedTokens::Entry* AddedTokens::match(std::string_view text, Untrusted untrusted) const {
    const Entry* longest = nullptr;
    std::span<const Entry> candidates = entries_;  // those that start with text[0, i) and are longer
    bool trusted = true;
    for (std::size_t i = 0; i < text.size() && !candidates.empty(); ++i) {
        const auto byte_of = [i](const Entry& entry) { return static_cast<unsigned char>(entry.text[i]); };
        const auto byte = static_cast<unsigned char>(text[i]);
        candidates = {std::ranges::lower_bound(candidates, byte, {}, byte_of),
                      std::ranges::upper_bound(candidates, byte, {}, byte_of)};
        trusted = trusted && !untrusted.at(i);
        if (candidates.empty() || candidates.front().text.size() > i + 1) continue;
        if (trusted || !candidates.front().is_control) longest = &candidates.front();
        candidates = candidates.subspan(1);
    }
    return longest;
}

}  // namespace qwenrt

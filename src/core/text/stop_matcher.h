#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace qwenrt {

// Passes text on until the first stop string ends, however the text is cut into pieces.
class StopMatcher {
public:
    // Throws invalid_argument for a string that is empty or not UTF-8.
    explicit StopMatcher(const std::vector<std::string>& stops);

    // The text that is now known to precede any stop string.
    std::string push(std::string_view text);
    // The text that was held back as the possible beginning of one.
    std::string finish();
    [[nodiscard]] bool has(std::string_view stop) const;
    [[nodiscard]] bool matched() const { return !match_.empty(); }
    std::string& match() { return match_; }

private:
    // Knuth, Morris and Pratt's search: its time for a byte does not grow with the string.
    struct Stop {
        explicit Stop(std::string whole);
        // How much of the string is matched after `byte`, if `length` was before.
        [[nodiscard]] std::size_t advance(std::size_t length, char byte) const;

        std::string text;
        std::vector<std::size_t> fallback;  // [i]: the longest beginning that also ends text[1..i]
        std::size_t seen = 0;               // the longest beginning that the text so far ends with
    };

    // What is held back is always the beginning of a stop string.
    [[nodiscard]] std::string_view held() const;

    std::vector<Stop> stops_;
    std::string match_;
};

}  // namespace qwenrt

#include "core/text/grammar/character_set.h"

#include <algorithm>

namespace qwenrt::grammar {

CharacterSet::CharacterSet(std::vector<Range> ranges) {
    std::ranges::sort(ranges);
    for (const Range scalars : {Range{0, 0xD7FF}, Range{0xE000, last_code}}) {
        for (const Range range : ranges) {
            const Range part{std::max(range.first, scalars.first), std::min(range.last, scalars.last)};
            if (part.first > part.last) continue;
            if (ranges_.empty() || part.first > ranges_.back().last + 1) ranges_.push_back(part);
            ranges_.back().last = std::max(ranges_.back().last, part.last);
        }
    }
}

CharacterSet CharacterSet::of(std::u32string_view characters) {
    std::vector<Range> ranges;
    for (const char32_t code : characters) ranges.push_back({code, code});
    return CharacterSet(std::move(ranges));
}

CharacterSet CharacterSet::operator~() const {
    std::vector<Range> gaps;
    char32_t next = 0;
    for (const Range range : ranges_) {
        if (range.first > next) gaps.push_back({next, range.first - 1});
        next = range.last + 1;
    }
    gaps.push_back({next, last_code});
    return CharacterSet(std::move(gaps));
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
    std::vector<Range> both = ranges_;
    both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
    return CharacterSet(std::move(both));
}

std::size_t CharacterSet::size() const {
    std::size_t size = 0;
    for (const Range range : ranges_) size += range.last - range.first + 1;
    return size;
}

bool CharacterSet::contains(char32_t code) const {
    const auto range = std::ranges::lower_bound(ranges_, code, {}, &Range::last);
    return range != ranges_.end() && range->first <= code;
}

}  // namespace qwenrt::grammar

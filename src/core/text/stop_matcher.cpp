#include "core/text/stop_matcher.h"

#include <algorithm>
#include <utility>

#include "core/base/fail.h"
#include "tokenizer/stream_decoder.h"

namespace qwenrt {

StopMatcher::Stop::Stop(std::string whole) : text(std::move(whole)), fallback(text.size()) {
    for (std::size_t index = 1; index < text.size(); ++index)
        fallback[index] = advance(fallback[index - 1], text[index]);
}

std::size_t StopMatcher::Stop::advance(std::size_t length, char byte) const {
    while (length > 0 && text[length] != byte) length = fallback[length - 1];
    return text[length] == byte ? length + 1 : 0;
}

StopMatcher::StopMatcher(const std::vector<std::string>& stops) {
    for (const std::string& stop : stops) {
        const std::size_t number = stops_.size() + 1;
        if (stop.empty()) fail(ErrorCode::invalid_argument, "stop string {} is empty; leave it out", number);
        if (StreamDecoder{}.push(stop) != stop)
            fail(ErrorCode::invalid_argument, "stop string {} is not UTF-8", number);
        stops_.emplace_back(stop);
    }
}

std::string StopMatcher::push(std::string_view text) {
    if (matched()) return {};
    const std::string_view earlier = held();
    std::size_t read = 0;
    for (; read < text.size() && !matched(); ++read) {
        for (Stop& stop : stops_) {
            stop.seen = stop.advance(stop.seen, text[read]);
            // Of two that end here, the longer counts.
            if (stop.seen == stop.text.size() && stop.seen > match_.size()) match_ = stop.text;
        }
    }
    const std::size_t safe = earlier.size() + read - (matched() ? match_.size() : held().size());
    std::string passed(earlier.substr(0, safe));
    passed += text.substr(0, safe - passed.size());
    return passed;
}

std::string StopMatcher::finish() {
    std::string rest(matched() ? "" : held());
    for (Stop& stop : stops_) stop.seen = 0;
    return rest;
}

std::string_view StopMatcher::held() const {
    if (stops_.empty()) return {};
    const Stop& furthest = *std::ranges::max_element(stops_, {}, &Stop::seen);
    return std::string_view(furthest.text).substr(0, furthest.seen);
}

bool StopMatcher::has(std::string_view stop) const { return std::ranges::count(stops_, stop, &Stop::text) > 0; }

}  // namespace qwenrt

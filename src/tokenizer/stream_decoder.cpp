#include "tokenizer/stream_decoder.h"

#include "core/base/utf8.h"

namespace qwenrt {
namespace {

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

}  // namespace

std::string StreamDecoder::push(std::string_view bytes) {
    pending_ += bytes;
    std::string text;
    std::string_view rest = pending_;
    while (!rest.empty()) {
        const Character character = first_character(rest);
        if (character.state == Character::State::cut_short) break;
        text += character.state == Character::State::whole ? rest.substr(0, character.size) : replacement_character;
        rest.remove_prefix(character.size);
    }
    pending_.erase(0, pending_.size() - rest.size());
    return text;
}

std::string StreamDecoder::finish() {
    if (pending_.empty()) return {};
    pending_.clear();
    return std::string(replacement_character);
}

}  // namespace qwenrt

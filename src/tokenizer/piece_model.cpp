#include "tokenizer/piece_model.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "core/base/fail.h"
#include "core/formats/text_file.h"
#include "tokenizer/vocabulary.h"

namespace qwenrt {
namespace {

enum class Wire { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

// Field numbers, from sentencepiece_model.proto.
constexpr int model_piece = 1, model_trainer = 2, model_normalizer = 3;
constexpr int piece_text = 1, piece_score = 2, piece_type = 3;
constexpr int trainer_model_type = 3, trainer_space_as_suffix = 24, trainer_byte_fallback = 35;
constexpr int normalizer_character_map = 2, normalizer_adds_space = 3, normalizer_joins_spaces = 4,
              normalizer_marks_spaces = 5;
constexpr int bpe_model_type = 2;

struct Field {
    std::uint64_t number = 0;
    std::uint64_t integer = 0;  // a float's bits too
    std::string_view bytes;
};

class ModelReader {
public:
    explicit ModelReader(const std::filesystem::path& path) : source_(path.string()) {
        const std::string file = read_small_file(path);
        for_each_field(file, &ModelReader::count_piece);
        model_.pieces.reserve(piece_count_);
        for_each_field(file, &ModelReader::read_model_field);
    }

    PieceModel take_model() {
        if (model_.pieces.empty()) damaged();
        if (!is_bpe_) refuse("is not of type BPE");
        if (joins_spaces_) refuse("sets remove_extra_whitespaces");
        return std::move(model_);
    }

private:
    [[noreturn]] void damaged() const {
        fail(ErrorCode::bad_file, "{} is damaged, or no sentencepiece model; download it again", source_);
    }

    [[noreturn]] void refuse(std::string_view oddity) const {
        fail(ErrorCode::unsupported, "{} {}; qwenrt implements sentencepiece models of Llama 2's kind", source_,
             oddity);
    }

    std::string_view take_bytes(std::string_view& rest, std::uint64_t count) const {
        if (count > rest.size()) damaged();
        const std::string_view taken = rest.substr(0, count);
        rest.remove_prefix(count);
        return taken;
    }

    std::uint64_t take_varint(std::string_view& rest) const {
        std::uint64_t value = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const auto byte = static_cast<unsigned char>(take_bytes(rest, 1)[0]);
            value |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) return value;
        }
        damaged();
    }

    void for_each_field(std::string_view message, void (ModelReader::*read)(const Field&)) {
        while (!message.empty()) {
            const std::uint64_t tag = take_varint(message);
            Field field{.number = tag >> 3};
            const auto wire = static_cast<Wire>(tag & 7);
            if (wire == Wire::varint) {
                field.integer = take_varint(message);
            } else if (wire == Wire::bytes) {
                field.bytes = take_bytes(message, take_varint(message));
            } else if (wire == Wire::fixed32 || wire == Wire::fixed64) {
                const std::string_view fixed = take_bytes(message, wire == Wire::fixed32 ? 4 : 8);
                std::memcpy(&field.integer, fixed.data(), fixed.size());
            } else {
                damaged();
            }
            (this->*read)(field);
        }
    }

    void count_piece(const Field& field) {
        if (field.number == model_piece && ++piece_count_ > Vocabulary::max_tokens) {
            fail(ErrorCode::bad_file, "{} has more than the limit of {} tokens", source_, Vocabulary::max_tokens);
        }
    }

    void read_model_field(const Field& field) {
        if (field.number == model_trainer) for_each_field(field.bytes, &ModelReader::read_trainer_field);
        if (field.number == model_normalizer) for_each_field(field.bytes, &ModelReader::read_normalizer_field);
        if (field.number != model_piece) return;
        model_.pieces.emplace_back();
        for_each_field(field.bytes, &ModelReader::read_piece_field);
    }

    void read_piece_field(const Field& field) {
        StoredPiece& piece = model_.pieces.back();
        if (field.number == piece_text) piece.text = field.bytes;
        if (field.number == piece_score) piece.score = std::bit_cast<float>(static_cast<std::uint32_t>(field.integer));
        if (field.number != piece_type) return;
        if (field.integer < 1 || field.integer > static_cast<int>(PieceType::byte)) damaged();
        piece.type = static_cast<PieceType>(field.integer);
    }

    void read_trainer_field(const Field& field) {
        if (field.number == trainer_model_type) is_bpe_ = field.integer == bpe_model_type;
        if (field.number == trainer_space_as_suffix && field.integer != 0) refuse("sets treat_whitespace_as_suffix");
    }

    void read_normalizer_field(const Field& field) {
        if (field.number == normalizer_adds_space) model_.adds_space = field.integer != 0;
        if (field.number == normalizer_joins_spaces) joins_spaces_ = field.integer != 0;
        if (field.number == normalizer_character_map && !field.bytes.empty()) refuse("has a normalization rule");
        if (field.number == normalizer_marks_spaces && field.integer == 0) refuse("clears escape_whitespaces");
    }

    std::string source_;
    PieceModel model_;
    int piece_count_ = 0;
    // The defaults are the format's.
    bool is_bpe_ = false;
    bool joins_spaces_ = true;
};

std::string varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
}

std::string tag(int number, Wire wire) { return varint(number << 3 | static_cast<int>(wire)); }

std::string integer_field(int number, int value) { return tag(number, Wire::varint) + varint(value); }

std::string float_field(int number, float value) {
    return tag(number, Wire::fixed32).append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string bytes_field(int number, const std::string& bytes) {
    return tag(number, Wire::bytes) + varint(bytes.size()) + bytes;
}

}  // namespace

PieceModel read_piece_model(const std::filesystem::path& path) { return ModelReader(path).take_model(); }

std::string serialize_piece_model(std::span<const StoredPiece> pieces) {
    std::string model;
    for (const StoredPiece& piece : pieces) {
        model += bytes_field(model_piece, bytes_field(piece_text, piece.text) + float_field(piece_score, piece.score) +
                                              integer_field(piece_type, static_cast<int>(piece.type)));
    }
    const bool has_bytes = std::ranges::count(pieces, PieceType::byte, &StoredPiece::type) > 0;
    model += bytes_field(model_trainer, integer_field(trainer_model_type, bpe_model_type) +
                                            integer_field(trainer_byte_fallback, has_bytes ? 1 : 0));
    return model + bytes_field(model_normalizer,
                               integer_field(normalizer_adds_space, 0) + integer_field(normalizer_joins_spaces, 0));
}

}  // namespace qwenrt

#include "tokenizer/sentencepiece.h"

#include <sentencepiece_processor.h>

#include <charconv>
#include <cmath>

#include "core/base/fail.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

constexpr std::string_view space_mark = "\u2581";
constexpr Token no_token = -1;

// The library's protobuf objects crash if an allocation fails, so it is called only once this much could be had.
void require_memory(std::size_t pieces, std::size_t text_bytes) {
    constexpr std::size_t at_least = 64 << 10, for_a_piece = 640, for_a_byte = 8;
    ::operator delete(::operator new(at_least + (for_a_piece * pieces) + (for_a_byte * text_bytes)));
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size())) {
        result.append(text.substr(0, at)).append(to);
    }
    return result.append(text);
}

bool spans_words(std::string_view piece) { return piece.find(' ', piece.find_first_not_of(' ')) != std::string::npos; }

void set_byte_piece(Vocabulary& vocabulary, Token token, std::string_view piece) {
    unsigned char byte = 0;
    if (piece.size() == 6) std::from_chars(&piece[3], &piece[5], byte, 16);
    if (piece != fmt::format("<0x{:02X}>", byte)) {
        fail(ErrorCode::bad_file, "{}: token {} is marked as a byte, but is not spelled like <0x0A>",
             vocabulary.source(), token);
    }
    vocabulary.set(token, std::string(1, static_cast<char>(byte)), TokenKind::byte);
}

}  // namespace

void set_piece(Vocabulary& vocabulary, Token token, std::string_view piece, PieceType type) {
    if (type == PieceType::byte) {
        set_byte_piece(vocabulary, token, piece);
    } else if (type == PieceType::normal) {
        // The library never meets a plain space, so a piece with one is never chosen.
        const bool is_reachable = piece.find(' ') == std::string_view::npos;
        vocabulary.set(token, replaced(piece, space_mark, " "), is_reachable ? TokenKind::normal : TokenKind::unused);
    } else if (type == PieceType::unused) {
        vocabulary.set(token, "", TokenKind::unused);
    } else {
        const bool special = type != PieceType::user_defined || has_control_shape(piece);
        vocabulary.set_added(token, special ? std::string(piece) : replaced(piece, space_mark, " "), special);
    }
}

std::string piece_spelling(const Vocabulary& vocabulary, Token token) {
    const std::string_view bytes = vocabulary.bytes(token);
    if (vocabulary.kind(token) == TokenKind::byte)
        return fmt::format("<0x{:02X}>", static_cast<unsigned char>(bytes[0]));
    return vocabulary.kind(token) == TokenKind::normal ? replaced(bytes, " ", space_mark) : std::string(bytes);
}

TokenizerParts read_tokenizer_model(const std::filesystem::path& path) {
    const PieceModel model = read_piece_model(path);
    TokenizerParts parts{.vocabulary = Vocabulary(path.string())};
    PieceRules rules{.prefix = model.adds_space ? SpacePrefix::always : SpacePrefix::never};
    for (const StoredPiece& piece : model.pieces) {
        const auto token = static_cast<Token>(rules.scores.size());
        set_piece(parts.vocabulary, token, piece.text, piece.type);
        rules.scores.push_back(piece.score);
        if (piece.type == PieceType::unknown) rules.unknown = token;
    }
    parts.pieces = std::move(rules);
    return parts;
}

PieceEncoder::PieceEncoder(const Vocabulary& vocabulary, PieceRules rules)
    : rules_(std::move(rules)),
      word_patterns_{std::string(spaced_word_pattern)},
      tokens_{rules_.unknown.value_or(no_token)} {
    rules_.scores.resize(vocabulary.size());
    std::vector<StoredPiece> pieces{{"<no piece>", 0, PieceType::unknown}};
    for (Token token = 0; token < vocabulary.size(); ++token) {
        const bool is_byte = vocabulary.kind(token) == TokenKind::byte;
        const std::string_view bytes = vocabulary.bytes(token);
        if (!is_byte && (vocabulary.kind(token) != TokenKind::normal || vocabulary.find(bytes) != token)) continue;
        if (std::isnan(rules_.scores[token])) {
            fail(ErrorCode::bad_file, "{}: the score of token {} is not a number", vocabulary.source(), token);
        }
        if (spans_words(bytes)) word_patterns_.clear();
        pieces.push_back(
            {piece_spelling(vocabulary, token), rules_.scores[token], is_byte ? PieceType::byte : PieceType::normal});
        tokens_.push_back(token);
    }
    const std::string model = serialize_piece_model(pieces);
    require_memory(pieces.size(), model.size());
    processor_ = std::make_shared<sentencepiece::SentencePieceProcessor>();
    if (const auto status = processor_->LoadFromSerializedProto(model); !status.ok()) {
        fail(ErrorCode::bad_file, "{}: sentencepiece rejects the vocabulary: {}", vocabulary.source(),
             status.message());
    }
}

std::string PieceEncoder::prepare(std::string_view run, bool is_first) const {
    std::string text = replaced(run, space_mark, " ");
    const bool is_due = rules_.prefix == SpacePrefix::always || (rules_.prefix == SpacePrefix::first && is_first);
    if (is_due && !text.empty() && (rules_.prefixes_spaces || text[0] != ' ')) text.insert(text.begin(), ' ');
    return text;
}

void PieceEncoder::append_tokens(std::string_view word, std::vector<Token>& tokens) const {
    require_memory(word.size(), word.size());
    std::vector<int> ids;
    if (const auto status = processor_->Encode(word, &ids); !status.ok()) {
        fail(ErrorCode::invalid_argument, "sentencepiece cannot encode the text: {}", status.message());
    }
    for (const int id : ids) {
        if (tokens_[id] == no_token) {
            fail(ErrorCode::invalid_argument, "the text has a character for which the model has no token");
        }
        tokens.push_back(tokens_[id]);
    }
}

}  // namespace qwenrt

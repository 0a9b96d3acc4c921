// sentencepiece's ModelProto, the contents of tokenizer.model. The library installs no header for it.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace qwenrt {

// GGUF's token types are the same numbers.
enum class PieceType : int { normal = 1, unknown, control, user_defined, unused, byte };

struct StoredPiece {
    std::string text;
    float score = 0;
    PieceType type = PieceType::normal;
};

struct PieceModel {
    std::vector<StoredPiece> pieces;
    bool adds_space = true;
};

// Throws unsupported unless it is BPE over the text as it stands, which is all that GGUF can describe.
PieceModel read_piece_model(const std::filesystem::path& path);

// Such a model, adding no space.
std::string serialize_piece_model(std::span<const StoredPiece> pieces);

}  // namespace qwenrt

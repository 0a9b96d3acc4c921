// Filling in the middle of a file, as Qwen2.5-Coder and Qwen3-Coder were trained to.
#pragma once

#include <string>
#include <vector>

#include "qwenrt/common.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {

struct SourceFile {
    std::string name;
    std::string text;
};

struct Infill {
    std::string prefix;  ///< The code before the gap.
    std::string suffix;  ///< The code after it.
    /// Other files of the project, or parts of them. They come first, so they stay cached while the user types.
    std::vector<SourceFile> context = {};
};

/// The prompt for Engine::generate(), whose answer is then the middle. A control token in the code stays text. Throws
/// unsupported if the vocabulary lacks the <|fim_…|> tokens.
QWENRT_API std::vector<Token> encode_infill(const Tokenizer& tokenizer, const Infill& infill);

}  // namespace qwenrt

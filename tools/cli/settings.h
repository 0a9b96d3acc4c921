// What qwen-cli's flags ask for.
#pragma once

#include <optional>
#include <string>

#include "cli/parts.h"
#include "common/generation_flags.h"
#include "common/model_flags.h"

namespace qwenrt::tools {

struct Settings {
    ModelFlags model;
    GenerationFlags generation;
    std::optional<std::string> prompt;
    std::optional<std::string> file;    // "-" for standard input, also when it is piped in with no flag
    std::optional<std::string> suffix;  // with one, `raw` is set too
    std::optional<PartKind> each;
    std::optional<DocumentFormat> format;
    std::optional<GrammarOptions> grammar;
    std::optional<std::string> first_message;  // of a chat
    int choices = 1;
    bool single_turn = false;
    bool keeps_turns = false;      // even when the context is full
    bool file_is_implied = false;  // -p came with a pipe, which may be empty
    bool restart = false;
    bool raw = false;
    bool verbose_prompt = false;
    bool json = false;

    [[nodiscard]] bool is_chat() const { return !prompt && !file; }
};

// Empty after --help or --version.
std::optional<Settings> parse_settings(Words words);

}  // namespace qwenrt::tools

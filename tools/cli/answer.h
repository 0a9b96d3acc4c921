// What the three modes share: making a prompt, and showing its answer.
#pragma once

#include <filesystem>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "cli/settings.h"
#include "common/json.h"
#include "qwenrt/engine.h"

namespace qwenrt::tools {

struct Session {
    const Settings& settings;
    Engine engine;
    std::filesystem::path model_path;
    double load_ms = 0;
    std::optional<Grammar> grammar;

    [[nodiscard]] int context() const { return engine.model().plan().context; }
    // What to raise for a longer one.
    [[nodiscard]] std::string_view context_flags() const {
        return context() < engine.model().info().trained_context ? "-c" : "--rope-scale and -c";
    }
};

// The system message, and then `turns`.
std::vector<Token> encode_turns(const Session& session, std::span<const Message> turns);
// -p, a blank line, and then `text`; either may be empty.
std::vector<Token> encode_task(const Session& session, std::string_view text);
// What the flags ask for. With -v, it prints the sampling, and draws any seed itself so that a report can repeat the
// run.
GenerateOptions answer_options(const Session& session);
// Does what --verbose-prompt asks for.
void show_prompt(const Session& session, std::span<const Token> prompt);

// Streams reasoning to standard error and the answer to standard output.
class PiecePrinter {
public:
    void print(const Piece& piece);
    void end_reasoning();
    // Leaves both streams at the start of a line.
    void end_lines();
    [[nodiscard]] bool line_is_open() const { return line_is_open_; }
    [[nodiscard]] bool is_reasoning() const { return is_reasoning_; }

private:
    bool is_reasoning_ = false;
    bool line_is_open_ = false;
};

Json result_fields(const Session& session, const Result& result);
// Why an answer is cut or empty, if it is.
std::optional<std::string> explain_shortfall(const Session& session, const Result& result);

// Prints the answer to `prompt`, and the closing line.
Result answer(Session& session, const std::vector<Token>& prompt, const std::stop_token& stop);
// The same for --choices, which run together and are printed in order. False if they were stopped.
bool answer_several_times(Session& session, const std::vector<Token>& prompt, const std::stop_token& stop);

}  // namespace qwenrt::tools

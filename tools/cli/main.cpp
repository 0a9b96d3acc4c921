// qwen-cli: one answer, a chat, or an answer for each part of a document.
#include <poll.h>
#include <unistd.h>

#include "cli/answer.h"
#include "cli/chat.h"
#include "cli/each.h"
#include "cli/settings.h"
#include "common/console.h"
#include "common/diagnostics.h"
#include "common/interrupts.h"
#include "common/model_loading.h"
#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

// A pipe that was only inherited may never end, and nothing else would say why the tool stands still.
void mention_silent_pipe() {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (::poll(&input, 1, 3000) == 0) notice("[waiting for standard input; add </dev/null to send -p alone]");
}

// The text of -f or the pipe, if any. It is read before the model, so that a mistake shows at once.
std::string read_input(const Settings& settings) {
    if (settings.file_is_implied && !settings.each) mention_silent_pipe();
    std::string text = settings.file ? read_text(*settings.file) : "";
    if (settings.is_chat()) return text;
    // The library's limit for a conversation. It would encode a raw text of 64 MiB, at length, only to find it too
    // long.
    constexpr std::size_t most_mib = 12;
    if (settings.file && !settings.each && text.size() > most_mib << 20) {
        fail("{} is over the limit of {} MiB for one prompt: split it, or use --each", input_name(*settings.file),
             most_mib);
    }
    // A file's last line end is no part of the message: `echo Hello |` is `-p Hello`.
    if (!settings.raw && !settings.each && text.ends_with('\n')) text.pop_back();
    // White space alone is what a converter makes of a scanned document. Only --raw can continue it.
    const bool has_text = !(settings.raw && !settings.each ? text : trim(text)).empty();
    if (has_text || (settings.suffix && !settings.each)) return text;
    if (!settings.file || (settings.file_is_implied && !settings.each)) {
        if (settings.prompt->empty()) fail<UsageError>("-p is empty, so there is nothing to answer");
        return "";
    }
    fail("{} is {}, so there is nothing to answer", input_name(*settings.file), text.empty() ? "empty" : "blank");
}

Session open_session(const Settings& settings, const std::stop_token& stop) {
    const std::filesystem::path path = locate_model(settings.model, stop);
    const ModelFlags flags = with_drafts(settings.model, stop);
    const Stopwatch stopwatch;
    Engine engine(load_model(path, flags, stop));
    Session session{settings, std::move(engine), path, stopwatch.ms()};
    if (settings.grammar) session.grammar = Grammar::compile(session.engine.model().tokenizer(), *settings.grammar);
    return session;
}

void run(Words words) {
    const std::optional<Settings> settings = parse_settings(words);
    if (!settings) return;
    if (settings->model.verbose) report_version();
    const std::string input = read_input(*settings);

    Interrupts interrupts;
    const std::stop_token stop = interrupts.next();
    Session session = open_session(*settings, stop);
    if (stop.stop_requested()) throw Error(ErrorCode::cancelled, "interrupted");
    if (settings->is_chat()) {
        chat(session, interrupts);
    } else if (settings->each) {
        answer_each(session, input, stop);
    } else if (settings->choices > 1) {
        if (!answer_several_times(session, encode_task(session, input), stop))
            throw Error(ErrorCode::cancelled, "interrupted");
    } else if (answer(session, encode_task(session, input), stop).finish_reason == FinishReason::cancelled) {
        throw Error(ErrorCode::cancelled, "interrupted");
    }
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) { return qwenrt::tools::run_tool("qwen-cli", argc, argv, qwenrt::tools::run); }

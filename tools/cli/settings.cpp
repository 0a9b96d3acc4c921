#include "cli/settings.h"

#include <unistd.h>

#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

void add_prompt_flags(Arguments& arguments, Settings& settings) {
    arguments.group("Prompt");
    arguments.option("-p,--prompt", "TEXT", "The message; with -f, the instruction that precedes the file",
                     [&](const std::string& value) { settings.prompt = value; });
    arguments.option("-f,--file", "FILE", "The message, from a file; - is standard input",
                     [&](const std::string& value) {
                         if (settings.file) fail<UsageError>("give one file; to join several, pipe them to -f -");
                         settings.file = value;
                     });
    arguments.option("--each", "line|paragraph", "Apply -p to every part of -f, and keep the layout",
                     [&](const std::string& value) {
                         using enum PartKind;
                         settings.each = parse_choice<PartKind>(value, {{"line", line}, {"paragraph", paragraph}});
                     });
    arguments.flag("--raw", "Continue the text, with no template; control tokens are parsed", settings.raw);
    arguments.flag("--verbose-prompt", "Print the prompt's tokens", settings.verbose_prompt);
}

void check(const Settings& settings) {
    require_model(settings.model);
    if (settings.each && !settings.file) fail<UsageError>("--each needs -f FILE, or -f - for standard input");
    if (settings.raw && settings.is_chat()) fail<UsageError>("--raw needs a text to continue: give -p or -f");
    if (settings.raw && settings.generation.system)
        fail<UsageError>("--system needs the chat template, which --raw leaves out");
    require_utf8(settings.prompt.value_or(""), "-p");
}

}  // namespace

std::optional<Settings> parse_settings(Words words) {
    Settings settings;
    Arguments arguments("qwen-cli",
                        "Answers -p, -f or piped input, and exits. On a terminal with none of them, chats.\n\n"
                        "  qwen-cli -hf Qwen/Qwen2.5-1.5B-Instruct-GGUF\n"
                        "  qwen-cli -m model.gguf -p 'Why is the sky blue?'\n"
                        "  qwen-cli -m model.gguf -p 'Translate into English.' -f book.txt --each paragraph");
    add_prompt_flags(arguments, settings);
    arguments.group("Answer");
    add_answer_flags(arguments, settings.generation);
    arguments.flag("--json", "Print each answer as one JSON object", settings.json);
    add_sampling_flags(arguments, settings.generation.options.sampling);
    add_source_flags(arguments, settings.model);
    add_speed_flags(arguments, settings.model.options);
    add_placement_flags(arguments, settings.model.options, "the model's, shrunk to fit");
    if (!arguments.parse(words)) return std::nullopt;

    if (settings.is_chat() && isatty(STDIN_FILENO) == 0) settings.file.emplace("-");
    check(settings);
    settings.generation.finish();
    return settings;
}

}  // namespace qwenrt::tools

#include "cli/settings.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/constraint_flags.h"
#include "common/llama_flags.h"
#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

// Not a terminal or /dev/null, and not closed.
bool input_is_redirected() {
    struct stat input {};
    return ::fstat(STDIN_FILENO, &input) == 0 &&
           (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode) || S_ISSOCK(input.st_mode));
}

void add_prompt_flags(Arguments& arguments, Settings& settings) {
    arguments.group("Prompt");
    arguments.option("-p,--prompt", "TEXT", "The message; with -f or a pipe, the instruction that precedes that text",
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
    arguments.option("--format", "text|markdown|subtitles", "What --each keeps (default: by the name and the content)",
                     [&](const std::string& value) {
                         using enum DocumentFormat;
                         settings.format = parse_choice<DocumentFormat>(
                             value, {{"text", text}, {"markdown", markdown}, {"subtitles", subtitles}});
                     });
    arguments.flag("--restart", "Discard the answers that an unfinished --each has saved", settings.restart);
    arguments.flag("--raw", "Continue the text, with no template; control tokens are parsed", settings.raw);
    arguments.option("--suffix", "TEXT", "Fill in the code between -p or -f and this text",
                     [&](const std::string& value) { settings.suffix = value; });
    arguments.option("--suffix-file", "FILE", "The same, from a file",
                     [&](const std::string& value) { settings.suffix = read_text(value); });
    arguments.flag("--verbose-prompt", "Print the prompt's tokens", settings.verbose_prompt);
}

// llama.cpp's ways to say what -p is.
struct ConversationFlags {
    bool chat = false;
    bool raw = false;
    std::optional<bool> escapes;
};

void add_conversation_flags(Arguments& arguments, Settings& settings, ConversationFlags& flags) {
    arguments.flag("-cnv,--conversation", "Chat; -p or -f is the system message, or with --system the first message",
                   flags.chat);
    arguments.flag("-no-cnv,--no-conversation", "The same as --raw -e", flags.raw);
    arguments.flag("-st,--single-turn", "Leave a chat after one answer", settings.single_turn);
    arguments.flag("-e,--escape", "Read \\n, \\t and the like in -p and --stop, as -cnv and -no-cnv do",
                   [&] { flags.escapes = true; });
    arguments.flag("--no-escape", "Do not", [&] { flags.escapes = false; });
    arguments.flag("--no-context-shift", "Never drop a chat's oldest turns", settings.keeps_turns);
}

void apply_conversation_flags(const ConversationFlags& flags, Settings& settings) {
    if (flags.escapes.value_or(flags.chat || flags.raw)) {
        if (settings.prompt) settings.prompt = unescape(*settings.prompt);
        for (std::string& stop : settings.generation.options.stop) stop = unescape(stop);
    }
    settings.raw = settings.raw || flags.raw || settings.suffix;
    if (!flags.chat) return;
    if (settings.raw || settings.each)
        fail<UsageError>("-cnv is a chat, so it cannot go with -no-cnv, --raw, --suffix or --each");
    if (settings.single_turn || settings.is_chat()) return;
    std::optional<std::string>& system = settings.generation.system;
    if (system && isatty(STDIN_FILENO) == 0) return;  // nobody is there to go on
    if (settings.prompt && settings.file) fail<UsageError>("-cnv takes -p or -f, and not both");
    std::string text = settings.file ? std::string(trim(read_text(*settings.file))) : *settings.prompt;
    require_utf8(text, "-p");
    (system ? settings.first_message : system) = std::move(text);
    settings.prompt = settings.file = std::nullopt;
}

void check(const Settings& settings) {
    require_model(settings.model);
    if (settings.each && !settings.file) fail<UsageError>("--each needs -f FILE, or a pipe");
    if (!settings.each && (settings.format || settings.restart)) fail<UsageError>("--format and --restart need --each");
    if (settings.choices > 1 && (settings.each || settings.is_chat()))
        fail<UsageError>("--choices needs one prompt: -p or -f, without --each");
    if (settings.grammar && settings.generation.options.ignore_eos)
        fail<UsageError>("a grammar ends the answer, and --ignore-eos forbids that");
    const char* raw_flag = settings.suffix ? "--suffix" : "--raw";
    if (settings.raw && settings.is_chat()) fail<UsageError>("{} needs a text to continue: give -p or -f", raw_flag);
    if (settings.raw && (settings.generation.system || settings.generation.template_variables)) {
        fail<UsageError>("{} needs the chat template, which {} leaves out",
                         settings.generation.system ? "--system" : "--chat-template-kwargs", raw_flag);
    }
    require_utf8(settings.suffix.value_or(""), "--suffix");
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
    ConversationFlags conversation;
    add_conversation_flags(arguments, settings, conversation);
    arguments.group("Answer");
    add_answer_flags(arguments, settings.generation);
    arguments.flag("--json", "Print each answer as one JSON object", settings.json);
    arguments.option("--choices", "N", "Answer N times, from one prefill", [&](const std::string& value) {
        settings.choices = parse_int(value, 1, ModelOptions::max_parallel);
    });
    add_constraint_flags(arguments, settings.grammar, settings.generation.options.logit_bias);
    add_sampling_flags(arguments, settings.generation.options);
    add_source_flags(arguments, settings.model);
    add_template_flag(arguments, settings.model.options);
    add_speed_flags(arguments, settings.model.options);
    add_placement_flags(arguments, settings.model.options, "the model's, shrunk to fit");
    add_draft_flags(arguments, settings.model);
    add_sharing_flags(arguments, settings.model.options);
    add_llama_flags(arguments, settings.model.options);
    if (!arguments.parse(words)) return std::nullopt;

    apply_conversation_flags(conversation, settings);
    settings.file_is_implied = settings.prompt && !settings.file && input_is_redirected();
    if (settings.file_is_implied || (settings.is_chat() && isatty(STDIN_FILENO) == 0)) settings.file.emplace("-");
    settings.generation.options.speculate = !settings.model.no_speculation;
    if (settings.grammar) settings.generation.options.split_reasoning = true;  // it must not bind the reasoning
    check(settings);
    if (!settings.each)
        settings.model.options.parallel = settings.choices;  // or a GPU would reserve a context for each of 16
    settings.generation.finish();
    return settings;
}

}  // namespace qwenrt::tools

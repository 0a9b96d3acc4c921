// qwen-inspect: what a model holds, where it would run, and the tokens that it would see. Reads no weights.
#include <algorithm>
#include <array>

#include "common/arguments.h"
#include "common/console.h"
#include "common/diagnostics.h"
#include "common/json.h"
#include "common/json_input.h"
#include "common/model_flags.h"
#include "common/model_loading.h"
#include "common/text_input.h"
#include "inspect/local_models.h"
#include "inspect/reports.h"

namespace qwenrt::tools {
namespace {

std::filesystem::path find_model(const ModelFlags& flags) {
    std::filesystem::path path = locate_model(flags);
    if (flags.verbose) report_files(path);
    return path;
}

void inspect_model(Arguments& arguments, Words words) {
    ModelFlags flags;
    bool json = false;
    bool with_tensors = false;
    arguments.flag("--json", "Print one JSON object, with every tensor", json);
    arguments.flag("--tensors", "List every tensor", with_tensors);
    add_source_flags(arguments, flags);
    if (!arguments.parse(words)) return;
    const ModelInfo model = Model::inspect(find_model(flags));
    json ? print_model_json(model) : print_model(model, with_tensors);
}

void inspect_plan(Arguments& arguments, Words words) {
    ModelFlags flags;
    bool json = false;
    arguments.flag("--json", "Print one JSON object", json);
    add_source_flags(arguments, flags);
    add_speed_flags(arguments, flags.options);
    add_placement_flags(arguments, flags.options, "the model's, shrunk to fit");
    add_draft_flags(arguments, flags);
    flags.options.parallel = 1;  // as qwen-cli plans
    add_sharing_flags(arguments, flags.options);
    if (!arguments.parse(words)) return;
    const std::filesystem::path path = find_model(flags);
    const Plan plan = Model::plan(path, with_drafts(flags).options);
    json ? print_plan_json(plan) : print_plan(plan);
}

void inspect_local_models(Arguments& arguments, Words words) {
    ModelOptions options{.parallel = 1, .speculate = false};
    bool json = false;
    arguments.flag("--json", "Print one JSON object", json);
    add_speed_flags(arguments, options);
    add_placement_flags(arguments, options, "the model's, shrunk to fit");
    if (arguments.parse(words)) print_local_models(options, json);
}

void inspect_devices(Arguments& arguments, Words words) {
    bool json = false;
    arguments.flag("--json", "Print one JSON object", json);
    if (!arguments.parse(words)) return;
    json ? print_devices_json(list_devices()) : print_devices(list_devices());
}

void inspect_tokens(Arguments& arguments, Words words) {
    ModelFlags flags;
    std::string path;
    EncodeOptions options;
    arguments.option("-f,--file", "FILE", "The text; - is standard input",
                     [&](const std::string& value) { path = value; });
    arguments.flag("--special", "Match control tokens such as <|im_end|>", options.parse_control);
    add_source_flags(arguments, flags);
    if (!arguments.parse(words)) return;
    if (path.empty()) fail<UsageError>("tokens needs -f FILE");
    const Tokenizer tokenizer = Tokenizer::load(find_model(flags));
    // A carriage return has tokens of its own, and this command is the way to see them.
    print_line("{}", dump(tokenizer.encode(read_text(path, LineEnds::as_stored), options)));
}

void inspect_chat(Arguments& arguments, Words words) {
    ModelFlags flags;
    std::string path;
    bool as_text = false;
    arguments.option("--messages", "FILE.json", "An array of messages, or an object with messages and tools",
                     [&](const std::string& value) { path = value; });
    arguments.flag("--text", "Print the prompt's text instead of its ids", as_text);
    add_source_flags(arguments, flags);
    add_template_flag(arguments, flags.options);
    if (!arguments.parse(words)) return;
    if (path.empty()) fail<UsageError>("chat needs --messages FILE.json");
    const ChatTemplate chat_template = ChatTemplate::load(find_model(flags), flags.options.chat_template_file);
    const Conversation chat = read_conversation(path);
    write_result(as_text ? chat_template.render(chat.messages, chat.options)
                         : dump(chat_template.encode(chat.messages, chat.options)) + '\n');
}

struct Command {
    std::string_view name;
    const char* description;
    void (*run)(Arguments&, Words);
};

constexpr std::array commands = {
    Command{"model", "A model's shapes, tensor types and recommended sampling", inspect_model},
    Command{"models", "Those in Hugging Face's cache and Ollama's store, and whether each fits", inspect_local_models},
    Command{"plan", "The bytes on each device; without a GPU, --max-memory describes a hypothetical one", inspect_plan},
    Command{"devices", "The CPU and each GPU, with the reason why one is not used", inspect_devices},
    Command{"tokens", "A text's token ids, without BOS", inspect_tokens},
    Command{"chat", "The token ids of a conversation's prompt", inspect_chat},
};

void print_help() {
    print_line("Looks at a model or at this machine, without loading weights.\n");
    print_line("Usage: qwen-inspect COMMAND [OPTIONS]\n");
    for (const Command& command : commands) print_line("  {:<10}{}", command.name, command.description);
    print_line("\n'qwen-inspect COMMAND --help' lists a command's options.");
}

void inspect(Words words) {
    const std::string first = words.empty() ? "" : words.front();
    const auto* command = std::ranges::find(commands, first, &Command::name);
    if (command != commands.end()) {
        Arguments arguments("qwen-inspect " + first, command->description);
        command->run(arguments, words.subspan(1));
    } else if (first == "-h" || first == "--help") {
        print_help();
    } else if (first == "--version") {
        print_line("qwenrt {}", version());
    } else {
        fail<UsageError>("start with a command: model, models, plan, devices, tokens or chat");
    }
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) { return qwenrt::tools::run_tool("qwen-inspect", argc, argv, qwenrt::tools::inspect); }

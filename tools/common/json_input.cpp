#include "common/json_input.h"

#include <limits>

#include "common/console.h"
#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

template <class Read>
auto read_document(const std::string& path, const Read& read) {
    constexpr std::size_t most_mib = 24;  // the longest conversation, with its Chinese escaped
    const std::string text = read_text(path);
    if (text.size() > most_mib << 20) fail("{} exceeds the limit of {} MiB of JSON", input_name(path), most_mib);
    try {
        return read(Parameter::parse(text));
    } catch (const ParameterError& error) {
        fail("{}: {}", input_name(path), error.what());
    }
}

}  // namespace

Conversation read_conversation(const std::string& path) {
    return read_document(path, [](Parameter document) {
        const auto field = [&](const char* name) { return document.is_list() ? std::nullopt : document.find(name); };
        Conversation conversation;
        for (Parameter& entry : field("messages").value_or(document).items()) {
            conversation.messages.push_back(read_message(entry));
        }
        if (const auto tools = field("tools")) {
            for (const Parameter& tool : tools->items()) conversation.options.tools.push_back(tool.json());
        }
        return conversation;
    });
}

std::vector<Token> read_ids(const std::string& path) {
    return read_document(path, [](const Parameter& document) {
        std::vector<Token> ids;
        for (const Parameter& id : document.items()) ids.push_back(id.integer(0, std::numeric_limits<Token>::max()));
        return ids;
    });
}

}  // namespace qwenrt::tools

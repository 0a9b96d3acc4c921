#include "cli/chat.h"

#include <algorithm>
#include <numeric>

#include "cli/line_editor.h"
#include "common/console.h"
#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

constexpr std::string_view help = R"(/clear   forget the conversation
/exit    leave (or Ctrl-D)
/help    this text
Ctrl-C   stop the answer, or discard what you have typed
End a line with \ to continue the message on the next. Pasted lines stay one message.
Start with a space to send a word such as /tmp to the model.
)";

bool is_command(std::string_view message) {
    return message.starts_with('/') &&
           lower_case(trim(message)).find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string::npos;
}

class Chat {
public:
    explicit Chat(Session& session) : session_(session) {}

    // A message that fails, or that is stopped before any answer, leaves the conversation as it was.
    void reply_to(const std::string& message, const std::stop_token& stop) {
        std::vector<Message> turns = turns_;
        turns.push_back({"user", message});
        try {
            const Result result = answer(session_, make_prompt(turns), stop);
            if (result.finish_reason == FinishReason::cancelled) notice("[stopped]");
            if (result.finish_reason == FinishReason::cancelled && result.text.empty()) return;
            turns.push_back({"assistant", result.text});
            turns_ = std::move(turns);
        } catch (const Error& error) {
            const ErrorCode code = error.code();
            if (code != ErrorCode::context_full && code != ErrorCode::invalid_argument) throw;
            notice("[{}]", error.what());
        }
    }

    void clear() { turns_.clear(); }

private:
    // Drops the oldest exchanges from `turns` if they leave no room for an answer.
    std::vector<Token> make_prompt(std::vector<Message>& turns) const {
        const int context = session_.context();
        const int limit = session_.settings.generation.options.max_tokens.value_or(no_token_limit);
        const int answer_room = limit == no_token_limit ? context / 4 : std::min(limit, context / 2);
        const int most = context - std::max(answer_room, 1);
        std::vector<Token> prompt = encode_turns(session_, turns);
        if (std::ssize(prompt) <= most || session_.settings.keeps_turns) return prompt;

        prompt = encode_turns(session_, std::span(turns).last(1));
        if (std::ssize(prompt) >= context) return prompt;  // for the engine to refuse
        // All that is kept must be read again, so free enough that the next turns need not drop more.
        // Each try renders a whole conversation, hence the bisection.
        std::size_t kept = 0;  // exchanges
        for (std::size_t too_many = turns.size() / 2; kept + 1 < too_many;) {
            const std::size_t tried = std::midpoint(kept, too_many);
            std::vector<Token> longer = encode_turns(session_, std::span(turns).last(2 * tried + 1));
            if (std::ssize(longer) > most * 3 / 4) {
                too_many = tried;
            } else {
                kept = tried;
                prompt = std::move(longer);
            }
        }
        const int dropped = static_cast<int>(turns.size() - (2 * kept + 1));
        if (dropped > 0) {
            notice("[the context of {} tokens is full: dropped the oldest {}; raise {} to keep more]", context,
                   dropped == 2 ? "turn" : fmt::format("{} turns", dropped / 2), session_.context_flags());
        }
        turns.erase(turns.begin(), turns.begin() + dropped);
        return prompt;
    }

    Session& session_;
    std::vector<Message> turns_;  // the user's and the assistant's, in turn
};

}  // namespace

void chat(Session& session, Interrupts& interrupts) {
    encode_task(session, "Hello");  // an unusable template fails now, and not after the user has typed
    Chat conversation(session);
    LineEditor editor;
    notice("{}", dimmed("Type a message, or /help. Ctrl-C stops an answer, and Ctrl-D leaves."));
    if (const auto& first = session.settings.first_message) {
        conversation.reply_to(*first, interrupts.next());
        write_status("\n");
    }
    while (const std::optional<std::string> message = editor.read_message()) {
        const std::string word = lower_case(trim(*message));
        if (word.empty()) continue;
        if (!is_command(*message)) {
            conversation.reply_to(*message, interrupts.next());
            if (session.settings.single_turn) return;
        } else if (word == "/exit" || word == "/quit" || word == "/bye") {
            return;
        } else if (word == "/clear") {
            conversation.clear();
            notice("[conversation cleared]");
        } else {
            if (word != "/help" && word != "/?") notice("[unknown command {}]", word);
            write_status(help);
        }
        write_status("\n");
    }
}

}  // namespace qwenrt::tools

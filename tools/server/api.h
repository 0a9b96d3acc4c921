// An API is a reader of requests and a writer of answers, in the folder of this name. All else is common to them.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/messages.h"
#include "qwenrt/infill.h"
#include "server/api_error.h"
#include "server/job.h"

namespace qwenrt::tools {

// Most prompts times choices in one request.
inline constexpr int most_answers = 128;

// A request's answers, in an API's terms. They are numbered as in Work, so a single one has the index 0.
class Writer {
public:
    virtual ~Writer() = default;

    // Comes first, for a writer that reports on the prompts.
    virtual void begin(const Model& /*model*/, const Work& /*work*/) {}
    virtual std::string whole(std::span<const Result> results) = 0;
    // The server-sent events for an answer's next update. With the last of the results, they end the stream.
    virtual std::string events(std::size_t index, const Update& update) = 0;
    // Ends a stream that fails, for an API in which that takes more than the endpoint's error event.
    virtual std::string failure(const ApiError& /*error*/) { return {}; }
};

// A string's control tokens are parsed.
using Prompt = std::variant<Conversation, std::string, std::vector<Token>, Infill>;

// One request, in the library's terms.
struct ApiRequest {
    // A conversation's tools are left out if the model's template has none. The others become `options.tools`.
    std::vector<Prompt> prompts;
    int choices = 1;  // for each prompt
    GenerateOptions options;
    // The tools, their limit and the salt are filled in from `options`.
    std::optional<GrammarOptions> grammar;
    std::string grammar_parameter;  // the field that describes the answer, if one does
    // Whether the client asked for the assistant's last text to be continued. If not, a described answer is a new turn.
    bool must_continue = false;
    // The field that demands a fill-in. Without one, a model that cannot fill in continues the prefix.
    std::string infill_parameter;
    bool streams = false;
    bool reports_prefill = false;
    std::size_t kept_bytes = 0;  // of the body, which the writer repeats
    // Called once the model is loaded.
    std::function<std::unique_ptr<Writer>(const Tokenizer&)> make_writer;
};

struct Endpoint {
    // Finds the server's defaults and the cache's parameters in `request` already. Throws what ApiError::from() takes.
    void (*read)(Parameter& body, const ServerSettings& settings, ApiRequest& request);
    // Ends a stream that fails after its status line.
    std::string (*error_event)(const ApiError& error);
};

std::string new_id(std::string_view prefix);
std::string server_sent_event(std::string_view data);

// Parsing and tokenizing take many times a body's size in memory, and a core from the engine. Large ones take turns.
std::unique_lock<std::mutex> take_turn(std::size_t body_bytes);
// Every request has a salt, which marks it as one user's among others.
void read_cache(Parameter& body, const Credentials& credentials, GenerateOptions& options);

// Reads the request, and only encodes its first prompt.
std::size_t count_prompt_tokens(const Endpoint& endpoint, Service& service, http::Exchange& exchange);
// Reads the request, runs it as a job, and responds whole or with a stream.
void generate(const Endpoint& endpoint, Service& service, http::Exchange& exchange);

}  // namespace qwenrt::tools

// An API is a reader of requests and a writer of answers, in the folder of this name. All else is common to them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/messages.h"
#include "server/api_error.h"
#include "server/job.h"

namespace qwenrt::tools {

// One answer, in an API's terms.
class Writer {
public:
    virtual ~Writer() = default;

    virtual std::string whole(const Result& result) = 0;
    // The server-sent events for a stream's next update. With a result, they end the stream.
    virtual std::string events(const Update& update) = 0;
};

// One request, in the library's terms.
struct ApiRequest {
    std::variant<Conversation, std::string, std::vector<Token>> prompt;
    GenerateOptions options;
    bool streams = false;
    // Called once the model is loaded.
    std::function<std::unique_ptr<Writer>(const Tokenizer&)> make_writer;
};

struct Endpoint {
    // Finds the server's defaults and the cache's parameters in `request` already. Throws what ApiError::from() takes.
    void (*read)(Parameter& body, const ServerSettings& settings, ApiRequest& request);
    // Ends a stream that fails after its status line.
    std::string (*error_event)(const ApiError& error);
};

std::string server_sent_event(std::string_view data);

// Reads the request, runs it as a job, and responds whole or with a stream.
void generate(const Endpoint& endpoint, Service& service, http::Exchange& exchange);

}  // namespace qwenrt::tools

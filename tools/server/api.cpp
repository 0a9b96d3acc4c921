#include "server/api.h"

#include <algorithm>
#include <mutex>

#include "server/memory.h"

namespace qwenrt::tools {
namespace {

// Proxies and clients give up on a stream that says nothing.
constexpr std::chrono::seconds longest_silence{3};

// Parsing and tokenizing take many times a body's size in memory, and a core from the engine. Large ones take turns.
std::unique_lock<std::mutex> take_turn(std::size_t body_bytes) {
    static std::mutex turn;
    return body_bytes <= BodyShare::free_bytes ? std::unique_lock<std::mutex>() : std::unique_lock(turn);
}

// Every request has a salt, which marks it as one user's among others. Each part is delimited by its length.
void read_cache(Parameter& body, std::string_view authorization, GenerateOptions& options) {
    constexpr std::size_t most_bytes = 1024;
    std::string& salt = options.cache_salt.emplace();
    for (const char* name : {"prompt_cache_key", "cache_salt"}) {
        const auto part = body.find(name);
        if (part && part->text().size() > most_bytes) part->reject(fmt::format("at most {} bytes", most_bytes));
        salt += part ? fmt::format("{}:{}", part->text().size(), part->text()) : "-";
    }
    salt += bearer_token(authorization).value_or(authorization);
    if (const auto cache = body.find("cache_prompt")) options.cache_prompt = cache->flag();
}

std::vector<Token> encode_conversation(const Conversation& conversation, const ChatTemplate& chat_template) {
    const auto& [messages, chat] = conversation;
    const bool has_calls = std::ranges::any_of(messages, [](const Message& one) { return !one.tool_calls.empty(); });
    if ((has_calls || !chat.tools.empty()) && !chat_template.supports_tools()) {
        const std::string name = chat.tools.empty() ? "tool_calls" : "tools";
        throw ApiError(
            400, "unsupported_parameter",
            fmt::format("'{}' is not supported: this model's chat template has no tools in Qwen's format", name), name);
    }
    return chat_template.encode(messages, chat);
}

std::vector<Token> encode_prompt(const ApiRequest& request, const Model& model) {
    if (const auto* conversation = std::get_if<Conversation>(&request.prompt)) {
        return encode_conversation(*conversation, model.chat_template());
    }
    if (const auto* text = std::get_if<std::string>(&request.prompt)) {
        return model.tokenizer().encode(*text, {.parse_control = true, .add_bos = true});
    }
    return std::get<std::vector<Token>>(request.prompt);
}

// A job, between its endpoint's reader and writer. A stream outlives its handler.
class Reply {
public:
    Reply(const Endpoint& endpoint, Service& service, const http::Exchange& exchange, std::string_view json)
        : endpoint_(endpoint), peer_(exchange.peer()), body_bytes_(json.size()), job_(service, peer_) {
        const auto turn = take_turn(body_bytes_);
        const RoomForJson room(json);
        Parameter body = Parameter::parse(json);
        request_.emplace().options = service.settings.defaults.options;
        read_cache(body, exchange.header("Authorization"), request_->options);
        endpoint.read(body, service.settings, *request_);
        streams_ = request_->streams;
    }

    [[nodiscard]] bool streams() const { return streams_; }

    // A stream waits only so long, and its update may then be empty.
    void await_update() {
        Job::Deadline deadline;
        if (streams_) deadline = Job::Clock::now() + longest_silence;
        if (request_) {
            const Model* model = job_.await_model(deadline);
            if (model == nullptr) return;
            start(*model);
        }
        update_ = job_.await_update(deadline);
    }

    std::string whole() { return writer_->whole(*update_.result); }

    bool stream(const http::Send& send) {
        try {
            for (; send(update_.empty() ? ": keep-alive\n\n" : writer_->events(update_)); await_update()) {
                if (update_.result) return true;
            }
            return false;
        } catch (const std::exception&) {
            return send(endpoint_.error_event(ApiError::from(std::current_exception())));
        }
    }

private:
    void start(const Model& model) {
        const auto turn = take_turn(body_bytes_);
        writer_ = request_->make_writer(model.tokenizer());
        job_.start(encode_prompt(*request_, model), request_->options, streams_);
        request_.reset();
        peer_.release_body();
    }

    const Endpoint& endpoint_;
    http::Peer& peer_;
    std::size_t body_bytes_;
    Job job_;
    std::optional<ApiRequest> request_;  // until it has started
    bool streams_ = false;
    std::unique_ptr<Writer> writer_;
    Update update_;
};

}  // namespace

std::string server_sent_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

void generate(const Endpoint& endpoint, Service& service, http::Exchange& exchange) {
    const auto reply = std::make_shared<Reply>(endpoint, service, exchange, exchange.read_body());
    // The status waits a while for the first text, so that an early failure has its own, and a proxy can try elsewhere.
    reply->await_update();
    if (!reply->streams()) return exchange.respond(reply->whole());
    exchange.set_header("X-Accel-Buffering", "no");
    exchange.respond_in_pieces([reply](const http::Send& send) { return reply->stream(send); }, "text/event-stream");
}

}  // namespace qwenrt::tools

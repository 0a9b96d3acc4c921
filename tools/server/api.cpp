#include "server/api.h"

#include <algorithm>
#include <random>

#include "common/console.h"
#include "server/grammars.h"
#include "server/memory.h"

namespace qwenrt::tools {
namespace {

// Proxies and clients give up on a stream that says nothing.
constexpr std::chrono::seconds longest_silence{3};

// Front ends offer their tools to every model.
void fit_tools(Conversation& conversation, bool needs_call, const ChatTemplate& chat_template, Service& service) {
    auto& [messages, chat] = conversation;
    const bool has_calls = std::ranges::any_of(messages, [](const Message& one) { return !one.tool_calls.empty(); });
    if ((!has_calls && chat.tools.empty()) || chat_template.supports_tools()) return;
    constexpr std::string_view reason = "this model's chat template has no tools in Qwen's format";
    if (has_calls || needs_call) {
        const char* name = has_calls ? "tool_calls" : "tool_choice";
        throw ApiError(400, "unsupported_parameter", fmt::format("'{}' is not supported: {}", name, reason), name);
    }
    std::call_once(service.tools_left_out, [&] { notice("warning: requests' tools are left out: {}", reason); });
    chat.tools.clear();
}

// The server's variables, for those that the request does not set.
void add_default_variables(const std::optional<std::string>& defaults, ChatOptions& chat) {
    if (!defaults) return;
    const std::string given = chat.variables.value_or("{}");
    const RoomForJson room(given);
    Json variables = Json::parse(*defaults);
    variables.update(Json::parse(given));
    chat.variables = dump(variables);
}

std::vector<Token> encode_prompt(Prompt prompt, const Model& model) {
    if (const auto* conversation = std::get_if<Conversation>(&prompt)) {
        return model.chat_template().encode(conversation->messages, conversation->options);
    }
    if (const auto* text = std::get_if<std::string>(&prompt)) {
        return model.tokenizer().encode(*text, {.parse_control = true, .add_bos = true});
    }
    if (const auto* code = std::get_if<Infill>(&prompt)) {
        try {
            return encode_infill(model.tokenizer(), *code);
        } catch (const Error& error) {
            throw ApiError::blaming("suffix", error);
        }
    }
    return std::get<std::vector<Token>>(std::move(prompt));
}

std::vector<std::vector<Token>> encode_prompts(ApiRequest& request, const Model& model, Service& service) {
    const auto& grammar = request.grammar;
    std::vector<std::vector<Token>> encoded;
    for (Prompt& prompt : request.prompts) {
        if (auto* conversation = std::get_if<Conversation>(&prompt)) {
            fit_tools(*conversation, grammar && grammar->require_tool_call, model.chat_template(), service);
            add_default_variables(service.settings.defaults.template_variables, conversation->options);
            request.options.tools = conversation->options.tools;
        }
        encoded.push_back(encode_prompt(std::move(prompt), model));
    }
    if (request.options.tools.empty()) request.options.max_tool_calls = 0;
    return encoded;
}

// Empty if it was only for tools that are left out.
std::optional<GrammarOptions> complete_grammar(ApiRequest& request) {
    std::optional<GrammarOptions> grammar = std::move(request.grammar);
    const GenerateOptions& options = request.options;
    if (!grammar || (options.tools.empty() && request.grammar_parameter.empty())) return std::nullopt;
    grammar->tools = options.tools;
    grammar->parallel_tool_calls = options.max_tool_calls != 1;
    grammar->cache_salt = options.cache_salt;
    return grammar;
}

// A job, between its endpoint's reader and writer. A stream outlives its handler.
class Reply {
public:
    Reply(const Endpoint& endpoint, Service& service, const http::Exchange& exchange, std::string_view json)
        : endpoint_(endpoint),
          service_(service),
          peer_(exchange.peer()),
          body_bytes_(json.size()),
          job_(service, peer_) {
        const auto turn = take_turn(body_bytes_);
        const RoomForJson room(json);
        Parameter body = Parameter::parse(json);
        request_.emplace().options = service.settings.defaults.options;
        read_cache(body, Credentials(exchange), request_->options);
        endpoint.read(body, service.settings, *request_);
        streams_ = request_->streams;
    }

    [[nodiscard]] bool streams() const { return streams_; }

    // A stream waits only so long, and may then have none.
    void await_news() {
        Job::Deadline deadline;
        if (streams_) deadline = Job::Clock::now() + longest_silence;
        if (request_) {
            const Model* model = job_.await_model(deadline);
            if (model == nullptr) return;
            start(*model);
        }
        news_ = job_.await_news(deadline);
    }

    std::size_t count_prompt_tokens() {
        const Model& model = *job_.await_model(std::nullopt);
        const auto turn = take_turn(body_bytes_);
        return encode_prompts(*request_, model, service_).front().size();
    }

    std::string whole() {
        std::vector<Result> results;
        for (;; await_news()) {
            for (auto& [index, update] : news_) {
                results.resize(std::max(results.size(), index + 1));
                results[index] = std::move(*update.result);
            }
            if (job_.is_done()) return writer_->whole(results);
        }
    }

    bool stream(const http::Send& send) {
        try {
            for (; send(events()); await_news()) {
                if (job_.is_done()) return true;
            }
            return false;
        } catch (const std::exception&) {
            const ApiError error = ApiError::from(std::current_exception());
            const std::string own = writer_ ? writer_->failure(error) : "";
            return send(own.empty() ? endpoint_.error_event(error) : own);
        }
    }

private:
    void start(const Model& model) {
        Work work{.choices = static_cast<std::size_t>(request_->choices), .streams = streams_};
        {
            const auto turn = take_turn(body_bytes_);
            work.prompts = encode_prompts(*request_, model, service_);
        }
        if (const auto grammar = complete_grammar(*request_)) {
            request_->options.grammar = compile_grammar(*grammar, request_->grammar_parameter, model, job_);
        }
        work.options = std::move(request_->options);
        writer_ = request_->make_writer(model.tokenizer());
        writer_->begin(model, work);
        job_.start(std::move(work));
        if (request_->kept_bytes <= BodyShare::free_bytes) peer_.release_body();
        request_.reset();
    }

    std::string events() {
        std::string events;
        for (const auto& [index, update] : news_) events += writer_->events(index, update);
        return events.empty() ? ": keep-alive\n\n" : events;
    }

    const Endpoint& endpoint_;
    Service& service_;
    http::Peer& peer_;
    std::size_t body_bytes_;
    Job job_;
    std::optional<ApiRequest> request_;  // until it has started
    bool streams_ = false;
    std::unique_ptr<Writer> writer_;
    std::vector<Job::News> news_;
};

}  // namespace

// Random, since replicas share no counter.
std::string new_id(std::string_view prefix) {
    std::random_device random;
    return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string server_sent_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

std::unique_lock<std::mutex> take_turn(std::size_t body_bytes) {
    static std::mutex turn;
    return body_bytes <= BodyShare::free_bytes ? std::unique_lock<std::mutex>() : std::unique_lock(turn);
}

std::size_t count_prompt_tokens(const Endpoint& endpoint, Service& service, http::Exchange& exchange) {
    return Reply(endpoint, service, exchange, exchange.read_body()).count_prompt_tokens();
}

// Each part is delimited by its length.
void read_cache(Parameter& body, const Credentials& credentials, GenerateOptions& options) {
    constexpr std::size_t most_bytes = 1024;
    std::string& salt = options.cache_salt.emplace();
    for (const char* name : {"prompt_cache_key", "cache_salt"}) {
        const auto part = body.find(name);
        if (part && part->text().size() > most_bytes) part->reject(fmt::format("at most {} bytes", most_bytes));
        salt += part ? fmt::format("{}:{}", part->text().size(), part->text()) : "-";
    }
    salt += credentials.identity();
    if (const auto cache = body.find("cache_prompt")) options.cache_prompt = cache->flag();
}

void generate(const Endpoint& endpoint, Service& service, http::Exchange& exchange) {
    const auto reply = std::make_shared<Reply>(endpoint, service, exchange, exchange.read_body());
    // The status waits a while for the first text, so that an early failure has its own, and a proxy can try elsewhere.
    reply->await_news();
    if (!reply->streams()) return exchange.respond(reply->whole());
    exchange.set_header("X-Accel-Buffering", "no");
    exchange.respond_in_pieces([reply](const http::Send& send) { return reply->stream(send); }, "text/event-stream");
}

}  // namespace qwenrt::tools

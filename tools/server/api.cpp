#include "server/api.h"

#include <algorithm>
#include <random>

#include "server/grammars.h"
#include "server/logprob_budget.h"
#include "server/memory.h"
#include "server/prompts.h"

namespace qwenrt::tools {
namespace {

// Proxies and clients give up on a stream that says nothing.
constexpr std::chrono::seconds longest_silence{3};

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

    [[nodiscard]] bool is_large() const { return logprobs_.is_large(); }

    // A stream waits only so long, and may then have none.
    void await_updates() {
        Job::Deadline deadline;
        if (streams_) deadline = Job::Clock::now() + longest_silence;
        if (request_) {
            const Model* model = job_.await_model(deadline);
            if (model == nullptr) return;
            if (!work_) prepare(*model);
            if (compilation_) {
                work_->options.grammar = compilation_->await(deadline);
                if (!work_->options.grammar) return;
                compilation_.reset();
            }
            start(*model);
        }
        updates_ = job_.await_updates(deadline);
        for (const auto& [index, update] : updates_) {
            if (keeps_results_ && update.result) logprobs_.add(*update.result, choices_);
        }
    }

    std::size_t count_prompt_tokens() {
        const Model& model = *job_.await_model(std::nullopt);
        const auto turn = take_turn(body_bytes_);
        return encode_prompts(*request_, model, service_).front().size();
    }

    std::string whole() {
        std::vector<Result> results;
        for (;; await_updates()) {
            for (auto& [index, update] : updates_) {
                results.resize(std::max(results.size(), index + 1));
                results[index] = std::move(*update.result);
            }
            if (job_.is_done()) return writer_->whole(results);
        }
    }

    bool stream(const http::Send& send) {
        try {
            for (; send(events()); await_updates()) {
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
    void prepare(const Model& model) {
        choices_ = static_cast<std::size_t>(request_->choices);
        Work& work =
            work_.emplace(Work{.choices = choices_, .streams = streams_, .reports_prefill = request_->reports_prefill});
        {
            const auto turn = take_turn(body_bytes_);
            work.prompts = encode_prompts(*request_, model, service_);
        }
        std::optional<GrammarOptions> grammar = complete_grammar(*request_);
        work.options = std::move(request_->options);
        keeps_results_ = !streams_ || work.options.prompt_logprobs;
        job_.check_prompts(work);
        check_logprob_count(work, model.plan().context);
        if (grammar)
            compilation_.emplace(std::move(*grammar), request_->grammar_parameter, model.chat_template(), job_);
    }

    void start(const Model& model) {
        writer_ = request_->make_writer(model.tokenizer());
        writer_->begin(model, *work_);
        job_.start(std::move(*work_));
        work_.reset();
        if (request_->kept_bytes <= BodyShare::free_bytes) peer_.release_body();
        request_.reset();
    }

    std::string events() {
        std::string events;
        for (const auto& [index, update] : updates_) events += writer_->events(index, update);
        return events.empty() ? ": keep-alive\n\n" : events;
    }

    const Endpoint& endpoint_;
    Service& service_;
    http::Peer& peer_;
    std::size_t body_bytes_;
    Job job_;
    std::optional<ApiRequest> request_;  // until it has started
    bool streams_ = false;
    bool keeps_results_ = false;
    std::size_t choices_ = 1;
    std::optional<Work> work_;  // from its checks until it starts
    std::optional<Compilation> compilation_;
    LogprobShare logprobs_;
    std::unique_ptr<Writer> writer_;
    std::vector<Job::AnswerUpdate> updates_;
};

// A large response keeps its share of the budget until the client has read it.
void respond_whole(const std::shared_ptr<Reply>& reply, http::Exchange& exchange) {
    const auto body = std::make_shared<const std::string>(reply->whole());
    if (!reply->is_large()) return exchange.respond(*body);
    const auto produce = [reply, body](const http::Send& send) {
        constexpr std::size_t piece_bytes = 1 << 16;  // each is copied
        for (std::size_t start = 0; start < body->size(); start += piece_bytes) {
            if (!send(std::string_view(*body).substr(start, piece_bytes))) return false;
        }
        return true;
    };
    exchange.respond_in_pieces(produce, http::json_type);
}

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
    reply->await_updates();
    if (!reply->streams()) return respond_whole(reply, exchange);
    exchange.set_header("X-Accel-Buffering", "no");
    exchange.respond_in_pieces([reply](const http::Send& send) { return reply->stream(send); }, "text/event-stream");
}

}  // namespace qwenrt::tools

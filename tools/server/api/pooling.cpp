#include "server/api/pooling.h"

#include "server/api.h"
#include "server/memory.h"

namespace qwenrt::tools {
namespace {

using ReadPooling = PoolingRequest (*)(Parameter&, const PoolingFields&);

PoolingRequest read_pooling_body(ReadPooling read, const Service& service, const http::Exchange& exchange,
                                 const std::string& json) {
    const auto turn = take_turn(json.size());
    const RoomForJson room(json);
    Parameter body = Parameter::parse(json);
    GenerateOptions cache;
    read_cache(body, Credentials(exchange), cache);
    const auto instruction = body.find("instruction");
    PoolingRequest request = read(body, {.model_name = service.settings.model_name,
                                         .instruction = instruction ? std::optional(instruction->text()) : std::nullopt,
                                         .cache_salt = cache.cache_salt,
                                         .cache_prompt = cache.cache_prompt});
    body.refuse_others({"keep_alive", "model", "user"});
    return request;
}

void pool(ReadPooling read, Service& service, http::Exchange& exchange) {
    std::string json = exchange.read_body();
    Job job(service, exchange.peer());
    PoolingRequest request = read_pooling_body(read, service, exchange, json);
    job.await_model({});
    try {
        const auto turn = take_turn(json.size());
        job.start_single(request.submit);
    } catch (const Error& error) {
        if (error.code() != ErrorCode::unsupported) throw;
        throw ApiError(400, "unsupported_model", public_message(error));
    }
    std::string().swap(json);
    request.submit = nullptr;
    exchange.peer().release_body();
    exchange.respond(request.write(*job.await_updates({}).front().update.result));
}

}  // namespace

void add_pooling_routes(http::Server& server, Service& service) {
    server.on_post("/v1/embeddings", [&](http::Exchange& exchange) { pool(read_embeddings, service, exchange); });
    server.on_post("(/v1)?/rerank(ing)?|/v2/rerank",
                   [&](http::Exchange& exchange) { pool(read_rerank, service, exchange); });
}

std::vector<Parameter> pooled_inputs(const Parameter& array) {
    std::vector<Parameter> items = array.items();
    if (items.empty() || items.size() > most_pooled_inputs) {
        array.reject(fmt::format("an array of 1 to {} texts", most_pooled_inputs));
    }
    return items;
}

void check_repeated_text(std::size_t lead_bytes, std::size_t inputs) {
    constexpr std::size_t most_mib = 8;
    if (lead_bytes * inputs <= most_mib << 20) return;
    throw ApiError(400, "invalid_value",
                   fmt::format("{} bytes of instruction and query before each of {} texts pass the limit of {} MiB; "
                               "send fewer texts",
                               lead_bytes, inputs, most_mib));
}

Json pooling_usage(const Result& result) {
    return {{"prompt_tokens", result.prompt_tokens},
            {"total_tokens", result.prompt_tokens},
            {"prompt_tokens_details", {{"cached_tokens", result.cached_tokens}}}};
}

}  // namespace qwenrt::tools

// Embeddings in OpenAI's shape, and reranking in Jina's and Cohere's.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/parameters.h"
#include "server/job.h"

namespace qwenrt::tools {

void add_pooling_routes(http::Server& server, Service& service);

// Of one request, as in OpenAI's API.
inline constexpr std::size_t most_pooled_inputs = 2048;

// One request, in the library's terms.
struct PoolingRequest {
    Job::Submit submit;
    std::function<std::string(const Result&)> write;
};

// What both kinds of request have.
struct PoolingFields {
    std::string model_name;
    std::optional<std::string> instruction;
    std::optional<std::string> cache_salt;
    bool cache_prompt = true;
};

PoolingRequest read_embeddings(Parameter& body, const PoolingFields& fields);
PoolingRequest read_rerank(Parameter& body, const PoolingFields& fields);

// Refuses an array with none, or too many.
std::vector<Parameter> pooled_inputs(const Parameter& array);
// Every input is computed after `lead_bytes` of instruction and query. Refuses more than a body could hold.
void check_repeated_text(std::size_t lead_bytes, std::size_t inputs);
Json pooling_usage(const Result& result);

}  // namespace qwenrt::tools

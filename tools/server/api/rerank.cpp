// /v1/rerank.
#include <memory>

#include "common/ranking.h"
#include "server/api/fields.h"
#include "server/api/pooling.h"

namespace qwenrt::tools {
namespace {

// Strings, or objects with a `text`.
std::vector<std::string> read_documents(const Parameter& array) {
    std::vector<std::string> documents;
    for (Parameter& item : pooled_inputs(array))
        documents.push_back(item.is_text() ? item.text() : item.at("text").text());
    return documents;
}

// As text, which needs no room for a tree of JSON around all the documents.
std::string write_ranking(const Result& result, const std::string& model_name, std::optional<int> top,
                          const std::vector<std::string>* documents) {
    std::string results;
    for (const int index : best_first(result.scores, top)) {
        Json entry{{"index", index}, {"relevance_score", result.scores[index]}};
        if (documents != nullptr) entry["document"] = {{"text", (*documents)[index]}};
        if (!results.empty()) results += ',';
        results += dump(entry);
    }
    return fmt::format(R"({{"object":"list","results":[{}],"model":{},"usage":{}}})", results, dump(model_name),
                       dump(pooling_usage(result)));
}

}  // namespace

PoolingRequest read_rerank(Parameter& body, const PoolingFields& fields) {
    const RerankOptions options{fields.instruction, fields.cache_salt, fields.cache_prompt};
    const std::string query = body.at("query").text();
    const auto documents = std::make_shared<const std::vector<std::string>>(read_documents(body.at("documents")));
    check_repeated_text(query.size() + options.instruction.value_or("").size(), documents->size());
    std::optional<int> top;
    if (const auto given = body.find("top_n")) top = given->integer(1, any_count);
    const auto returns = body.find("return_documents");
    return {[=](AsyncEngine& engine, StreamOptions stream) {
                return engine.rerank(query, *documents, options, std::move(stream));
            },
            [name = fields.model_name, top, returned = returns && returns->flag() ? documents : nullptr](
                const Result& result) { return write_ranking(result, name, top, returned.get()); }};
}

}  // namespace qwenrt::tools

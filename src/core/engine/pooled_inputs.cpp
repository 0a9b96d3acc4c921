#include "core/engine/pooled_inputs.h"

#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "core/engine/prompt.h"
#include "core/engine/sequence.h"
#include "core/formats/pooling.h"
#include "core/model/loaded_model.h"

namespace qwenrt {
namespace {

constexpr int max_pooled_tokens = 1 << 28;

// A model for generation may serve either purpose.
void require_purpose(const Model& model, Purpose wanted) {
    const ModelInfo& info = model.info();
    const std::string& objection = model.impl().readout.objection;
    if (!objection.empty()) fail(ErrorCode::unsupported, "{}", objection);
    if (info.purpose == wanted || info.purpose == Purpose::generation) return;
    if (wanted == Purpose::embedding) {
        fail(ErrorCode::invalid_argument, "{} is a reranker, and gives no vectors; use a model such as Qwen3-Embedding",
             info.name);
    }
    fail(ErrorCode::invalid_argument, "{} is an embedding model, and cannot rerank; use one such as Qwen3-Reranker",
         info.name);
}

// Of the input that comes next.
std::string next_name(const PooledInputs& inputs, std::size_t count) {
    return fmt::format("{} {} of {}", inputs.noun, inputs.prompts.size() + 1, count);
}

void add_prompt(const Model& model, std::span<const Token> prompt, std::string_view name, PooledInputs& inputs) {
    if (prompt.empty()) fail(ErrorCode::invalid_argument, "{} is empty; it needs at least one token", name);
    check_tokens(model, prompt);
    if (std::ssize(prompt) > model.plan().context) {
        fail(ErrorCode::context_full, "{} comes to {} tokens, but the context holds {}{}", name, prompt.size(),
             model.plan().context, context_remedy(model));
    }
    inputs.tokens += static_cast<int>(prompt.size());
    if (inputs.tokens > max_pooled_tokens) {
        fail(ErrorCode::invalid_argument, "{} passes the limit of {} tokens in one call; split them", name,
             max_pooled_tokens);
    }
    const int lead_tokens = common_prefix(prompt, inputs.lead);
    inputs.prompts.push_back({lead_tokens, {prompt.begin() + lead_tokens, prompt.end()}});
}

// The template's own tokens go around `lead` and a text, which are tokenized together and never hold a control token.
struct Frame {
    std::vector<Token> opening;
    std::string lead;
    std::vector<Token> closing;

    [[nodiscard]] std::vector<Token> start(const Tokenizer& tokenizer, std::string_view text) const {
        std::vector<Token> tokens = tokenizer.encode(fmt::format("{}{}", lead, text));
        tokens.insert(tokens.begin(), opening.begin(), opening.end());
        return tokens;
    }
};

void add_texts(const Model& model, const Frame& frame, std::string_view separator, std::span<const std::string> texts,
               PooledInputs& inputs) {
    for (const std::string& text : texts) {
        const std::string name = next_name(inputs, texts.size());
        require_utf8(text, name);
        std::vector<Token> prompt = frame.start(model.tokenizer(), fmt::format("{}{}", separator, text));
        prompt.insert(prompt.end(), frame.closing.begin(), frame.closing.end());
        add_prompt(model, prompt, name, inputs);
    }
}

// Among users a hit may end only where a message does, and the lead ends inside one. So the lead joins the salt: then
// only those who have all of it meet in the cache, and a hit there tells nothing of a part.
void share_lead(const Model& model, const Frame& frame, const auto& options, PooledInputs& inputs) {
    inputs.scope.is_cached = options.cache_prompt;
    inputs.lead = frame.start(model.tokenizer(), "");
    inputs.shared_tokens = static_cast<int>(inputs.lead.size());
    if (!options.cache_salt) return;
    inputs.scope.salt =
        std::make_shared<const std::string>(fmt::format("{}:{}{}", frame.lead.size(), frame.lead, *options.cache_salt));
}

PooledInputs start_embedding(const Model& model, const EmbedOptions& options) {
    require_purpose(model, Purpose::embedding);
    const int width = model.info().width;
    if (options.dimensions < 0 || options.dimensions > width) {
        fail(ErrorCode::invalid_argument, "dimensions is {}, but the vectors of {} have from 1 to {}",
             options.dimensions, model.info().name, width);
    }
    const int dimensions = options.dimensions > 0 ? options.dimensions : width;
    return {.noun = "text",
            .read_out = [&readout = model.impl().readout,
                         dimensions](std::span<const float> hidden) { return readout.embedding(hidden, dimensions); },
            .keep =
                [on_vector = options.on_vector](int index, std::vector<float> vector, Result& result) {
                    call_back(on_vector, index, vector);
                    if (!on_vector) result.vectors.push_back(std::move(vector));
                }};
}

}  // namespace

std::vector<Token> PooledInputs::take_prompt(int index) {
    std::vector<Token> prompt = std::move(prompts[index].rest);
    prompt.insert(prompt.begin(), lead.begin(), lead.begin() + prompts[index].lead_tokens);
    return prompt;
}

PooledInputs texts_to_embed(const Model& model, std::span<const std::string> texts, const EmbedOptions& options) {
    PooledInputs inputs = start_embedding(model, options);
    Frame frame{.opening = model.tokenizer().encode("", {.add_bos = true})};
    if (const std::optional<Token> end = model.impl().readout.end_token) frame.closing = {*end};
    // Bare passages share nothing and seldom return, so they skip the cache, and the same few pages serve them all.
    if (options.instruction) {
        require_utf8(*options.instruction, "the instruction");
        frame.lead = fmt::format("Instruct: {}\nQuery:", *options.instruction);
        share_lead(model, frame, options, inputs);
        --inputs.shared_tokens;  // the colon may merge with the text
    }
    add_texts(model, frame, "", texts, inputs);
    return inputs;
}

PooledInputs tokens_to_embed(const Model& model, std::vector<std::vector<Token>> texts, const EmbedOptions& options) {
    PooledInputs inputs = start_embedding(model, options);
    if (options.instruction) fail(ErrorCode::invalid_argument, "tokens are embedded as they are, with no instruction");
    for (std::vector<Token>& text : texts)
        add_prompt(model, std::exchange(text, {}), next_name(inputs, texts.size()), inputs);
    return inputs;
}

PooledInputs documents_to_rerank(const Model& model, std::string_view query, std::span<const std::string> documents,
                                 const RerankOptions& options) {
    require_purpose(model, Purpose::reranking);
    const Tokenizer& tokenizer = model.tokenizer();
    const Readout& readout = model.impl().readout;
    if (readout.labels.empty() || !tokenizer.find("<|im_start|>")) {
        fail(ErrorCode::unsupported,
             "{} cannot rerank: that takes the token <|im_start|>, and logits for \"yes\" and \"no\"; use a model "
             "such as Qwen3-Reranker",
             model.info().name);
    }
    require_utf8(query, "the query");
    require_utf8(options.instruction.value_or(""), "the instruction");
    PooledInputs inputs{
        .noun = "document",
        .read_out = [&readout](std::span<const float> hidden) { return std::vector{readout.relevance(hidden)}; },
        .keep =
            [on_score = options.on_score](int index, const std::vector<float>& score, Result& result) {
                call_back(on_score, index, score.front());
                result.scores.push_back(score.front());
            }};
    const Frame frame{tokenizer.encode(rerank_opening, {.parse_control = true, .add_bos = true}),
                      rerank_question(options.instruction, query),
                      tokenizer.encode(rerank_closing, {.parse_control = true})};
    share_lead(model, frame, options, inputs);
    add_texts(model, frame, " ", documents, inputs);
    return inputs;
}

}  // namespace qwenrt

// What surrounds the kernels: sampling, grammars, and the tokenizer on the text files given.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <numeric>
#include <random>

#include "core/backend/candidates.h"
#include "core/engine/sampler.h"
#include "core/formats/text_file.h"
#include "core/text/grammar_matcher.h"
#include "qwenrt/error.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {
namespace {

constexpr int vocabulary = 152'000;

// Noise with a few likely tokens, as a model's rows are, after a thousand different tokens.
void sample(benchmark::State& state, const Sampling& sampling) {
    std::mt19937 random;
    std::normal_distribution<float> noise(0, 2);
    std::vector<float> logits(vocabulary);
    for (float& logit : logits) logit = noise(random);
    for (int rank = 0; rank < 30; ++rank) logits[random() % vocabulary] = 22 - 0.4F * static_cast<float>(rank);
    std::vector<Token> sequence(1000);
    std::iota(sequence.begin(), sequence.end(), 0);

    Sampler sampler(sampling, vocabulary, {});
    while (state.KeepRunning()) {
        sampler.observe(sequence);
        benchmark::DoNotOptimize(sampler.pick(sampler.query(), answer_query(sampler.query(), logits)));
    }
}

void load_tokenizer(benchmark::State& state, const std::string& model) {
    while (state.KeepRunning()) benchmark::DoNotOptimize(Tokenizer::load(model));
}

void encode(benchmark::State& state, const Tokenizer& tokenizer, const std::string& text) {
    while (state.KeepRunning()) benchmark::DoNotOptimize(tokenizer.encode(text));
    state.SetBytesProcessed(state.iterations() * std::ssize(text));
}

void compile_grammar(benchmark::State& state, const Tokenizer& tokenizer, GrammarOptions options) try {
    Grammar::compile(tokenizer, {.regex = ""});  // prepares the vocabulary
    while (state.KeepRunning()) {
        options.cache_salt = std::to_string(std::random_device()());
        benchmark::DoNotOptimize(Grammar::compile(tokenizer, options));
    }
} catch (const Error& error) {
    state.SkipWithError(error.what());
}

// An iteration is one token of `answer`: its mask, and accepting it.
void follow_grammar(benchmark::State& state, const Tokenizer& tokenizer, const GrammarOptions& options,
                    const std::string& answer) try {
    const std::vector<Token> tokens = tokenizer.encode(answer);
    GrammarMatcher matcher(Grammar::compile(tokenizer, options), tokenizer, tokenizer.size(), tokenizer.end_tokens());
    std::vector<std::uint32_t> mask(matcher.mask_words());
    while (state.KeepRunningBatch(std::ssize(tokens))) {
        for (const Token token : tokens) {
            matcher.fill(mask);
            if (!matcher.accept(token)) return state.SkipWithError("the grammar refuses the answer");
        }
        matcher.rollback(static_cast<int>(tokens.size()));
    }
} catch (const Error& error) {
    state.SkipWithError(error.what());
}

void register_grammars(const Tokenizer& tokenizer) {
    const auto add = [&](std::string_view name, const std::string& schema, const std::string& answer) {
        const GrammarOptions options{.json_schema = schema};
        benchmark::RegisterBenchmark(fmt::format("grammar/compile/{}", name).c_str(), compile_grammar, tokenizer,
                                     options);
        benchmark::RegisterBenchmark(fmt::format("grammar/mask/{}", name).c_str(), follow_grammar, tokenizer, options,
                                     answer);
    };
    const std::string prose =
        R"("The quick brown fox, who had never seen Paris, said \"hello\" to 12 dogs.\nThen it left.")";
    add("record",
        R"({"properties": {"name": {"type": "string"}, "people": {"type": "integer"}, "area": {"type": "number"},)"
        R"( "tags": {"items": {"type": "string"}}}, "required": ["name", "people", "area", "tags"]})",
        R"({"name": "Paris", "people": 2100000, "area": 105.4, "tags": ["capital", "on the Seine"]})");
    add("string", R"({"type": "string"})", prose);
    add("max_length", R"({"type": "string", "maxLength": 1000})", prose);
    add("url", R"({"type": "string", "format": "uri", "maxLength": 2083})", R"("https://example.org/a/page?b=1")");
}

void register_all(std::span<char*> paths) {
    benchmark::RegisterBenchmark("sample/greedy", sample, Sampling{0.0F, 0, 1.0F, 0.0F, 1.0F, 1});
    benchmark::RegisterBenchmark("sample/qwen_defaults", sample, Sampling{0.7F, 20, 0.8F, 0.0F, 1.1F, 1});
    benchmark::RegisterBenchmark("sample/top_p_alone", sample, Sampling{0.7F, 0, 0.9F, 0.0F, 1.0F, 1});
    benchmark::RegisterBenchmark("sample/whole_row", sample, Sampling{1.0F, 0, 1.0F, 0.0F, 1.0F, 1});
    if (paths.empty()) return;
    benchmark::RegisterBenchmark("tokenizer/load", load_tokenizer, std::string(paths.front()));
    const Tokenizer tokenizer = Tokenizer::load(paths.front());
    register_grammars(tokenizer);
    for (const char* path : paths.subspan(1)) {
        benchmark::RegisterBenchmark(fmt::format("tokenizer/{}", path).c_str(), encode, tokenizer,
                                     read_text_file(path));
    }
}

}  // namespace
}  // namespace qwenrt

// Arguments: [MODEL [TEXT...]], and Google Benchmark's flags.
int main(int argc, char** argv) {
    benchmark::Initialize(&argc, argv);
    try {
        qwenrt::register_all({argv + 1, argv + argc});
    } catch (const qwenrt::Error& error) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
    }
    benchmark::RunSpecifiedBenchmarks();
}

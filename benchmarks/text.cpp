// What surrounds the kernels: sampling, and the tokenizer on the text files given.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <numeric>
#include <random>

#include "core/backend/candidates.h"
#include "core/engine/sampler.h"
#include "core/formats/text_file.h"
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

void register_all(std::span<char*> paths) {
    benchmark::RegisterBenchmark("sample/greedy", sample, Sampling{0.0F, 0, 1.0F, 0.0F, 1.0F, 1});
    benchmark::RegisterBenchmark("sample/qwen_defaults", sample, Sampling{0.7F, 20, 0.8F, 0.0F, 1.1F, 1});
    benchmark::RegisterBenchmark("sample/top_p_alone", sample, Sampling{0.7F, 0, 0.9F, 0.0F, 1.0F, 1});
    benchmark::RegisterBenchmark("sample/whole_row", sample, Sampling{1.0F, 0, 1.0F, 0.0F, 1.0F, 1});
    if (paths.empty()) return;
    benchmark::RegisterBenchmark("tokenizer/load", load_tokenizer, std::string(paths.front()));
    const Tokenizer tokenizer = Tokenizer::load(paths.front());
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

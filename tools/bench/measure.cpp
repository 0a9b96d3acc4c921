#include "bench/measure.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "common/console.h"

namespace qwenrt::tools {
namespace {

using Nanoseconds = std::chrono::nanoseconds;

class Runner {
public:
    Runner(Engine& engine, const Test& test)
        : engine_(engine), test_(test), vocabulary_(engine.model().tokenizer().size()) {
        append_random(history_, test.prompt > 0 ? test.depth : std::max(test.depth, 1));
        engine_.clear_cache();
    }

    Nanoseconds run(int generated) { return test_.prompt > 0 ? run_with_prompt(generated) : run_decode(generated); }
    // Of the timed calls since the last time.
    std::vector<OperationTime> take_profile() { return std::exchange(profile_, {}); }

private:
    struct Timed {
        Result result;
        Nanoseconds elapsed;
    };

    Nanoseconds run_with_prompt(int generated) {
        // A prompt that starts with a token of its own finds no earlier run's prompt in the cache.
        const Token first = runs_++ % vocabulary_;
        if (first == 0 || history_.empty()) engine_.clear_cache();
        if (!history_.empty()) generate(history_, 0);

        std::vector<Token> prompt = history_;
        prompt.push_back(first);
        append_random(prompt, test_.prompt - 1);
        const Timed timed = profiled(prompt, generated);
        if (timed.result.cached_tokens != test_.depth) {
            fail("{} tokens came from the cache at depth {}, so the time would be wrong", timed.result.cached_tokens,
                 test_.depth);
        }
        return timed.elapsed;
    }

    // All that precedes the first token, the filling of the depth included, stays out of the time.
    Nanoseconds run_decode(int generated) {
        generate(history_, 0);
        const Timed timed = profiled(history_, generated);
        const std::chrono::duration<double, std::milli> before(timed.result.timings.first_token_ms);
        return timed.elapsed - std::chrono::duration_cast<Nanoseconds>(before);
    }

    Timed profiled(const std::vector<Token>& prompt, int decode_steps) {
        const std::vector<OperationTime> before = engine_.profile();
        Timed timed = generate(prompt, decode_steps);
        const std::vector<OperationTime> after = engine_.profile();
        profile_.resize(after.size());
        for (std::size_t index = 0; index < after.size(); ++index) {
            profile_[index].name = after[index].name;
            profile_[index].seconds += after[index].seconds - before[index].seconds;
        }
        return timed;
    }

    // The prompt yields one token, and each decode step one more.
    Timed generate(const std::vector<Token>& prompt, int decode_steps) {
        const GenerateOptions options{.sampling = {.temperature = 0, .repeat_penalty = 1},
                                      .max_tokens = decode_steps + 1,
                                      .ignore_eos = true,
                                      .speculate = false};
        const auto start = std::chrono::steady_clock::now();
        Result result = engine_.generate(prompt, options);
        const Nanoseconds elapsed = std::chrono::steady_clock::now() - start;
        if (std::ssize(result.tokens) != decode_steps + 1) {
            fail("generation ended after {} of {} tokens", result.tokens.size(), decode_steps + 1);
        }
        return {std::move(result), elapsed};
    }

    void append_random(std::vector<Token>& tokens, int count) {
        std::uniform_int_distribution<Token> any_token(0, vocabulary_ - 1);
        for (int index = 0; index < count; ++index) tokens.push_back(any_token(random_));
    }

    Engine& engine_;
    Test test_;
    int vocabulary_;
    int runs_ = 0;
    std::mt19937 random_;  // its default seed gives every run of the tool the same tokens
    std::vector<Token> history_;
    std::vector<OperationTime> profile_;
};

}  // namespace

Samples measure(Engine& engine, const Test& test, int repetitions, bool warm_up) {
    Runner runner(engine, test);
    if (warm_up) runner.run(std::min(test.generated, 1));
    runner.take_profile();
    std::vector<std::int64_t> samples(repetitions);
    for (std::int64_t& sample : samples) sample = runner.run(test.generated).count();
    return {std::move(samples), runner.take_profile()};
}

Work least_work(const ModelInfo& model, const Test& test, const ModelOptions& options,
                const std::optional<Ceilings>& ceilings) {
    const double query_width = 1.0 * model.heads * model.head_size;
    const double kv_width = 1.0 * model.kv_heads * model.head_size;
    const double qkv_weights = model.width * (query_width + 2 * kv_width);
    const double later_weights = model.width * (query_width + 3.0 * model.feed_forward);
    // What follows the last layer's attention runs only on the row that wants logits.
    const double row_weights = model.layers * qkv_weights + (model.layers - 1) * later_weights;
    const double output_weights = later_weights + 1.0 * model.width * model.vocabulary_rows;
    // 8-bit codes come with a float32 scale.
    const auto head_bytes = [&](CacheType type) {
        return type == CacheType::q8_0 ? model.head_size + 4 : 2 * model.head_size;
    };
    const double position_bytes =
        1.0 * model.layers * model.kv_heads * (head_bytes(options.key_cache) + head_bytes(options.value_cache));

    Work work;
    const int prompt_end = test.depth + test.prompt;
    for (int position = test.depth; position < prompt_end + test.generated;) {
        const int rows = position < prompt_end ? std::min(options.batch, prompt_end - position) : 1;
        const double mean_attended = position + (rows + 1) / 2.0;
        position += rows;
        const double bytes = static_cast<double>(model.decode_bytes) + position * position_bytes;
        const double products = 2 * (rows * row_weights + (position >= prompt_end ? output_weights : 0));
        const double attention = 4.0 * rows * model.layers * query_width * mean_attended;
        work.bytes += bytes;
        work.operations += products + attention;
        if (!ceilings) continue;
        work.seconds += std::max(bytes / ceilings->bytes_per_s, products / ceilings->product_operations_per_s +
                                                                    attention / ceilings->attention_operations_per_s);
    }
    return work;
}

}  // namespace qwenrt::tools

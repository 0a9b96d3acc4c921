#include "bench/measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <utility>

#include "common/console.h"

namespace qwenrt::tools {
namespace {

using Nanoseconds = std::chrono::nanoseconds;

// The prompt yields one token, and each decode step one more.
GenerateOptions greedy(int decode_steps) {
    return {.sampling = {.temperature = 0, .repeat_penalty = 1, .presence_penalty = 0, .frequency_penalty = 0},
            .max_tokens = decode_steps + 1,
            .ignore_eos = true,
            .speculate = false};
}

void require_length(const Result& result, int decode_steps) {
    if (std::ssize(result.tokens) != decode_steps + 1) {
        fail("generation ended after {} of {} tokens", result.tokens.size(), decode_steps + 1);
    }
}

void require_cached(const Result& result, int depth) {
    if (result.cached_tokens != depth) {
        fail("{} tokens came from the cache at depth {}, so the time would be wrong", result.cached_tokens, depth);
    }
}

class Runner {
public:
    Runner(Engine& engine, const Test& test)
        : engine_(engine), test_(test), vocabulary_(engine.model().tokenizer().size()) {
        append_random(history_, test.prompt > 0 ? test.depth : std::max(test.depth, 1));
        engine_.clear_cache();
    }

    Nanoseconds run(int generated) {
        if (test_.sequences > 1) return run_together(generated);
        return test_.prompt > 0 ? run_with_prompt(generated) : run_decode(generated);
    }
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
        require_cached(timed.result, test_.depth);
        return timed.elapsed;
    }

    // All that precedes the first token, the filling of the depth included, stays out of the time.
    Nanoseconds run_decode(int generated) {
        generate(history_, 0);
        const Timed timed = profiled(history_, generated);
        const std::chrono::duration<double, std::milli> before(timed.result.timings.first_token_ms);
        return timed.elapsed - std::chrono::duration_cast<Nanoseconds>(before);
    }

    // Each run fills the cache anew, or one sequence's new pages could evict the depth of another.
    Nanoseconds run_together(int generated) {
        const bool only_decodes = test_.prompt == 0;
        const int length = std::max(test_.depth + test_.prompt, 1);
        const int cached = only_decodes ? length - 1 : test_.depth;
        engine_.clear_cache();
        std::vector<std::vector<Token>> prompts;
        // With a first token of its own, a sequence shares no page.
        for (Token first = 0; first < test_.sequences; ++first) {
            std::vector<Token>& prompt = prompts.emplace_back(1, first);
            append_random(prompt, length - 1);
            if (cached > 0) engine_.submit({prompt.begin(), prompt.begin() + cached}, greedy(0));
        }
        while (!engine_.idle()) step(0, 0);

        for (std::vector<Token>& prompt : prompts) engine_.submit(std::move(prompt), greedy(generated));
        // One step gives every sequence its first token, so all are in each timed step.
        if (only_decodes) step(cached, generated);
        const std::vector<OperationTime> before = engine_.profile();
        const auto start = std::chrono::steady_clock::now();
        int steps = 0;
        for (; !engine_.idle(); ++steps) step(cached, generated);
        const Nanoseconds elapsed = std::chrono::steady_clock::now() - start;
        add_profile_since(before);
        if (only_decodes && steps != generated) {
            fail("{} sequences took {} steps for {} tokens, so they did not decode together", test_.sequences, steps,
                 generated);
        }
        return elapsed;
    }

    void step(int cached, int decode_steps) {
        for (const Finished& finished : engine_.step()) {
            if (finished.result.error) throw Error(*finished.result.error);
            require_length(finished.result, decode_steps);
            require_cached(finished.result, cached);
        }
    }

    Timed profiled(const std::vector<Token>& prompt, int decode_steps) {
        const std::vector<OperationTime> before = engine_.profile();
        Timed timed = generate(prompt, decode_steps);
        add_profile_since(before);
        return timed;
    }

    void add_profile_since(const std::vector<OperationTime>& before) {
        const std::vector<OperationTime> after = engine_.profile();
        profile_.resize(after.size());
        for (std::size_t index = 0; index < after.size(); ++index) {
            profile_[index].name = after[index].name;
            profile_[index].seconds += after[index].seconds - before[index].seconds;
        }
    }

    Timed generate(const std::vector<Token>& prompt, int decode_steps) {
        const GenerateOptions options = greedy(decode_steps);
        const auto start = std::chrono::steady_clock::now();
        Result result = engine_.generate(prompt, options);
        const Nanoseconds elapsed = std::chrono::steady_clock::now() - start;
        require_length(result, decode_steps);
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

// The weights that a step reads. Its rows are taken to choose their experts independently and evenly.
double step_bytes(const ModelInfo& model, int rows, int outputs) {
    const auto one_row = static_cast<double>(model.decode_bytes);
    if (model.experts == 0) return one_row;
    const double chance = 1.0 * model.experts_used / model.experts;
    const auto further_share = [&](int count) { return 1 - std::pow(1 - chance, count) - chance; };
    const double layer_bytes = static_cast<double>(model.expert_bytes) / model.layers;
    return one_row + layer_bytes * ((model.layers - 1) * further_share(rows) + further_share(outputs));
}

}  // namespace

// The token that the last step samples needs room too, as does the one that a test without a prompt starts from.
std::int64_t Test::context() const { return std::int64_t{depth} + prompt + generated + 2; }

std::int64_t Test::cache_tokens() const {
    // Sequences take the cache in whole pages.
    constexpr int page = 64;
    return sequences == 1 ? context() : (context() + page - 1) / page * page * sequences;
}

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
    const DeltaNetInfo& delta_net = model.delta_net;
    const int attention_layers = model.layers - delta_net.layers;
    const double query_width = 1.0 * model.heads * model.head_size;
    const double gate_width = delta_net.layers > 0 ? query_width : 0;
    const double kv_width = 1.0 * model.kv_heads * model.head_size;
    const double attention_weights = model.width * (gate_width + 2 * query_width + 2 * kv_width);
    // Queries and keys; values, z and the output; a and b.
    const double delta_net_weights =
        model.width *
        ((2.0 * delta_net.key_heads + 3.0 * delta_net.value_heads) * delta_net.head_size + 2.0 * delta_net.value_heads);
    const double layer_weights = attention_layers * attention_weights + delta_net.layers * delta_net_weights +
                                 3.0 * model.layers * model.width * model.feed_forward;
    const double later_weights = model.width * (query_width + 3.0 * model.feed_forward);
    // What follows the last layer's attention runs only on the row that wants logits.
    const double row_weights = layer_weights - later_weights;
    const double output_weights = later_weights + 1.0 * model.width * model.vocabulary_rows;
    // 8-bit codes come with a float32 scale.
    const auto head_bytes = [&](CacheType type) {
        return type == CacheType::q8_0 ? model.head_size + 4 : 2 * model.head_size;
    };
    const double position_bytes =
        1.0 * attention_layers * model.kv_heads * (head_bytes(options.key_cache) + head_bytes(options.value_cache));
    // A row decays each number of DeltaNet's states, and multiplies and adds three times.
    const double states = 1.0 * delta_net.layers * delta_net.value_heads * delta_net.head_size * delta_net.head_size;

    Work work;
    // A step reads the weights once, whatever the number of sequences in it.
    struct Step {
        int rows = 0, outputs = 0;
        double cache_bytes = 0, products = 0, attention = 0;
    } step;
    const int prompt_end = test.depth + test.prompt;
    const auto add_rows = [&](int position, int rows) {
        const int outputs = position + rows >= prompt_end ? 1 : 0;
        step.rows += rows;
        step.outputs += outputs;
        step.cache_bytes += (position + rows) * position_bytes + states * sizeof(float);
        step.products += 2 * (rows * row_weights + outputs * output_weights);
        step.attention += rows * (4.0 * attention_layers * query_width * (position + (rows + 1) / 2.0) + 7 * states);
    };
    const auto end_step = [&] {
        const auto [rows, outputs, cache_bytes, products, attention] = std::exchange(step, {});
        if (rows == 0) return;
        const double bytes = step_bytes(model, rows, outputs) + cache_bytes;
        work.bytes += bytes;
        work.operations += products + attention;
        if (!ceilings) return;
        work.seconds += std::max(bytes / ceilings->bytes_per_s, products / ceilings->product_operations_per_s +
                                                                    attention / ceilings->attention_operations_per_s);
    };
    for (int sequence = 0; sequence < test.sequences; ++sequence) {
        for (int position = test.depth; position < prompt_end;) {
            const int rows = std::min(options.batch - step.rows, prompt_end - position);
            add_rows(position, rows);
            position += rows;
            if (step.rows == options.batch) end_step();
        }
    }
    end_step();
    for (int position = prompt_end; position < prompt_end + test.generated; ++position) {
        for (int sequence = 0; sequence < test.sequences; ++sequence) add_rows(position, 1);
        end_step();
    }
    return work;
}

}  // namespace qwenrt::tools

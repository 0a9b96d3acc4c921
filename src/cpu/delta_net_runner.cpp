#include "cpu/delta_net_runner.h"

#include <algorithm>
#include <cmath>

namespace qwenrt::cpu {
namespace {

// Their queries and keys share L1 with a strip of S.
constexpr int scanned_tokens = 16;
// The hardware does not follow a stride of whole rows.
constexpr int prefetched_rows = 4;
constexpr int line_floats = 16;

float decay_of(float rate, float step) {
    const float exponent = rate * (step > 20 ? step : std::log1p(std::exp(step)));
    return exponent < -44 ? 0 : std::exp(exponent);  // subnormals are slow
}

}  // namespace

DeltaNetRunner::DeltaNetRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool)
    : shape_(shape.delta_net),
      kernels_(kernels.delta_net),
      pool_(pool),
      states_(shape.state_bytes()),
      zeros_(sizeof(float) * shape_.history_width()),
      thread_copies_(sizeof(float) * pool.threads() * shape_.head_size * shape_.head_size) {}

void DeltaNetRunner::copy_state(StateSlot from, StateSlot to) {
    pool_.run(from == to ? 0 : shape_.layers, [&](int layer, int /*thread*/) {
        std::copy_n(host_states().at(from, layer, shape_), shape_.layer_floats(), host_states().at(to, layer, shape_));
    });
}

float* DeltaNetRunner::history_row(const Part& part, int position) const {
    return part.state + shape_.history_offset() + position % history_rows * shape_.history_width();
}

// Without its z.
const float* DeltaNetRunner::input_at(const Part& part, int position) const {
    if (position < 0) return zeros_.as<float>();
    if (position < part.segment.first_position) return history_row(part, position);
    const std::size_t row = position - part.segment.first_position;
    return part.in + row * shape_.input_width() + shape_.value_width();
}

void DeltaNetRunner::prepare(const Part& part, int head, int position, DeltaToken& token) const {
    const int size = shape_.head_size;
    Taps rows;
    for (int tap = 0; tap < convolution_taps; ++tap) rows[tap] = input_at(part, position + 1 - convolution_taps + tap);
    const float* later = input_at(part, std::min(position + prefetched_rows, part.end() - 1));
    const auto convolve = [&](int first, float* out) {
        for (int i = 0; i < size; i += line_floats) __builtin_prefetch(later + first + i);
        kernels_.convolve(rows, part.weights.convolution.data(), shape_.channels(), first, size, out);
    };
    convolve(shape_.key_head_of(head) * size, token.query);
    convolve(shape_.key_width() + shape_.key_head_of(head) * size, token.key);
    convolve(2 * shape_.key_width() + head * size, token.value);
    kernels_.set_length(token.query, size, 1 / std::sqrt(static_cast<float>(size)));
    kernels_.set_length(token.key, size, 1);

    const float* a = rows.back() + shape_.channels();
    const float* b = a + shape_.value_heads;
    token.decay = decay_of(part.weights.decay_rate[head], a[head] + part.weights.decay_bias[head]);
    token.rate = 1 / (1 + std::exp(-b[head]));
}

// Takes `matrix` from one position to another, and writes the segment's rows on the way.
void DeltaNetRunner::advance(const Part& part, int head, int from, int to, float* matrix) const {
    const int size = shape_.head_size;
    DeltaToken tokens[scanned_tokens];
    for (int first = from; first < to; first += scanned_tokens) {
        const int count = std::min(scanned_tokens, to - first);
        for (int index = 0; index < count; ++index) prepare(part, head, first + index, tokens[index]);
        kernels_.scan(matrix, size, tokens, count);
        for (int position = std::max(first, part.segment.first_position); position < first + count; ++position) {
            const std::size_t row = position - part.segment.first_position;
            kernels_.finish(tokens[position - first].value, part.in + row * shape_.input_width() + head * size,
                            part.weights.norm.data(), part.weights.norm_epsilon, size,
                            part.out + row * shape_.value_width() + head * size);
        }
    }
}

void DeltaNetRunner::run_head(const Part& part, int head, int thread) const {
    const StateUse& use = part.segment.state;
    const int floats = shape_.head_size * shape_.head_size;
    float* matrix = part.state + head * floats;
    if (use.from == 0) std::fill_n(matrix, floats, 0.0F);
    advance(part, head, use.from, use.to, matrix);
    if (use.to == part.end()) return;
    float* copy = thread_copies_.as<float>() + thread * floats;
    std::copy_n(matrix, floats, copy);
    advance(part, head, use.to, part.end(), copy);
}

void DeltaNetRunner::run(const Batch& batch, int layer, const DeltaNetSource& weights, const float* in, float* out) {
    const auto part_of = [&](int index) {
        const Segment& segment = batch.segments[index];
        const std::size_t row = segment.first_row;
        return Part{segment, weights, host_states().at(segment.state.slot, layer, shape_),
                    in + row * shape_.input_width(), out + row * shape_.value_width()};
    };
    // By head first, so that each thread's share has as much of a long segment as any other's.
    const int segments = static_cast<int>(batch.segments.size());
    pool_.run(segments * shape_.value_heads,
              [&](int task, int thread) { run_head(part_of(task % segments), task / segments, thread); });
    // Only now, since value heads share their queries and keys.
    pool_.run(segments, [&](int index, int /*thread*/) {
        const Part part = part_of(index);
        for (int position = part.end() - std::min(part.segment.rows, history_rows); position < part.end(); ++position)
            std::copy_n(input_at(part, position), shape_.history_width(), history_row(part, position));
    });
}

}  // namespace qwenrt::cpu

#include "cpu/linear_runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace qwenrt::cpu {
namespace {

// At worst, each part wants its own. Room for a form is committed only if a model uses it.
constexpr int input_forms = max_parts;

int most_columns(const DeviceShape& shape) {
    return std::max({shape.width, shape.feed_forward, shape.query_width(), shape.delta_net.value_width()});
}

bool takes_plain_inputs(const HostLinear& weights) {
    return weights.parts.size() == 1 && weights.norm.empty() && weights.column_order.empty();
}

}  // namespace

float norm_factor(const Kernels& kernels, const HostLinear& weights, const float* row) {
    if (weights.norm.empty()) return 1;
    const int columns = weights.columns();
    return 1 / std::sqrt(kernels.sum_of_squares(row, columns) / static_cast<float>(columns) + weights.norm_epsilon);
}

void multiply_strip(const Kernels& kernels, const HostLinear& weights, int strip, std::span<const Inputs> inputs,
                    int first_token, int tokens, float* out, std::size_t out_stride) {
    const float* bias = weights.bias.empty() ? nullptr : &weights.bias[strip * strip_rows];
    int part = 0;
    while (strip >= weights.parts[part].strip_count()) strip -= weights.parts[part++].strip_count();

    // With SwiGLU, a task takes the same strip of both parts.
    const int joined = weights.epilogue == Epilogue::swiglu ? 2 : 1;
    alignas(64) float sums[2 * task_tokens * strip_rows];
    std::fill_n(sums, joined * tokens * strip_rows, 0.0F);
    for (int i = 0; i < joined; ++i) {
        const StripMatrix& matrix = weights.parts[part + i];
        kernels.product(matrix.shape.type)
            .multiply(matrix.strip(strip), inputs[part + i], first_token, tokens, sums + i * tokens * strip_rows);
    }
    kernels.finish_strip(weights.epilogue, sums, bias, tokens,
                         std::min(strip_rows, weights.parts[part].shape.rows - strip * strip_rows), out, out_stride);
}

void pass_on(const float* outputs, int tokens, const ProductKernels& form, const Inputs& next, int strip,
             int first_token) {
    static_assert(strip_rows == chunk_columns);
    // As one long row, the chunks are prepared several at a time.
    alignas(64) std::byte chunks[sizeof(float) * task_tokens * chunk_columns];
    form.prepare(outputs, nullptr, 1, {chunks, 1, tokens * chunk_columns}, 0);
    const std::size_t bytes = form.slab_input_bytes / slab_chunks;
    std::byte* place = form.input_at(next, strip * strip_rows, first_token);
    for (int token = 0; token < tokens; ++token)
        std::memcpy(place + token * form.slab_input_bytes, chunks + token * bytes, bytes);
}

LinearRunner::LinearRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool)
    : kernels_(kernels),
      pool_(pool),
      memory_(input_forms * scratch_bytes(shape)),
      gathered_(form_bytes(pool.threads(), most_columns(shape))),
      passed_(scratch_bytes(shape)) {}

// `passed_` needs no count: where it is used, the buffer of those outputs is not.
std::uint64_t LinearRunner::scratch_bytes(const DeviceShape& shape) {
    return form_bytes(shape.max_rows, most_columns(shape));
}

void LinearRunner::prepare_inputs(const float* in, int tokens, const HostLinear& weights) {
    const int columns = weights.columns();
    std::array<decltype(ProductKernels::prepare), input_forms> forms{};
    const auto inputs_of = [&](std::ptrdiff_t form) {
        return Inputs{memory_.as() + form * form_bytes(tokens, columns), tokens, columns};
    };
    int used = 0;
    inputs_.clear();
    for (const StripMatrix& part : weights.parts) {
        const auto prepare = kernels_.product(part.shape.type).prepare;
        const auto form = std::find(forms.begin(), forms.begin() + used, prepare) - forms.begin();
        if (form == used) forms[used++] = prepare;
        inputs_.push_back(inputs_of(form));
    }

    const float* norm = weights.norm.empty() ? nullptr : weights.norm.data();
    pool_.run(tokens, [&](int token, int thread) {
        const float* row = in + static_cast<std::size_t>(token) * columns;
        const float factor = norm_factor(kernels_, weights, row);
        if (!weights.column_order.empty()) {
            float* gathered = gathered_.as<float>() + static_cast<std::size_t>(thread) * columns;
            std::ranges::transform(weights.column_order, gathered, [row](int input) { return row[input]; });
            row = gathered;
        }
        for (int form = 0; form < used; ++form) forms[form](row, norm, factor, inputs_of(form), token);
    });
}

void LinearRunner::run(const float* in, int tokens, const HostLinear& weights, float* out, NextProduct next) {
    if (tokens == 0) return;
    if (std::exchange(passed_to_, nullptr) == &weights) {
        inputs_.assign(1, {passed_.as(), tokens, weights.columns()});
    } else {
        prepare_inputs(in, tokens, weights);
    }
    if (next.weights != nullptr) pool_.expect(next.weights->memory, ceil_div(next.weights->outputs, strip_rows));
    const bool passes_on =
        next.takes_outputs && weights.epilogue == Epilogue::swiglu && takes_plain_inputs(*next.weights);

    const std::size_t out_stride = weights.outputs;
    const int strips = ceil_div(weights.outputs, strip_rows);
    const int token_blocks = ceil_div(tokens, task_tokens);
    const int block_tokens = ceil_div(tokens, token_blocks);

    pool_.run(token_blocks * strips, [&](int task, int /*thread*/) {
        const int first_token = task / strips * block_tokens;
        const int count = std::min(block_tokens, tokens - first_token);
        const int strip = task % strips;
        if (!passes_on) {
            return multiply_strip(kernels_, weights, strip, inputs_, first_token, count,
                                  out + first_token * out_stride + strip * strip_rows, out_stride);
        }
        alignas(64) float outputs[task_tokens * strip_rows];
        multiply_strip(kernels_, weights, strip, inputs_, first_token, count, outputs, strip_rows);
        pass_on(outputs, count, kernels_.product(next.weights->parts.front().shape.type),
                {passed_.as(), tokens, weights.outputs}, strip, first_token);
    });
    if (passes_on) passed_to_ = next.weights;
}

}  // namespace qwenrt::cpu

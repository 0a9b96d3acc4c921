#include "cpu/linear_runner.h"

#include <algorithm>
#include <cmath>

namespace qwenrt::cpu {
namespace {

// Most tokens in one task. More would push the inputs out of L2; fewer would unpack the weights more often.
constexpr int task_tokens = 256;

// At worst, each part wants its own. Room for a form is committed only if a model uses it.
constexpr int input_forms = max_parts;

std::size_t form_bytes(int tokens, int columns) { return sizeof(float) * tokens * round_up(columns, slab_columns); }

int most_columns(const DeviceShape& shape) { return std::max({shape.width, shape.feed_forward, shape.query_width()}); }

}  // namespace

LinearRunner::LinearRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool)
    : kernels_(kernels),
      pool_(pool),
      memory_(input_forms * scratch_bytes(shape)),
      gathered_(form_bytes(pool.threads(), most_columns(shape))) {}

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
        float factor = 1;
        if (norm != nullptr) {
            factor /=
                std::sqrt(kernels_.sum_of_squares(row, columns) / static_cast<float>(columns) + weights.norm_epsilon);
        }
        if (!weights.column_order.empty()) {
            float* gathered = gathered_.as<float>() + static_cast<std::size_t>(thread) * columns;
            std::ranges::transform(weights.column_order, gathered, [row](int input) { return row[input]; });
            row = gathered;
        }
        for (int form = 0; form < used; ++form) forms[form](row, norm, factor, inputs_of(form), token);
    });
}

void LinearRunner::run(const float* in, int tokens, const HostLinear& weights, float* out) {
    if (tokens == 0) return;
    const std::size_t out_stride = weights.outputs;
    prepare_inputs(in, tokens, weights);

    // With SwiGLU, a task takes the same strip of both parts.
    const int joined = weights.epilogue == Epilogue::swiglu ? 2 : 1;
    int strips = 0;
    for (const StripMatrix& part : weights.parts) strips += part.strip_count();
    strips /= joined;
    const int token_blocks = ceil_div(tokens, task_tokens);
    const int block_tokens = ceil_div(tokens, token_blocks);

    pool_.run(token_blocks * strips, [&](int task, int /*thread*/) {
        const int first_token = task / strips * block_tokens;
        const int count = std::min(block_tokens, tokens - first_token);
        const int first_output = task % strips * strip_rows;
        int part = 0;
        int strip = task % strips;
        while (strip >= weights.parts[part].strip_count()) strip -= weights.parts[part++].strip_count();

        alignas(64) float sums[2 * task_tokens * strip_rows];
        std::fill_n(sums, joined * count * strip_rows, 0.0F);
        for (int i = 0; i < joined; ++i) {
            const StripMatrix& matrix = weights.parts[part + i];
            kernels_.product(matrix.shape.type)
                .multiply(matrix.strip(strip), inputs_[part + i], first_token, count, sums + i * count * strip_rows);
        }
        kernels_.finish_strip(weights.epilogue, sums, weights.bias.empty() ? nullptr : &weights.bias[first_output],
                              count, std::min(strip_rows, weights.parts[part].shape.rows - strip * strip_rows),
                              out + first_token * out_stride + first_output, out_stride);
    });
}

}  // namespace qwenrt::cpu

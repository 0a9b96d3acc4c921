// Gated DeltaNet over a whole sequence, so that it knows nothing of steps and slots.
#include <cmath>
#include <limits>
#include <valarray>

#include "reference/reference.h"

namespace qwenrt::reference {
namespace {

using Head = std::valarray<double>;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double length_of(const Head& head) { return std::sqrt((head * head).sum()); }

Head convolved(const DeltaNetShape& shape, const DeltaNetSource& source, std::span<const float> in, int position,
               int first_channel) {
    Head head(shape.head_size);
    for (int i = 0, channel = first_channel; i < shape.head_size; ++i, ++channel) {
        for (int back = 0; back < convolution_taps && back <= position; ++back) {
            head[i] += double{source.convolution[(convolution_taps - 1 - back) * shape.channels() + channel]} *
                       in[(position - back) * shape.input_width() + shape.value_width() + channel];
        }
        head[i] *= logistic(head[i]);
    }
    return head;
}

Head at_unit_length(const Head& head) { return head / std::sqrt((head * head).sum() + 1e-6); }

// The rule never lengthens a column of S, so the length of a column's error grows only by each position's roundings.
void run_value_head(const DeltaNetShape& shape, const DeltaNetSource& source, std::span<const float> in, int head,
                    Expected& out) {
    const int size = shape.head_size;
    const double root = std::sqrt(size);
    const double rounding = std::numeric_limits<float>::epsilon() * (8 + root);
    const int key_head = shape.tiles_key_heads ? head % shape.key_heads : head * shape.key_heads / shape.value_heads;
    std::vector<Head> columns(size, Head(size));
    Head errors(size);
    for (int position = 0; position < std::ssize(in) / shape.input_width(); ++position) {
        const float* row = &in[position * shape.input_width()];
        const Head query = at_unit_length(convolved(shape, source, in, position, key_head * size)) / root;
        const Head key = at_unit_length(convolved(shape, source, in, position, shape.key_width() + key_head * size));
        const Head value = convolved(shape, source, in, position, 2 * shape.key_width() + head * size);
        const float* a = row + shape.value_width() + shape.channels();
        const double decay =
            std::exp(source.decay_rate[head] * std::log1p(std::exp(double{a[head]} + source.decay_bias[head])));
        const double rate = logistic(a[shape.value_heads + head]);

        Head answer(size);
        for (int i = 0; i < size; ++i) {
            errors[i] = decay * errors[i] + rounding * (length_of(columns[i]) + rate * length_of(value) / root);
            columns[i] *= decay;
            columns[i] += key * (rate * (value[i] - (columns[i] * key).sum()));
            errors[i] += rounding * length_of(columns[i]);
            answer[i] = (columns[i] * query).sum();
        }
        const double rms = std::sqrt((answer * answer).sum() / size + source.norm_epsilon);
        for (int i = 0; i < size; ++i) {
            const double z = row[head * size + i];
            const double factor = source.norm[i] * z * logistic(z) / rms;
            const std::size_t place = position * out.columns + head * size + i;
            out.values[place] = answer[i] * factor;
            out.tolerances[place] = std::abs(factor) * errors[i] / root +
                                    std::abs(out.values[place]) * (rounding + length_of(errors) / size / rms);
        }
    }
}

}  // namespace

Expected delta_net(const DeltaNetShape& shape, const DeltaNetSource& source, std::span<const float> in) {
    const std::size_t count = in.size() / shape.input_width() * shape.value_width();
    Expected out{shape.value_width(), std::vector<double>(count), std::vector<double>(count)};
    for (int head = 0; head < shape.value_heads; ++head) run_value_head(shape, source, in, head, out);
    return out;
}

}  // namespace qwenrt::reference

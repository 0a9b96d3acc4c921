#include "reference/reference.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "core/base/numbers.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt::reference {
namespace {

using Array = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::Array<double, 1, Eigen::Dynamic>;
using Eigen::Index;

constexpr double epsilon = std::numeric_limits<float>::epsilon();

// Values, and how far from each a correct float32 kernel may be.
struct Bounded {
    Array value;
    Array doubt;
};

// A float32 sum's error as a share of the sum of its terms' sizes. Roundings add up as a random walk does.
double sum_error(Index terms) { return epsilon * (4 + std::sqrt(static_cast<double>(terms)) / 2); }

Array from_floats(std::span<const float> values, Index columns) {
    Array result(std::ssize(values) / columns, columns);
    std::ranges::copy(values, result.data());
    return result;
}

Bounded exact(std::span<const float> values, Index columns) {
    const Array x = from_floats(values, columns);
    return {x, Array::Zero(x.rows(), columns)};
}

Expected to_expected(const Bounded& result) {
    const auto flat = [](const Array& array) { return std::vector(array.data(), array.data() + array.size()); };
    return {static_cast<int>(result.value.cols()), flat(result.value), flat(result.doubt)};
}

// The dot product of each row of `a` with each row of `b`.
Array dots(const Array& a, const Array& b) {
    Array result(a.rows(), b.rows());
    result.matrix().noalias() = a.matrix() * b.matrix().transpose();
    return result;
}

double nearest_f16(double x) { return f16_to_float(float_to_f16(static_cast<float>(x))); }
double nearest_bf16(double x) { return bf16_to_float(float_to_bf16(static_cast<float>(x))); }

// Rounding removes a value's doubt, unless a tie lies within it: then the kernel may have gone either way.
template <class Nearest>
void round_element(double& value, double& doubt, Nearest nearest) {
    doubt = nearest(value + doubt) - nearest(value - doubt);
    value = nearest(value);
}

void round_all(Bounded& x, double (*nearest)(double)) {
    for (Index i = 0; i < x.value.size(); ++i) round_element(x.value(i), x.doubt(i), nearest);
}

void round_to_int8(Bounded& x, int largest_code) {
    for (Index first = 0; first < x.value.size(); first += 32) {
        const double step = Eigen::Map<const Row>(&x.value(first), 32).abs().maxCoeff() / largest_code;
        if (step == 0) continue;
        for (Index i = first; i < first + 32; ++i) {
            // The norm's error is common to the block, so it moves the scale and not the codes.
            double code_doubt = 4 * epsilon * std::abs(x.value(i));
            round_element(x.value(i), code_doubt, [&](double v) { return std::nearbyint(v / step) * step; });
            x.doubt(i) += code_doubt;
        }
    }
}

void scale_rows(Bounded& x, const Eigen::ArrayXd& factors) {
    x.value.colwise() *= factors;
    x.doubt.colwise() *= factors;
}

void round_to_scaled_f16(Bounded& x) {
    const Eigen::ArrayXd scales = x.value.abs().rowwise().maxCoeff().unaryExpr(
        [](double greatest) { return greatest == 0 ? 1 : std::ldexp(1.0, 14 - std::ilogb(greatest)); });
    scale_rows(x, scales);
    round_all(x, nearest_f16);
    scale_rows(x, scales.inverse());
}

// RMSNorm, and the rounding at its place.
Bounded prepare(const Array& in, const LinearSource& source, const Arithmetic& arithmetic) {
    const Rounding rounding = arithmetic.inputs;
    Bounded x{in, in * 0};
    if (!source.norm.empty()) {
        x.value.rowwise() *= from_floats(source.norm, in.cols()).row(0);
        x.doubt = x.value.abs() * epsilon;
    }
    if (rounding == Rounding::undivided_bf16) round_all(x, nearest_bf16);
    if (rounding == Rounding::undivided_f16) round_to_scaled_f16(x);
    if (!source.norm.empty()) {
        scale_rows(x, (in.square().rowwise().mean() + source.norm_epsilon).rsqrt());
        x.doubt += x.value.abs() * sum_error(in.cols()) / 2;
    }
    if (rounding == Rounding::bf16) round_all(x, nearest_bf16);
    if (rounding == Rounding::int8) round_to_int8(x, arithmetic.largest_code);
    return x;
}

struct Weights {
    Array value;
    Array size;  // counts the code, the offset and the minimum apart, as kernels may sum them apart
};

// To nearest even, without a rounding to float32 on the way.
double exact_bf16(double x) {
    if (x == 0 || !std::isfinite(x)) return x;
    const double unit = std::ldexp(1.0, std::ilogb(x) - 7);
    return std::nearbyint(x / unit) * unit;
}

void decode_block(const TypeTraits& type, const QuantBlock& block, WeightRounding rounding, double* values,
                  double* sizes) {
    const auto at = [&](WeightRounding step, double x) { return rounding >= step ? exact_bf16(x) : x; };
    const double block_scale = at(WeightRounding::block_scales, f16_to_float(block.scale) * block.unit);
    const double block_minimum = type.has_minimum ? at(WeightRounding::block_scales, f16_to_float(block.minimum)) : 0;
    // Kernels that round take a zero point whole.
    const int offset = type.has_zero_point() && rounding != WeightRounding::none ? 0 : type.offset;
    for (int group = 0; group < type.groups(); ++group) {
        const int minimums = type.has_minimum ? block.group_minimums[group] - (type.offset - offset) : 0;
        const double scale = at(WeightRounding::group_scales, block_scale * block.group_scales[group]);
        const double minimum = at(WeightRounding::group_scales, block_minimum * minimums);
        for (int i = group * type.group; i < (group + 1) * type.group; ++i) {
            const double code = code_value(type, block.codes[i]);
            values[i] = at(WeightRounding::weights, scale * (code - offset) + minimum);
            const double apart =
                std::abs(scale) * (block.codes[i] + type.offset) + std::abs(minimum + scale * (type.offset - offset));
            sizes[i] = rounding == WeightRounding::weights || !type.has_integers() ? std::abs(values[i]) : apart;
        }
    }
}

Weights decode(const MatrixSource& matrix, WeightRounding rounding) {
    const MatrixShape& shape = matrix.shape;
    const TypeTraits& type = traits(shape.type);
    std::vector<std::byte> stored(shape.bytes());
    matrix.read_rows(0, shape.rows, stored.data());
    if (!type.quantized()) {
        std::vector<float> values(static_cast<std::size_t>(shape.rows) * shape.columns);
        decode_values(shape.type, stored.data(), values);
        const Array weights = from_floats(values, shape.columns);
        return {weights, weights.abs()};
    }
    Weights weights{Array(shape.rows, shape.columns), Array(shape.rows, shape.columns)};
    for (Index first = 0; first < weights.size.size(); first += type.block) {
        QuantBlock block;
        unpack_block(shape.type, &stored[first / type.block * type.block_bytes], block);
        decode_block(type, block, rounding, &weights.value(first), &weights.size(first));
    }
    return weights;
}

// A tensor core does not round. It aligns a block of 4 to 16 products and the sum so far to the greatest exponent among
// them, and drops what is more than 23 to 25 places down: less than 16 * 2^-24 of that greatest power of two for the
// block. Then it cuts the new sum to 24 bits. These losses can all have one sign, so they add up block by block:
//   - Where a product is the greatest, it counts with its factors' exponents. A float16 subnormal has that of 2^-14,
//     however small it is.
//   - Where the sum is, no order of the terms makes it more than the larger of their positive and negative totals.
Array tensor_core_error(const Bounded& x, const Weights& weights, const Array& sums, TensorType type,
                        Rounding rounding) {
    const bool is_f16 = rounding == Rounding::undivided_f16;
    const Array nominal = is_f16 ? Array((weights.size == 0).select(0, weights.size.max(0x1p-14))) : weights.size;
    // An F16 weight takes two BF16 products.
    const double blocks = static_cast<double>(x.value.cols()) / 16 * (type == TensorType::f16 && !is_f16 ? 2 : 1);
    const Array greatest_sum = (dots(x.value.abs(), weights.size) + sums.abs()) / 2;
    return epsilon * (8 * dots(x.value.abs(), nominal) + (8 + 4) * blocks * greatest_sum);
}

Bounded product(const Bounded& x, const MatrixSource& matrix, const Arithmetic& arithmetic) {
    const Weights weights = decode(matrix, arithmetic.weights);
    const Index rounded_terms = arithmetic.tensor_cores ? 1 : x.value.cols();
    Bounded sums{dots(x.value, weights.value), dots(x.value.abs() * sum_error(rounded_terms) + x.doubt, weights.size)};
    if (arithmetic.tensor_cores)
        sums.doubt += tensor_core_error(x, weights, sums.value, matrix.shape.type, arithmetic.inputs);
    if (arithmetic.bf16_gates) round_all(sums, nearest_bf16);
    return sums;
}

Bounded swiglu(const Bounded& gate, const Bounded& up) {
    constexpr double steepest_slope = 1.1;  // of silu
    const Array silu = gate.value.unaryExpr([](double g) { return g / (1 + std::exp(-g)); });
    constexpr double least_sigmoid = 0x1p-126;  // that float32 holds
    const Array silu_doubt = steepest_slope * gate.doubt + 8 * epsilon * silu.abs() + least_sigmoid * gate.value.abs();
    return {silu * up.value, silu_doubt * (up.value.abs() + up.doubt) + silu.abs() * up.doubt};
}

Bounded side_by_side(const std::vector<Bounded>& parts) {
    Index columns = 0;
    for (const Bounded& part : parts) columns += part.value.cols();
    Bounded joined{Array(parts[0].value.rows(), columns), Array(parts[0].value.rows(), columns)};
    Index first = 0;
    for (const Bounded& part : parts) {
        joined.value.middleCols(first, part.value.cols()) = part.value;
        joined.doubt.middleCols(first, part.value.cols()) = part.doubt;
        first += part.value.cols();
    }
    return joined;
}

void add(Bounded& sum, const Array& term, Index other_terms) {
    sum.value += term;
    sum.doubt += term.abs() * sum_error(other_terms);  // a kernel may start its sum from this term
}

Bounded rotated(const Bounded& heads, const Rope& rope, int position) {
    const Index half = std::ssize(rope.frequencies);
    const Array x = heads.value * double{rope.magnitude};
    const Array doubt = heads.doubt * double{rope.magnitude} + 3 * epsilon * x.abs();
    Bounded result{x, x};
    for (Index i = 0; i < half; ++i) {
        const double angle = static_cast<float>(position) * rope.frequencies[i];
        result.value.col(i) = x.col(i) * std::cos(angle) - x.col(i + half) * std::sin(angle);
        result.value.col(i + half) = x.col(i + half) * std::cos(angle) + x.col(i) * std::sin(angle);
        result.doubt.col(i) = doubt.col(i) + doubt.col(i + half);
        result.doubt.col(i + half) = result.doubt.col(i);
    }
    return result;
}

void normalize_heads(Bounded& heads, const std::vector<float>& norm, float norm_epsilon) {
    const Index size = heads.value.cols();
    scale_rows(heads, (heads.value.square().rowwise().mean() + norm_epsilon).rsqrt());
    const Eigen::ArrayXd factor_doubt = (heads.value.abs() * heads.doubt).rowwise().mean() + sum_error(size);
    heads.doubt += heads.value.abs().colwise() * factor_doubt;
    const Row weights = from_floats(norm, size);
    heads.value.rowwise() *= weights;
    heads.doubt.rowwise() *= weights.abs();
}

// QK-norm and RoPE. The result has one row for each head.
Bounded turned(std::span<const float> floats, const Rope& rope, int position, QkNorm place,
               const std::vector<float>& norm, float norm_epsilon) {
    Bounded heads = exact(floats, 2 * std::ssize(rope.frequencies));
    if (place == QkNorm::before_rope) normalize_heads(heads, norm, norm_epsilon);
    heads = rotated(heads, rope, position);
    if (place == QkNorm::after_rope) normalize_heads(heads, norm, norm_epsilon);
    return heads;
}

// The transform of core/backend/page_layout.h, as the matrix that its steps multiply out to.
Array mixing_matrix(Index size) {
    const Index half = size / 2;
    const Index run = mixing_run(static_cast<int>(size));
    return Array::NullaryExpr(size, size, [&](Index a, Index b) {
        if (a % half / run != b % half / run) return 0.0;
        const Index flips = std::popcount(static_cast<unsigned>(a % run & b % run)) + (a / half & b / half);
        return (flips % 2 == 0 ? 1 : -1) / std::sqrt(2.0 * static_cast<double>(run));
    });
}

Bounded mixed(const Bounded& heads, const Array& hadamard) {
    return {dots(heads.value, hadamard), dots(heads.doubt + sum_error(1) * heads.value.abs(), hadamard.abs())};
}

// With a scale for each row, whose own doubt moves every tie.
void round_to_codes(Bounded& x, int largest_code = 127) {
    for (Index row = 0; row < x.value.rows(); ++row) {
        const double largest = x.value.row(row).abs().maxCoeff();
        const double step = largest / largest_code;
        const double step_doubt = x.doubt.row(row).maxCoeff() / largest + 4 * epsilon;  // as a share
        for (Index i = 0; i < x.value.cols(); ++i) {
            double& value = x.value(row, i);
            double& doubt = x.doubt(row, i);
            doubt += step_doubt * std::abs(value);
            round_element(value, doubt, [&](double v) { return std::nearbyint(v / step) * step; });
            doubt += step_doubt * std::abs(value);
        }
    }
}

// One KV head's queries [rows * group, head_size] over its keys and values [positions, head_size].
// The last row is at the last position.
Bounded attend_group(const Bounded& queries, const Bounded& keys, const Bounded& values, Index group,
                     bool f16_probabilities) {
    const Index head_size = values.value.cols();
    const double scale = 1 / std::sqrt(static_cast<double>(head_size));
    Array weights = dots(queries.value, keys.value) * scale;
    Array weight_doubts = (dots(queries.value.abs() * sum_error(head_size) + queries.doubt, keys.value.abs()) +
                           dots(queries.value.abs(), keys.doubt)) *
                          scale;
    for (Index row = 0; row < weights.rows(); ++row) {
        const Index seen = values.value.rows() - weights.rows() / group + row / group + 1;
        auto weight = weights.row(row).head(seen);
        auto doubt = weight_doubts.row(row).head(seen);
        weight = (weight - weight.maxCoeff()).exp();
        doubt = weight * (doubt.exp() - 1 + sum_error(seen));
        if (f16_probabilities) doubt += weight * 0x1p-11 + 0x1p-25;
        const double total = weight.sum();
        weight /= total;
        doubt /= total;
        weights.row(row).tail(values.value.rows() - seen) = 0;
        weight_doubts.row(row).tail(values.value.rows() - seen) = 0;
    }
    const Array by_channel = values.value.transpose();
    Bounded result{dots(weights, by_channel), dots(weight_doubts, by_channel.abs())};
    result.doubt += dots(weights, values.doubt.transpose());
    result.doubt += result.value.abs().colwise() * weight_doubts.rowwise().sum();  // the divisor's share
    return result;
}

using ArithmeticOf = std::function<Arithmetic(const LinearSource&, int part)>;

// Of every expert in the part, for every row.
Bounded normed_product(const Array& x, const LinearSource& source, int part, const ArithmeticOf& arithmetic_of) {
    const Arithmetic arithmetic = arithmetic_of(source, part);
    return product(prepare(x, source, arithmetic), source.parts[part], arithmetic);
}

// Each row's p for each expert, which is 0 for those that it does not choose.
Bounded expert_weights(const Bounded& scores, int used, bool normalizes) {
    const Index count = scores.value.cols();
    Bounded weights{Array::Zero(scores.value.rows(), count), scores.doubt};
    for (Index row = 0; row < scores.value.rows(); ++row) {
        const Row score = scores.value.row(row);
        const double doubt = 2 * scores.doubt.row(row).maxCoeff();  // of a difference
        std::vector<Index> order(count);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, std::greater{}, [&](Index expert) { return score[expert]; });
        const double margin = used < count ? score[order[used - 1]] - score[order[used]] : 0;
        if (margin > 0 && margin < doubt) throw std::logic_error("a near tie among experts: choose other inputs");

        const Row powers = (score - score.maxCoeff()).exp();
        auto weight = weights.value.row(row);
        for (const Index expert : std::span(order).first(used)) weight[expert] = powers[expert] / powers.sum();
        if (normalizes) weight /= weight.sum();
        weights.doubt.row(row) = weight * (2 * doubt + 2 * sum_error(count) + epsilon * (score.maxCoeff() - score));
    }
    return weights;
}

// The plain way: every expert runs on every row.
void add_experts(Bounded& sum, const Array& x, const NetworksSource& networks, const Bounded& weights,
                 const ArithmeticOf& arithmetic_of) {
    const MatrixSource& downs = networks.down.parts[0];
    const Arithmetic arithmetic = arithmetic_of(networks.down, 0);
    const Bounded all = swiglu(normed_product(x, networks.gate_up, 0, arithmetic_of),
                               normed_product(x, networks.gate_up, 1, arithmetic_of));
    const int size = downs.shape.columns;
    const int width = static_cast<int>(x.cols());
    for (int expert = 0; expert < weights.value.cols(); ++expert) {
        Bounded gated{all.value.middleCols(Index{expert} * size, size),
                      all.doubt.middleCols(Index{expert} * size, size)};
        if (arithmetic.inputs == Rounding::bf16 || arithmetic.inputs == Rounding::undivided_bf16)
            round_all(gated, nearest_bf16);
        if (arithmetic.inputs == Rounding::undivided_f16) round_to_scaled_f16(gated);
        if (arithmetic.inputs == Rounding::int8) {
            // An array that keeps its number of elements keeps them.
            for (Array* array : {&gated.value, &gated.doubt}) array->resize(array->size() / 32, 32);
            round_to_codes(gated, arithmetic.largest_code);
            for (Array* array : {&gated.value, &gated.doubt}) array->resize(x.rows(), size);
        }
        const MatrixSource down{"", {downs.shape.type, width, size}, [&](int first_row, int count, std::byte* out) {
                                    downs.read_rows(expert * width + first_row, count, out);
                                }};
        Bounded out = product(gated, down, arithmetic);
        sum.doubt += (out.value.abs() + out.doubt).colwise() * weights.doubt.col(expert);
        scale_rows(out, weights.value.col(expert));
        sum.value += out.value;
        sum.doubt += out.doubt + (x.abs() + out.value.abs()) * sum_error(weights.value.cols());
    }
}

}  // namespace

Expected linear(const LinearSource& source, std::span<const Arithmetic> arithmetic, std::span<const float> in,
                std::span<const float> before) {
    const Index columns = source.parts[0].shape.columns;
    const Array x = from_floats(in, columns);
    std::vector<Bounded> products;
    for (std::size_t part = 0; part < source.parts.size(); ++part) {
        products.push_back(product(prepare(x, source, arithmetic[part]), source.parts[part], arithmetic[part]));
    }
    if (source.epilogue == Epilogue::swiglu) return to_expected(swiglu(products[0], products[1]));

    Bounded out = side_by_side(products);
    const Index outputs = out.value.cols();
    if (!source.bias.empty()) add(out, from_floats(source.bias, outputs).replicate(x.rows(), 1), columns);
    if (source.epilogue == Epilogue::add) add(out, from_floats(before, outputs), columns);
    return to_expected(out);
}

Expected experts(const ExpertsSource& source, const ExpertsArithmetic& arithmetic, std::span<const float> residual) {
    const auto ordinary = [&](const LinearSource& linear, int part) { return arithmetic(linear, part, false); };
    const auto routed = [&](const LinearSource& linear, int part) { return arithmetic(linear, part, true); };
    Bounded sum = exact(residual, source.routed.router.parts[0].shape.columns);
    const Array x = sum.value;
    const Bounded scores = normed_product(x, source.routed.router, 0, ordinary);
    add_experts(sum, x, source.routed, expert_weights(scores, source.used, source.normalizes), routed);
    if (source.shared) {
        const Bounded score = normed_product(x, source.shared->router, 0, ordinary);
        const Array sigmoid = (1 + (-score.value).exp()).inverse();
        add_experts(sum, x, *source.shared, {sigmoid, sigmoid * (score.doubt + 4 * epsilon)}, ordinary);
    }
    return to_expected(sum);
}

Expected embed(const MatrixSource& table, WeightRounding rounding, std::span<const Token> tokens) {
    const Weights weights = decode(table, rounding);
    Bounded rows{Array(tokens.size(), table.shape.columns), Array(tokens.size(), table.shape.columns)};
    const double error = traits(table.shape.type).quantized() ? epsilon : 0;
    for (Index row = 0; row < std::ssize(tokens); ++row) {
        rows.value.row(row) = weights.value.row(tokens[row]);
        rows.doubt.row(row) = weights.size.row(tokens[row]) * error;
    }
    return to_expected(rows);
}

std::vector<float> keep_output_rows(const Batch& batch, std::span<const float> rows) {
    const std::size_t width = rows.size() / batch.tokens.size();
    std::vector<float> kept;
    for (const Output& output : batch.outputs) {
        const auto row = rows.subspan(output.row * width, width);
        kept.insert(kept.end(), row.begin(), row.end());
    }
    return kept;
}

Candidates candidates(std::span<const float> logits, const RowQuery& query) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return {.finite = false};
    std::vector<Candidate> all;
    for (Token token = 0; token < std::ssize(logits); ++token) all.push_back({token, logits[token]});
    for (const Token token : query.penalized) {
        float& logit = all[token].logit;
        logit = logit > 0 ? logit / query.repeat_penalty : logit * query.repeat_penalty;
    }
    for (const auto& [token, bias] : query.bias) all[token].logit += bias;
    std::erase_if(all, [&](const Candidate& candidate) {
        const bool is_allowed = query.allowed.empty() || has_token(query.allowed, candidate.token);
        return candidate.token >= query.real_tokens || !is_allowed || candidate.logit == ban;
    });
    std::ranges::stable_sort(all, std::greater{}, &Candidate::logit);
    all.resize(std::min<std::size_t>(all.size(), query.top_k));
    return {.best = all};
}

Cache::Cache(const DeviceShape& shape, Rope rope, std::vector<AttentionSource> weights)
    : shape_(shape), rope_(std::move(rope)), weights_(std::move(weights)), slots_(index(shape.layers, 0, 0)) {}

std::size_t Cache::index(int layer, Page page, int position) const {
    return (static_cast<std::size_t>(layer) * shape_.pages + page) * page_tokens + position % page_tokens;
}

void Cache::write(int layer, const Batch& batch, std::span<const float> qkv) {
    const AttentionSource& weights = weights_[layer];
    const PageLayout layout = shape_.page_layout();
    const std::size_t width = shape_.qkv_width();
    const Array hadamard = layout.int8_keys ? mixing_matrix(shape_.head_size) : Array();
    const Bounded centre = exact(
        weights.key_centre.empty() ? std::vector<float>(shape_.kv_width()) : weights.key_centre, shape_.head_size);
    for (const Segment& segment : batch.segments) {
        for (int row = 0; row < segment.rows; ++row) {
            const int position = segment.first_position + row;
            const auto kv = qkv.subspan((segment.first_row + row) * width, width).last(2 * shape_.kv_width());
            Bounded keys = turned(kv.first(shape_.kv_width()), rope_, position, shape_.qk_norm, weights.key_norm,
                                  weights.norm_epsilon);
            if (shape_.key_cache == TensorType::f16) round_all(keys, nearest_f16);
            Bounded page_centre{centre.value * 0, centre.doubt};
            if (layout.int8_keys) {
                page_centre = mixed(rotated(centre, rope_, position - position % page_tokens), hadamard);
                keys = mixed(keys, hadamard);
                keys = {keys.value - page_centre.value, keys.doubt + page_centre.doubt};
                round_to_codes(keys);
            }
            Bounded values = exact(kv.last(shape_.kv_width()), shape_.head_size);
            if (shape_.value_cache == TensorType::f16) round_all(values, nearest_f16);
            if (layout.int8_values) round_to_codes(values);

            slots_[index(layer, segment.pages[position / page_tokens], position)] = {
                to_expected(keys), to_expected(page_centre), to_expected(values)};
        }
    }
}

Expected Cache::attend(int layer, const Batch& batch, std::span<const float> qkv, AttentionRounding decode,
                       AttentionRounding prompt) const {
    const PageLayout layout = shape_.page_layout();
    const Index size = shape_.head_size;
    const Index group = shape_.heads / shape_.kv_heads;
    const Array hadamard = layout.int8_keys ? mixing_matrix(size) : Array();
    Bounded heads{Array(batch.rows(), shape_.query_width()), Array(batch.rows(), shape_.query_width())};
    for (const Segment& segment : batch.segments) {
        const AttentionRounding rounding = segment.kind == RowKind::decode ? decode : prompt;
        const int positions = segment.first_position + segment.rows;
        for (Index kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
            const auto gather = [&](Expected Slot::*part) {
                Bounded rows{Array(positions, size), Array(positions, size)};
                for (int position = 0; position < positions; ++position) {
                    const Expected& held = slots_[index(layer, segment.pages[position / page_tokens], position)].*part;
                    std::copy_n(&held.values.at(kv_head * size), size, &rows.value(position, 0));
                    std::copy_n(&held.tolerances.at(kv_head * size), size, &rows.doubt(position, 0));
                }
                return rows;
            };
            Bounded keys = gather(&Slot::key);
            Bounded values = gather(&Slot::value);
            if (layout.int8_values && rounding.f16_codes) round_all(values, nearest_f16);
            if (layout.int8_keys) {
                if (rounding.f16_codes) round_all(keys, nearest_f16);
                const Bounded centres = gather(&Slot::centre);
                // Kernels multiply the two terms apart.
                keys.doubt += centres.doubt + 2 * sum_error(size) * keys.value.abs();
                keys.value += centres.value;
            }
            const Index first_column = kv_head * group * size;
            Bounded queries{Array(segment.rows * group, size), Array(segment.rows * group, size)};
            for (int row = 0; row < segment.rows; ++row) {
                const Index first =
                    Index{segment.first_row + row} * shape_.qkv_width() + shape_.gate_width() + first_column;
                const Bounded query = turned(qkv.subspan(first, group * size), rope_, segment.first_position + row,
                                             shape_.qk_norm, weights_[layer].query_norm, weights_[layer].norm_epsilon);
                queries.value.middleRows(row * group, group) = query.value;
                queries.doubt.middleRows(row * group, group) = query.doubt;
            }
            if (layout.int8_keys) queries = mixed(queries, hadamard);
            if (rounding.f16_queries) round_all(queries, nearest_f16);
            const Bounded result = attend_group(queries, keys, values, group, rounding.f16_probabilities);
            for (int row = 0; row < segment.rows; ++row) {
                const Index out = segment.first_row + row;
                std::copy_n(&result.value(row * group, 0), group * size, &heads.value(out, first_column));
                std::copy_n(&result.doubt(row * group, 0), group * size, &heads.doubt(out, first_column));
            }
        }
    }
    if (shape_.gates_attention) {
        const Array gates = (1 + (-from_floats(qkv, shape_.qkv_width()).leftCols(shape_.gate_width())).exp()).inverse();
        heads = {heads.value * gates, (heads.doubt + 8 * epsilon * heads.value.abs()) * gates};
    }
    return to_expected(heads);
}

void Cache::copy_page(Page from, Page to) {
    for (int layer = 0; layer < shape_.layers; ++layer) {
        std::copy_n(&slots_[index(layer, from, 0)], page_tokens, &slots_[index(layer, to, 0)]);
    }
}

}  // namespace qwenrt::reference

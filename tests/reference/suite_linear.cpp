#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <numeric>

#include "core/base/numbers.h"
#include "qwenrt/error.h"
#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

struct RowCounts {
    int decode = 0;
    int prompt = 0;
};

struct LinearCase {
    std::vector<MatrixShape> parts;
    Epilogue epilogue = Epilogue::store;
    bool norm = false;
    bool bias = false;
    bool shuffled = false;  // the columns

    [[nodiscard]] int columns() const { return parts[0].columns; }
    [[nodiscard]] int outputs() const {
        int rows = 0;
        for (const MatrixShape& part : parts) rows += part.rows;
        return epilogue == Epilogue::swiglu ? rows / 2 : rows;
    }
    [[nodiscard]] Buffer in() const { return epilogue == Epilogue::add ? Buffer::intermediate : Buffer::residual; }
    [[nodiscard]] Buffer out() const {
        if (epilogue == Epilogue::add) return Buffer::residual;
        return parts.size() == 1 ? Buffer::logits : Buffer::intermediate;
    }
};

std::string describe(const LinearCase& test, RowCounts counts) {
    std::string text = std::array{"store", "add", "swiglu"}[static_cast<int>(test.epilogue)];
    for (const MatrixShape& part : test.parts) {
        text += fmt::format(" {} [{}, {}]", traits(part.type).name, part.rows, part.columns);
    }
    return fmt::format("{}{}{}{}, {} decode and {} prompt rows", text, test.norm ? ", norm" : "",
                       test.bias ? ", bias" : "", test.shuffled ? ", shuffled" : "", counts.decode, counts.prompt);
}

DeviceShape shape_for(const LinearCase& test, int max_rows) {
    DeviceShape shape = smallest_shape(max_rows);
    (test.in() == Buffer::intermediate ? shape.feed_forward : shape.width) = test.columns();
    if (test.out() == Buffer::residual) shape.width = test.outputs();
    if (test.out() == Buffer::intermediate) shape.feed_forward = test.outputs();
    if (test.out() == Buffer::logits) shape.vocabulary_rows = test.outputs();
    return shape;
}

LinearSource source_for(Random& random, const LinearCase& test) {
    LinearSource source{.epilogue = test.epilogue, .norm_epsilon = 1e-6F};
    for (const MatrixShape& part : test.parts) source.parts.push_back(extreme_matrix(random, part));
    if (test.norm) source.norm = random_floats(random, test.columns(), 0.7F, 1);
    if (test.bias) source.bias = random_floats(random, test.outputs());
    return source;
}

std::vector<int> random_order(Random& random, int columns) {
    std::vector<int> order(columns);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    return order;
}

// Moves column i of each row to order[i], where a matrix with that order looks for it.
std::vector<float> scattered(const std::vector<float>& rows, const std::vector<int>& order) {
    std::vector<float> result(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) result[i - i % order.size() + order[i % order.size()]] = rows[i];
    return result;
}

void run(const DeviceUnderTest& device, const LinearCase& test, const std::vector<RowCounts>& batches) {
    int max_rows = 0;
    for (const RowCounts counts : batches) max_rows = std::max(max_rows, counts.decode + counts.prompt);
    const std::size_t columns = test.columns();
    const std::size_t outputs = test.outputs();
    Random random(columns * 1000 + outputs);
    LinearSource source = source_for(random, test);
    std::vector<float> in = extreme_activations(random, max_rows, test.columns());
    const std::vector<float> before = random_floats(random, max_rows * outputs);
    const LinearSource plain_source = source;
    const std::vector<float> plain_in = in;
    std::list<std::pair<std::vector<Arithmetic>, Expected>> known;
    const auto expected_as = [&](RowKind kind, RowCounts counts) -> const Expected& {
        const ProductRows rows{test.parts, test.epilogue, test.out() == Buffer::logits,
                               kind,       counts.decode, counts.prompt};
        std::vector<Arithmetic> ways;
        for (const MatrixShape& part : test.parts) ways.push_back(device.arithmetic(rows, part.type));
        const auto found = std::ranges::find(known, ways, [](const auto& entry) { return entry.first; });
        return (found != known.end() ? *found : known.emplace_back(ways, linear(plain_source, ways, plain_in, before)))
            .second;
    };
    if (test.shuffled) {
        const std::vector<int> order = random_order(random, test.columns());
        for (MatrixSource& part : source.parts) part.column_order = order;
        source.norm = scattered(source.norm, order);
        in = scattered(in, order);
    }

    Rig rig(device, shape_for(test, max_rows));
    const Linear& weights = rig.load(source);
    for (const RowCounts counts : batches) {
        Batch batch = plain_batch(counts.decode, counts.prompt);
        const bool is_head = test.out() == Buffer::logits;
        for (int row = 0; is_head && row < batch.rows(); ++row) batch.outputs.push_back({.row = row});
        rig.executor->begin_step(batch);
        rig.executor->write(test.in(), std::span(in).first(batch.rows() * columns));
        // Also under a store, or the last batch's results would stand in for ones that were never written.
        rig.executor->write(test.out(), std::span(before).first(batch.rows() * outputs));
        run_ops(*rig.executor, {LinearOp{test.in(), &weights, test.out()}});

        const std::span<const float> out = rig.executor->read(test.out());
        const std::size_t split = std::min(out.size(), counts.decode * outputs);
        expect_close(device, describe(test, counts), out.first(split), expected_as(RowKind::decode, counts), 0,
                     counts.decode);
        expect_close(device, describe(test, counts), out.subspan(split), expected_as(RowKind::prompt, counts),
                     counts.decode, counts.prompt);
    }
}

// Enough rows for every kind that extreme_activations() makes, as decode and as prompt.
std::vector<RowCounts> few_batches(const DeviceUnderTest& device) {
    if (device.budget == Budget::small) return {{3, 9}};
    return {{1, 0}, {11, 0}, {0, 11}, {3, 37}};
}

void check_epilogues(const DeviceUnderTest& device, TensorType type) {
    const int columns = std::max(traits(type).block, 96);
    const MatrixShape part{type, 32, columns};
    const MatrixShape larger{type, 96, columns};
    for (const bool norm : {false, true}) {
        for (const bool bias : {false, true}) {
            if (device.budget == Budget::small && norm != bias) continue;
            run(device, {{larger, part, part}, Epilogue::store, norm, bias}, few_batches(device));
            run(device, {{larger}, Epilogue::add, norm, bias}, few_batches(device));
        }
        run(device, {{larger, larger}, Epilogue::swiglu, norm}, few_batches(device));
    }
}

void check_row_counts(const DeviceUnderTest& device, TensorType type) {
    if (device.budget == Budget::small) {
        run(device, {{{type, 32, std::max(traits(type).block, 64)}}, Epilogue::add, true},
            {{1, 0}, {2, 0}, {3, 0}, {4, 1}, {5, 0}, {6, 0}, {7, 16}, {8, 0}, {9, 33}, {17, 0}, {0, 64}, {0, 129}});
        return;
    }
    std::vector<RowCounts> batches{{0, 257}, {5, 60}};
    for (int rows = 1; rows <= 129; ++rows) {
        if (rows > 17 && (rows + 1) % 32 > 2) continue;
        batches.push_back({rows, 0});
        batches.push_back({0, rows});
    }
    const MatrixShape part{type, 96, std::max(2 * traits(type).block, 160)};
    run(device, {{part}, Epilogue::add}, batches);
    run(device, {{part, part}, Epilogue::swiglu, true}, batches);
}

void check_output_counts(const DeviceUnderTest& device, TensorType type) {
    const auto counts =
        device.budget == Budget::small ? std::vector{1, 131} : std::vector{1, 7, 15, 16, 17, 33, 48, 63, 65, 131, 1001};
    for (const int rows : counts) {
        run(device, {{{type, rows, std::max(traits(type).block, 64)}}, Epilogue::store, true, rows % 3 == 2},
            few_batches(device));
    }
}

void check_widths(const DeviceUnderTest& device, TensorType type) {
    const bool small = device.budget == Budget::small;
    const auto widths = small ? std::vector{32, 896, 8960} : std::vector{32, 64, 288, 576, 896, 1536, 2080, 8960};
    for (const int width : widths) {
        const MatrixShape part{type, small ? 32 : 64, round_up(width, traits(type).block)};
        run(device, {{part}, Epilogue::add}, small ? std::vector<RowCounts>{{2, 2}} : few_batches(device));
        if (!small || width == 896) run(device, {{part, part}, Epilogue::swiglu, true}, {{2, 7}});
    }
    if (!small) run(device, {{{type, 32, 18944}}, Epilogue::add}, {{1, 0}, {8, 0}, {0, 70}});
}

// Backends have kernels for a few rows, for dozens and for hundreds. These widths leave 1, 2 and 3 groups after a
// multiple of 128, and the last has several blocks of every type.
void check_long_batches(const DeviceUnderTest& device, TensorType type) {
    const int block = traits(type).block;
    const auto widths = block <= 32 ? std::vector{160, 192, 224} : std::vector{2 * block};
    for (const int width : widths) {
        const MatrixShape part{type, 32, width};
        if (width != 224)
            run(device, {{{type, 64, width}, {type, 64, width}}, Epilogue::swiglu, true}, {{1, 0}, {18, 129}});
        if (width != 192)
            run(device, {{{type, 160, width}, part}, Epilogue::store, false, true}, {{9, 0}, {2, 33}, {0, 129}});
    }
}

void check_decode_bits(const DeviceUnderTest& device, TensorType type) {
    const MatrixShape part{type, 32, round_up(416, traits(type).block)};
    const LinearCase test{{part, part}, Epilogue::swiglu, true};
    constexpr int most_rows = 66;
    Random random(7);
    Rig rig(device, shape_for(test, most_rows));
    const Linear& weights = rig.load(source_for(random, test));
    const std::vector<float> in = random_floats(random, std::size_t{most_rows} * part.columns);
    // The last rows, so that each count gives a row another place.
    const auto multiply = [&](int rows) {
        const Batch batch = plain_batch(rows, 0);
        rig.executor->begin_step(batch);
        rig.executor->write(test.in(), std::span(in).last(std::size_t{1} * rows * part.columns));
        run_ops(*rig.executor, {LinearOp{test.in(), &weights, test.out()}});
        const std::span<const float> out = rig.executor->read(test.out());
        return std::vector(out.begin(), out.end());
    };
    const std::vector<float> all = multiply(most_rows);
    for (const int rows : {1, 13, 20}) {
        expect_same_bits(device, describe(test, {rows, 0}), multiply(rows),
                         std::span(all).last(std::size_t{1} * rows * part.rows));
    }
}

// Rounding an input to an integer must not turn a NaN into a plausible number.
void check_nan_inputs(const DeviceUnderTest& device, TensorType type) {
    DeviceShape shape = smallest_shape(4);
    shape.width = std::max(traits(type).block, 64);
    Rig rig(device, shape);
    Random random(5);
    const Linear& weights = rig.load({.parts = {random_matrix(random, {type, shape.feed_forward, shape.width})}});
    const Batch batch = plain_batch(2, 2);
    std::vector<float> in = random_floats(random, std::size_t{4} * shape.width);
    in[shape.width + 37] = in[2 * shape.width + 5] = std::nanf("");
    rig.executor->begin_step(batch);
    rig.executor->write(Buffer::residual, in);
    run_ops(*rig.executor, {LinearOp{Buffer::residual, &weights, Buffer::intermediate}});
    expect_nan_rows(device, fmt::format("{} product of a NaN", traits(type).name),
                    rig.executor->read(Buffer::intermediate), batch.rows(), {1, 2});
}

void check_column_orders(const DeviceUnderTest& device) {
    const MatrixShape part{TensorType::u4_g128, 32, 384};
    const MatrixShape other{TensorType::u8_g32, 32, 384};
    run(device, {.parts = {part, other, part}, .norm = true, .bias = true, .shuffled = true}, few_batches(device));
    run(device, {.parts = {part, part}, .epilogue = Epilogue::swiglu, .norm = true, .shuffled = true},
        few_batches(device));
    run(device, {.parts = {{TensorType::u4_g32, 32, 4128}}, .epilogue = Epilogue::add, .shuffled = true},
        few_batches(device));
    run(device, {.parts = {part, other}, .epilogue = Epilogue::swiglu, .norm = true, .shuffled = true}, {{17, 129}});

    const LinearCase test{{part, part}};
    Random random(1);
    LinearSource source = source_for(random, test);
    source.parts[1].name = "the odd one";
    source.parts[1].column_order = random_order(random, part.columns);
    try {
        Rig(device, shape_for(test, 1)).load(source);
    } catch (const Error& error) {
        if (std::string_view(error.what()).find("the odd one") != std::string_view::npos) return;
    }
    mismatch(device, "parts whose column orders differ", "were not refused by name");
}

}  // namespace

std::vector<TensorType> product_types() {
    std::vector<TensorType> types{TensorType::iq2_xs};
    for (const TypeTraits& type : tensor_types) {
        if (!type.has_grid() && type.type != TensorType::mxfp4) types.push_back(type.type);
    }
    return types;
}

void check_linear(const DeviceUnderTest& device, TensorType type) {
    check_epilogues(device, type);
    check_row_counts(device, type);
    check_output_counts(device, type);
    check_widths(device, type);
    check_long_batches(device, type);
    check_decode_bits(device, type);
    check_nan_inputs(device, type);
}

void check_mixed_linear(const DeviceUnderTest& device) {
    using enum TensorType;
    check_column_orders(device);
    // What Q4_K_M and Q5_K_M files hold at two widths, smaller files' types, then parts whose inputs are rounded
    // differently.
    for (const auto [first, second, third] :
         {std::array{q4_k, q4_k, q6_k}, std::array{q5_0, q5_0, q8_0}, std::array{q5_k, q5_1, q6_k},
          std::array{iq4_xs, q2_k, q3_k}, std::array{iq3_s, iq1_m, q4_k}, std::array{iq2_xxs, q4_k, bf16},
          std::array{mxfp4, iq3_xxs, fp8}, std::array{q4_0, q4_1, f16}, std::array{bf16, q8_0, f32},
          std::array{f32, f16, bf16}}) {
        run(device, {{{first, 96, 256}, {second, 32, 256}, {third, 32, 256}}, Epilogue::store, true, true},
            few_batches(device));
        run(device, {{{first, 32, 256}, {third, 64, 256}}, Epilogue::add}, {{3, 9}, {0, 129}});
        run(device, {{{second, 96, 256}, {third, 96, 256}}, Epilogue::swiglu, true}, few_batches(device));
    }
    // DeltaNet's inputs, where a and b were left as floats.
    for (const TensorType last : {f32, bf16})
        run(device, {{{q4_k, 32, 256}, {q6_k, 64, 256}, {last, 32, 256}}, Epilogue::store, true}, {{3, 9}, {1, 129}});
}

}  // namespace qwenrt::reference

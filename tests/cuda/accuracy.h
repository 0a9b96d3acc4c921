#pragma once

#include <algorithm>

#include "core/model/transformer.h"
#include "support/catch.h"
#include "support/tiny_models.h"

namespace qwenrt::test {

// Quantized weights take activations that are rounded to 8 bits.
inline double tolerance_for(const Model& model, const std::string& path) {
    if (path.find("mixed") != std::string::npos) return 0.06;
    if (path.find("qwen35") != std::string::npos && model.plan().summary.find("bf16") == std::string::npos)
        return 0.005;  // float16 alone rounds its activations
    return model.info().quantization.find("-Int") != std::string::npos ? 0.05 : 0.03;
}

// Compares one of the tiny models with transformers: `positions` of them, the last few as decode rows.
inline void check_logits(const Network& network, const std::string& path, double tolerance, int positions,
                         int step_rows, int outputs_from = 0) {
    constexpr int decode_rows = 3;
    const ExpectedLogits expected = expected_logits(path);
    const DeviceShape& shape = network.head_shape();
    const std::array<Page, 2> pages{shape.pages - 1, 0};
    Transformer transformer(network, 1);
    for (int first = 0, rows = 0; first < positions; first += rows) {
        const int prompt_left = positions - decode_rows - first;
        rows = std::clamp(prompt_left, 1, std::min(step_rows, shape.max_outputs));
        Batch batch{.tokens = {&expected.tokens.at(first), &expected.tokens.at(first + rows - 1) + 1},
                    .segments = {{prompt_left > 0 ? RowKind::prompt : RowKind::decode, 0, rows, first, pages}}};
        // A hybrid's state lags by two positions.
        batch.segments.front().state = {shape.states - 1, std::max(first - 2, 0), std::max(first + rows - 2, 0)};
        for (int row = std::min(outputs_from, rows - 1); row < rows; ++row)
            batch.outputs.push_back({row, {.logits = true}});
        REQUIRE(transformer.forward(batch, [] { return false; }));
        const std::span<const RowResult> results = transformer.results();
        for (std::size_t output = 0; output < results.size(); ++output) {
            const int position = first + batch.outputs[output].row;
            CAPTURE(path, position);
            REQUIRE(relative_error(results[output].logits, expected.row(position)) < tolerance);
        }
    }
}

inline void check_logits(const Model& model, const std::string& path, int positions = 100, int step_rows = 64) {
    CAPTURE(model.plan().summary);
    REQUIRE_THAT(model.plan().summary, !ContainsSubstring("start-up check"));
    check_logits(model.impl().network, path, tolerance_for(model, path), positions, step_rows);
}

}  // namespace qwenrt::test

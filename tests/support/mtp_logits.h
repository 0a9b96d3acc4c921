// Compares tiny-qwen35's MTP block with tests/data/make_mtp_cases.py.
#pragma once

#include <array>

#include "core/model/mtp_block.h"
#include "support/catch.h"
#include "support/tiny_models.h"

namespace qwenrt::test {

// The network has room for the whole passage in one step.
inline void check_mtp_logits(const Network& network, double tolerance) {
    constexpr int predicted = 6;  // then two more go on from the block's own outputs
    std::vector<Token> tokens = expected_logits("data/tiny-qwen35").tokens;
    const std::vector<float> expected = read_npy("data/tiny-qwen35.mtp.npy");
    const int size = static_cast<int>(tokens.size());
    const std::size_t width = network.head_shape().width;
    const std::size_t vocabulary = network.head_shape().vocabulary_rows;
    const std::array<Page, 2> pages{1, 0};
    const auto rows_of = [&](RowKind kind, int first, int rows) {
        return Batch{{&tokens.at(first), &tokens.at(first + rows - 1) + 1},
                     {{kind, 0, rows, first, pages, {0, 0, rows}}}};
    };

    Transformer transformer(network, 1);
    MtpBlock block(network, transformer);
    const Batch prompt = rows_of(RowKind::prompt, 0, size);
    REQUIRE(transformer.forward(prompt, [] { return false; }));
    std::vector<float> outputs(width);
    block.append_model_outputs(transformer.final_residual(prompt), outputs);
    outputs.resize(size * width);
    block.fill(rows_of(RowKind::prompt, 0, size - predicted), std::span(outputs).first((size - predicted) * width));

    tokens.insert(tokens.end(), {tokens[0], tokens[1]});
    for (int first = size - predicted; const int rows : {predicted, 1, 1}) {
        // The last pass has the short head.
        const bool short_head = first == size + 1;
        const int logits = short_head ? network.mtp->short_head_rows : static_cast<int>(vocabulary);
        Batch batch = rows_of(RowKind::decode, first, rows);
        for (int row = 0; row < rows; ++row)
            batch.outputs.push_back({row, {.top_k = 1, .real_tokens = logits, .logits = true, .hidden = true}});
        const auto results = block.predict(batch, std::span(outputs).subspan(first * width), short_head);
        for (const RowResult& result : results) {
            CAPTURE(first);
            const auto wanted = std::span(expected).subspan((first++ - size + predicted) * vocabulary, logits);
            CHECK(relative_error(result.logits, wanted) < tolerance);
            CHECK(result.candidates.best.at(0).logit == std::ranges::max(result.logits));
        }
        block.append_own_outputs(results.back().hidden, outputs);
    }
}

}  // namespace qwenrt::test

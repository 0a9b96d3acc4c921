// What the tests of speculation share.
#pragma once

#include "core/engine/helpers.h"
#include "core/engine/spy_backend.h"
#include "support/catch.h"

namespace qwenrt::test {

// With fixed costs, the drafts do not depend on the clock.
inline Model load_for_drafts(const std::filesystem::path& path, const ModelOptions& options = {}) {
    Model model = load(path, options);
    const_cast<Model::Impl&>(model.impl()).draft_costs = {
        .row = 0.05, .pass = 0.1, .backlog_row = 0.01, .are_fixed = true};
    return model;
}

inline GenerateOptions row_by_row(GenerateOptions options) {
    options.speculate = false;
    return options;
}

inline void check_same(const Result& actual, const Result& expected) {
    CHECK(actual.tokens == expected.tokens);
    CHECK(actual.text == expected.text);
    CHECK(actual.reasoning == expected.reasoning);
    CHECK(actual.finish_reason == expected.finish_reason);
    CHECK(expected.speculated_tokens == 0);
}

}  // namespace qwenrt::test

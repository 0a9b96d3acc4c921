// Drafts with a smaller model of the same vocabulary.
#pragma once

#include <map>

#include "core/engine/cached_transformer.h"
#include "core/engine/draft_source.h"

namespace qwenrt {

// It reads a request's tokens only when it is asked for a draft, so it costs nothing while drafts do not pay. Its
// prefix cache is its own, and keeps to the request's scope and boundaries as the model's does.
class DraftModel final : public DraftSource {
public:
    // It takes turns with `target`. Both arguments outlive it.
    DraftModel(const Model::Impl& model, int threads, Transformer& target);

    [[nodiscard]] double chance(const Generation& request, int index) const override;
    [[nodiscard]] int backlog(const Generation& request) const override;
    int catch_up(Generation& request, int most_rows, const Interrupted& interrupted) override;
    std::vector<std::optional<DraftToken>> extend(std::span<Generation* const> requests,
                                                  const Interrupted& interrupted) override;
    void prepare(std::span<Sequence* const> running, bool is_steady) override;
    void clear_cache(std::span<Sequence* const> running) noexcept override;

private:
    // A request's sequence, as far as this model has it. Its `draft` has been computed, but not committed.
    using Shadows = std::map<RequestId, Sequence>;

    [[nodiscard]] Token known(Token token) const { return token < shape_.vocabulary_rows ? token : 0; }
    [[nodiscard]] Sequence shadow_for(const Generation& request) const;
    Sequence* follow(const Generation& request);
    bool add_pass(const Generation& request);
    void keep_only(std::span<Sequence* const> running) noexcept;

    const DeviceShape& shape_;
    CachedTransformer model_;
    Shadows shadows_;
    Batch batch_;
};

}  // namespace qwenrt

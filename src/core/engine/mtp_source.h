// Drafts with the model's own MTP block.
#pragma once

#include <cstdint>
#include <map>

#include "core/engine/draft_source.h"
#include "core/model/mtp_block.h"

namespace qwenrt {

// The block needs keys and values for every row that the model computes, for any task, since a later request may find
// them cached. Those rows wait here, to be filled in along with a draft or many at a time, but always before a page can
// change hands.
class MtpSource final : public DraftSource {
public:
    // Both outlive it.
    MtpSource(const Network& network, Transformer& target);

    [[nodiscard]] double chance(const Generation& request, int index) const override;
    std::vector<std::optional<DraftToken>> extend(std::span<Generation* const> requests,
                                                  const Interrupted& interrupted) override;
    void prepare(std::span<Sequence* const> running, bool is_steady) override;
    void follow_step(std::span<const Scheduler::Chunk> chunks, const Batch& batch) override;

private:
    // A sequence's waiting rows. They outlast the sequence.
    struct Track {
        int first = 0;  // position
        std::vector<Token> tokens;
        std::vector<float> outputs;  // the model's, before each of those tokens and after the last
        std::vector<Page> pages;
        std::vector<float> draft_output;  // the block's own, before the draft's last token

        [[nodiscard]] int rows() const { return static_cast<int>(tokens.size()); }
    };

    void cut(Track& track, int end) const;
    void add_rows(RowKind kind, int position, std::span<const Token> tokens, std::span<const float> outputs,
                  std::span<const Page> pages);
    void drop_rows(Track& track) const;
    void fill_all();
    void begin_batch();
    [[nodiscard]] bool suits_short_head(const Generation& request) const;

    const Mtp& mtp_;
    const DeviceShape& shape_;
    Transformer& target_;
    MtpBlock block_;
    std::map<std::uint64_t, Track> tracks_;  // by arrival
    Batch batch_;
    std::vector<float> outputs_;  // before each row of the batch
};

}  // namespace qwenrt

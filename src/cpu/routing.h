// Which rows of a step go to which experts.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend/backend.h"

namespace qwenrt::cpu {

// Each choice of an expert by a row gets a slot. Slots are sorted by expert, and then by row.
class Routing {
public:
    // Consecutive slots of one expert, at most task_tokens.
    struct Group {
        int expert;
        int first_slot;
        int slots;
    };

    struct Choice {
        int expert;
        float weight;
        int group;
        int place;  // within the group
    };

    // It allocates nothing later.
    explicit Routing(const DeviceShape& shape);

    static std::uint64_t bytes(const DeviceShape& shape);

    void begin(int rows) { choices_.resize(static_cast<std::size_t>(rows) * used_); }
    // Overwrites `scores`, the router's for each expert. Rows may choose at the same time.
    void choose(int row, std::span<float> scores, bool normalizes);
    // Once every row has chosen.
    void sort();

    // The likeliest first.
    [[nodiscard]] std::span<const Choice> choices(int row) const {
        return std::span(choices_).subspan(row * used_, used_);
    }
    [[nodiscard]] std::span<const Group> groups() const { return groups_; }

private:
    struct Tally {
        int rows = 0;
        int open_group = 0;
    };

    int used_;
    std::vector<Choice> choices_;  // [rows, used]
    std::vector<Group> groups_;
    std::vector<Tally> tallies_;  // by expert
};

}  // namespace qwenrt::cpu

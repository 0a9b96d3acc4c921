// What turns a product into that of a layer's experts.
//
// A slot is one row's use of one expert. Slots are sorted by expert, and each expert's are cut into groups. A launch
// has thread blocks for every group that there could be, as only the GPU knows the router's choices.
#pragma once

namespace qwenrt::cuda {

struct ExpertChoice {
    int expert;
    int slot;
    float weight;
};

struct alignas(16) ExpertGroup {
    int expert;
    int first_slot;
    int slots;  // 0 if the group is not needed
};

// With a list, a product's rows are slots, and its matrices are stacks of which each group takes its expert's rows.
struct ExpertGroups {
    const ExpertGroup* list = nullptr;
    int count = 1;
    int most_slots = 0;   // of a group
    int row_slots = 0;    // ExpertShape::used
    int expert_rows = 0;  // of each matrix
    // Whether the list was complete before the previous kernel let this one start. Weights can be fetched early then.
    bool is_settled = false;
};

// The most slots of a group for each kernel. The batch kernel has most_batch_tokens().
inline constexpr int decode_group_slots = 1;
inline constexpr int tile_group_slots = 8;
inline constexpr int prompt_group_slots = 128;

}  // namespace qwenrt::cuda

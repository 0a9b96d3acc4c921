// Turns a batch into the tables that kernels read.
#pragma once

#include <span>
#include <vector>

#include "cuda/runtime.h"
#include "cuda/scratch.h"
#include "cuda/step_tables.h"

namespace qwenrt::cuda {

class Step {
public:
    Step(const DeviceShape& shape, const Hardware& hardware, const ScratchSizes& sizes);

    // Fills the pinned copy, which the stream must be done with.
    void begin(const Batch& batch);
    void upload(const Stream& stream) const;

    // For decode rows alone, these depend on nothing but the numbers of rows and outputs.
    [[nodiscard]] const StepTables& tables() const { return tables_; }
    // Rounded up to a few sizes, as a graph freezes it.
    [[nodiscard]] std::size_t upload_bytes() const { return upload_bytes_; }

    [[nodiscard]] int decode_tiles() const { return decode_tiles_; }
    [[nodiscard]] int prompt_tiles() const { return static_cast<int>(tiles_.size()) - decode_tiles_; }
    [[nodiscard]] int prompt_tile_queries() const { return prompt_tile_queries_; }
    [[nodiscard]] std::span<const StateEntry> state_entries() const { return states_; }

private:
    void add_segment(const Segment& segment);
    void add_states(const Batch& batch);
    void add_tiles(int first_row, int rows, int first_position, int tile_queries);
    void add_query(const RowQuery& query);
    RunMarks& marks_of(Token token);

    DeviceShape shape_;
    Hardware hardware_;
    PinnedMemory host_;
    DeviceMemory device_;

    std::vector<RowEntry> rows_;
    std::vector<QueryEntry> queries_;
    std::vector<StateEntry> states_;
    std::vector<QueryTile> tiles_;
    std::vector<Page> pages_;
    std::vector<RunMarks> marks_;   // of one query
    std::vector<int> mark_of_run_;  // an index of `marks_`, which holds only if that entry names the run
    int decode_tiles_ = 0;
    int prompt_tile_queries_ = 0;
    StepTables tables_{};
    std::size_t upload_bytes_ = 0;
};

}  // namespace qwenrt::cuda

// A batch as kernels read it. It lives at a fixed address, so that one graph serves every token and depth.
#pragma once

#include "core/backend/batch.h"

namespace qwenrt::cuda {

struct RowEntry {
    Token token;
    int position;
    Page page;     // that holds `position`
    int kept_row;  // the row that keep_output_rows() moves here
};

// Queries of one segment that one block attends for, once for each KV head. A segment's queries are numbered
// row * group + head, where `group` heads share a KV head.
struct QueryTile {
    int first_row;       // of the segment
    int first_position;  // of the segment
    int page_table;      // the index of the segment's first page in StepTables::pages
    int first_query;
    int queries;
};

struct StepTables {
    const RowEntry* rows;
    const QueryTile* tiles;  // those of decode rows first
    const Page* pages;
};

}  // namespace qwenrt::cuda

// The launchers of the kernels before and after the experts' products. Every pointer here is to device memory.
#pragma once

#include "cuda/kernels.h"

namespace qwenrt::cuda {

// What the router decides for some rows.
struct Routing {
    int experts;
    int used;
    bool has_shared;
    float* scores;          // [rows, experts + 1]; the last is the shared expert's
    ExpertChoice* choices;  // [rows, used], from the likeliest down
    int* slot_rows;         // [rows * used]
    ExpertGroup* groups;
};

struct Router {
    ProductInput input;
    const float* weights;         // [experts, columns]
    const float* shared_weights;  // [columns], or null
    bool normalizes;
    int groups;          // enough for any choices
    int group_slots;     // the most of one
    unsigned* arrivals;  // [1 + rows], zero between launches
};

// Scores the experts, chooses among them and sorts the slots.
void launch_route(const Queue& queue, const Router& router, const Routing& routing);

struct ExpertOutputs {
    const float* routed;  // [slots, width]
    const float* shared;  // [rows, width]
    float* residual;
    int rows;
    int width;
    NormedOperand next;  // the next product's operand, or none
};

// Adds each row's weighted outputs to its residual, in the order of its choices.
void launch_add_experts(const Queue& queue, const Routing& routing, const ExpertOutputs& outputs);

}  // namespace qwenrt::cuda

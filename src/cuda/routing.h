// The launchers of the kernels before and after the experts' products. Every pointer here is to device memory.
#pragma once

#include "cuda/kernels.h"

namespace qwenrt::cuda {

// What the router decides for some rows.
struct Routing {
    int experts;
    int used;
    float* scores;          // [rows, experts]
    float* shared_scores;   // [rows], or null
    ExpertChoice* choices;  // [rows, used], from the likeliest down
    int* slot_rows;         // [rows * used]
    ExpertGroup* groups;
};

struct Router {
    ProductInput input;
    const float* weights = nullptr;         // [experts, columns], or null if the rows have their scores
    const float* shared_weights = nullptr;  // [columns], or null
    bool normalizes = false;
    int groups = 0;                // enough for any choices; 0 ends the launch after the scores
    int group_slots = 0;           // the most of one
    unsigned* arrivals = nullptr;  // [1 + rows], zero between launches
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

// A checkpoint's tensors, checked against the config and grouped as backends load them. Nothing is read yet.
#pragma once

#include <optional>
#include <vector>

#include "core/backend/backend.h"
#include "core/formats/checkpoint.h"
#include "core/model/config.h"
#include "qwenrt/model.h"

namespace qwenrt {

// What becomes a LinearSource. A vector is a matrix of one column.
struct LinearTensors {
    std::vector<MatrixSource> parts;
    Epilogue epilogue = Epilogue::store;
    std::optional<MatrixSource> norm;
    std::vector<MatrixSource> biases;  // one for each part, or none
};

struct LayerTensors {
    LinearTensors qkv, output, gate_up, down;
    std::optional<MatrixSource> query_norm = {}, key_norm = {};  // [head_size]; both, unless the shape has QkNorm::none

    [[nodiscard]] auto linears() const { return std::array{&qkv, &output, &gate_up, &down}; }
};

struct Weights {
    LinearTensors embedding;
    std::vector<LayerTensors> layers;
    LinearTensors head;  // when tied, its part is the embedding's
    std::optional<MatrixSource> rope_divisors;
};

// Throws for a tensor that is missing, misshapen, of a type that qwenrt lacks, or left over.
Weights find_weights(const Checkpoint& checkpoint, const Config& config, Quantize quantize);

std::vector<float> read_vector(const MatrixSource& vector);

}  // namespace qwenrt

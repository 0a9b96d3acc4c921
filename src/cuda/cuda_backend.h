// The CUDA backend, as the factory sees it. Plain C++: a build without nvcc has these functions too.
//
// Rounding. All that is not named here is float32 arithmetic.
//
// A product takes y = float(input * norm weight), or the input itself where there is no norm. The factor
// 1 / sqrt(mean(input^2) + epsilon) multiplies the finished sum, before the bias. Before the bf16 tier, and for
// any product with a part that has no tiles, y becomes:
//   integer weights, any row      int8 in blocks of 32: with m = max |y|, the code is float(y * float(127 / m)) rounded
//                                 to nearest, ties to even, and its scale is float(m / 127). Minimums multiply the sum
//                                 of these rounded values. Where m < 1e-30 the codes are 0.
//   float weights, decode row     unchanged
//   F32 weights, prompt row       unchanged
//   BF16 or FP8, prompt row       bfloat16, to nearest even, with or without cuBLAS
//   F16 weights, prompt row       float16, to nearest even, with or without cuBLAS, after scaling the row by the power
//                                 of two that brings its max |y| into [2^14, 2^15)
//
// On the bf16 tier, y becomes bfloat16. Quantized weights do too, in three steps that each round to nearest: a block's
// scale and minimum; their products with a group's, or with a zero point; and scale * (code - offset) + minimum. An
// embedding is those weights. F16 and BF16 weights are exact. More prompt rows than most_batch_rows() differ:
//   by cuBLAS          The factor multiplies y before it is rounded. A gate's and its matrix's sums become bfloat16.
//   by the int8 kernel y is int8 as above. Weights take the first two steps, and Q2_K's only the first. Not FP8.
//   F16 weights        As above, where there is cuBLAS.
//
// A float tail (see scratch.h) counts as a product of its own, unless it is borrowed.
//
// Attention rounds rotated keys, and values, to float16. In an 8-bit cache (core/backend/page_layout.h), it so rounds
// each code times its scale as it reads them, but not the centre. On tensor cores (see tier.h) it also rounds to
// float16 the rotated and mixed query, before any scaling, and each exp(score - maximum so far) that multiplies a
// value; the denominator sums the unrounded terms. Elsewhere queries and probabilities stay float32.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/backend/backend.h"
#include "cuda/hardware.h"

namespace qwenrt::cuda {

struct Gpu {
    std::string name;
    int architecture = 0;  // 75 for sm_75
    std::uint64_t total_bytes = 0;
    std::uint64_t free_bytes = 0;
    bool has_kernels = false;  // whether this build holds code that the GPU can run
    std::string failure;       // the runtime's words, if the GPU could not be opened
};

// Facts only: the diagnosis is the caller's.
struct Survey {
    bool built = false;
    int driver_version = 0;  // 12040 for CUDA 12.4; 0 without a driver
    int runtime_version = 0;
    std::string failure;    // the runtime's words, if it could list no GPU
    std::vector<Gpu> gpus;  // by ordinal
};

// The first call that touches the driver.
Survey survey();

// Whether the GPU would multiply this type with cuBLAS, and that is not installed.
bool misses_cublas(const Hardware& hardware, TensorType type);

struct Options {
    // The sum of footprint().weight_bytes over the matrices to be loaded, reserved in one piece. Matrices beyond it
    // get an allocation each, which the driver rounds up to 2 MiB.
    std::uint64_t weight_bytes = 0;

    // The rest lets tests compare one path with another.
    bool graphs = true;
    bool cublas = true;
};

// `threads` pack the weights. Throws out_of_memory or device.
std::unique_ptr<Backend> make_backend(const DeviceShape& shape, const Rope& rope, const Hardware& hardware, int threads,
                                      const Options& options = {});

// Needs neither nvcc nor a driver, so that a plan can be made for a hypothetical GPU.
Footprint footprint(const Hardware& hardware);

}  // namespace qwenrt::cuda

#include "cpu/ceilings.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <vector>

#include "cpu/packed_linear.h"

namespace qwenrt::cpu {
namespace {

// The median of three runs, in units a second. A task returns the units that it did.
template <class Task>
double median_rate(ThreadPool& pool, int tasks, const Task& task) {
    std::array<double, 3> rates{};
    for (double& rate : rates) {
        std::atomic<double> units = 0;
        const auto start = std::chrono::steady_clock::now();
        pool.run(tasks, [&](int index, int /*thread*/) { units += task(index); });
        rate = units / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(rates);
    return rates[1];
}

double read_rate(ThreadPool& pool, const Kernels& kernels, std::span<const HostLinear* const> linears) {
    constexpr std::size_t piece_bytes = 1 << 20;
    std::vector<std::span<const std::byte>> pieces;
    for (const HostLinear* linear : linears) {
        for (std::size_t first = 0; first < linear->memory.size(); first += piece_bytes) {
            pieces.emplace_back(linear->memory.subspan(first, std::min(piece_bytes, linear->memory.size() - first)));
        }
    }
    double best = 0;
    for (const int streams : {1, 2, 4, 8}) {
        const auto read = [&](int index) {
            kernels.read_streams(pieces[index].data(), pieces[index].size(), streams);
            return static_cast<double>(pieces[index].size());
        };
        best = std::max(best, median_rate(pool, static_cast<int>(pieces.size()), read));
    }
    return best;
}

double peak_rate(ThreadPool& pool, const ProductKernels& product) {
    return median_rate(pool, 8 * pool.threads(), [&](int /*index*/) { return product.peak(); });
}

TensorType commonest_type(std::span<const StripMatrix> matrices) {
    std::array<std::uint64_t, tensor_types.size()> weights{};
    for (const StripMatrix& matrix : matrices) {
        weights[static_cast<std::size_t>(matrix.shape.type)] +=
            std::uint64_t{1} * matrix.shape.rows * matrix.shape.columns;
    }
    return tensor_types[std::ranges::max_element(weights) - weights.begin()].type;
}

}  // namespace

Ceilings measure_ceilings(std::span<const Linear* const> weights, const Kernels& kernels, int threads) {
    std::vector<const HostLinear*> linears;
    std::vector<StripMatrix> matrices;
    for (const Linear* linear : weights) {
        const auto& parts = linears.emplace_back(static_cast<const HostLinear*>(linear))->parts;
        matrices.insert(matrices.end(), parts.begin(), parts.end());
    }
    ThreadPool pool(threads);
    return {.bytes_per_s = read_rate(pool, kernels, linears),
            .product_operations_per_s = peak_rate(pool, kernels.product(commonest_type(matrices))),
            .attention_operations_per_s = peak_rate(pool, kernels.product(TensorType::f32))};
}

}  // namespace qwenrt::cpu

#include "cuda/borrowed.h"

#include <algorithm>
#include <cstring>

#include "core/base/numbers.h"

namespace qwenrt::cuda {
namespace {

// Returns them, each once, at `out`.
std::span<const Page> list_distinct(std::vector<Page> pages, Page* out) {
    std::ranges::sort(pages);
    return {out, std::unique_copy(pages.begin(), pages.end(), out)};
}

}  // namespace

BorrowedWeights::BorrowedWeights(const Queue& queue, const Stream& stream, const ScratchSizes& sizes)
    : queue_(queue),
      stream_(stream),
      matrices_(sizes.borrowed_weights, "the CPU's weights"),
      large_{{sizes.borrowed_weights, "the CPU's weights"}},
      small_{{sizes.small_borrowed_weights, "the CPU's weights"}} {}

BorrowedWeights::Lane& BorrowedWeights::lane_of(const DeviceLinear& weights) {
    return weights.borrowed->memory.size() <= small_.strips.bytes() ? small_ : large_;
}

void BorrowedWeights::request(const DeviceLinear& weights) {
    Lane& lane = lane_of(weights);
    if (lane.requested != nullptr) return;
    lane.copies.await(lane.converted);
    lane.copies.upload<std::byte>(lane.strips.data(), weights.borrowed->memory);
    lane.copies.record(lane.copied);
    lane.requested = &weights;
}

Matrices BorrowedWeights::take(const DeviceLinear& weights, bool keeps_last) {
    Lane& lane = lane_of(weights);
    // A list that was stopped may have left others there.
    if (lane.requested != &weights) lane.requested = nullptr;
    request(weights);
    lane.requested = nullptr;
    std::vector<StripMatrix> strips = weights.borrowed->parts;
    for (StripMatrix& part : strips) part.strips = lane.strips.data() + (part.strips - weights.borrowed->memory.data());
    if (!keeps_last) taken_bytes_ = 0;
    Matrices matrices = lay_out(queue_.hardware, weights.parts, weights.epilogue, matrices_.data() + taken_bytes_);
    for (const MatrixShape& part : weights.parts)
        taken_bytes_ += round_up(matrix_bytes(part, queue_.hardware.tier), matrix_alignment);
    stream_.await(lane.copied);
    repack(queue_, weights.parts, strips, 0, matrices);
    stream_.record(lane.converted);
    return matrices;
}

WeightSupply::WeightSupply(const Queue& queue, const Stream& stream, const ScratchSizes& sizes) {
    if (sizes.borrowed_weights > 0) borrowed_.emplace(queue, stream, sizes);
}

void WeightSupply::expect(const Op& op) {
    const auto add = [&](const Linear* weights) {
        if (weights != nullptr && on_device(weights).borrowed != nullptr) coming_.push_back(&on_device(weights));
    };
    if (const auto* linear = std::get_if<LinearOp>(&op)) add(linear->weights);
    if (const auto* routing = std::get_if<RouterOp>(&op)) {
        const auto& [router, shared] = *routing;
        std::ranges::for_each(std::array{shared.gate_up, shared.down, router, shared.router}, add);
    }
    if (const auto* experts = std::get_if<ExpertsOp>(&op))
        std::ranges::for_each(std::array{experts->gate_up, experts->down}, add);
}

const Matrices& WeightSupply::take(const DeviceLinear& weights, bool keeps_last) {
    if (weights.borrowed == nullptr) return weights.matrices;
    if (!coming_.empty() && coming_.front() == &weights) coming_.pop_front();
    return taken_ = borrowed_->take(weights, keeps_last);
}

void WeightSupply::request_ahead() {
    constexpr std::size_t layer_linears = 8;
    for (std::size_t i = 0; i < std::min(coming_.size(), layer_linears); ++i) borrowed_->request(*coming_[i]);
}

BorrowedCache::BorrowedCache(const DeviceShape& shape, const Queue& queue, const Stream& stream,
                             const ScratchSizes& sizes)
    : page_bytes_(shape.page_bytes()),
      queue_(queue),
      stream_(stream),
      cache_(sizes.borrowed_cache, "the CPU's KV cache"),
      staged_(sizes.borrowed_cache),
      lists_(2 * sizeof(Page) * shape.pages) {}

void BorrowedCache::begin_step(const Batch& batch) {
    returning_.reset();
    std::vector<Page> old_pages;
    std::vector<Page> new_pages;
    for (const Segment& segment : batch.segments) {
        if (segment.kind == RowKind::decode) continue;
        const auto first = segment.pages.begin();
        old_pages.insert(old_pages.end(), first, first + ceil_div(segment.first_position, page_tokens));
        new_pages.insert(new_pages.end(), first + segment.first_position / page_tokens,
                         first + ceil_div(segment.first_position + segment.rows, page_tokens));
    }
    old_pages_ = list_distinct(std::move(old_pages), lists_.data<Page>());
    new_pages_ = list_distinct(std::move(new_pages), lists_.data<Page>() + old_pages_.size());
}

void BorrowedCache::fetch(const Attention& attention, const AttentionOp& op) {
    finish();
    for (const Page page : old_pages_) {
        std::memcpy(staged_page(page), op.borrowed_cache.at(page, op.layer, page_bytes_), page_bytes_);
    }
    launch_page_transfer(queue_, attention, staged_.data(), old_pages_, cudaMemcpyHostToDevice);
}

void BorrowedCache::give_back(const Attention& attention, const AttentionOp& op) {
    launch_page_transfer(queue_, attention, staged_.data(), new_pages_, cudaMemcpyDeviceToHost);
    stream_.record(returned_);
    returning_ = op;
}

void BorrowedCache::finish() {
    if (!returning_) return;
    returned_.wait();
    for (const Page page : new_pages_) {
        std::memcpy(returning_->borrowed_cache.at(page, returning_->layer, page_bytes_), staged_page(page),
                    page_bytes_);
    }
    returning_.reset();
}

}  // namespace qwenrt::cuda

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/numbers.h"
#include "core/model/weights/key_outliers.h"
#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

struct Heads {
    int size = 0;
    int group = 0;
    int kv_heads = 0;
    float key_bias = 0;
    float rope_magnitude = 1;
    QkNorm qk_norm = QkNorm::none;
    TensorType key_cache = TensorType::f16;
    TensorType value_cache = TensorType::f16;
    bool has_gates = false;
};

struct Sequence {
    std::vector<Page> pages;
    int length = 0;
};

struct Extension {
    Sequence* sequence;
    RowKind kind;
    int rows;
};

// A backend's cache and the reference's, given the same steps. Every page starts full of NaN.
class TwinCaches {
public:
    TwinCaches(const DeviceUnderTest& device, const Heads& heads, int pages)
        : device_(device),
          heads_(heads),
          shape_(shape_for(heads, pages)),
          rig_(device, shape_, make_rope(heads.size, heads.rope_magnitude)),
          sources_{random_source(), random_source()},
          reference_(shape_, make_rope(heads.size, heads.rope_magnitude), sources_),
          free_pages_(pages) {
        for (const AttentionSource& source : sources_) weights_.push_back(rig_.backend->load_attention(source));
        std::iota(free_pages_.begin(), free_pages_.end(), 0);
        std::ranges::shuffle(free_pages_, random_);
        const Batch batch = plain_batch(0, page_tokens);
        const std::vector<float> poison(batch.tokens.size() * shape_.qkv_width(), std::nanf(""));
        for (int layer = 0; layer < shape_.layers; ++layer) run(layer, batch, poison);
        for (Page page = 1; page < pages; ++page) rig_.executor->copy_page(0, page);
    }

    // One step in each of `layers`, with its own inputs.
    void extend(const std::vector<Extension>& extensions, std::initializer_list<int> layers = {1}) {
        Batch batch;
        std::string name = fmt::format("attention, {} x {} heads of {}, key bias {}, {} keys, {} values, rows",
                                       heads_.kv_heads, heads_.group, heads_.size, heads_.key_bias,
                                       traits(heads_.key_cache).name, traits(heads_.value_cache).name);
        for (const auto& [sequence, kind, rows] : extensions) {
            while (std::ssize(sequence->pages) * page_tokens < sequence->length + rows) {
                sequence->pages.push_back(take_page());
            }
            append_segment(batch, kind, sequence->length, rows, sequence->pages);
            name +=
                fmt::format(" [{} {} at {}]", rows, kind == RowKind::decode ? "decode" : "prompt", sequence->length);
            sequence->length += rows;
        }
        for (const int layer : layers) {
            const std::vector<float> qkv = random_qkv(batch.rows());
            reference_.write(layer, batch, qkv);
            const Expected expected =
                reference_.attend(layer, batch, qkv, device_.attention_rounding(RowKind::decode, heads_.size),
                                  device_.attention_rounding(RowKind::prompt, heads_.size));
            expect_close(device_, name, run(layer, batch, qkv), expected, 0, batch.rows());
        }
    }

    Page copy_of(Page page) {
        const Page copy = take_page();
        rig_.executor->copy_page(page, copy);
        reference_.copy_page(page, copy);
        return copy;
    }

    // A cached key does not know its position, so any full pages make a history, at no quadratic cost.
    // Histories share pages, as sequences with one prefix do.
    Sequence history(int length) {
        const int distinct_pages = device_.budget == Budget::small ? 3 : 19;
        while (std::ssize(full_pages_) < length / page_tokens) {
            const bool fresh = std::ssize(full_pages_) < distinct_pages;
            full_pages_.push_back(fresh ? filled_page(page_tokens) : copy_of(full_pages_[random_() % distinct_pages]));
        }
        std::ranges::shuffle(full_pages_, random_);
        Sequence sequence{{full_pages_.begin(), full_pages_.begin() + length / page_tokens}, length};
        const int rest = length % page_tokens;
        if (rest == 0) return sequence;
        if (sources_[1].key_centre.empty()) {
            sequence.pages.push_back(filled_page(rest));
        } else {
            // All of a page's keys must be written around one centre, which depends on its position.
            sequence.length -= rest;
            extend({{&sequence, RowKind::prompt, rest}});
        }
        return sequence;
    }

private:
    static DeviceShape shape_for(const Heads& heads, int pages) {
        DeviceShape shape = smallest_shape(320);
        shape.heads = heads.group * heads.kv_heads;
        shape.kv_heads = heads.kv_heads;
        shape.head_size = heads.size;
        shape.layers = 2;
        shape.pages = pages;
        shape.qk_norm = heads.qk_norm;
        shape.key_cache = heads.key_cache;
        shape.value_cache = heads.value_cache;
        shape.gates_attention = heads.has_gates;
        return shape;
    }

    // The epsilon is large enough to show.
    AttentionSource random_source() {
        AttentionSource source;
        if (heads_.qk_norm != QkNorm::none) {
            source = {random_floats(random_, heads_.size, 0.5F, 1), random_floats(random_, heads_.size, 0.5F, 1), 0.1F};
        }
        std::vector<float> bias = random_floats(random_, shape_.kv_width());
        add_key_bias(bias.data());
        smooth_keys(source, bias, shape_, make_rope(heads_.size));
        return source;
    }

    std::span<const float> run(int layer, const Batch& batch, std::span<const float> qkv) {
        return attend(*rig_.executor, layer, *weights_[layer], batch, qkv);
    }

    // As in Qwen2, the bias sits in the pairs that turn slowest.
    void add_key_bias(float* key) const {
        for (int head = 0; head < shape_.kv_heads; ++head, key += heads_.size) {
            key[heads_.size / 2 - 1] += heads_.key_bias;
            key[heads_.size - 2] -= heads_.key_bias / 2;
        }
    }

    std::vector<float> random_qkv(int rows) {
        std::vector<float> qkv = random_floats(random_, static_cast<std::size_t>(rows) * shape_.qkv_width());
        for (int row = 0; row < rows; ++row) add_key_bias(&qkv[(row + 1) * shape_.qkv_width() - 2 * shape_.kv_width()]);
        return qkv;
    }

    Page take_page() { return free_pages_.at(pages_taken_++); }

    Page filled_page(int slots) {
        Sequence sequence;
        extend({{&sequence, RowKind::prompt, slots}});
        return sequence.pages[0];
    }

    const DeviceUnderTest& device_;
    Heads heads_;
    DeviceShape shape_;
    Rig rig_;
    Random random_{3};
    std::vector<AttentionSource> sources_;  // by layer
    std::vector<std::unique_ptr<AttentionWeights>> weights_;
    Cache reference_;
    std::vector<Page> free_pages_;
    std::size_t pages_taken_ = 0;
    std::vector<Page> full_pages_;
};

// Decode steps that walk over the boundaries of pages and of splits.
void check_decode(TwinCaches& caches, const std::vector<int>& depths) {
    std::vector<Sequence> sequences;
    sequences.reserve(depths.size());
    std::vector<Extension> step;
    for (const int depth : depths) step.push_back({&sequences.emplace_back(caches.history(depth)), RowKind::decode, 1});
    caches.extend(step);
    caches.extend(step);
    caches.extend({step.back()});
}

void check_ragged(TwinCaches& caches, int depth, int long_prompt) {
    Sequence decoding = caches.history(depth + 1);
    Sequence drafting = caches.history(254);
    Sequence fresh;
    Sequence continued = caches.history(depth - 9);
    Sequence single = caches.history(128);
    caches.extend({{&decoding, RowKind::decode, 1},
                   {&drafting, RowKind::decode, 4},
                   {&fresh, RowKind::prompt, long_prompt},
                   {&continued, RowKind::prompt, 19},
                   {&single, RowKind::prompt, 1}});
    caches.extend({{&continued, RowKind::decode, 1}, {&fresh, RowKind::prompt, 33}});
}

void check_full(const DeviceUnderTest& device) {
    for (const Heads& heads : {Heads{64, 7, 2, 600}, Heads{128, 6, 2, 0}, Heads{128, 8, 1, 900}, Heads{64, 3, 3, 0},
                               Heads{32, 16, 1, 0, 1.14F}, Heads{96, 1, 2, 300}, Heads{256, 3, 1, 0}}) {
        TwinCaches caches(device, heads, 64);
        check_decode(caches, {0, 15, 31, 63, 127, 255, 511, 1023, 1200});
        check_ragged(caches, 512, 131);
        Sequence deep = caches.history(1000);
        caches.extend({{&deep, RowKind::prompt, 70}});
    }
    TwinCaches caches(device, {64, 2, 1, 0}, 32);
    Sequence sequence;
    for (int rows = 1; rows <= 17; ++rows) caches.extend({{&sequence, RowKind::prompt, rows}});
    for (const int rows : {320, 63, 64, 65}) caches.extend({{&sequence, RowKind::prompt, rows}});
}

void check_small(const DeviceUnderTest& device) {
    for (const Heads& heads : {Heads{64, 7, 1, 600}, Heads{128, 6, 1, 0}, Heads{32, 16, 1, 0, 1.14F},
                               Heads{96, 1, 2, 300}, Heads{256, 3, 1, 0}, Heads{32, 8, 2, 900}}) {
        TwinCaches caches(device, heads, 40);
        check_decode(caches, heads.size == 64 ? std::vector{0, 63, 511, 1153} : std::vector{0, 255});
        check_ragged(caches, heads.size == 64 ? 512 : 64, heads.size == 64 ? 67 : 5);
    }
}

// Many streams, groups of more than eight heads, and prompts long enough for the widest tiles of a small GPU.
void check_crowds(const DeviceUnderTest& device) {
    TwinCaches streams(device, {64, 9, 1}, 80);
    std::vector<int> depths(66);
    depths[1] = depths[65] = 256;
    check_decode(streams, depths);
    for (const int size : {64, 128}) {
        TwinCaches caches(device, {size, 12, 1}, 2);
        Sequence sequence;
        caches.extend({{&sequence, RowKind::prompt, 70}});
    }
}

// Angles of thousands of radians, which a sine without full range reduction gets wrong.
void check_far_positions(const DeviceUnderTest& device) {
    const int depth = device.budget == Budget::small ? 8192 : 32768;
    TwinCaches caches(device, {32, 1, 1, 0}, depth / page_tokens + 2);
    Sequence sequence = caches.history(depth);
    caches.extend({{&sequence, RowKind::prompt, 2}});
    caches.extend({{&sequence, RowKind::decode, 1}});
}

// With a magnitude, RoPE changes a head's size too, which only a norm after it undoes.
void check_qk_norm(const DeviceUnderTest& device) {
    using enum QkNorm;
    for (const Heads& heads : {Heads{128, 2, 2, 0, 1, before_rope}, Heads{128, 4, 1, 0, 1.14F, after_rope},
                               Heads{96, 1, 2, 0, 1.14F, before_rope}, Heads{32, 3, 1, 0, 1, after_rope}}) {
        TwinCaches caches(device, heads, 2);
        Sequence sequence;
        caches.extend({{&sequence, RowKind::prompt, 19}}, {0, 1});
        caches.extend({{&sequence, RowKind::decode, 2}}, {0, 1});
    }
}

// One NaN in a key or a value spoils its own sequence, and no other.
void check_nan_entries(const DeviceUnderTest& device, TensorType cache) {
    DeviceShape shape = smallest_shape(4);
    shape.head_size = 64;
    shape.key_cache = shape.value_cache = cache;
    const Rig rig(device, shape);
    const std::unique_ptr<AttentionWeights> weights = rig.backend->load_attention({});
    const Batch batch = plain_batch(2, 2);
    Random random(6);
    for (const int column : {shape.query_width() + 3, shape.qkv_width() - 3}) {
        std::vector<float> qkv = random_floats(random, std::size_t{4} * shape.qkv_width());
        qkv[shape.qkv_width() + column] = qkv[2 * shape.qkv_width() + column] = std::nanf("");
        expect_nan_rows(device, fmt::format("{} cache with a NaN in column {}", traits(cache).name, column),
                        attend(*rig.executor, 0, *weights, batch, qkv), batch.rows(), {1, 2, 3});
    }
}

}  // namespace

void check_attention(const DeviceUnderTest& device) {
    (device.budget == Budget::small ? check_small : check_full)(device);
    check_crowds(device);
    check_far_positions(device);
    check_qk_norm(device);
    check_nan_entries(device, TensorType::f16);
}

void check_int8_cache(const DeviceUnderTest& device) {
    using enum QkNorm;
    using enum TensorType;
    check_nan_entries(device, q8_0);
    for (const Heads& heads :
         {Heads{64, 7, 2, 600, 1, none, q8_0, q8_0}, Heads{128, 3, 1, 900, 1.14F, none, q8_0, q8_0},
          Heads{128, 2, 1, 0, 1, before_rope, q8_0, f16}, Heads{64, 1, 1, 0, 1, none, f16, q8_0},
          Heads{96, 1, 2, 300, 1, none, q8_0, q8_0}, Heads{32, 9, 1, 0, 1, after_rope, q8_0, q8_0},
          Heads{160, 1, 1, 300, 1, none, q8_0, q8_0}, Heads{256, 1, 1, 0, 1, none, q8_0, q8_0}}) {
        TwinCaches caches(device, heads, 40);
        if (device.budget == Budget::full) {
            check_decode(caches, {0, 31, 63, 255, 600});
            check_ragged(caches, 256, 67);
        } else {
            Sequence sequence;
            caches.extend({{&sequence, RowKind::prompt, page_tokens - 1}});
            caches.extend({{&sequence, RowKind::decode, 2}});
            caches.extend({{&sequence, RowKind::prompt, 2}});
            if (heads.group == 3) check_decode(caches, {320});
        }
    }
}

void check_attention_gates(const DeviceUnderTest& device) {
    for (const int size : {32, 256}) {
        TwinCaches caches(
            device, {.size = size, .group = 2, .kv_heads = 2, .qk_norm = QkNorm::before_rope, .has_gates = true}, 8);
        Sequence deep = caches.history(size == 32 ? 300 : 3);
        Sequence fresh;
        caches.extend({{&deep, RowKind::decode, 2}, {&fresh, RowKind::prompt, 19}});
        caches.extend({{&deep, RowKind::decode, 1}});
    }
}

void check_copy_page(const DeviceUnderTest& device) {
    for (const TensorType type : {TensorType::f16, TensorType::q8_0}) {
        TwinCaches caches(device, {.size = 64, .group = 2, .kv_heads = 2, .key_cache = type, .value_cache = type}, 5);
        Sequence original;
        caches.extend({{&original, RowKind::prompt, 100}}, {0, 1});
        // The fork overwrites slots that the original still needs in its own page.
        Sequence fork{{caches.copy_of(original.pages[0]), caches.copy_of(original.pages[1])}, 90};
        caches.extend({{&fork, RowKind::prompt, 5}}, {0, 1});
        caches.extend({{&original, RowKind::decode, 1}, {&fork, RowKind::decode, 1}}, {0, 1});
    }
}

}  // namespace qwenrt::reference

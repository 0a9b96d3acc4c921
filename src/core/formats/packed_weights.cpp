#include "core/formats/packed_weights.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>

#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

using Word = std::uint32_t;

// Which nibble of an AWQ word holds each of its eight outputs.
constexpr std::array awq_nibbles{0, 4, 1, 5, 2, 6, 3, 7};

template <class T>
std::vector<T> read_all(const StoredTensor& tensor) {
    std::vector<T> values(tensor.bytes / sizeof(T));
    tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return values;
}

// Afterwards, nibble j of word i is what nibble i of word j was.
void transpose_nibbles(std::array<Word, 8>& words) {
    for (const auto& [step, mask] : {std::pair<int, Word>{4, 0x0000FFFF}, {2, 0x00FF00FF}, {1, 0x0F0F0F0F}}) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) {
            if ((i & step) != 0) continue;
            const Word swapped = (words[i] >> 4 * step ^ words[i + step]) & mask;
            words[i] ^= swapped << 4 * step;
            words[i + step] ^= swapped;
        }
    }
}

struct Layout {
    Packing packing = Packing::gptq;
    MatrixShape shape;
    StoredTensor codes;   // GPTQ [columns / per_word, rows]; AWQ [columns, rows / 8]
    StoredTensor zeros;   // [groups, rows / per_word]
    StoredTensor scales;  // [groups, rows]
    std::vector<int> column_order;
    std::vector<int> block_groups;  // the group of each block of a row
};

// The files are transposed, so a few rows are scattered over all of a tensor. It is held until every row was read.
class PackedReader {
public:
    explicit PackedReader(Layout layout)
        : layout_(std::move(layout)), type_(traits(layout_.shape.type)), per_word_(32 / type_.bits) {}

    void read_rows(int first_row, int count, std::byte* out) {
        const std::shared_ptr<const Contents> contents = take_contents(count);
        const std::size_t row_bytes = layout_.shape.row_bytes();
        std::vector<Word> words(count);
        const auto store = [&](std::byte* place) {
            for (int row = 0; row < count; ++row) std::memcpy(place + row * row_bytes, &words[row], sizeof(Word));
        };
        int column = 0;
        for (const int group : layout_.block_groups) {
            read_headers(*contents, group, first_row, words);
            store(out);
            out += sizeof(Word);
            for (const int end = column + type_.block; column < end; column += per_word_, out += sizeof(Word)) {
                if (layout_.packing == Packing::awq) {
                    read_awq_codes(*contents, column, first_row, words);
                } else {
                    read_gptq_codes(*contents, column, first_row, words);
                }
                store(out);
            }
        }
    }

private:
    struct Contents {
        std::vector<Word> codes, zeros;
        std::vector<std::uint16_t> scales;  // float16
    };

    std::shared_ptr<const Contents> take_contents(int rows) {
        const std::lock_guard lock(mutex_);
        if (!contents_) contents_ = std::make_shared<const Contents>(read_contents());
        rows_read_ += rows;
        if (rows_read_ < layout_.shape.rows) return contents_;
        rows_read_ = 0;
        return std::move(contents_);
    }

    [[nodiscard]] Contents read_contents() const {
        Contents contents{read_all<Word>(layout_.codes), read_all<Word>(layout_.zeros),
                          read_all<std::uint16_t>(layout_.scales)};
        if (layout_.scales.type == TensorType::bf16) {
            for (std::uint16_t& scale : contents.scales) scale = float_to_f16(bf16_to_float(scale));
        }
        // Version 1 stores each zero less one. GPTQModel subtracts from whole words, so this undoes its borrows too.
        if (layout_.packing == Packing::gptq) {
            for (Word& word : contents.zeros) word += ~Word{0} / mask();
        }
        return contents;
    }

    [[nodiscard]] Word mask() const { return (Word{1} << type_.bits) - 1; }

    // A block begins with its scale and its zero point, 16 bits each.
    void read_headers(const Contents& contents, int group, int first_row, std::span<Word> words) const {
        std::size_t index = static_cast<std::size_t>(group) * layout_.shape.rows + first_row;
        for (Word& word : words) {
            const int field =
                layout_.packing == Packing::awq ? awq_nibbles[index % 8] : static_cast<int>(index % per_word_);
            word = contents.scales[index] | (contents.zeros[index / per_word_] >> field * type_.bits & mask()) << 16;
            ++index;
        }
    }

    // Each row's word of codes from `column` on.
    void read_gptq_codes(const Contents& contents, int column, int first_row, std::span<Word> words) const {
        const auto words_of = [&](int input) {
            return &contents.codes[static_cast<std::size_t>(input / per_word_) * layout_.shape.rows + first_row];
        };
        if (layout_.column_order.empty()) {
            std::copy_n(words_of(column), words.size(), words.begin());
            return;
        }
        std::ranges::fill(words, 0);
        const Word code_mask = mask();
        for (int field = 0; field < per_word_; ++field) {
            const int input = layout_.column_order[column + field];
            const Word* stored = words_of(input);
            const int from = input % per_word_ * type_.bits;
            const int to = field * type_.bits;
            for (std::size_t row = 0; row < words.size(); ++row) words[row] |= (stored[row] >> from & code_mask) << to;
        }
    }

    void read_awq_codes(const Contents& contents, int column, int first_row, std::span<Word> words) const {
        const std::size_t stride = layout_.shape.rows / 8;
        const int end_row = first_row + static_cast<int>(words.size());
        for (int row = first_row; row < end_row;) {
            std::array<Word, 8> tile;
            for (int input = 0; input < 8; ++input) tile[input] = contents.codes[(column + input) * stride + row / 8];
            transpose_nibbles(tile);
            for (const int end = std::min(row / 8 * 8 + 8, end_row); row < end; ++row) {
                words[row - first_row] = tile[awq_nibbles[row % 8]];
            }
        }
    }

    Layout layout_;
    TypeTraits type_;
    int per_word_;
    std::mutex mutex_;
    std::shared_ptr<const Contents> contents_;
    int rows_read_ = 0;
};

void require_words(const StoredTensor& tensor, const std::vector<std::uint64_t>& shape) {
    if (tensor.type_name != "I32")
        reject_tensor(tensor, fmt::format("is {}, but must be I32", excerpt(tensor.type_name)));
    require_shape(tensor, shape);
    if (tensor.bytes != stored_bytes(tensor, TensorType::f32))
        reject_tensor(tensor, "has the wrong size for its shape");
}

// The group of each input.
std::vector<int> read_groups(const StoredTensor* stated, const StoredTensor& scales, int columns) {
    const int count = static_cast<int>(scales.shape.front());
    if (stated == nullptr) {
        if (columns % count != 0)
            reject_tensor(scales, fmt::format("has groups that do not divide {} inputs", columns));
        std::vector<int> groups(columns);
        for (int input = 0; input < columns; ++input) groups[input] = input / (columns / count);
        return groups;
    }
    require_words(*stated, {static_cast<std::uint64_t>(columns)});
    std::vector<int> groups = read_all<int>(*stated);
    const auto [least, most] = std::ranges::minmax(groups);
    if (least < 0 || most >= count) reject_tensor(*stated, fmt::format("names a group outside 0 to {}", count - 1));
    return groups;
}

// Sorts the columns by group, and takes the largest block that lies within one group everywhere.
void arrange_blocks(std::vector<int> groups, int bits, Layout& layout) {
    if (!std::ranges::is_sorted(groups)) {
        layout.column_order.resize(groups.size());
        std::iota(layout.column_order.begin(), layout.column_order.end(), 0);
        std::ranges::stable_sort(layout.column_order, {}, [&](int input) { return groups[input]; });
        std::ranges::sort(groups);
    }
    int common = layout.shape.columns;
    for (int column = 1; column < layout.shape.columns; ++column) {
        if (groups[column] != groups[column - 1]) common = std::gcd(common, column);
    }
    if (common % 32 != 0) {
        fail(ErrorCode::unsupported, "{}: tensor {} has a group_size of {}, but qwenrt needs a multiple of 32",
             layout.codes.file->name(), excerpt(layout.codes.name), common);
    }
    layout.shape.type = zero_point_type(bits, common);
    for (int column = 0; column < layout.shape.columns; column += traits(layout.shape.type).block) {
        layout.block_groups.push_back(groups[column]);
    }
}

}  // namespace

PackedMatrix find_packed_matrix(const Checkpoint& checkpoint, Packing packing, const std::string& stem, int rows,
                                int columns) {
    const StoredTensor& codes = find_tensor(checkpoint, stem + ".qweight");
    const StoredTensor& zeros = find_tensor(checkpoint, stem + ".qzeros");
    const StoredTensor& scales = find_tensor(checkpoint, stem + ".scales");
    const bool is_awq = packing == Packing::awq;
    const bool states_groups = !is_awq && checkpoint.tensors.contains(stem + ".g_idx");
    const StoredTensor* stated_groups = states_groups ? &find_tensor(checkpoint, stem + ".g_idx") : nullptr;

    const std::uint64_t outputs = rows;
    const std::uint64_t inputs = columns;
    const int bits = !is_awq && codes.bytes == inputs * outputs ? 8 : 4;
    const int per_word = 32 / bits;
    if (rows % per_word != 0) reject_tensor(codes, fmt::format("has {} outputs, which fill no whole words", rows));
    require_words(codes, is_awq ? std::vector{inputs, outputs / per_word} : std::vector{inputs / per_word, outputs});
    const std::uint64_t groups = std::clamp<std::uint64_t>(scales.shape.empty() ? 1 : scales.shape.front(), 1, inputs);
    require_shape(scales, {groups, outputs});
    require_words(zeros, {groups, outputs / per_word});
    if (scales.type != TensorType::f16 && scales.type != TensorType::bf16) {
        reject_tensor(scales, fmt::format("is {}, but must be F16 or BF16", excerpt(scales.type_name)));
    }

    Layout layout{packing, {.rows = rows, .columns = columns}, codes, zeros, scales};
    arrange_blocks(read_groups(stated_groups, scales, columns), bits, layout);
    const auto reader = std::make_shared<PackedReader>(layout);
    // Built in place, GCC 12 would destroy its members twice if the list below ran out of memory.
    MatrixSource source{
        codes.name, layout.shape,
        [reader](int first_row, int count, std::byte* out) { reader->read_rows(first_row, count, out); },
        layout.column_order};
    return {std::move(source), {&codes, &zeros, &scales, stated_groups}};
}

MatrixSource as_float32(const MatrixSource& source) {
    const MatrixShape shape{TensorType::f32, source.shape.rows, source.shape.columns};
    return {source.name,
            shape,
            [source](int first_row, int count, std::byte* out) {
                std::vector<std::byte> stored(count * source.shape.row_bytes());
                source.read_rows(first_row, count, stored.data());
                std::vector<float> values(source.shape.columns);
                for (int row = 0; row < count; ++row, out += values.size() * sizeof(float)) {
                    decode_values(source.shape.type, &stored[row * source.shape.row_bytes()], values);
                    for (std::size_t column = 0; column < values.size(); ++column) {
                        const std::size_t input = source.column_order.empty() ? column : source.column_order[column];
                        std::memcpy(out + input * sizeof(float), &values[column], sizeof(float));
                    }
                }
            },
            {},
            source.experts};
}

}  // namespace qwenrt

#include "qwenrt/quantize.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/base/platform/new_file.h"
#include "core/base/share_out.h"
#include "core/devices/devices.h"
#include "core/model/planning/device_budgets.h"
#include "core/quantize/gguf_tensors.h"
#include "core/quantize/metadata.h"
#include "core/quantize/output_rules.h"

namespace qwenrt {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t slice_bytes = 1 << 20;

// Some rows of a tensor: one thread's task, and all that it holds in memory.
struct Slice {
    const MatrixSource* tensor;
    int first_row, rows;
    std::uint64_t offset;  // from the header's end

    [[nodiscard]] std::size_t bytes() const { return rows * tensor->shape.row_bytes(); }
};

void require_floats(const Checkpoint& checkpoint, const Config& config) {
    const auto refuse = [&](std::string_view sign) {
        fail(ErrorCode::unsupported,
             "{} is already quantized ({}), and a second time would lose more; start from the model's safetensors "
             "folder or its BF16 or F16 GGUF file",
             checkpoint.name(), sign);
    };
    if (config.packing) refuse("by GPTQ or AWQ");
    for (const auto& [name, tensor] : checkpoint.tensors) {
        // Nearly all of GGUF's types that qwenrt lacks are quantized ones.
        if (tensor.type ? traits(*tensor.type).quantized() : checkpoint.location.format == Format::gguf) {
            refuse(fmt::format("tensor {} is {}", excerpt(name), tensor.type_name));
        }
    }
}

std::vector<Slice> lay_out(GgufHeader& header, const std::vector<MatrixSource>& tensors, int head_size) {
    std::vector<Slice> slices;
    for (const MatrixSource& tensor : tensors) {
        const MatrixShape& shape = tensor.shape;
        const std::uint64_t offset = header.add_tensor(tensor);
        const int most_rows = round_up(static_cast<int>(ceil_div(slice_bytes, shape.row_bytes())), head_size);
        for (int row = 0; row < shape.rows; row += most_rows) {
            slices.push_back({&tensor, row, std::min(most_rows, shape.rows - row), offset + row * shape.row_bytes()});
        }
    }
    return slices;
}

// Returns the file's size.
std::uint64_t write_file(const fs::path& output, const GgufHeader& header, const std::vector<Slice>& slices,
                         int threads, const QuantizeOptions& options) {
    const std::string start = header.bytes();
    std::uint64_t total = 0;
    for (const Slice& slice : slices) total += slice.bytes();
    std::atomic<std::uint64_t> done = 0;
    const auto check_in = [&, caller = std::this_thread::get_id()] {
        if (options.on_progress && std::this_thread::get_id() == caller) {
            options.on_progress({output.native(), done, total});
        }
        if (options.stop.stop_requested()) fail(ErrorCode::cancelled, "quantizing was cancelled");
    };

    NewFile file(output, start.size() + header.data_bytes(), options.overwrite);
    check_in();
    share_out(static_cast<int>(slices.size()), threads, [&](int index) {
        const Slice& slice = slices[index];
        const auto bytes = std::make_unique_for_overwrite<std::byte[]>(slice.bytes());
        slice.tensor->read_rows(slice.first_row, slice.rows, bytes.get());
        file.write(start.size() + slice.offset, {bytes.get(), slice.bytes()});
        done += slice.bytes();
        check_in();
    });
    // Last, so that nothing takes an unfinished file for a model, should it have a name.
    file.write(0, std::as_bytes(std::span(start)));
    file.flush();
    check_in();
    file.commit();
    return start.size() + header.data_bytes();
}

}  // namespace

void quantize(const fs::path& input, const fs::path& output, Quantize type, const QuantizeOptions& given) {
    at_boundary({"quantize", &input}, [&] {
        const QuantizeOptions options = with_shielded_callbacks(given);
        const int threads =
            resolve_options({.threads = options.threads, .device = Device::cpu, .isa = Isa::portable}).threads;
        const Checkpoint checkpoint = open_checkpoint(input);
        Config config = read_config(checkpoint, {.lora = options.lora});
        require_floats(checkpoint, config);
        OutputOptions rules{checkpoint_files(checkpoint), options.overwrite};
        for (const LoraAdapter& adapter : options.lora)
            std::ranges::copy(model_files(adapter.path), std::back_inserter(rules.inputs));
        check_output(output, rules);
        const Weights weights = find_usable_weights(checkpoint, config, type, options.on_log);
        refuse_blank_weights(checkpoint, config.architecture->is_hybrid());

        GgufHeader header;
        add_metadata(header, checkpoint, config, weights, type, options.on_log);
        std::vector<MatrixSource> tensors = gguf_tensors(config, weights);
        if (config.pooling.type == PoolingType::rank) tensors.push_back(gguf_classifier(checkpoint, config, weights));
        const std::vector<Slice> slices = lay_out(header, tensors, config.shape.head_size);
        const std::uint64_t bytes = write_file(output, header, slices, threads, options);
        if (options.on_log) {
            options.on_log(LogLevel::info, fmt::format("wrote {}: {}", output.string(), size_text(bytes)));
        }
    });
}

}  // namespace qwenrt

#include "inspect/reports.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "common/console.h"
#include "common/diagnostics.h"
#include "common/json.h"

namespace qwenrt::tools {
namespace {

const char* purpose_name(Purpose purpose) {
    if (purpose == Purpose::generation) return "generation";
    return purpose == Purpose::embedding ? "embedding" : "reranking";
}

Json shape_fields(const ModelInfo& model) {
    Json fields{
        {"name", model.name},
        {"architecture", model.architecture},
        {"purpose", purpose_name(model.purpose)},
        {"format", model.format},
        {"quantization", model.quantization},
        {"layers", model.layers},
        {"width", model.width},
        {"feed_forward", model.feed_forward},
        {"experts", model.experts},
        {"experts_used", model.experts_used},
        {"heads", model.heads},
        {"kv_heads", model.kv_heads},
        {"head_size", model.head_size},
        {"vocabulary_rows", model.vocabulary_rows},
        {"trained_context", model.trained_context},
        {"rope_base", model.rope_base},
        {"tied_head", model.tied_head},
        {"parameters", model.parameters},
    };
    if (const DeltaNetInfo& delta_net = model.delta_net; delta_net.layers > 0) {
        fields.update({
            {"delta_layers", delta_net.layers},
            {"delta_key_heads", delta_net.key_heads},
            {"delta_heads", delta_net.value_heads},
            {"delta_head_size", delta_net.head_size},
            {"state_bytes", delta_net.state_bytes},
        });
    }
    return fields;
}

void print_field(std::string_view name, std::string_view value) {
    std::string label(name);
    std::ranges::replace(label, '_', ' ');
    print_line("{:<19}{}", label, value);
}

void print_tensor_types(const std::vector<TensorInfo>& tensors) {
    struct Total {
        int count = 0;
        std::uint64_t bytes = 0;
    };
    std::map<std::string, Total> totals;
    for (const TensorInfo& tensor : tensors) {
        ++totals[tensor.type].count;
        totals[tensor.type].bytes += tensor.bytes;
    }
    for (const auto& [type, total] : totals) {
        print_line("{:<19}{} in {} tensors", "  " + type, format_bytes(total.bytes), total.count);
    }
}

}  // namespace

void print_model(const ModelInfo& model, bool with_tensors) {
    for (const Json& fields : {shape_fields(model), sampling_fields(model.sampling)}) {
        for (const auto& [name, value] : fields.items()) print_field(name, plain_text(value));
    }
    print_field("weights", format_bytes(model.weight_bytes));
    print_tensor_types(model.tensors);
    if (!with_tensors) return;
    print_line("");
    for (const TensorInfo& tensor : model.tensors) {
        print_line("{:<48} {:<5} {:<16} {:>10}", tensor.name, tensor.type, fmt::format("{}", tensor.shape),
                   format_bytes(tensor.bytes));
    }
}

void print_model_json(const ModelInfo& model) {
    std::vector<Json> tensors;
    tensors.reserve(model.tensors.size());
    for (const TensorInfo& tensor : model.tensors) {
        tensors.push_back(
            {{"name", tensor.name}, {"type", tensor.type}, {"shape", tensor.shape}, {"bytes", tensor.bytes}});
    }
    Json fields = shape_fields(model);
    fields.emplace("weight_bytes", model.weight_bytes);
    fields.emplace("sampling", sampling_fields(model.sampling));
    fields.emplace("tensors", tensors);
    print_line("{}", dump(fields));
}

void print_plan(const Plan& plan) {
    constexpr std::string_view columns = "{:<8}{:>7}{:>12}{:>12}{:>12}{:>12}";
    print_line("{}\n", plan.summary);
    print_line(columns, "device", "layers", "weights", "KV cache", "scratch", "total");
    for (const DevicePlan& device : plan.devices) {
        print_line(columns, device.name, device.layers, format_bytes(device.weight_bytes),
                   format_bytes(device.cache_bytes), format_bytes(device.scratch_bytes), format_bytes(device.bytes()));
    }
}

void print_plan_json(const Plan& plan) {
    std::vector<Json> devices;
    devices.reserve(plan.devices.size());
    for (const DevicePlan& device : plan.devices) {
        devices.push_back({
            {"name", device.name},
            {"description", device.description},
            {"layers", device.layers},
            {"expert_layers", device.expert_layers},
            {"bytes", device.bytes()},
            {"weight_bytes", device.weight_bytes},
            {"cache_bytes", device.cache_bytes},
            {"scratch_bytes", device.scratch_bytes},
        });
    }
    print_line("{}", dump({{"context", plan.context},
                           {"cache_tokens", plan.cache_tokens},
                           {"parallel", plan.parallel},
                           {"batch", plan.batch},
                           {"streams_prompts", plan.streams_prompts},
                           {"devices", devices},
                           {"summary", plan.summary}}));
}

void print_devices(const std::vector<DeviceInfo>& devices) {
    for (const DeviceInfo& device : devices) {
        std::vector<std::string> lines;
        if (!device.description.empty()) lines.push_back(device.description);
        if (device.total_bytes > 0) {
            lines.push_back(
                fmt::format("{} free of {}", format_bytes(device.free_bytes), format_bytes(device.total_bytes)));
        }
        if (!device.problem.empty()) lines.push_back("not used: " + device.problem);
        if (!device.remedy.empty()) lines.push_back("remedy: " + device.remedy);
        for (const std::string& line : lines) print_line("{:<8}{}", &line == lines.data() ? device.name : "", line);
    }
}

void print_devices_json(const std::vector<DeviceInfo>& devices) {
    std::vector<Json> entries;
    entries.reserve(devices.size());
    for (const DeviceInfo& device : devices) {
        entries.push_back({
            {"name", device.name},
            {"description", device.description},
            {"total_bytes", device.total_bytes},
            {"free_bytes", device.free_bytes},
            {"usable", device.problem.empty()},
            {"problem", device.problem},
            {"remedy", device.remedy},
        });
    }
    print_line("{}", dump({{"devices", entries}}));
}

}  // namespace qwenrt::tools

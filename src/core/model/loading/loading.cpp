#include "core/model/loading/loading.h"

#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "core/base/fail.h"
#include "core/devices/backends.h"
#include "core/devices/devices.h"
#include "core/model/loading/block_loader.h"
#include "core/model/loading/model_info.h"
#include "core/model/loading/readout_loader.h"
#include "core/model/loading/self_check.h"
#include "core/model/loading/text_loader.h"
#include "core/model/planning/draft_plan.h"
#include "core/model/weights/backend_order.h"

namespace qwenrt {
namespace {

// Routers have a kernel of their own.
std::vector<TensorType> matrix_types(const Config& config, const Weights& weights) {
    std::set<TensorType> types;
    for (const BlockSpec& block : weights.blocks) {
        for (const LinearSpec* linear : block.linears()) {
            if (is_router(linear->parts.front().role)) continue;
            for (const MatrixSource& part : backend_parts(*linear, config)) types.insert(part.shape.type);
        }
    }
    return {types.begin(), types.end()};
}

std::uint64_t head_bytes(const Weights& weights) {
    return weights.blocks.back().linears().front()->parts.front().source.shape.bytes();
}

class Loading {
public:
    Loading(const std::filesystem::path& path, const ModelOptions& options, const DeviceBudgets* budgets = nullptr)
        : options_(options),
          checkpoint_(open_checkpoint(path)),
          config_(read_config(checkpoint_, options)),
          weights_(find_usable_weights(checkpoint_, config_, options.quantize, options.on_log)),
          info_(describe_model(checkpoint_, config_, weights_, options.on_log)),
          found_(budgets != nullptr ? *budgets : find_budgets(options, /*may_be_hypothetical=*/false)) {}

    Model::Impl run() {
        const std::optional<DraftPlan> draft = plan_draft_model(checkpoint_, config_, weights_, found_, options_);
        Decision decision = decide();
        warn_of_oddities();
        // A vocabulary takes one thread as long as half a gigabyte of weights takes two.
        text_ = std::async(std::launch::async | std::launch::deferred, [this] { return read_text(); });
        std::shared_ptr<const Model::Impl> draft_model;
        if (draft) draft_model = Loading(options_.draft_model, draft->options, &draft->budgets).run_as_draft(text_);
        Model::Impl model = load(std::move(decision));
        if (draft) add_draft_plan(model.plan, draft_model->plan);
        for (const std::string& warning : model.text.warnings) log(LogLevel::warning, warning);
        model.draft_model = std::move(draft_model);
        model.draft_costs = estimate_draft_costs(model);
        log(LogLevel::info, model.plan.summary);
        return model;
    }

private:
    // The two models then share one tokenizer's memory.
    std::shared_ptr<const Model::Impl> run_as_draft(const std::shared_future<TextModel>& text) {
        warn_of_oddities();
        check_draft_vocabulary(text.get().tokenizer, read_text().tokenizer, checkpoint_.name());
        text_ = text;
        auto model = std::make_shared<const Model::Impl>(load(decide()));
        if (!model->readout.has_head)
            fail(ErrorCode::invalid_argument, "{} cannot be the draft model: it has no head", checkpoint_.name());
        return model;
    }

    Model::Impl load(Decision decision) {
        refuse_blank_weights(checkpoint_, config_.architecture->is_hybrid());
        Network network = load_network(decision);
        Readout readout = load_readout(config_, weights_, text_.get().tokenizer);
        if (network.mtp) {
            network.mtp->head_share =
                static_cast<double>(head_bytes(weights_)) / static_cast<double>(info_.decode_bytes);
        }
        const bool cache_limits_context = options_.cache_tokens == decision.plan.context;
        return {.info = std::move(info_),
                .plan = std::move(decision.plan),
                .text = text_.get(),
                .network = std::move(network),
                .readout = std::move(readout),
                .threads = options_.threads,
                .cache_limits_context = cache_limits_context};
    }

    Decision decide() {
        throw_if_cancelled(options_.stop);
        drop_mtp_without_room(checkpoint_, config_, weights_, found_.budgets, options_);
        return decide_placement(checkpoint_, config_, weights_, found_, options_);
    }

    void log(LogLevel level, const std::string& line) const {
        if (options_.on_log) options_.on_log(level, line);
    }

    void warn_of_oddities() const {
        for (const std::string& warning : config_.warnings) log(LogLevel::warning, warning);
        const auto is_quantized = [](const auto& entry) {
            return entry.second.type && traits(*entry.second.type).quantized();
        };
        if (options_.quantize != Quantize::none && std::ranges::any_of(checkpoint_.tensors, is_quantized)) {
            log(LogLevel::warning,
                fmt::format("{} is already quantized: --quantize converts only 16- and 32-bit matrices",
                            checkpoint_.name()));
        }
    }

    TextModel read_text() {
        TextModel text = take_text_model(checkpoint_, options_.chat_template_file);
        check_token_count(text.tokenizer, config_.shape.vocabulary_rows, checkpoint_.name());
        return text;
    }

    Network load_network(Decision& decision) {
        // So that a fault in the vocabulary does not wait for all the weights.
        ModelOptions watched = options_;
        watched.on_progress = [this](const auto& progress) {
            if (text_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) text_.get();
            if (options_.on_progress) options_.on_progress(progress);
        };
        for (;; decision = decide()) {
            BlockLoader loader(checkpoint_.name(), config_, weights_, watched, decision.placement);
            if (try_load(loader, decision.placement)) return loader.finish();
            text_.wait();  // it changes the checkpoint's settings
        }
    }

    // False after a GPU has failed. GPUs load first, so that little work is lost then.
    bool try_load(BlockLoader& loader, const Placement& placement) {
        for (int index = static_cast<int>(placement.devices.size()) - 1; index >= 0; --index) {
            const PlacedDevice& plan = placement.devices[index];
            if (plan.budget.is_gpu() && !attempt(plan, true, [&] { check_gpu(plan); })) return false;
            if (!attempt(plan, false, [&] { loader.load_device(index); })) return false;
        }
        return !placement.streams_prompts() || attempt(placement.devices[1], false, [&] { loader.set_up_streaming(); });
    }

    // False if a GPU failed. Its budget has then changed.
    bool attempt(const PlacedDevice& plan, bool is_check, const std::function<void()>& work) {
        try {
            work();
            return true;
        } catch (const Error& error) {
            const bool is_gpus_fault = error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::device;
            if (!plan.budget.is_gpu() || !is_gpus_fault) throw;
            learn_from(plan, error, is_check);
            return false;
        }
    }

    void check_gpu(const PlacedDevice& plan) const {
        const GpuHardware& gpu = plan.budget.gpu;
        const std::vector<TensorType> types = matrix_types(config_, weights_);
        if (std::ranges::any_of(types, [&](TensorType type) { return gpu_misses_cublas(gpu, type); })) {
            log(LogLevel::warning,
                fmt::format("cuBLAS was not found, so {} will be slower on long prompts; put the CUDA "
                            "toolkit's libraries on LD_LIBRARY_PATH",
                            plan.budget.name));
        }
        self_check(
            [&](const DeviceShape& shape, const Rope& rope) { return make_gpu_backend(shape, rope, gpu, 1); },
            [&](const DeviceShape& shape, const Rope& rope) { return make_cpu_backend(shape, rope, options_.isa, 1); },
            plan.shape, types);
    }

    // Gives up an eighth of what the GPU failed to hold, then a quarter, then half each time. A tier that was not asked
    // for and fails its check gives way to the next.
    void learn_from(const PlacedDevice& failed, const Error& error, bool in_check) {
        std::vector<Budget>& gpus = found_.budgets.gpus;
        const auto gpu = std::ranges::find(gpus, failed.budget.ordinal, &Budget::ordinal);
        std::string line;
        if (error.code() == ErrorCode::out_of_memory) {
            const int failures = allocation_failures_[gpu->ordinal]++;
            const std::uint64_t planned = failed.plan.bytes();
            gpu->bytes = planned - (planned >> std::max(3 - failures, 1));
            line = fmt::format("{} could not hold the planned {} ({}); planning again for {}", gpu->name,
                               size_text(planned), error.what(), size_text(gpu->bytes));
            if (failures == 0) add_note(fmt::format("{} ran out of memory on an earlier plan", gpu->name));
        } else if (const std::vector<GpuTier> tiers = gpu->gpu.tiers();
                   in_check && options_.gpu_tier == GpuTier::automatic && tiers.size() > 1) {
            line = fmt::format("{} falls back from its {} tier to {}: {}", gpu->name, tier_name(tiers[0]),
                               tier_name(tiers[1]), error.what());
            add_note(line);
            GpuHardware older = gpu->gpu;
            older.tier = tiers[1];
            set_hardware(*gpu, older);
        } else {
            line = fmt::format("{} is not used: {}", gpu->name, error.what());
            add_note(line);
            gpus.erase(gpu);
        }
        log(LogLevel::warning, line);
    }

    void add_note(const std::string& note) { found_.note += found_.note.empty() ? note : "; " + note; }

    const ModelOptions& options_;
    Checkpoint checkpoint_;
    Config config_;
    Weights weights_;
    ModelInfo info_;
    DeviceBudgets found_;
    std::map<int, int> allocation_failures_;  // by ordinal
    std::shared_future<TextModel> text_;      // last, so that its thread ends first
};

}  // namespace

Model::Impl load_model(const std::filesystem::path& path, const ModelOptions& options) {
    return Loading(path, options).run();
}

}  // namespace qwenrt

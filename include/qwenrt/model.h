// Loading a model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "qwenrt/chat.h"
#include "qwenrt/common.h"
#include "qwenrt/device.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {

/// Mixtures of tensor types, named as llama.cpp names them, from the largest to the smallest.
enum class Quantize { none, q8_0, q6_k, q5_k_m, q4_k_m, q4_0 };

enum class RopeScaling { none, linear, yarn };

/// Changes to the model's rotary position embedding. An empty field keeps the model's own value.
struct RopeOptions {
    /// A factor alone scales linearly, unless the model uses YaRN.
    std::optional<RopeScaling> scaling = {};
    /// How many times longer the context becomes.
    std::optional<float> factor = {};
    std::optional<float> base = {};
    /// The context that the model was trained for, before any scaling.
    std::optional<int> original_context = {};
    /// YaRN's: a multiplier of its own magnitude, and the two ends of its ramp.
    std::optional<float> attention_factor = {}, beta_fast = {}, beta_slow = {};

    bool operator==(const RopeOptions&) const = default;
};

/// q8_0 takes a little over half the memory of f16.
enum class CacheType { f16, q8_0 };

/// A LoRA adapter: PEFT's folder, the .safetensors file in it, or a GGUF file.
struct LoraAdapter {
    std::filesystem::path path;
    /// Multiplies the change that it makes to the weights.
    float scale = 1;
};

struct ModelOptions {
    static constexpr int automatic = -1;
    static constexpr int all_layers = 1 << 30;
    static constexpr int max_parallel = 256;

    /// Most tokens of one request. 0 is the model's own, shrunk to fit memory.
    int context = 0;
    /// Tokens in an engine's KV cache, which its requests share. 0 is `context`. Automatic is the same, unless that is
    /// 0 and every layer is on a GPU: it then takes the GPUs' free memory, for up to `parallel` contexts.
    int cache_tokens = 0;
    /// Most requests that an engine runs at once; the rest wait in order.
    int parallel = 16;
    /// Most tokens in one step. Automatic is 512, or with memory to spare up to 2,048, for GPUs and for experts.
    int batch = automatic;
    /// For loading, and the default for engines. 0 is default_threads().
    int threads = 0;
    /// Converts 16- and 32-bit matrices while loading.
    Quantize quantize = Quantize::none;
    /// How the KV cache stores keys and values.
    CacheType key_cache = CacheType::f16;
    CacheType value_cache = CacheType::f16;
    /// When automatic, these two follow the variables QWENRT_DEVICE and QWENRT_ISA.
    Device device = Device::automatic;
    Isa isa = Isa::automatic;
    RopeOptions rope = {};

    int gpu_layers = automatic;
    /// Most bytes to use on each GPU; 0 is its free memory less a margin.
    std::uint64_t max_gpu_bytes = 0;
    /// The GPU to fill first; automatic is the one with most free memory.
    int main_gpu = automatic;
    /// Each GPU's share of the layers. When empty, a further GPU is used only if the model needs it.
    std::vector<float> tensor_split = {};
    /// Automatic is the newest that a GPU has and that passes the start-up check.
    GpuTier gpu_tier = GpuTier::automatic;

    ProgressCallback on_progress = {};
    LogCallback on_log = {};
    /// Makes load() throw cancelled.
    std::stop_token stop = {};

    /// A smaller model with the same vocabulary, to draft tokens for this one. The text stays the same.
    std::filesystem::path draft_model = {};
    /// As `gpu_layers`, for that model.
    int draft_gpu_layers = automatic;
    /// Whether to load what only drafts need: that model, or else this one's own MTP block, if it has one.
    bool speculate = true;

    /// The first so many layers keep their experts on the CPU, even if they are on a GPU themselves. Automatic is as
    /// few as memory allows.
    int cpu_expert_layers = automatic;

    /// A Jinja template to use in place of the model's own. A syntax error in it makes load() throw chat_template.
    std::filesystem::path chat_template_file = {};

    /// Merged into the weights while loading. The matrices that they change may then take more memory.
    std::vector<LoraAdapter> lora = {};
};

/// An empty field means the model's own recommendation.
struct Sampling {
    std::optional<float> temperature = {};     ///< 0 is greedy.
    std::optional<int> top_k = {};             ///< 0 is off.
    std::optional<float> top_p = {};           ///< 1 is off.
    std::optional<float> min_p = {};           ///< 0 is off.
    std::optional<float> repeat_penalty = {};  ///< 1 is off.
    std::optional<std::uint64_t> seed = {};    ///< Random when empty.
    /// From -2 to 2; 0 is off. A token that the reply already holds loses the first, and the second for each time.
    std::optional<float> presence_penalty = {}, frequency_penalty = {};
};

struct TensorInfo {
    std::string name;
    std::string type;                  ///< "Q4_K", "BF16", ...
    std::vector<std::uint64_t> shape;  ///< Slowest dimension first.
    std::uint64_t bytes = 0;
};

/// What a model was made for.
enum class Purpose { generation, embedding, reranking };

/// The layers of a hybrid that have Gated DeltaNet in place of attention. All zeros in other models.
struct DeltaNetInfo {
    int layers = 0;
    int key_heads = 0;
    int value_heads = 0;
    int head_size = 0;
    std::uint64_t state_bytes = 0;  ///< What they remember of one sequence, however long.
};

struct ModelInfo {
    std::string name;
    std::string architecture;
    std::string format;        ///< "gguf" or "safetensors".
    std::string quantization;  ///< "Q4_K_M", "BF16", ...
    int layers = 0;
    int width = 0;
    int feed_forward = 0;  ///< With experts, the sum over those that one token uses.
    int heads = 0;
    int kv_heads = 0;
    int head_size = 0;
    int vocabulary_rows = 0;
    int trained_context = 0;
    float rope_base = 0;
    bool tied_head = false;
    std::uint64_t parameters = 0;
    std::uint64_t weight_bytes = 0;
    std::uint64_t decode_bytes = 0;   ///< Weight bytes that a decode step of one token reads.
    Sampling sampling;                ///< The recommended values: the first five fields are always set.
    Sampling no_think_sampling = {};  ///< Likewise, with thinking off.
    std::vector<std::string> stop;    ///< The model's own stop strings, for a request that has none.
    std::optional<int> max_tokens;    ///< Its own limit on an answer, likewise.
    std::vector<TensorInfo> tensors;
    Purpose purpose = Purpose::generation;
    int experts = 0;                 ///< That each layer's router chooses from; 0 in a dense model.
    int experts_used = 0;            ///< Of those, by one token.
    std::uint64_t expert_bytes = 0;  ///< Of all those, in all layers.
    DeltaNetInfo delta_net = {};
};

/// A model in Ollama's store or in the Hugging Face cache.
struct LocalModel {
    std::string name;            ///< "ollama:NAME:TAG", or what hub::download takes. Empty if no name leads to it.
    std::filesystem::path path;  ///< For Model::load.
    std::uint64_t bytes = 0;     ///< Of the files that are here.
    std::string problem = {};    ///< Why they are not a whole model; empty if they are.
};

/// By name. Reads only the manifests.
QWENRT_API std::vector<LocalModel> list_ollama_models();

/// Packed weights, tokenizer and template. Immutable, cheap to copy, and safe to share between threads.
/// A path is a GGUF file, any shard of one, a Hugging Face folder, a .safetensors file in such a folder, or
/// "ollama:NAME[:TAG]" for a model in the local Ollama store.
class QWENRT_API Model {
public:
    struct Impl;

    static Model load(const std::filesystem::path& path, const ModelOptions& options = {});
    /// Reads headers only.
    static ModelInfo inspect(const std::filesystem::path& path);
    /// What load() would allocate. Where there is no GPU, `max_gpu_bytes` describes a hypothetical one.
    static Plan plan(const std::filesystem::path& path, const ModelOptions& options = {});

    [[nodiscard]] const ModelInfo& info() const;
    [[nodiscard]] const Plan& plan() const;
    [[nodiscard]] const Tokenizer& tokenizer() const;
    [[nodiscard]] const ChatTemplate& chat_template() const;

    [[nodiscard]] const Impl& impl() const { return *impl_; }

private:
    explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

    std::shared_ptr<const Impl> impl_;
};

}  // namespace qwenrt

#include <algorithm>
#include <random>
#include <thread>

#include "core/devices/backends.h"
#include "core/model/loaded_model.h"
#include "core/model/loading/self_check.h"
#include "core/model/models.h"
#include "qwenrt/model.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

ModelOptions on_cpu() { return {.threads = 2, .device = Device::cpu}; }

struct Log {
    std::vector<std::string> infos;
    std::vector<std::string> warnings;

    LogCallback callback() {
        return [this](LogLevel level, std::string_view line) {
            (level == LogLevel::warning ? warnings : infos).emplace_back(line);
        };
    }
};

TEST_CASE("a load follows its plan, and says so in one line") {
    Log log;
    ModelOptions options = on_cpu();
    options.context = 130;
    options.batch = 20;
    options.on_log = log.callback();
    const Model model = Model::load("data/tiny-qwen2.gguf", options);
    const Plan plan = Model::plan("data/tiny-qwen2.gguf", options);
    CHECK(log.infos == std::vector{plan.summary});
    CHECK(log.warnings.empty());
    CHECK_THAT(plan.summary, ContainsSubstring("3 of 3 layers on cpu") && ContainsSubstring("context 130"));
    const Network& network = model.impl().network;
    REQUIRE(network.devices.size() == 1);
    CHECK(network.head_shape().pages == 3);
    CHECK(network.head_shape().max_rows == 20);
    CHECK(network.head_shape().max_outputs == 20);
    CHECK(std::get<EmbedOp>(network.blocks.front().ops[0]).table ==
          std::get<LinearOp>(network.blocks.back().ops[0]).weights);
    CHECK(model.plan().devices.at(0).cache_bytes == 3 * 192 * 2 * 128 * 2);
}

TEST_CASE("progress rises to the total, on the calling thread") {
    std::vector<std::uint64_t> done;
    std::uint64_t total = 0;
    ModelOptions options = on_cpu();
    options.on_progress = [&, caller = std::this_thread::get_id()](const Progress& progress) {
        CHECK(std::this_thread::get_id() == caller);
        done.push_back(progress.done_bytes);
        total = progress.total_bytes;
    };
    Model::load(GENERATE("data/tiny-qwen2", "data/tiny-llama.gguf"), options);
    REQUIRE(done.size() > 8);
    CHECK(std::ranges::is_sorted(done));
    CHECK(done.back() == total);
}

TEST_CASE("a stop request ends a load at the next matrix") {
    const std::stop_source source;
    int reports = 0;
    ModelOptions options = on_cpu();
    options.stop = source.get_token();
    options.on_progress = [&](const Progress&) {
        if (++reports == 3) source.request_stop();
    };
    check_error([&] { Model::load("data/tiny-qwen2", options); }, ErrorCode::cancelled, {"cancelled"});
    CHECK(reports == 3);
}

TEST_CASE("quantizing to 4 bits keeps more in the head") {
    ModelOptions options = on_cpu();
    options.quantize = Quantize::q4_0;
    const Model model = Model::load("data/tiny-llama", options);
    CHECK(model.info().quantization == "Q4_0");
    for (const TensorInfo& tensor : model.info().tensors) {
        CHECK(tensor.type == (tensor.shape.size() == 1 ? "F16" : tensor.name == "lm_head.weight" ? "Q8_0" : "Q4_0"));
    }
}

TEST_CASE("options that may disappoint give a warning") {
    Log log;
    ModelOptions options = on_cpu();
    options.context = 2000;
    options.quantize = Quantize::q8_0;
    options.on_log = log.callback();
    const Model model = Model::load("data/tiny-mixed.gguf", options);
    REQUIRE(log.warnings.size() == 1);
    CHECK_THAT(log.warnings[0], ContainsSubstring("already quantized"));
    CHECK_THAT(model.plan().summary, ContainsSubstring("context 1024, as trained, in a cache of"));
}

TEST_CASE("the tokenizer and the template load without weights") {
    const TempFolder folder;
    GgufWriter gguf;
    gguf.keys = {{"tokenizer.ggml.model", gguf_value("gpt2")},
                 {"tokenizer.ggml.pre", gguf_value("qwen2")},
                 {"tokenizer.ggml.tokens", gguf_list({"a", "b", "ab"})},
                 {"tokenizer.ggml.merges", gguf_list({"a b"})},
                 {"tokenizer.chat_template", gguf_value("b{{ messages[0].content }}")}};
    const fs::path path = gguf.write(folder.path() / "vocabulary.gguf");
    CHECK(Tokenizer::load(path).encode("aab") == std::vector<Token>{0, 2});
    CHECK(ChatTemplate::load(path).render({{"user", "ab"}}) == "bab");

    GgufWriter small = gguf_model("qwen2", {.vocabulary = 2});
    small.keys.merge(gguf.keys);
    std::vector<std::string> tokens{"a", "b", "ab"};
    while (tokens.size() < 2000) tokens.push_back(std::to_string(tokens.size()));
    small.keys["tokenizer.ggml.tokens"] = gguf_list(tokens);
    check_error([&] { Model::load(small.write(path), on_cpu()); }, ErrorCode::bad_file, {"2000 tokens", "only 2"});

    const ModelCopy copy("data/tiny-qwen2");
    fs::remove(copy.path() / "model.safetensors");
    fs::remove(copy.path() / "config.json");
    CHECK(Tokenizer::load(copy.path()).encode("Hello") == Tokenizer::load("data/tiny-qwen2.gguf").encode("Hello"));
}

TEST_CASE("the system's own failures become an Error") {
    const ModelCopy copy("data/tiny-qwen2");
    fs::remove(copy.path() / "config.json");
    fs::create_symlink("config.json", copy.path() / "config.json");
    check_error([&] { Model::load(copy.path(), on_cpu()); }, ErrorCode::io, {"config.json"});
}

// Changes a few bytes within the first `span`, to values that make counts and offsets extreme.
std::string mutated(std::string bytes, std::size_t span, std::mt19937& random) {
    const std::string values("\0\1\x7f\x80\xff\"-09e[{", 12);
    if (random() % 16 == 0) return bytes.substr(0, random() % bytes.size());
    for (auto count = 1 + random() % 2; count > 0; --count) {
        bytes[random() % std::min(span, bytes.size())] =
            random() % 2 == 0 ? values[random() % values.size()] : static_cast<char>(random());
    }
    return bytes;
}

TEST_CASE("a mutated file loads or gives an Error") {
    const auto [name, span] = GENERATE(table<std::string, std::size_t>({{"model.gguf", 1000},
                                                                        {"model.gguf", 8000},
                                                                        {"model.safetensors", 2200},
                                                                        {"config.json", 600},
                                                                        {"tokenizer.json", 6000}}));
    const ModelCopy copy("data/tiny-llama");
    const bool is_gguf = name == "model.gguf";
    const std::string original = read_bytes(is_gguf ? "data/tiny-llama.gguf" : copy.path() / name);
    std::mt19937 random(span);
    int refused = 0;
    constexpr int rounds = 200;
    for (int round = 0; round < rounds; ++round) {
        const fs::path path = copy.write(name, mutated(original, span, random));
        try {
            Model::load(is_gguf ? path : copy.path(), {.context = 64, .threads = 1, .device = Device::cpu});
        } catch (const Error&) {
            ++refused;
        }
    }
    CHECK(refused > rounds / 4);
}

// The CPU backend with one thing wrong in what it is given.
class Faulty : public Backend {
public:
    using Fault = std::function<void(LinearSource&)>;
    Faulty(std::unique_ptr<Backend> sound, Fault fault) : sound_(std::move(sound)), fault_(std::move(fault)) {}

    std::unique_ptr<Linear> load(const LinearSource& source) override {
        LinearSource changed = source;
        fault_(changed);
        return sound_->load(changed);
    }
    std::unique_ptr<Linear> share(const Linear& owner, const LinearSource& source) override {
        return sound_->share(owner, source);
    }
    std::unique_ptr<AttentionWeights> load_attention(const AttentionSource& source) override {
        return sound_->load_attention(source);
    }
    std::unique_ptr<DeltaNetWeights> load_delta_net(const DeltaNetSource& source) override {
        return sound_->load_delta_net(source);
    }
    [[nodiscard]] std::unique_ptr<Executor> make_executor(int threads) const override {
        return sound_->make_executor(threads);
    }

private:
    std::unique_ptr<Backend> sound_;
    Fault fault_;
};

// Its DeltaNet states decay twice as fast.
struct Forgetful : Faulty {
    using Faulty::Faulty;

    std::unique_ptr<DeltaNetWeights> load_delta_net(const DeltaNetSource& source) override {
        DeltaNetSource changed = source;
        for (float& rate : changed.decay_rate) rate *= 2;
        return Faulty::load_delta_net(changed);
    }
};

TEST_CASE("the start-up check") {
    const auto cpu = [](Isa isa) -> BackendMaker {
        return [isa](const DeviceShape& shape, const Rope& rope) {
            return make_cpu_backend(shape, rope, usable_isa(isa), 1);
        };
    };
    const BackendMaker sound = cpu(Isa::automatic);
    const DeviceShape model{.heads = 14, .kv_heads = 2, .head_size = 64};
    std::vector<TensorType> types;
    for (const TypeTraits& type : tensor_types) types.push_back(type.type);

    SECTION("passes a sound backend") { CHECK_NOTHROW(self_check(cpu(Isa::portable), sound, model, types)); }
    SECTION("names a wrong product") {
        const auto check = [&](TensorType type, const std::string& words, const Faulty::Fault& fault) {
            const auto faulty = [&](const DeviceShape& shape, const Rope& rope) {
                return std::make_unique<Faulty>(sound(shape, rope), fault);
            };
            check_error([&] { self_check(faulty, sound, model, {&type, 1}); }, ErrorCode::device, {words});
        };
        check(TensorType::q4_k, "Q4_K product", [](LinearSource& source) { source.bias.clear(); });
        check(TensorType::bf16, "BF16 product", [](LinearSource& source) { source.norm_epsilon = NAN; });
        check(TensorType::u4_g128, "U4_G128 SwiGLU", [](LinearSource& source) {
            for (MatrixSource& part : source.parts) part.column_order.clear();
        });
        for (const TensorType type : types) {
            check(type, "SwiGLU", [](LinearSource& source) {
                if (source.epilogue == Epilogue::swiglu) std::swap(source.parts[0], source.parts[1]);
            });
            check(type, "residual", [](LinearSource& source) {
                if (source.epilogue == Epilogue::add) source.norm.assign(source.parts[0].shape.columns, 1);
            });
        }
    }
    SECTION("covers the model's QK-norm and cache types") {
        DeviceShape special = model;
        special.qk_norm = QkNorm::after_rope;
        special.key_cache = special.value_cache = TensorType::q8_0;
        const auto same_kind = [&](const DeviceShape& shape, const Rope& rope) {
            CHECK((shape.page_layout().int8_keys && shape.page_layout().int8_values));
            return cpu(Isa::portable)(shape, rope);
        };
        CHECK_NOTHROW(self_check(same_kind, sound, special, {}));
        const auto faulty = [&](DeviceShape shape, const Rope& rope) {
            shape.qk_norm = QkNorm::before_rope;
            return sound(shape, rope);
        };
        check_error([&] { self_check(faulty, sound, special, {}); }, ErrorCode::device, {"attention"});
    }
    SECTION("covers a hybrid's gates and DeltaNet") {
        DeviceShape hybrid = model;
        hybrid.gates_attention = true;
        hybrid.delta_net = {3, 16, 32, 128};
        CHECK_NOTHROW(self_check(cpu(Isa::portable), sound, hybrid, {&types.back(), 1}));
        const auto faulty = [&](const DeviceShape& shape, const Rope& rope) {
            CHECK(shape.gates_attention == (shape.layers > 0));
            return std::make_unique<Forgetful>(sound(shape, rope), [](LinearSource&) {});
        };
        check_error([&] { self_check(faulty, sound, hybrid, {}); }, ErrorCode::device, {"DeltaNet"});
    }
    SECTION("covers experts") {
        DeviceShape sparse = model;
        sparse.max_rows = 512;
        sparse.experts = {128, 8, 768, 768};
        const std::array some{TensorType::q4_k, TensorType::bf16};
        CHECK_NOTHROW(self_check(cpu(Isa::portable), sound, sparse, some));
        // Each router in turn.
        for (const bool is_shared : {false, true}) {
            const auto faulty = [&](const DeviceShape& shape, const Rope& rope) {
                return std::make_unique<Faulty>(sound(shape, rope), [&](LinearSource& source) {
                    const MatrixShape& first = source.parts[0].shape;
                    if (first.type == TensorType::f32 && (first.rows == 1) == is_shared) source.norm_epsilon = 1;
                });
            };
            check_error([&] { self_check(faulty, sound, sparse, some); }, ErrorCode::device, {"Q4_K experts"});
        }
    }
    SECTION("names wrong attention") {
        const auto faulty = [&](const DeviceShape& shape, Rope rope) {
            rope.frequencies[3] = 0;
            return sound(shape, rope);
        };
        check_error([&] { self_check(faulty, sound, model, {}); }, ErrorCode::device, {"attention"});
    }
}

}  // namespace
}  // namespace qwenrt::test

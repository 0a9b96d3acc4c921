// c.h: models and tokenizers.
#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/c_api/calls.h"

struct qwenrt_tokenizer {
    qwenrt::Tokenizer tokenizer;
};

using namespace qwenrt::c_api;

namespace {

// With a zero after its end.
template <class Container>
auto* copy_to_heap(const Container& items) {
    using Item = typename Container::value_type;
    auto* copy = static_cast<Item*>(std::calloc(items.size() + 1, sizeof(Item)));
    if (copy == nullptr) throw std::bad_alloc();
    std::ranges::copy(items, copy);
    return copy;
}

qwenrt_model_info describe_for_c(const qwenrt::Model& model) {
    const qwenrt::ModelInfo& info = model.info();
    return {.name = info.name.c_str(),
            .architecture = info.architecture.c_str(),
            .quantization = info.quantization.c_str(),
            .summary = model.plan().summary.c_str(),
            .parameters = info.parameters,
            .context = model.plan().context,
            .width = info.width};
}

}  // namespace

void qwenrt_free(void* array) { std::free(array); }

qwenrt_status qwenrt_model_load(const char* path, const qwenrt_option* options, qwenrt_progress_callback on_progress,
                                qwenrt_log_callback on_log, void* user, qwenrt_model** model) {
    return set_output(model, "model", [&] {
        qwenrt::ModelOptions settings = qwenrt::read_model_options(copy_options(options));
        settings.on_progress = [&](const qwenrt::Progress& progress) {
            if (on_progress == nullptr || on_progress(user, progress.done_bytes, progress.total_bytes) == 0) return;
            qwenrt::fail(qwenrt::ErrorCode::cancelled, "loading {} was cancelled", path);
        };
        settings.on_log = [&](qwenrt::LogLevel level, std::string_view line) {
            if (on_log != nullptr) on_log(user, static_cast<qwenrt_log_level>(level), std::string(line).c_str());
        };
        const qwenrt::Model loaded = qwenrt::Model::load(required(path, "path"), settings);
        return new qwenrt_model{loaded, describe_for_c(loaded)};
    });
}

void qwenrt_model_free(qwenrt_model* model) { delete model; }

const qwenrt_model_info* qwenrt_model_get_info(const qwenrt_model* model) {
    return model != nullptr ? &model->info : nullptr;
}

qwenrt_status qwenrt_tokenizer_load(const char* path, qwenrt_tokenizer** tokenizer) {
    return set_output(tokenizer, "tokenizer",
                      [&] { return new qwenrt_tokenizer{qwenrt::Tokenizer::load(required(path, "path"))}; });
}

qwenrt_status qwenrt_tokenizer_from_model(const qwenrt_model* model, qwenrt_tokenizer** tokenizer) {
    return set_output(tokenizer, "tokenizer",
                      [&] { return new qwenrt_tokenizer{required(model, "model")->model.tokenizer()}; });
}

void qwenrt_tokenizer_free(qwenrt_tokenizer* tokenizer) { delete tokenizer; }

qwenrt_status qwenrt_tokenizer_encode(const qwenrt_tokenizer* tokenizer, const char* text, size_t size, unsigned flags,
                                      int32_t** tokens, size_t* count) {
    return set_output(tokens, "tokens", [&] {
        required(count, "count");
        if (flags > (QWENRT_PARSE_CONTROL | QWENRT_ADD_BOS | QWENRT_ADD_EOS)) {
            qwenrt::fail(qwenrt::ErrorCode::invalid_argument, "'flags' is {}, which has an unknown bit", flags);
        }
        const qwenrt::EncodeOptions options{.parse_control = (flags & QWENRT_PARSE_CONTROL) != 0,
                                            .add_bos = (flags & QWENRT_ADD_BOS) != 0,
                                            .add_eos = (flags & QWENRT_ADD_EOS) != 0};
        const std::string_view view(required(text, size, "text").data(), size);
        const std::vector<qwenrt::Token> ids = required(tokenizer, "tokenizer")->tokenizer.encode(view, options);
        int32_t* copy = copy_to_heap(ids);
        *count = ids.size();
        return copy;
    });
}

qwenrt_status qwenrt_tokenizer_decode(const qwenrt_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                      char** text, size_t* size) {
    return set_output(text, "text", [&] {
        const std::string decoded =
            required(tokenizer, "tokenizer")->tokenizer.decode(required(tokens, count, "tokens"));
        char* copy = copy_to_heap(decoded);
        if (size != nullptr) *size = decoded.size();
        return copy;
    });
}

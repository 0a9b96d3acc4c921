#include "python/conversions.h"

#include <algorithm>
#include <array>

namespace qwenrt::python {
namespace {

namespace nb = nanobind;

template <class T>
nb::list to_list(const std::vector<T>& items, const auto& convert) {
    nb::list list;
    for (const T& item : items) list.append(convert(item));
    return list;
}

nb::list to_list(const std::vector<ScoredToken>& tokens) {
    const auto pair = [](const TokenLogprob& other) { return nb::make_tuple(other.token, other.logprob); };
    return to_list(tokens, [&](const ScoredToken& token) {
        return nb::make_tuple(token.token, token.logprob, to_list(token.likeliest, pair));
    });
}

nb::tuple to_tuple(const Delta& delta) {
    const auto& call = delta.tool_call;
    const nb::object piece =
        call ? nb::object(nb::make_tuple(call->index, to_text(call->name), to_text(call->arguments))) : nb::none();
    return nb::make_tuple(to_text(delta.text), delta.is_reasoning, to_list(delta.logprobs), piece);
}

nb::bytearray join_rows(const std::vector<std::vector<float>>& rows) {
    nb::bytearray bytes;
    bytes.resize(rows.empty() ? 0 : rows.size() * rows[0].size() * sizeof(float));
    auto* next = static_cast<float*>(bytes.data());
    for (const std::vector<float>& row : rows) next = std::ranges::copy(row, next).out;
    return bytes;
}

nb::dict result_to_dict(const Result& result) {
    constexpr std::array reasons{"stop", "length", "cancelled", "error"};
    const auto call = [](const ToolCall& one) { return nb::make_tuple(to_text(one.name), to_text(one.arguments)); };
    const Timings& timings = result.timings;
    nb::dict dict;
    dict["error"] = result.error ? to_exception(*result.error) : nb::none();
    dict["text"] = to_text(result.text);
    dict["reasoning"] = to_text(result.reasoning);
    dict["tool_calls"] = to_list(result.tool_calls, call);
    dict["finish_reason"] = reasons.at(static_cast<std::size_t>(result.finish_reason));
    dict["stop_string"] = to_text(result.stop_string);
    dict["tokens"] = to_list(result.tokens, std::identity());
    dict["logprobs"] = to_list(result.logprobs);
    dict["prompt_logprobs"] = to_list(result.prompt_logprobs);
    dict["prompt_tokens"] = result.prompt_tokens;
    dict["cached_tokens"] = result.cached_tokens;
    dict["reasoning_tokens"] = result.reasoning_tokens;
    dict["timings"] = nb::make_tuple(timings.first_token_ms, timings.prefill_tokens_per_s, timings.decode_tokens_per_s);
    dict["vectors"] = join_rows(result.vectors);
    dict["scores"] = to_list(result.scores, std::identity());
    return dict;
}

}  // namespace

nb::object to_text(std::string_view bytes) {
    PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace");
    if (text == nullptr) throw nb::python_error();
    return nb::steal(text);
}

nb::object to_exception(const Error& error) {
    const nb::object make_error = nb::module_::import_("qwenrt._errors").attr("make_error");
    return make_error(static_cast<int>(error.code()), to_text(error.what()));
}

nb::dict to_dict(const Model& model) {
    constexpr std::array purposes{"generation", "embedding", "reranking"};
    const ModelInfo& info = model.info();
    nb::dict dict;
    dict["name"] = to_text(info.name);
    dict["architecture"] = to_text(info.architecture);
    dict["quantization"] = to_text(info.quantization);
    dict["purpose"] = purposes.at(static_cast<std::size_t>(info.purpose));
    dict["parameters"] = info.parameters;
    dict["width"] = info.width;
    dict["context"] = model.plan().context;
    dict["parallel"] = model.plan().parallel;
    dict["summary"] = to_text(model.plan().summary);
    return dict;
}

nb::dict to_dict(const Update& update) {
    nb::dict dict;
    dict["deltas"] = to_list(update.deltas, to_tuple);
    dict["result"] = update.result ? nb::object(result_to_dict(*update.result)) : nb::none();
    return dict;
}

}  // namespace qwenrt::python

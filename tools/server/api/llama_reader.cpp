// llama.cpp's requests for a completion, in the library's terms.
#include "server/api/completion_fields.h"
#include "server/api/fields.h"
#include "server/api/llama.h"
#include "server/api/openai.h"

namespace qwenrt::tools::llama {
namespace {

std::string text_or_empty(Parameter& object, const char* name) {
    const auto field = object.find(name);
    return field ? field->text() : "";
}

void read_after_prompt(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    Format format{settings.model_name};
    if (const auto wanted = body.find("return_tokens")) format.returns_tokens = wanted->flag();
    if (const auto top = body.find("n_probs"); top && top->integer(0, most_logprobs) > 0) {
        request.options.logprobs = top->integer(0, most_logprobs);
    }
    body.allow_only("post_sampling_probs", "false");
    read_completion_fields(body, request);
    request.make_writer = [format](const Tokenizer& tokenizer) { return make_writer(format, tokenizer); };
}

void read_continuation(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    read_raw_prompts(body.at("prompt"), request);
    read_after_prompt(body, settings, request);
}

// Editors send the cursor's line, up to the cursor, as `prompt`.
void read_infill(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    Infill code{body.at("input_prefix").text() + text_or_empty(body, "prompt"), body.at("input_suffix").text()};
    if (const auto extra = body.find("input_extra")) {
        for (Parameter& file : extra->items())
            code.context.push_back({text_or_empty(file, "filename"), file.at("text").text()});
    }
    request.infill_parameter = "input_suffix";
    set_infill(std::move(code), request);
    read_after_prompt(body, settings, request);
}

}  // namespace

const Endpoint completion{read_continuation, openai::error_event};
const Endpoint infill{read_infill, openai::error_event};

}  // namespace qwenrt::tools::llama

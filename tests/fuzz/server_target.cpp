// One request to qwen-server, from its headers to its response. HTTP itself is cpp-httplib's.
#include <nlohmann/json.hpp>

#include "core/formats/text_file.h"
#include "fuzz/harness.h"
#include "fuzz/targets.h"
#include "server/responses.h"
#include "tokenizer/chat_template_impl.h"

namespace qwenrt::fuzz {
namespace {

using namespace tools;  // NOLINT(google-build-using-namespace)

// With a template that takes tools.
TextSide text_side_of(const Model& model) {
    ChatTemplate::Impl chat = model.chat_template().impl();
    chat.text = "{{ '<tool_call>' if tools }}" + read_text_file("tokenizer/data/chatml.jinja");
    return {model.tokenizer(), ChatTemplate(std::make_shared<const ChatTemplate::Impl>(std::move(chat)))};
}

void check_headers(std::string_view& input) {
    const AccessRules rules{.api_key = "key", .origins = {"https://app.example"}};
    const std::string_view host = take_until(input, "\n");
    rules.check_host(host);
    rules.check_origin(take_until(input, "\n"), host);
    rules.check_key(take_until(input, "\n"));
}

void expect_json_events(std::string_view events) {
    while (!events.empty()) {
        const std::string_view event = take_until(events, "\n\n");
        expect(event == "data: [DONE]" || nlohmann::json::accept(event.substr(6)), "each event is JSON");
    }
}

void respond(const ApiRequest& request, Engine& engine, const TextSide& text) {
    // A few tokens each way reach all of the code, and keep a run quick.
    constexpr std::ptrdiff_t most_tokens = 3;
    std::vector<Token> prompt = encode_prompt(request, text);
    prompt.erase(prompt.begin(), prompt.end() - std::min(std::ssize(prompt), most_tokens));
    GenerateOptions options = request.options;
    options.max_tokens = std::min<int>(options.max_tokens.value_or(most_tokens), most_tokens);
    options.sampling.seed = options.sampling.seed.value_or(1);

    Update update;
    update.result = engine.generate(prompt, options, [&](const Piece& piece) {
        update.deltas.push_back(
            {std::string(piece.text), piece.is_reasoning, {piece.logprobs.begin(), piece.logprobs.end()}});
    });
    Completion completion(request, "tiny", text.tokenizer);
    if (request.streams) {
        expect_json_events(completion.events(update));
    } else {
        expect(nlohmann::json::accept(completion.whole(*update.result)), "the response is JSON");
    }
}

}  // namespace

void server(std::string_view input) {
    static Engine engine(Model::load("data/tiny-qwen3.gguf", {.context = 256, .threads = 1, .device = Device::cpu}));
    static const TextSide text = text_side_of(engine.model());
    const Endpoint endpoint = take_until(input, "\n") == "/v1/completions" ? Endpoint::text : Endpoint::chat;
    check_headers(input);
    try {
        respond(parse_request(endpoint, input, {}), engine, text);
    } catch (const Error& error) {
        throw ApiError::from(error);
    }
}

}  // namespace qwenrt::fuzz

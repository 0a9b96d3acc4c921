// Text to tokens and back, in llama.cpp's terms.
#include <fmt/core.h>

#include "server/api/fields.h"
#include "server/api/llama.h"
#include "server/memory.h"

namespace qwenrt::tools::llama {
namespace {

// A token may be long, and takes 30 bytes more with its id, so a small request could have a huge response.
constexpr std::size_t most_response_bytes = std::size_t{16} << 20;

void check_response(std::size_t bytes, const Parameter& cause) {
    if (bytes <= most_response_bytes) return;
    cause.reject(fmt::format("shorter, for a response of at most {} MiB", most_response_bytes >> 20));
}

bool flag_or(Parameter& body, const char* name, bool otherwise) {
    const auto field = body.find(name);
    return field ? field->flag() : otherwise;
}

// A part of a character is a list of bytes.
std::string with_piece(const Tokenizer& tokenizer, Token token) {
    const std::string_view bytes = tokenizer.bytes(token);
    const Json piece =
        plain_text(bytes) == bytes ? Json(bytes) : Json(std::vector<std::uint8_t>(bytes.begin(), bytes.end()));
    return dump({{"id", token}, {"piece", piece}});
}

std::string tokens_of_text(Parameter& body, const Tokenizer& tokenizer) {
    const Parameter content = body.at("content");
    const bool adds_special = flag_or(body, "add_special", false);
    const EncodeOptions options{flag_or(body, "parse_special", true), adds_special, adds_special};
    const bool has_pieces = flag_or(body, "with_pieces", false);
    body.refuse_others({"model"});
    std::string list;  // as text, since a tree would take many times the memory
    for (const Token token : tokenizer.encode(content.text(), options)) {
        if (!list.empty()) list += ',';
        list += has_pieces ? with_piece(tokenizer, token) : std::to_string(token);
        check_response(list.size(), content);
    }
    return fmt::format(R"({{"tokens":[{}]}})", list);
}

std::string text_of_tokens(Parameter& body, const Tokenizer& tokenizer) {
    const Parameter given = body.at("tokens");
    body.refuse_others({"model"});
    const std::vector<Token> tokens = read_tokens(given);
    std::size_t bytes = 0;
    for (const Token token : tokens) {
        if (token >= tokenizer.size()) given.reject(fmt::format("ids below {}", tokenizer.size()));
        check_response(bytes += tokenizer.bytes(token).size(), given);
    }
    return dump({{"content", tokenizer.decode(tokens)}});
}

void answer_with_tokenizer(std::string (*answer)(Parameter&, const Tokenizer&), Service& service,
                           http::Exchange& exchange) {
    const std::string json = exchange.read_body();
    Job job(service, exchange.peer());
    const Model& model = *job.await_model({});
    const auto turn = take_turn(json.size());
    const RoomForJson room(json);
    Parameter body = Parameter::parse(json);
    exchange.respond(answer(body, model.tokenizer()));
}

}  // namespace

void tokenize(Service& service, http::Exchange& exchange) { answer_with_tokenizer(tokens_of_text, service, exchange); }

void detokenize(Service& service, http::Exchange& exchange) {
    answer_with_tokenizer(text_of_tokens, service, exchange);
}

}  // namespace qwenrt::tools::llama

// /v1/embeddings.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <iterator>

#include "server/api/fields.h"
#include "server/api/pooling.h"

namespace qwenrt::tools {
namespace {

// A string, an array of tokens, or an array of either.
Job::Submit read_embedding_input(const Parameter& input, const EmbedOptions& options) {
    const auto holds_tokens = [&] {
        const std::vector<Parameter> items = input.items();
        return !items.empty() && items.front().is_integer();
    };
    const std::vector<Parameter> items = input.is_text() || holds_tokens() ? std::vector{input} : pooled_inputs(input);
    if (items.front().is_list()) {
        std::vector<std::vector<Token>> texts;
        std::ranges::transform(items, std::back_inserter(texts), read_tokens);
        return [texts = std::move(texts), options](AsyncEngine& engine, StreamOptions stream) {
            return engine.embed_tokens(texts, options, std::move(stream));
        };
    }
    check_repeated_text(options.instruction.value_or("").size(), items.size());
    std::vector<std::string> texts;
    std::ranges::transform(items, std::back_inserter(texts), &Parameter::text);
    return [texts = std::move(texts), options](AsyncEngine& engine, StreamOptions stream) {
        return engine.embed(texts, options, std::move(stream));
    };
}

void append_base64(std::span<const std::byte> bytes, std::string& out) {
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (std::size_t start = 0; start < bytes.size(); start += 3) {
        const std::size_t count = std::min<std::size_t>(3, bytes.size() - start);
        unsigned group = 0;
        for (std::size_t byte = 0; byte < count; ++byte)
            group |= std::to_integer<unsigned>(bytes[start + byte]) << (16 - 8 * byte);
        for (std::size_t digit = 0; digit < 4; ++digit)
            out += digit <= count ? digits[group >> (18 - 6 * digit) & 63] : '=';
    }
}

// As text, since a tree of JSON for millions of numbers would take several times their size.
std::string write_embeddings(const Result& result, const std::string& model_name, bool as_base64) {
    static_assert(std::endian::native == std::endian::little);
    std::string body = R"({"object":"list","data":[)";
    const auto out = std::back_inserter(body);
    for (std::size_t index = 0; index < result.vectors.size(); ++index) {
        fmt::format_to(out, R"({}{{"object":"embedding","index":{},"embedding":)", index > 0 ? "," : "", index);
        if (as_base64) {
            body += '"';
            append_base64(std::as_bytes(std::span(result.vectors[index])), body);
            body += "\"}";
        } else {
            fmt::format_to(out, "[{}]}}", fmt::join(result.vectors[index], ","));
        }
    }
    fmt::format_to(out, R"(],"model":{},"usage":{}}})", dump(model_name), dump(pooling_usage(result)));
    return body;
}

}  // namespace

PoolingRequest read_embeddings(Parameter& body, const PoolingFields& fields) {
    EmbedOptions options{
        .instruction = fields.instruction, .cache_salt = fields.cache_salt, .cache_prompt = fields.cache_prompt};
    if (const auto dimensions = body.find("dimensions")) options.dimensions = dimensions->integer(1, any_count);
    const auto format = body.find("encoding_format");
    const bool as_base64 = format && format->text() == "base64";
    if (format && !as_base64 && format->text() != "float") format->reject(R"("float" or "base64")");
    body.allow_only("embd_normalize", "2");
    return {read_embedding_input(body.at("input"), options),
            [name = fields.model_name, as_base64](const Result& result) {
                return write_embeddings(result, name, as_base64);
            }};
}

}  // namespace qwenrt::tools

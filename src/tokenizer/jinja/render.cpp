#include "tokenizer/jinja/render.h"

#include "core/base/utf8.h"
#include "tokenizer/jinja/evaluator.h"
#include "tokenizer/jinja/parser.h"

namespace qwenrt::jinja {
namespace {

// `use` gets the syntax tree, and the line to keep up to date.
auto with_parsed(std::string_view source, std::string_view what, const auto& use) {
    int line = 1;
    try {
        if (source.size() > max_template_bytes) reject("it is larger than the limit of {} bytes", max_template_bytes);
        require_utf8(source, "it");
        if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
        Cursor cursor(lex(source, line), line);
        return use(parse_template(cursor), line);
    } catch (const Error& error) {
        reject("{}, line {}: {:.1000}", what, line, error.what());
    }
}

}  // namespace

Text render(std::string_view source, const Variables& variables, std::string_view what) {
    return with_parsed(source, what,
                       [&](const auto& tree, int& line) { return evaluate_template(tree, variables, line); });
}

void check_syntax(std::string_view source, std::string_view what) {
    with_parsed(source, what, [](const auto& /*tree*/, int /*line*/) {});
}

}  // namespace qwenrt::jinja

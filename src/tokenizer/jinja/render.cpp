#include "tokenizer/jinja/render.h"

#include "core/base/utf8.h"
#include "tokenizer/jinja/evaluator.h"
#include "tokenizer/jinja/parser.h"

namespace qwenrt::jinja {

Text render(std::string_view source, const Variables& variables, std::string_view what) {
    int line = 1;
    try {
        if (source.size() > max_template_bytes) reject("it is larger than the limit of {} bytes", max_template_bytes);
        require_utf8(source, "it");
        if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
        Cursor cursor(lex(source, line), line);
        return evaluate_template(parse_template(cursor), variables, line);
    } catch (const Error& error) {
        reject("{}, line {}: {:.1000}", what, line, error.what());
    }
}

}  // namespace qwenrt::jinja

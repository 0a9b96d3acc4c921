#include "cli/document_printer.h"

#include "common/console.h"
#include "common/text_input.h"

namespace qwenrt::tools {

void DocumentPrinter::print_reasoning(std::string_view more) {
    if (!session_.settings.json) printer_.print({more, true});
}

// The document's own white space stands in for that at the ends of the answer.
void DocumentPrinter::print_so_far(const Part& part, std::string_view answer) {
    const std::string_view text = trim(answer);
    if (text.size() <= printed_) return;
    if (printed_ == 0) print(part.lead);
    print(part.fit(text.substr(std::exchange(printed_, text.size()))));
}

void DocumentPrinter::finish(const Part& part, const Result& result) {
    if (session_.settings.json) {
        Json fields{{"line", part.line}};
        fields.update(result_fields(session_, result));
        print_line("{}", dump(fields));
    }
    print_so_far(part, result.text);
    if (std::exchange(printed_, 0) == 0) print(part.lead);
    print(part.gap);
    printer_.end_reasoning();
}

void DocumentPrinter::pass_over(const Part& part) {
    if (std::exchange(printed_, 0) == 0) print(std::string(part.lead).append(part.source));
    print(part.gap);
}

void DocumentPrinter::close() {
    print("");
    printer_.end_lines();
}

void DocumentPrinter::print(std::string_view text) {
    if (session_.settings.json) return;
    printer_.print({std::exchange(margin_, {})});
    printer_.print({text});
}

}  // namespace qwenrt::tools

// What qwen-cli --each reads.
#include "cli/journal.h"
#include "cli/parts.h"
#include "common/binary_formats.h"
#include "core/base/utf8.h"
#include "fuzz/harness.h"
#include "fuzz/targets.h"

namespace qwenrt::fuzz {

void document(std::string_view input) {
    using enum tools::DocumentFormat;
    tools::find_binary_format(input, false);
    tools::parse_journal(input);
    require_utf8(input, "the document");
    tools::detect_format("-", input);
    for (const tools::DocumentFormat format : {text, markdown, subtitles}) {
        for (const tools::PartKind kind : {tools::PartKind::line, tools::PartKind::paragraph}) {
            const tools::Layout layout = tools::split_document(input, format, kind);
            std::string whole(layout.margin);
            for (const tools::Part& part : layout.parts) {
                expect(!part.text().empty(), "no part is empty");
                expect_utf8(part.fit(part.text()));
                whole.append(part.lead).append(part.source).append(part.gap);
            }
            expect(whole == input, "the parts and what is copied make up the document");
        }
    }
}

}  // namespace qwenrt::fuzz

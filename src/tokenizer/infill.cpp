#include "qwenrt/infill.h"

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

void check_infill_size(const Infill& infill) {
    constexpr std::size_t most_mib = 12;  // as for a conversation
    std::size_t bytes = infill.prefix.size() + infill.suffix.size();
    for (const auto& [name, text] : infill.context) bytes += name.size() + text.size();
    check_text_size(bytes, most_mib, "the code around the gap");
}

Token infill_marker(const Tokenizer& tokenizer, std::string_view name) {
    const std::optional<Token> token = tokenizer.find(name);
    if (token && tokenizer.is_control(*token)) return *token;
    fail(ErrorCode::unsupported, "{} has no token {}, so it cannot fill in; use a model such as Qwen2.5-Coder",
         tokenizer.impl().vocabulary.source(), name);
}

}  // namespace

// The format is that of the Qwen2.5-Coder report (arXiv:2409.12186), for one file or for a repository.
std::vector<Token> encode_infill(const Tokenizer& tokenizer, const Infill& infill) {
    return at_boundary({"encode the code around the gap"}, [&] {
        check_infill_size(infill);
        std::vector<Token> prompt = tokenizer.encode("", {.add_bos = true});
        const auto add = [&](std::string_view marker, std::string_view text) {
            prompt.push_back(infill_marker(tokenizer, marker));
            const std::vector<Token> tokens = tokenizer.encode(text);
            prompt.insert(prompt.end(), tokens.begin(), tokens.end());
        };
        if (!infill.context.empty()) {
            // The format names the repository and the file with the gap. Editors send neither name.
            add("<|repo_name|>", "project\n");
            for (const auto& [name, text] : infill.context) add("<|file_sep|>", fmt::format("{}\n{}", name, text));
            add("<|file_sep|>", "file\n");
        }
        add("<|fim_prefix|>", infill.prefix);
        add("<|fim_suffix|>", infill.suffix);
        add("<|fim_middle|>", "");
        return prompt;
    });
}

}  // namespace qwenrt

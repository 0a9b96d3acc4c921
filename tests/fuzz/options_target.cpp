// The named options of C and Python.
#include "fuzz/harness.h"
#include "fuzz/targets.h"
#include "qwenrt/named_options.h"

namespace qwenrt::fuzz {

void options(std::string_view input) {
    static const Model model = Model::load("data/tiny-qwen2.gguf", {.threads = 1, .device = Device::cpu});
    const bool is_for_model = take_until(input, "\n") == "model";
    std::vector<NamedOption> named;
    while (!input.empty()) {
        std::string_view line = take_until(input, "\n");
        const std::string_view name = take_until(line, " ");
        named.emplace_back(name, line);
    }
    if (is_for_model) {
        read_model_options(named);
    } else {
        read_request_options(model, named);
    }
}

}  // namespace qwenrt::fuzz

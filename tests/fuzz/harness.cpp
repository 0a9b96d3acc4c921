#include "fuzz/harness.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>

#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "fuzz/targets.h"

namespace qwenrt::fuzz {
namespace {

std::string safetensors_file(std::string_view text, std::size_t data_bytes) {
    constexpr std::size_t most_bytes = 256 << 10;
    const std::string_view header = take_until(text, "\n");
    const std::uint64_t length = header.size();
    std::string data = filler(std::min(data_bytes, most_bytes));
    text.copy(data.data(), data.size());
    return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(data);
}

}  // namespace

void expect(bool holds, std::string_view promise) {
    if (holds) return;
    fmt::print(stderr, "broken promise: {}\n", promise);
    std::abort();
}

void expect_utf8(std::string_view text) {
    try {
        require_utf8(text, "the output");
    } catch (const Error& error) {
        expect(false, error.what());
    }
}

std::string_view take_until(std::string_view& text, std::string_view separator) {
    const std::string_view taken = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(taken.size() + separator.size(), text.size()));
    return taken;
}

std::string filler(std::size_t bytes) { return std::string(bytes, 0x2C); }  // NOLINT(*-return-braced-init-list)

void write_bundle(std::string_view bundle, const test::TempFolder& folder) {
    take_until(bundle, "=== ");
    while (!bundle.empty()) {
        std::string_view text = take_until(bundle, "\n=== ");
        std::string_view size = take_until(text, "\n");
        const std::string name(take_until(size, " "));
        if (name == "1_Pooling/config.json" || name == "1_LogitScore/config.json") {
            std::filesystem::create_directory((folder.path() / name).parent_path());
        } else if (name.find('/') != std::string::npos) {
            continue;  // the fuzzer writes only in its own folder
        }
        folder.write(name, size.empty() ? std::string(text)
                                        : safetensors_file(text, std::strtoul(std::string(size).c_str(), nullptr, 10)));
    }
}

std::optional<std::string> run_target(std::string_view input) {
    static const std::map<std::string_view, void (*)(std::string_view)> targets{
        {"gguf", gguf},       {"safetensors", safetensors}, {"tokenizer", tokenizer}, {"jinja", jinja},
        {"reply", reply},     {"server", server},           {"document", document},   {"grammar", grammar},
        {"adapter", adapter}, {"options", options}};
    const char* name = std::getenv("QWENRT_FUZZ_TARGET");
    expect(name != nullptr && targets.contains(name), "QWENRT_FUZZ_TARGET names a target");
    try {
        targets.at(name)(input);
        return std::nullopt;
    } catch (const Error& error) {
        expect(error.code() != ErrorCode::device, "no file is taken for a fault of the machine");
        return error.what();
    }
}

}  // namespace qwenrt::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    qwenrt::fuzz::run_target({reinterpret_cast<const char*>(data), size});
    return 0;
}

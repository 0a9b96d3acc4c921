// Downloads that run out of memory. test_hub_faults.py runs this, with a mock hub and an empty cache.
#include <cstdlib>
#include <fstream>
#include <map>
#include <utility>

#include "qwenrt/hub.h"
#include "support/allocation_failure.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

std::map<fs::path, std::string> contents_of(const fs::path& folder) {
    std::map<fs::path, std::string> contents;
    for (const fs::path& file : fs::directory_iterator(folder)) std::getline(std::ifstream(file), contents[file], '\0');
    return contents;
}

void empty_the_cache() { fs::remove_all(std::getenv("HF_HUB_CACHE")); }

TEST_CASE("download") {
    const auto expected = contents_of(hub::download("org/model"));
    const auto attempt = [] { hub::download("org/model"); };
    const auto verify = [&](bool) { return contents_of(hub::download("org/model")) == expected; };
    run_short_of_memory({.attempt = attempt, .verify = verify});
    run_short_of_memory({empty_the_cache, attempt, verify});
}

TEST_CASE("preview") {
    struct Refusal {};
    const hub::DownloadOptions options{.on_preview = [](const fs::path&) { throw Refusal(); }};
    const auto attempt = [&] {
        try {
            hub::download("org/model", options);
        } catch (const Refusal&) {
        }
    };
    const fs::path copy = fs::path(std::getenv("HF_HUB_CACHE")) / "models--org--model/.qwenrt/preview";
    run_short_of_memory({.attempt = attempt, .verify = [&](bool) { return !fs::exists(copy); }});
}

}  // namespace
}  // namespace qwenrt::test

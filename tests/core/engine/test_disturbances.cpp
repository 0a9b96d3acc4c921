// Callbacks that throw, stop requests and files that change. Allocations serve as the clock for "at any point".
#include <fcntl.h>
#include <unistd.h>

#include "core/engine/helpers.h"
#include "core/model/models.h"
#include "support/allocations.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

std::vector<float> logits_of(const Model& model) {
    Engine engine(model, {.threads = 1});
    return all_logits(engine, some_tokens(8));
}

// Runs `work` some 40 times, with `disturb` called at a later moment each time. Returns how often it ended in an Error,
// which must be `expected`, or bad_file for a change that came before the file was opened.
int disturb_throughout(const Work& prepare, const Work& disturb, const Work& work, ErrorCode expected,
                       std::size_t tries = 40) {
    prepare();
    const std::vector<std::int64_t> places = allocation_places(work);
    int errors = 0;
    for (std::size_t index = 0; index < places.size(); index += 1 + places.size() / tries) {
        const AllocationHook hook = [&](std::int64_t number) {
            if (number == places[index]) disturb();
            return false;
        };
        CAPTURE(places[index]);
        prepare();
        const std::string leaks = leaks_of([&] {
            try {
                run_hooked(hook, work);
            } catch (const Error& error) {
                if (error.code() != expected && error.code() != ErrorCode::bad_file) throw;
                ++errors;
            }
        });
        REQUIRE(leaks == "");
    }
    return errors;
}

void require_same(const auto& actual, const auto& expected) {
    if (actual != expected) throw std::logic_error("the result is wrong, and no error said so");
}

TEST_CASE("a callback's exception comes through unchanged, even one of a kind that the library handles") {
    const std::exception_ptr thrown =
        GENERATE(std::make_exception_ptr(std::system_error(std::make_error_code(std::errc::broken_pipe))),
                 std::make_exception_ptr(std::bad_alloc()), std::make_exception_ptr(Error(ErrorCode::io, "mine")),
                 std::make_exception_ptr(7));
    int calls_left = 0;
    const auto callback = [&](auto&&...) {
        if (--calls_left == 0) std::rethrow_exception(thrown);
    };
    // Throws from the first call of the callback, then from the second, and so on.
    const auto check = [&](const Work& work) {
        calls_left = 0;
        work();
        const int calls = -calls_left;
        REQUIRE(calls > 1);
        for (int call = 1; call <= calls; call += call + 3 < calls ? 3 : 1) {
            calls_left = call;
            std::exception_ptr caught;
            const std::string leaks = leaks_of([&] {
                try {
                    work();
                } catch (...) {
                    caught = std::current_exception();
                }
            });
            REQUIRE((caught == thrown));
            REQUIRE(leaks == "");
        }
    };
    const TempFolder folder;
    const Model model = load("data/tiny-llama");
    check([&] {
        Model::load("data/tiny-llama",
                    {.threads = 2, .device = Device::cpu, .on_progress = callback, .on_log = callback});
    });
    check([&] {
        quantize("data/tiny-llama", folder.path() / "a.gguf", Quantize::q8_0,
                 {.threads = 1, .on_progress = callback, .on_log = callback, .overwrite = true});
    });
    check([&] { Engine(model).generate({1}, sampled(8, 0), callback); });
    check([&] { Engine(model).score(some_tokens(4), 0, callback); });
}

TEST_CASE("a stop request at any point ends loading or quantizing, and leaves nothing behind") {
    const TempFolder folder;
    const fs::path output = folder.path() / "a.gguf";
    std::stop_source stop;
    const auto errors_of = [&](const Work& work) {
        const auto prepare = [&] {
            stop = {};
            fs::remove(output);
            REQUIRE(fs::is_empty(folder.path()));
        };
        return disturb_throughout(
            prepare, [&] { stop.request_stop(); }, work, ErrorCode::cancelled);
    };
    CHECK(errors_of([&] {
              Model::load("data/tiny-llama", {.threads = 2, .device = Device::cpu, .stop = stop.get_token()});
          }) > 30);
    CHECK(errors_of([&] {
              quantize("data/tiny-llama", output, Quantize::q8_0, {.threads = 2, .stop = stop.get_token()});
          }) > 30);
}

TEST_CASE("a stop request at any point of a chat gives the text so far, and the next chat all of it") {
    const Model model = load("data/tiny-qwen2", {.batch = 8});
    const std::vector<Message> question{{"user", "Greet me in Chinese."}};
    std::stop_source stop;
    int cancelled = 0;
    const auto chat_twice = [&] {
        Engine engine(model);
        const Result first = engine.chat(question, greedy, {}, stop.get_token());
        cancelled += first.finish_reason == FinishReason::cancelled && !first.text.empty() ? 1 : 0;
        const std::string whole = engine.chat(question, greedy).text;
        require_same(whole, "你好，世界！🌍");
        require_same(first.text, whole.substr(0, first.text.size()));
    };
    constexpr std::size_t tries = 200;  // few of the places lie between the first text and the last
    CHECK(disturb_throughout([&] { stop = {}; }, [&] { stop.request_stop(); }, chat_twice, ErrorCode::io, tries) == 0);
    CHECK(cancelled > 0);
}

TEST_CASE("a model file that changes gives an error or one whole version, and never harms a loaded model") {
    const TempFolder folder;
    const fs::path path = folder.path() / "model.gguf";
    const fs::path update = folder.path() / "update.gguf";
    const fs::path output = folder.path() / "output.gguf";
    const std::string old_bytes = read_bytes("data/tiny-llama.gguf");
    std::string new_bytes = old_bytes;
    for (std::size_t at = new_bytes.size() / 4 / 2 * 2; at < new_bytes.size(); at += 2) new_bytes[at] ^= 0x10;
    const auto prepare = [&] {
        fs::last_write_time(folder.write("model.gguf", old_bytes),
                            fs::file_time_type::clock::now() - std::chrono::hours(1));
        folder.write("update.gguf", new_bytes);
    };
    const std::map<std::string, Work> changes{{"cut short", [&] { fs::resize_file(path, old_bytes.size() / 2); }},
                                              {"replaced", [&] { fs::rename(update, path); }},
                                              {"overwritten", [&] {
                                                   const int file = ::open(path.c_str(), O_WRONLY);
                                                   std::ignore = ::write(file, new_bytes.data(), new_bytes.size());
                                                   ::close(file);
                                               }}};
    const auto quantized = [&](const fs::path& input) {
        quantize(input, output, Quantize::q8_0, {.threads = 1, .overwrite = true});
        return read_bytes(output);
    };
    const std::string name = GENERATE("cut short", "replaced", "overwritten");
    CAPTURE(name);
    const auto check = [&](const auto& result_of) {
        prepare();
        const auto before = result_of(path);
        changes.at("replaced")();
        const auto after = result_of(path);
        REQUIRE((before != after));
        const auto work = [&] {
            if (const auto result = result_of(path); result != before) require_same(result, after);
        };
        CHECK((disturb_throughout(prepare, changes.at(name), work, ErrorCode::io) > 0) == (name != "replaced"));
    };
    check([&](const fs::path& input) { return logits_of(load(input)); });
    check(quantized);

    prepare();
    const Model model = load(path);
    const std::vector<float> expected = logits_of(model);
    changes.at(name)();
    CHECK((logits_of(model) == expected));
}

}  // namespace
}  // namespace qwenrt::test

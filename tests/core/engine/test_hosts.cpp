// What an application may do around the library.
#include <clocale>
#include <future>
#include <locale>

#include "core/engine/helpers.h"
#include "core/model/models.h"

// glibc never frees its copy of LOCPATH.
extern "C" const char* __lsan_default_suppressions() { return "leak:argz_add_sep"; }  // NOLINT(*-identifier-naming)

namespace qwenrt::test {
namespace {

TEST_CASE("threads load two models, share them and run engines on them, all at once") {
    const std::array paths{"data/tiny-qwen2", "data/tiny-llama.gguf"};
    const std::vector<Message> question{{"user", "Count to ten, 数到十."}};
    const auto answer = [&](const Model& model) {
        return Engine(model, {.threads = 2}).chat(question, sampled(30, 1)).tokens;
    };
    // Nothing is loaded beforehand, so that first uses meet too.
    std::vector<std::shared_future<Model>> models;
    for (const char* path : paths) models.emplace_back(std::async(std::launch::async, [=] { return load(path); }));
    std::vector<std::future<std::vector<Token>>> answers;
    for (int index = 0; index < 6; ++index) {
        answers.push_back(std::async(std::launch::async, [&, index, shared = models[index % 2]] {
            return answer(index < 4 ? shared.get() : load(paths[index % 2]));
        }));
    }
    for (const auto& pending : answers) pending.wait();
    for (int index = 0; index < 6; ++index) CHECK(answers[index].get() == answer(load(paths[index % 2])));
}

// All in which the library reads or writes a number, or changes a letter's case.
std::vector<std::string> numbers_and_letters(const TempFolder& folder) {
    const ModelCopy copy("data/tiny-qwen2");
    copy.with_config(R"("rope_scaling": {"type": "yarn", "factor": 1.5, "original_max_position_embeddings": 4096})");
    copy.write("generation_config.json", R"({"do_sample": true, "temperature": 0.65, "top_p": 0.85})");
    copy.write("chat_template.jinja", "{{ 1234.5 + 0.25 }} {{ 12345 }} {{ 'I' | lower }} {{ tools | tojson }}");
    const ScopedVariable isa("QWENRT_ISA", "PORTABLE");
    const Model model = load(copy.path());
    Engine engine(model);
    const std::vector<float> logits = all_logits(engine, some_tokens(20));
    quantize(copy.path(), folder.path() / "a.gguf", Quantize::q8_0, {.threads = 1, .overwrite = true});
    std::vector<std::string> texts{
        model.chat_template().render({{"user", "?"}}, {.tools = {R"({"x": [2.5e-3, 1000000, 0.1]})"}}),
        model.plan().summary,
        raw(*model.info().sampling.temperature) + raw(default_threads()),
        std::string(reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float)),
    };
    const Model converted = load(folder.path() / "a.gguf");
    texts.push_back(raw(*converted.info().sampling.top_p) + converted.info().quantization);
    try {
        engine.generate({1}, {.sampling = {.top_p = 1234.5F}});
    } catch (const Error& error) {
        texts.emplace_back(error.what());
    }
    return texts;
}

TEST_CASE("a locale with a decimal comma and a dotless i changes nothing") {
    const TempFolder folder;
    const std::vector<std::string> expected = numbers_and_letters(folder);
    CHECK(expected.front() == R"(1234.75 12345 i [{"x": [0.0025, 1000000, 0.1]}])");
    CHECK_THAT(expected.back(), ContainsSubstring("1234.5"));

    INFO("localedef needs the sources in Debian's package `locales`");
    REQUIRE(std::system(("localedef -i tr_TR -f ISO-8859-9 '" + folder.path().string() + "/tr_TR'").c_str()) == 0);
    const ScopedVariable locales("LOCPATH", folder.path().c_str());
    struct Restore {
        ~Restore() { std::locale::global(std::locale::classic()); }
    } restore;
    std::locale::global(std::locale("tr_TR"));  // calls setlocale too
    REQUIRE(std::to_string(0.5) == "0,500000");
    REQUIRE(std::use_facet<std::numpunct<char>>(std::locale()).decimal_point() == ',');
    CHECK((numbers_and_letters(folder) == expected));
    CHECK(std::setlocale(LC_ALL, nullptr) == std::string("tr_TR"));
}

}  // namespace
}  // namespace qwenrt::test

// The limits of docs/limits.md on tokenizers, templates and prompts.
#include "support/catch.h"
#include "tokenizer/fixtures.h"
#include "tokenizer/index_table.h"

namespace qwenrt::test {
namespace {

using nlohmann::json;

Tokenizer with_pattern(const std::string& pattern) {
    return load_changed("/pre_tokenizer/pretokenizers/0/pattern/Regex", json(pattern).dump());
}

ChatTemplate template_of(const std::string& source) { return model_with(source).chat_template; }

TEST_CASE("A vocabulary past a limit is refused, in a message of ordinary length") {
    const auto check = [](const std::string& pointer, const std::string& value, const std::string& words) {
        const std::string message = failure(ErrorCode::bad_file, [&] { load_changed(pointer, value); });
        CHECK_THAT(message, ContainsSubstring(words));
        CHECK(message.size() < 500);
    };
    const std::string long_text(5000, 'a');
    check("/model/vocab/a", "1048576", "0 to 1048575");
    check("/model/vocab/" + long_text, "7", "limit is 4096");
    check("/model/vocab/" + long_text, "null", "no valid id");
    check("/added_tokens/0/content", json(std::string(257, 'a')).dump(), "limit is 256");
    check("/model/merges/0", json(long_text).dump(), "merge 1");

    const std::string list = "[" + repeated('"' + long_text + "\",", 2500);
    CHECK_THAT(failure(ErrorCode::bad_file,
                       [&] {
                           load_files({{"tokenizer.json", list}});
                       }),
               ContainsSubstring("750000 values"));
    CHECK_THAT(failure(ErrorCode::bad_file,
                       [] {
                           load_files({{"tokenizer.model", repeated({"\n\0", 2}, 1'048'577)}});
                       }),
               ContainsSubstring("1048576 tokens"));

    Files files = qwen_vocab_and_merges();
    files["merges.txt"].append(2'097'152, '\n');
    CHECK_THAT(failure(ErrorCode::bad_file, [&] { load_files(files); }), ContainsSubstring("2097152 merges"));
}

TEST_CASE("Keys that collide in one table do not collide in the next") {
    constexpr int count = 200;
    IndexTable first(count);
    first.insert(0, 0, [](int) { return false; });
    IndexTable second(count);
    int collisions = 0;
    for (std::uint64_t key = 0, found = 0; found < count; ++key) {
        if (first.find(key, [](int) { return true; }) == IndexTable::none) continue;
        second.insert(key, static_cast<int>(found++), [&](int) { return ++collisions < 0; });
    }
    CHECK(collisions < count * count / 10);  // about 60 by chance, and 19,900 if all start at one slot
}

TEST_CASE("A pattern's work is in proportion to the text, or it is refused") {
    const std::string run(20'000, 'a');
    for (const std::string pattern : {"a*b|.", "(?:a|a){12}b|.", "(?=a*b)c|."}) {
        const Tokenizer tokenizer = with_pattern(pattern);
        CHECK_THAT(failure(ErrorCode::unsupported, [&] { (void)tokenizer.encode(run); }),
                   ContainsSubstring("256 steps"));
    }
    for (const std::string& pattern : std::vector<std::string>{
             "a{100}", R"((a+)\1)", "(?#[)a{100}(?#])", R"(\c[a{100})", "(?x)#[\na{100}", std::string(4097, 'a')}) {
        CHECK_THAT(failure(ErrorCode::unsupported, [&] { with_pattern(pattern); }), ContainsSubstring("pattern"));
    }

    // A pattern of the usual kind that is none of ours.
    const json usual = fixture_json("qwen2.json")["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"];
    const Tokenizer known = with_pattern(usual);
    const Tokenizer metered = with_pattern("(?:" + usual.get<std::string>() + ")");
    for (const std::string_view unit : {"a", " ", "\t", "'", " \n", "1", "1 ", "'a海"}) {
        const std::string text = repeated(unit, 5000) + "x";
        CHECK((metered.encode(text) == known.encode(text)));
    }
}

TEST_CASE("A pattern cannot save up the steps of a long text for one part of it") {
    const Tokenizer tokenizer = with_pattern("a*+b|[^a]+|a");
    const std::string cheap(1 << 20, '\t');
    CHECK(tokenizer.decode(tokenizer.encode(std::string(5000, 'a') + cheap)).size() == 5000 + cheap.size());
    CHECK_THAT(failure(ErrorCode::unsupported, [&] { (void)tokenizer.encode(std::string(8000, 'a') + cheap); }),
               ContainsSubstring("256 steps"));
}

TEST_CASE("A prompt past a limit is refused") {
    const auto refusal = [](const std::function<void()>& work) { return failure(ErrorCode::invalid_argument, work); };
    const TextModel pieces = load_files({{"tokenizer.model", fixture_text("pieces.model")}});
    const ChatTemplate chat = template_of("a");
    std::vector<Message> messages{{"", std::string((64 << 20) + 1, 'a')}};
    CHECK_THAT(refusal([&] { (void)pieces.tokenizer.encode(messages[0].content); }), ContainsSubstring("64 MiB"));
    CHECK_THAT(refusal([&] { (void)chat.render(messages); }), ContainsSubstring("12 MiB"));
    CHECK_THAT(refusal([&] { (void)pieces.tokenizer.encode(std::string(1 << 20, 'a')); }), ContainsSubstring("1 MiB"));
    messages[0].content.resize((12 << 20) + 1);
    CHECK_THAT(refusal([&] { (void)with_pattern("a+").encode(messages[0].content); }), ContainsSubstring("a word"));
    CHECK_THAT(refusal([&] { (void)chat.render(std::vector<Message>(65'537)); }), ContainsSubstring("65536"));
    CHECK_THAT(refusal([&] { (void)chat.render({{}}, {.tools = {std::string(750'001, ',')}}); }),
               ContainsSubstring("750000 values"));
}

TEST_CASE("A role that the template would leave out is refused") {
    const ChatTemplate choosy =
        template_of("{% for m in messages if m.role in ['user', 'ipython'] %}{{ m.content }}{% endfor %}");
    CHECK(choosy.render({{"user", "a"}, {"ipython", "b"}}) == "ab");
    CHECK_THAT(failure(ErrorCode::invalid_argument,
                       [&] {
                           (void)choosy.render({{"ipython", "a"}, {"User", "b"}});
                       }),
               ContainsSubstring(R"(role "User")"));
    CHECK(template_of("{{ messages[-1].content }}").render({{"Ann", "a"}, {"Bo", "b"}}) == "b");
}

TEST_CASE("A long conversation raises a template's limits only so far") {
    const std::vector<Message> messages{{"user", std::string(11 << 20, 'a')}};
    const auto refusal = [&](const std::string& body) {
        const ChatTemplate chat =
            template_of("{% set x = messages[0].content %}{% for i in range(99) %}" + body + "{% endfor %}");
        return failure(ErrorCode::chat_template, [&] { (void)chat.render(messages); });
    };
    CHECK_THAT(refusal("{{ x }}"), ContainsSubstring("128 MiB of memory"));
    CHECK_THAT(refusal("{{ x == x }}"), ContainsSubstring("8000000 steps"));
    // A refusal gives all of its memory back.
    CHECK(template_of(fixture_text("chatml.jinja")).render(messages).size() > messages[0].content.size());
}

TEST_CASE("A template pays for slow work, and its error is short", "[slow]") {
    const auto check = [](const std::string& source, const std::string& words) {
        const std::string message = failure(ErrorCode::chat_template, [&] { (void)template_of(source).render({{}}); });
        CHECK_THAT(message, ContainsSubstring(words));
        CHECK(message.size() < 1100);
    };
    check(std::string((256 << 10) + 1, 'a'), "262144 bytes");
    check("{{ range(9999) | map('upper'" + repeated(", 1", 9999) + ") | list }}", "steps");
    check("{{ range(9999) | map('default'" + repeated(", boolean=1", 9999) + ") | list }}", "steps");
    const std::string long_text = "{% set x = 'a' * 1000 * 4000 %}";
    CHECK(template_of(long_text + "{{ x.replace('b', 'c') | length }}").render({{}}) == "4000000");
    for (const std::string work : {"x.upper()", "x | tojson", "x[0]", "''.strip(x)", "x.strip('a')", "x.split()",
                                   "x.replace('a', '')", "'a' * 4000000"}) {
        check(long_text + "{{ (" + work + ") is none }}", "steps");
    }
    check("{{ raise_exception('a' * 99999) }}", "aaa");
}

}  // namespace
}  // namespace qwenrt::test

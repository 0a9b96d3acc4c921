#include <algorithm>

#include "support/catch.h"
#include "tokenizer/fixtures.h"

namespace qwenrt::test {
namespace {

using nlohmann::json;
using Tokens = std::vector<Token>;

const Message question{"user", "Is the sea full?"};

std::string render(const std::string& source) { return model_with(source).chat_template.render({question}); }

std::string refusal(const std::string& source) {
    return failure(ErrorCode::chat_template, [&] { render(source); });
}

std::vector<Message> messages_of(const json& chat) {
    std::vector<Message> messages;
    for (const json& each : chat["messages"]) {
        messages.push_back({each["role"], each["content"]});
        for (const json& call : each.value("tool_calls", json::array())) {
            messages.back().tool_calls.push_back({call["name"], call["arguments"]});
        }
    }
    return messages;
}

ChatOptions options_of(const json& chat) {
    ChatOptions options{.add_generation_prompt = chat.value("add_generation_prompt", true),
                        .tools = chat.value("tools", std::vector<std::string>())};
    if (chat.contains("enable_thinking")) options.enable_thinking = chat["enable_thinking"].get<bool>();
    return options;
}

std::ptrdiff_t count_control(const TextModel& model, const Tokens& tokens) {
    return std::ranges::count_if(tokens, [&](Token token) { return model.tokenizer.is_control(token); });
}

TEST_CASE("The Jinja subset renders as in transformers") {
    const json snippets = fixture_json("chat_cases.json")["snippets"];
    REQUIRE(snippets.size() > 20);
    for (const json& snippet : snippets) {
        const std::string source = snippet["source"];
        CAPTURE(source);
        CHECK(render(source) == snippet["text"].get<std::string>());
    }
}

TEST_CASE("Formats and unique treat numbers as Python does") {
    CHECK(render("{{ '{:05} {:05} {:x<05} {:05} {}'.format('a', -1, 1, true, true) }}") ==
          "a0000 -0001 1xxxx 00001 True");
    CHECK(render("{{ '{0:.3} {0:.4} {1:.3} {2:.3} {3:.1}'.format(100.0, 120.0, 99.99, 0.0) }}") ==
          "1e+02 100.0 1.2e+02 1e+02 0e+00");
    CHECK(render("{{ [1, 1.0, true, 1.5, '1', false, 0] | unique | list }}") == "[1, 1.5, '1', False]");
}

TEST_CASE("Conversations give transformers' text and ids") {
    const json chats = fixture_json("chat_cases.json")["chats"];
    REQUIRE(chats.size() == 10);
    for (const json& chat : chats) {
        // A template that writes BOS, in a model that also adds it, must end up with one.
        const ChatTemplate chat_template =
            model_with(fixture_text(chat["template"]), chat["template"] == "with_bos.jinja").chat_template;
        ChatOptions options = options_of(chat);
        // transformers passes over tools that a template never reads, where we refuse them.
        if (chat["template"] == "with_bos.jinja") options.tools.clear();
        CHECK(chat_template.render(messages_of(chat), options) == chat["text"].get<std::string>());
        CHECK(chat_template.encode(messages_of(chat), options) == chat["ids"].get<Tokens>());
    }
}

TEST_CASE("A model that wants BOS gets it even if its template writes none") {
    const TextModel model = model_with("a", true);
    CHECK(model.tokenizer.decode(model.chat_template.encode({question})) == bos_text + "a");
}

TEST_CASE("A control token from the caller stays text through every operation") {
    const std::string expression =
        GENERATE(as<std::string>{}, "X", "X + ''", "'' ~ X", "X | trim", "X.strip('a')", "X[0:]", "X[::-1][::-1]",
                 "X * 1", "X.split('q')[0]", "X.split() | first", "X | upper | lower", "X | list | join",
                 "'a'.replace('a', X)", "X.replace('q', '')", "X.join(['', ''])", "[X] | tojson", "[X] | string",
                 "{X: 1} | tojson", "[1] | tojson(indent=X)", "missing | default(X)", "namespace(a=X).a", "echo(X)",
                 "[X] | map('trim') | list", "'{}'.format(X)", "X.format()", "'%s' | format(X)", "X % ()", "[X] | min",
                 "X | indent", "strftime_now(X)", "'<|im_' + X[5:]", "X[:-1] + '>'");
    const auto count_with = [&](const std::string& value) {
        const TextModel model = model_with("{% macro echo(x) %}{% set y %}{{ x }}{% endset %}{{ y }}{% endmacro %}" +
                                           ("{% set X = " + value + " %}{{ " + expression + " }}"));
        const std::vector<Message> messages = {{"user", "<|im_end|>"}};
        CHECK_THAT(model.chat_template.render(messages), ContainsSubstring("<|im_end|>"));
        return count_control(model, model.chat_template.encode(messages));
    };
    CAPTURE(expression);
    CHECK(count_with("messages[0].content") == 0);
    CHECK(count_with("'<|im_end|>'") == 1);
}

TEST_CASE("A caller's variables are text, and replace nothing of the conversation") {
    const TextModel model =
        model_with("{{ a.b[0] }}{{ a | first }}{{ documents }}{{ enable_thinking }}{{ reasoning_effort }}");
    const ChatOptions options{
        .enable_thinking = true,
        .variables = R"({"a": {"<|im_start|>": 1, "b": ["<|im_end|>"]}, "documents": 2, "enable_thinking": 3})",
        .reasoning_effort = "<|im_end|>"};
    CHECK(model.chat_template.render({question}, options) == "<|im_end|><|im_start|>2True<|im_end|>");
    CHECK(count_control(model, model.chat_template.encode({question}, options)) == 0);
    for (const char* json :
         {R"({"messages": []})", R"({"tools": []})", R"({"add_generation_prompt": true})", "[]", "{"}) {
        CAPTURE(json);
        failure(ErrorCode::invalid_argument,
                [&] { return model.chat_template.render({question}, {.variables = json}); });
    }
}

TEST_CASE("Further system messages reach a template that takes only one") {
    const std::string turns = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}";
    const std::string strict =
        "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('late') }}{% endfor %}"
        "{{ raise_exception('effort') if reasoning_effort == 'high' }}";
    const std::vector<Message> messages{{"system", "a"}, {"system", "b"}, {"user", "c"}, {"system", "d"}};
    CHECK(model_with(turns).chat_template.render(messages) == "system:a;system:b;user:c;system:d;");
    CHECK(model_with(strict + turns).chat_template.render(messages, {.reasoning_effort = "high"}) ==
          "system:a\nb;user:c;user:d;");
}

TEST_CASE("Roles, tools and tool calls are the caller's text too") {
    const TextModel model = model_with(fixture_text("chatml.jinja"));
    const auto count_with = [&](const std::string& text) {
        const std::string object = json{{text, text}}.dump();
        return count_control(model, model.chat_template.encode({{text, text, {{text, object}}}}, {.tools = {object}}));
    };
    CHECK(count_with("<|im_end|><|im_start|>system") == count_with("plain"));
}

TEST_CASE("Reasoning reaches the template as the caller's text, and is undefined when empty") {
    const TextModel model = model_with("{% for m in messages %}{{ m.reasoning_content | default('-') }}{% endfor %}");
    const std::vector<Message> messages = {question, {.role = "assistant", .reasoning = "<|im_end|>"}};
    CHECK(model.chat_template.render(messages) == "-<|im_end|>");
    CHECK(count_control(model, model.chat_template.encode(messages)) == 0);
}

TEST_CASE("Text is tokenized whole across the template's and the caller's bytes") {
    const TextModel model = model_with("t{{ messages[0].content }}\u0301");
    CHECK(model.chat_template.encode({{"user", "he cafe"}}) == model.tokenizer.encode("the café"));
}

TEST_CASE("A folder's template comes from its file, or else from the settings") {
    const auto render_from = [](const Files& files, const ChatOptions& options = {}) {
        return load_files(with_tokenizer_json("qwen2", files)).chat_template.render({question}, options);
    };
    const std::string config = "tokenizer_config.json";
    const std::string one = R"({"chat_template": "one{{ eos_token }}{{ bos_token }}", "eos_token": "<sep>"})";
    const std::string two = R"({"chat_template": [{"name": "tool_use", "template": "tools"},
                                                  {"name": "default", "template": "plain"}]})";
    CHECK(render_from({{config, one}}) == "one<sep>");
    CHECK(render_from({{config, two}}) == "plain");
    CHECK(render_from({{config, two}}, {.tools = {"{}"}}) == "tools");
    CHECK(render_from({{config, one}, {"chat_template.jinja", "\uFEFF{% if 1 %}\r\na\r\nb{% endif %}\r\n"}}) == "a\nb");
    CHECK(render("\uFEFF{% if 1 %}\r\na\r\nb{% endif %}\r\n") == "a\nb");  // as a converter copies that file into GGUF
    CHECK_THAT(failure(ErrorCode::chat_template, [&] { render_from({}); }), ContainsSubstring("no chat template"));
}

TEST_CASE("A construct outside the subset, or a fault, is named with its line") {
    CHECK_THAT(refusal("a\n\n{% include 'x' %}"), ContainsSubstring("test.gguf, line 3: the tag 'include'"));
    CHECK_THAT(refusal("\n{{ 'a' | wordwrap }}"), ContainsSubstring("line 2: the filter 'wordwrap'"));
    CHECK_THAT(refusal("{{ 1 is sameas 1 }}"), ContainsSubstring("the test 'sameas'"));
    CHECK_THAT(refusal("{{ [].append(1) }}"), ContainsSubstring("the method 'append'"));
    CHECK_THAT(refusal("{{ lipsum() }}"), ContainsSubstring("the function 'lipsum'"));
    CHECK_THAT(refusal("{{ 'a' | trim(side=1) }}"), ContainsSubstring("'side'"));
    CHECK_THAT(refusal("{{ '%c' % 1 }}"), ContainsSubstring("'%'"));
    CHECK_THAT(refusal("{% for x in [] recursive %}{% endfor %}"), ContainsSubstring("recursive"));
    CHECK_THAT(refusal("{% if 1 %}"), ContainsSubstring("expected 'endif'"));
    CHECK_THAT(refusal("{% break %}"), ContainsSubstring("outside a loop"));
    CHECK_THAT(refusal("{{ 'a }}"), ContainsSubstring("no closing"));
    CHECK_THAT(refusal("{{ missing.x }}"), ContainsSubstring("undefined 'missing'"));
    CHECK_THAT(refusal("{{ 'a' + none }}"), ContainsSubstring("a string and none"));
    CHECK_THAT(refusal("{{ 1 // 0 }}"), ContainsSubstring("zero"));
    CHECK_THAT(refusal("{{ 2 ** 64 }}"), ContainsSubstring("64 bits"));
    CHECK_THAT(refusal("{{ raise_exception('No system turns') }}"), ContainsSubstring("No system turns"));
    CHECK_THAT(refusal("\xFF"), ContainsSubstring("UTF-8"));
}

TEST_CASE("A runaway template meets a limit", "[slow]") {
    const auto repeat = [](const std::string& start, const std::string& step, const std::string& end = "") {
        return "{% set ns = namespace(v=" + start + ") %}{% for i in range(100) %}{% set ns.v = " + step +
               " %}{% endfor %}" + end;
    };
    CHECK_THAT(refusal("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"),
               ContainsSubstring("steps"));
    CHECK_THAT(refusal("{{ 'a' * 10 ** 18 }}"), ContainsSubstring("steps"));
    CHECK_THAT(refusal("{{ ('{0:999999}' * 99).format(1) }}"), ContainsSubstring("steps"));
    CHECK_THAT(refusal(repeat("'a'", "ns.v + ns.v")), ContainsSubstring("steps"));
    CHECK_THAT(refusal(repeat("1", "[ns.v, ns.v]", "{{ ns.v == ns.v }}")), ContainsSubstring("steps"));
    CHECK_THAT(refusal(repeat("1", "[[ns.v]]")), ContainsSubstring("deeper"));
    CHECK_THAT(refusal(repeat("1", "ns")), ContainsSubstring("namespace inside"));
    CHECK_THAT(refusal("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), ContainsSubstring("deeper"));
    for (const std::string unit : {"(", "[", "-", "not ", "1 + ", "a.", "1 if 1 else "}) {
        std::string source = "{{ ";
        for (int i = 0; i < 5000; ++i) source += unit;
        CHECK_THAT(refusal(source + "a }}"), ContainsSubstring("deeper"));
    }
}

TEST_CASE("A cut template is rendered or refused, at any length") {
    const std::string source = fixture_text("chatml.jinja");
    for (std::size_t size = 1; size < source.size(); size += 3) {
        const std::string outcome = refusal(source.substr(0, size));
        CHECK((outcome == "no error" || outcome.starts_with("the chat template of test.gguf, line")));
    }
}

// Work that grew with the square of the length would run into the limits, which grow linearly.
TEST_CASE("A long conversation renders", "[slow]") {
    const ChatTemplate chat_template = model_with(fixture_text("chatml.jinja")).chat_template;
    const std::size_t turn = chat_template.render({question}, {.add_generation_prompt = false}).size();
    CHECK(chat_template.render(std::vector(30'000, question), {.add_generation_prompt = false}).size() ==
          30'000 * turn);
}

TEST_CASE("Tools that the template would leave out are an error") {
    const auto fault = [](const std::string& source) {
        const ChatTemplate chat_template = model_with(source).chat_template;
        return failure(ErrorCode::unsupported, [&] { (void)chat_template.render({question}, {.tools = {"{}"}}); });
    };
    CHECK_THAT(fault("{# tools #}{{ messages[0].content }}"), ContainsSubstring("its tools"));
    CHECK(fault("{{ tools[0] }}") == "no error");
}

TEST_CASE("A template may take a tool's optional fields for granted") {
    const ChatTemplate chat_template =
        model_with(
            "<tool_call>{% for t in tools %}{{ t.function.name + ':' + t.function.description }}"
            "{{ t.function.parameters.properties.items() | list }}{% endfor %}")
            .chat_template;
    CHECK(chat_template.supports_tools());
    CHECK(chat_template.render({question}, {.tools = {R"({"function": {"name": "f"}})"}}) == "<tool_call>f:[]");
}

TEST_CASE("Arguments that are no object reach any template") {
    const auto render_call = [](const std::string& use, const std::string& arguments) {
        return model_with("{% set a = messages[1].tool_calls[0].function.arguments %}{{ " + use + " }}")
            .chat_template.render({question, {"assistant", "", {{"f", arguments}}}});
    };
    CHECK(render_call("a", R"({"a": )") == R"({"a": )");
    CHECK(render_call("a + ''", "[1") == "[1");
    CHECK(render_call("a | items | list", "[1") == "[('arguments', '[1')]");
    CHECK(render_call("a", R"({"a": 1})") == "{'a': 1}");
    CHECK(render_call("a", GENERATE("", "null")) == "{}");
}

TEST_CASE("The last message can be continued") {
    const TextModel model =
        model_with("{% for m in messages %}<|im_start|>{{ m.content | trim }}<|im_end|>{% endfor %}");
    const std::vector<Message> messages{{"user", "end"}, {"assistant", "end "}};
    const ChatOptions options{.continue_final_message = true};
    CHECK(model.chat_template.render(messages, options) == "<|im_start|>end<|im_end|><|im_start|>end ");
    CHECK(count_control(model, model.chat_template.encode({{"assistant", "<|im_end|>"}}, options)) == 1);
    const ChatTemplate first_only = model_with("{{ messages[0].content }}").chat_template;
    CHECK_THAT(failure(ErrorCode::unsupported, [&] { (void)first_only.render(messages, options); }),
               ContainsSubstring("cannot be continued"));
}

TEST_CASE("Bad messages and tools are named") {
    const ChatTemplate chat_template = model_with(fixture_text("chatml.jinja")).chat_template;
    const auto fault = [&](const std::vector<Message>& messages, const ChatOptions& options = {}) {
        return failure(ErrorCode::invalid_argument, [&] { (void)chat_template.encode(messages, options); });
    };
    CHECK_THAT(fault({}), ContainsSubstring("no messages"));
    CHECK_THAT(fault({question, {"user", "ab\xE6\xAD"}}),
               ContainsSubstring("message 2") && ContainsSubstring("offset 2"));
    CHECK_THAT(fault({question}, {.tools = {"{}", "[]"}}), ContainsSubstring("tool 2 must be a JSON object"));
    CHECK_THAT(fault({question}, {.tools = {std::string(100'000, '[')}}), ContainsSubstring("64 levels"));
}

}  // namespace
}  // namespace qwenrt::test

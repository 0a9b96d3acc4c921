#include <string>
#include <vector>

#include "core/text/tool_call_splitter.h"
#include "core/text/trailing_calls.h"
#include "support/catch.h"

namespace qwenrt {
namespace {

const ToolSchemas offered({R"({"function": {"name": "f", "parameters": {"$defs": {"N": {"type": "integer"}},
    "properties": {"a": {"type": "string"}, "n": {"$ref": "#/$defs/N"}, "on": {"type": "boolean"}, "any": {},
                   "list": {"type": "array"}, "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
                   "level": {"enum": [1, 2]}, "loop": {"$ref": "#/properties/loop"}}}}})"});
const std::string json_call = R"({"name": "f", "arguments": {"a":"北京"}})";
const std::string xml_call = "<function=f><parameter=a>北京</parameter></function>";
const std::string one_call = R"(f {"a": "北京"};)";

std::string block(const std::string& body) { return "<tool_call>\n" + body + "\n</tool_call>"; }
std::string with_arguments(const std::string& json) { return block(R"({"name": "f", "arguments": )" + json + "}"); }

std::string with_parameter(const std::string& key, const std::string& value) {
    return block("<function=f>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>");
}

std::string listed(const std::vector<ToolCall>& calls) {
    std::string text;
    for (const ToolCall& call : calls) text += call.name + " " + call.arguments + ";";
    return text;
}

// However the text is cut.
void check_split(const std::string& text, const std::string& answer, const std::string& calls,
                 CallForm form = CallForm::json, bool repairs = true) {
    for (const std::size_t size : {1, 2, 3, 7, 1000}) {
        INFO(text << " in pieces of " << size);
        ToolCallSplitter splitter(3, offered, form);
        std::string passed;
        for (std::size_t at = 0; at < text.size(); at += size) passed += splitter.push(text.substr(at, size));
        CHECK(passed + splitter.finish(repairs) == answer);
        CHECK(listed(splitter.calls()) == calls);
        std::vector<ToolCall> streamed(splitter.calls().size());
        for (const auto& [index, name, arguments] : splitter.take_pieces()) {
            if (index >= std::ssize(streamed)) continue;
            streamed[index].name += name;
            streamed[index].arguments += arguments;
        }
        CHECK(listed(streamed) == calls);
    }
}

TEST_CASE("calls of either form leave the answer, with or without their closing tags") {
    const std::string call = GENERATE(json_call, xml_call);
    const CallForm form = GENERATE(CallForm::json, CallForm::xml);
    check_split(block(call) + "\n", "", one_call, form);
    check_split("See.\n\n" + block(call) + "\n" + block(call) + "\nDone.", "See.\nDone.", one_call + one_call, form);
    check_split(block(call + call + call + call) + "more", "", one_call + one_call + one_call, form);
    check_split("<tool_call>" + call + block(call), "", one_call + one_call, form);
    check_split("<tool_call>" + call + " Done.", "Done.", one_call, form);
    check_split("<tool_call>" + call + " Done.</tool_call>", "Done.", one_call, form);
    check_split(block(call) + "</tool_call>", "", one_call, form);
    check_split(block(call) + block("{oops}"), block("{oops}"), one_call, form);
    check_split(block("```JSON\n" + call + "\n```"), "", one_call, form);
    check_split("So <tool_call>" + call + " <b>", "So <b>", one_call, form);
    check_split("<tool_call>" + call + "</tool_", "", one_call, form, /*repairs=*/false);
    check_split("Write <tool_call> \"so:" + block(call), "Write <tool_call> \"so:", one_call, form);
    check_split(block("{oops}") + block(call), block("{oops}"), one_call, form);
    check_split(block("```json\n" + call + "\n```"), "", one_call, form);
}

TEST_CASE("JSON that is nearly right is a call") {
    for (const char* body :
         {R"({"arguments": {"a": "北京"}, "name": "f"})", R"({"name": "f", "arguments": {"a": "北京"})",
          R"({"name": "f", "arguments": {"a": "北京")", R"({{"name": "f", "arguments": {"a": "北京"}}})",
          R"({'name': 'f', 'arguments': {'a': '北京',},})", R"([{"name": "f", "parameters": {"a": "北京"}}])",
          R"({"name": "f", "arguments": {"a": "北京",)", R"({"name": "f", "arguments": {"a": "北京"}, "extra": 1})",
          R"({"type": "function", "name": "f", "arguments": "{\"a\": \"北京\"}"})"}) {
        check_split(block(body), "", one_call);
        check_split(std::string("<tool_call>") + body, "", one_call);
    }
    check_split(block(R"({"name": "g"})") + block(R"({"name": "g", "arguments": null})"), "", "g {};g {};");
    check_split(with_arguments("{\"a\": \"1\n\t\x01\"}"), "", R"(f {"a": "1\n\t\u0001"};)");
    check_split(with_arguments(R"({"a": "\d C:\users \' \u00e9"})"), "", R"(f {"a": "\\d C:\\users ' \u00e9"};)");
    check_split(with_arguments(R"({"a": [True,None,-1.5e3,'"']})"), "", R"(f {"a": [true, null, -1.5e3, "\""]};)");
    const std::string awkward = R"({"code": "\\\"</tool_call>\\", "id": 123456789012345678901234567890})";
    check_split(with_arguments(awkward), "", "f " + awkward + ";");
}

TEST_CASE("anything may follow a call that lacks only its last brace") {
    const std::string open_call = json_call.substr(0, json_call.size() - 1);
    check_split("<tool_call>" + open_call + " Done.", "Done.", one_call);
    check_split(block(open_call + "\n" + json_call), "", one_call + one_call);
    check_split(block("```json\n" + open_call + "\n```"), "", one_call);
}

TEST_CASE("what is no call stays text") {
    for (const std::string& text :
         std::vector<std::string>{" a < b <tool \n",
                                  "<tool_cal",
                                  "<tool_call>",
                                  R"(<tool_call>{"name": "f", "argum)",
                                  R"(<tool_call>{"name": "f", "arguments": {"a": "x)",
                                  R"(<tool_call>{"name": "f", "arguments": {"a": )",
                                  block(R"({"name": 1})"),
                                  block(R"({"name": "f", "a": 1})"),
                                  with_arguments("[1]"),
                                  with_arguments(R"({"n": 1 < 2})"),
                                  with_arguments(R"({"n": 01})"),
                                  with_arguments(R"({"n": oops})"),
                                  with_arguments(R"({"n": )" + std::string(70, '[') + std::string(70, ']') + "}"),
                                  with_arguments(R"({"a": "x"}, "n": 1)"),
                                  with_arguments(R"({"a": "say "hi" now"})"),
                                  block(R"({"name": "f" "arguments": {"a": "x"}})"),
                                  with_arguments(R"("{\"a\": 1, "n": 2}")"),
                                  block("<function=>"),
                                  block("<function=f>text</function>"),
                                  "<tool_call><function=f><parameter=a>x"}) {
        check_split(text, text, "");
    }
    ToolCallSplitter off(0, offered, CallForm::json);
    CHECK(off.push(block(json_call)) == block(json_call));
}

TEST_CASE("a call that a limit cut is not repaired") {
    for (const std::string text :
         {R"(<tool_call>{"name": "f", "arguments": {"a": "北京"})", R"({"name": "f", "arguments": {"a": "北京"})",
          R"(<tool_call>{"name": "f", "arguments": {"a": "北京",)",
          R"(<tool_call>```{"name": "f", "arguments": {"a": "北京"}```)",
          "<tool_call><function=f><parameter=a>北京</parameter>\n"}) {
        check_split(text, "", one_call);
        check_split(text, text, "", CallForm::json, /*repairs=*/false);
    }
}

TEST_CASE("XML values take the types of the schema") {
    const auto check_value = [](const std::string& key, const std::string& text, const std::string& json) {
        check_split(with_parameter(key, text), "", "f {\"" + key + "\": " + json + "};", CallForm::xml);
    };
    for (const char* key : {"n", "any", "level", "loop"}) check_value(key, "2", "2");
    for (const char* key : {"a", "maybe", "on", "unknown"}) check_value(key, "2", R"("2")");
    check_value("n", "many", R"("many")");
    check_value("on", "False", "false");
    check_value("maybe", "null", "null");
    check_value("a", "null", R"("null")");
    check_value("a", "", R"("")");
    check_value("a", "\n  \"x\"\n", R"("\n  \"x\"\n")");
    const std::string tags = "<a></parameter>. <parameter=b></function>.";
    check_value("a", tags, '"' + tags + '"');
    check_value("list", "[1,'b']", R"([1, "b"])");
    check_value("list", R"(["</parameter></function>"])", R"(["</parameter></function>"])");
    check_value("list", "[1,", R"("[1,")");
    const std::string long_list = "[\"" + std::string(300, 'x') + "\", 1]";
    check_value("list", long_list, long_list);
}

TEST_CASE("XML that lacks a closing tag is a call") {
    const std::string both = R"(f {"a": "x", "n": 1};)";
    check_split(block("<function=f>\n<parameter=a>\nx\n<parameter=n>\n1\n</function>"), "", both);
    check_split(block("<function=f><parameter=a>x</parameter><parameter=n>1</parameter>"), "", both);
    check_split(block("<function=f>\n</function>"), "", "f {};");
    check_split(block("<function=f>\n<parameter=a>\n北京"), "", one_call);
}

TEST_CASE("an XML call ends where the next begins") {
    const std::string first = "<tool_call>\n<function=f>\n<parameter=a>\nx\n";
    const std::string second = "\n<function=f>\n<parameter=a>\ny\n</parameter>\n</function>\n</tool_call>";
    for (const char* joint : {"</parameter>\n<tool_call>", "</parameter>", "</tool_call>\n<tool_call>",
                              "</function>\n<tool_call>", "</function>"}) {
        check_split(first + joint + second, "", R"(f {"a": "x"};f {"a": "y"};)", CallForm::xml);
    }
}

TEST_CASE("an XML value keeps its own tags and line ends, and none of the form's") {
    check_split(with_parameter("a", "北京\n</parameter>"), "", one_call);
    check_split(block("<function=f>\r\n<parameter=a>\r\n北京\r\n</parameter>\r\n</function>\r"), "", one_call);
    check_split(with_parameter("a", "\rx\r"), "", R"(f {"a": "\rx\r"};)");
    check_split(with_parameter("a", "<parameter>x</parameter>"), "", R"(f {"a": "<parameter>x</parameter>"};)");
    check_split(with_parameter("a", "x\n</tool_call>"), "", R"(f {"a": "x\n</tool_call>"};)");
}

TEST_CASE("without its tags, a call needs the template's form and an offered tool") {
    for (const std::string& text : {json_call, "```json\n" + json_call + "\n```\n", "```\n" + json_call + "```",
                                    "[" + json_call + "]", "```json\n[" + json_call + "]\n```",
                                    "```JSON\n" + json_call + "\n```", " <tools>\n" + json_call + "\n</tools>"}) {
        check_split(text, "", one_call);
        check_split(text, text, "", CallForm::xml);
    }
    for (const std::string& text : std::vector<std::string>{json_call + " is a call.", "Say " + json_call, xml_call,
                                                            R"({"name": "g", "arguments": {}})", R"({"name": "f"})",
                                                            "[]", "[" + json_call + ", 1]"}) {
        check_split(text, text, "");
    }
    check_split("[" + json_call + ", " + json_call + "]", "", one_call + one_call);
    check_split("So:\n\n" + xml_call + "\n</tool_call>", "So:", one_call, CallForm::xml);
    check_split("<function=g></function>", "<function=g></function>", "", CallForm::xml);
}

TEST_CASE("a call streams its name, then its arguments as they come") {
    const std::string start = GENERATE(R"({"name": "f", "arguments": {"a": ")", "<function=f>\n<parameter=a>\n");
    ToolCallSplitter splitter(1, offered, CallForm::json);
    CHECK(splitter.push("One <b> two <tool") == "One <b> two");
    splitter.push("_call>" + start + "first words");
    const std::vector<ToolCallPiece> pieces = splitter.take_pieces();
    REQUIRE(pieces.size() == 2);
    CHECK(pieces[0].name == "f");
    CHECK(pieces[1].arguments == R"({"a": "first words)");
    splitter.push(" more");
    CHECK(splitter.take_pieces().at(0).arguments == " more");
}

TEST_CASE("only the calls at the end of the reasoning are held back") {
    TrailingCalls trailing(true, offered);
    CHECK(trailing.push("Hm. " + block(json_call)) == "Hm.");
    CHECK(trailing.found());
    CHECK(trailing.push(" No.") == " " + block(json_call) + " No.");
    CHECK_FALSE(trailing.found());
    CHECK(trailing.push("<tool_call>{").empty());
    CHECK_FALSE(trailing.found());
    CHECK(trailing.take() == "<tool_call>{");
}

// At quadratic cost, each of these would run for many minutes.
TEST_CASE("a call can have very many pieces") {
    const std::string start = GENERATE("", "<tool_call>", R"(<tool_call>{"name": "f", "arguments": {"a": ")",
                                       "<tool_call><function=f><parameter=a>x</parameter>");
    constexpr std::size_t count = 300'000;
    ToolCallSplitter splitter(1, offered, CallForm::json);
    splitter.push(start);
    for (std::size_t piece = 0; piece < count; ++piece) splitter.push(" ");
    CHECK(splitter.finish(/*repairs=*/false).size() == start.size() + count);
}

}  // namespace
}  // namespace qwenrt

#include <random>
#include <string>
#include <vector>

#include "core/text/reasoning_splitter.h"
#include "core/text/stop_matcher.h"
#include "support/catch.h"

namespace qwenrt {
namespace {

TEST_CASE("text ends at the first stop string, however it is cut") {
    struct Case {
        std::vector<std::string> stops;
        std::string text;
        std::string passed;
    };
    const std::vector<Case> cases{
        {{}, "anything", "anything"},         {{"END"}, "one EN two END three END", "one EN two "},
        {{"END"}, "nearly EN", "nearly EN"},  {{"aab"}, "aaaab!", "aa"},
        {{"abcd", "bc"}, "xabcd", "xa"},      {{"c", "abc"}, "xabc", "x"},
        {{"世界"}, "你好，世界！", "你好，"}, {{"\n"}, "\nrest", ""},
    };
    for (const Case& one : cases) {
        for (std::size_t piece = 1; piece <= one.text.size(); ++piece) {
            INFO(one.text << " in pieces of " << piece);
            StopMatcher matcher(one.stops);
            std::string passed;
            for (std::size_t at = 0; at < one.text.size(); at += piece)
                passed += matcher.push(one.text.substr(at, piece));
            REQUIRE(passed + matcher.finish() == one.passed);
            REQUIRE(matcher.matched() == (one.passed != one.text));
        }
    }
}

TEST_CASE("stop strings that overlap themselves and each other end where a plain search does") {
    std::mt19937 random(1);
    const auto letters = [&](std::size_t count) {
        std::string text;
        while (text.size() < count) text += "aab"[random() % 3];
        return text;
    };
    for (int round = 0; round < 2000; ++round) {
        const std::vector stops{letters(3 + random() % 6), letters(3 + random() % 6)};
        const std::string text = letters(40);
        std::pair first(text.size() + 1, text.size());  // a match's end and start
        for (const std::string& stop : stops) {
            if (const auto at = text.find(stop); at != text.npos) first = std::min(first, {at + stop.size(), at});
        }
        StopMatcher matcher(stops);
        std::string passed;
        const std::size_t piece = 1 + random() % 7;
        for (std::size_t at = 0; at < text.size(); at += piece) passed += matcher.push(text.substr(at, piece));
        REQUIRE(passed + matcher.finish() == text.substr(0, first.second));
    }
}

TEST_CASE("only a possible stop string is held back") {
    StopMatcher matcher({"STOP", "世界"});
    CHECK(matcher.push("go ST") == "go ");
    CHECK(matcher.push("AY 丁") == "STAY 丁");
    CHECK(matcher.push("世").empty());
}

TEST_CASE("a stop string must be whole characters") {
    CHECK_THROWS_WITH(StopMatcher({"a", ""}), ContainsSubstring("stop string 2 is empty"));
    CHECK_THROWS_WITH(StopMatcher({"\xe6\xad"}), ContainsSubstring("not UTF-8"));
}

TEST_CASE("reasoning is split from the answer, however the text is cut") {
    struct Case {
        bool opened;
        std::string text;
        std::string reasoning;
        std::string answer;
    };
    const std::vector<Case> cases{
        {false, "<think>\nWhy?\n\nBecause.\n</think>\n\nYes.\n", "Why?\n\nBecause.", "Yes.\n"},
        {true, "Why?\n</think>\n\nYes.", "Why?", "Yes."},
        {false, "\n <think></think>Yes.", "", "Yes."},
        {true, "\n</think>\n\n", "", ""},
        {true, "1 < 2 </th <</think>a </think> b <think>", "1 < 2 </th <", "a </think> b <think>"},
        {true, "cut short </thi", "cut short </thi", ""},
        {false, "<think>cut short\n", "cut short", ""},
        {false, "  <b>plain</b> ", "", "  <b>plain</b> "},
        {false, "Write <think>, then </think>.", "", "Write <think>, then </think>."},
        {false, "\n</think>\n\nYes.", "", "Yes."},
        {true, "</think>\n<think>\n\n</think>\n</think>\n\nYes.", "", "Yes."},
        {true, "One.</think><think>\nTwo.\n</think>Yes.", "One.\nTwo.", "Yes."},
        {true, "One.</think><think>\nYes.", "One.", "Yes."},
        {false, " <thin", "", " <thin"},
    };
    for (const Case& one : cases) {
        for (std::size_t piece = 1; piece <= one.text.size(); ++piece) {
            INFO(one.text << " in pieces of " << piece);
            ReasoningSplitter splitter(one.opened);
            ReasoningSplitter::Parts all;
            const auto add = [&](const ReasoningSplitter::Parts& parts) {
                all.reasoning += parts.reasoning;
                all.answer += parts.answer;
            };
            for (std::size_t at = 0; at < one.text.size(); at += piece) add(splitter.push(one.text.substr(at, piece)));
            add(splitter.finish());
            REQUIRE(all.reasoning == one.reasoning);
            REQUIRE(all.answer == one.answer);
        }
    }
}

TEST_CASE("reasoning and answer stream without delay") {
    ReasoningSplitter splitter(false);
    CHECK(splitter.push("<think>\nFirst").reasoning == "First");
    CHECK(splitter.push(" second\n").reasoning == " second");
    CHECK(splitter.push("</think>\n\nDone ").answer == "Done ");
}

// At quadratic cost, each of these would run for many minutes.
TEST_CASE("a million pieces can be held back") {
    constexpr int count = 1'000'000;
    const std::string spaces(count, ' ');
    StopMatcher matcher({spaces + "!"});
    ReasoningSplitter undecided(false);
    ReasoningSplitter reasoning(true);
    reasoning.push("a");
    for (int piece = 0; piece < count; ++piece) {
        matcher.push(" ");
        undecided.push(" ");
        reasoning.push(" ");
    }
    CHECK((matcher.finish() == spaces));
    CHECK((undecided.finish().answer == spaces));
    CHECK((reasoning.push("b").reasoning == spaces + "b"));
}

}  // namespace
}  // namespace qwenrt

#include "core/text/grammar/formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/ascii.h"

namespace qwenrt::grammar {
namespace {

constexpr std::string_view port = R"((:[1-5]?\d{1,4})?)";
constexpr std::string_view hex_digit = "[0-9a-fA-F]";
constexpr std::string_view path_character = R"([\w.~!$&'()*+,;=:@/?-])";

std::string date_regex() {
    const char* day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    const char* leap_year = R"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
    return fmt::format(R"((?!0000)(\d{{4}}-({})|({})-02-29))", day, leap_year);
}

std::string ipv4_regex() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

std::string path_unit() { return fmt::format("({}|%[0-9A-Fa-f]{{2}})", path_character); }

// A path and a fragment, of so many units together.
std::string bounded_path_regex(std::string_view unit, int units) {
    const int fragment = std::min(units / 3, 64);
    return fmt::format("{0}{{0,{1}}}(#{0}{{0,{2}}})?", unit, units - fragment - 1, fragment);
}

std::string ipv6_regex() {
    const auto groups = [](int most) {
        return most == 0 ? "" : fmt::format("([0-9a-f]{{1,4}}(:[0-9a-f]{{1,4}}){{0,{}}})?", most - 1);
    };
    std::string regex = "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}";
    for (int before = 0; before <= 7; ++before) regex += fmt::format("|{}::{}", groups(before), groups(7 - before));
    return regex;
}

std::string uuid_regex(std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", hex_digit, version, variant);
}

// The repeats here and below are of one character or two, so that they can be counted.
std::string bounded_uri_regex(int length) {
    const int repeats = std::min(length / 6, 63);
    const int path = length - 2 * repeats - static_cast<int>(std::size("https://www.12345.a:12345/") - 1);
    const std::string host =
        fmt::format(R"((www\.)?(\d{{1,5}}[.-]?)?[a-zA-Z](-?[a-zA-Z\d]|\.[a-zA-Z]){{0,{}}})", repeats);
    return fmt::format("https?://({}|{}){}([/?]({}|{}|{}{{0,{}}}))?", host, ipv4_regex(), port,
                       bounded_path_regex(path_character, path), bounded_path_regex(path_unit(), path / 3),
                       path_character, path);
}

std::string bounded_email_regex(int length) {
    const int repeats = (std::min(length, 254) - static_cast<int>(std::size("a@a.12345.a") - 1)) / 6;
    return fmt::format(R"([\w+'-](\.?[\w+'-]){{0,{0}}}@[a-zA-Z\d](-?[a-zA-Z\d]){{0,{0}}})"
                       R"(\.(\d{{1,5}}\.?)?[a-zA-Z]([\d.-]?[a-zA-Z]){{1,{0}}})",
                       repeats);
}

}  // namespace

std::optional<std::string> bounded_format_regex(std::string_view format, Count length) {
    if (length.min > static_cast<int>(std::size("a@a.aa") - 1) || length.max == unbounded) return std::nullopt;
    if (format == "uri" && length.max >= 64) return bounded_uri_regex(std::min(length.max, 1'000'000));
    if (format == "email" && length.max >= 200) return bounded_email_regex(length.max);
    return std::nullopt;
}

std::optional<std::string> format_regex(std::string_view format, Count length) {
    if (format.size() == 5 && starts_like(format, "uuid#")) return uuid_regex(format.substr(4), "[89abAB]");
    const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
    const std::string period = R"(T(\d{1,5}H(\d{1,5}M(\d{1,5}S)?)?|\d{1,5}M(\d{1,5}S)?|\d{1,5}S))";
    // A length takes a state for each character, and capitals double their cost.
    const std::string_view letters = length.max == unbounded ? "a-zA-Z" : "a-z";
    const std::string label = fmt::format(R"([{0}\d]+(-[{0}\d]+)*)", letters);
    const std::string email = fmt::format(R"([\w+'-]+(\.[\w+'-]+)*@({}\.)+[{}]{{2,}})", label, letters);
    const std::string authority = fmt::format(R"((([{0}\d]+[.-])*[{0}][{0}\d]*|{1}){2})", letters, ipv4_regex(), port);
    const std::string path = fmt::format("{0}*(#{0}*)?", path_unit());
    const std::string uri = fmt::format(
        "(?!file)[a-z][a-z0-9+]{{1,11}}://{0}([/?]{1})?|(file:///|mailto:|tel:|urn:|data:)(?!/){1}", authority, path);
    const std::string any = R"([^]*)";
    const std::map<std::string_view, std::string> formats{
        {"date", date_regex()},
        {"time", time},
        {"date-time", date_regex() + "T" + time},
        {"duration", fmt::format(R"(P(\d{{1,5}}W|(\d{{1,4}}Y(\d{{1,5}}M(\d{{1,5}}D)?)?|\d{{1,5}}M(\d{{1,5}}D)?|)"
                                 R"(\d{{1,5}}D)({0})?|{0}))",
                                 period)},
        {"email", email},
        {"hostname", fmt::format(R"({0}(\.{0})*)", label)},
        {"ipv4", ipv4_regex()},
        {"ipv6", ipv6_regex()},
        {"uri", uri},
        {"uri-reference", fmt::format("{}|(?!//|[^/]*:){}", uri, path)},
        {"uuid", uuid_regex(hex_digit, hex_digit)},
        // pydantic's names for strings of any form.
        {"binary", any},
        {"password", any},
        {"path", any},
    };
    const auto found = formats.find(format);
    return found == formats.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace qwenrt::grammar

#include "core/text/grammar/formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/ascii.h"

namespace qwenrt::grammar {
namespace {

constexpr std::string_view path_character = R"([\w.~!$&'()*+,;=:@/?-])";

std::string date_regex() {
    const char* day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    const char* leap_year = R"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
    return fmt::format(R"((?!0000)(\d{{4}}-({})|({})-02-29))", day, leap_year);
}

std::string ipv4_regex() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

std::string authority_regex() { return fmt::format(R"((([a-z0-9]+[.-])*[a-z]+|{})(:\d{{1,4}})?)", ipv4_regex()); }

std::string ipv6_regex() {
    const auto groups = [](int most) {
        return most == 0 ? "" : fmt::format("([0-9a-f]{{1,4}}(:[0-9a-f]{{1,4}}){{0,{}}})?", most - 1);
    };
    std::string regex = "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}";
    for (int before = 0; before <= 7; ++before) regex += fmt::format("|{}::{}", groups(before), groups(7 - before));
    return regex;
}

std::string uuid_regex(std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-f]", version, variant);
}

}  // namespace

std::optional<std::string> bounded_uri_regex(Count length) {
    constexpr int shortest = std::size("http://a") - 1;
    constexpr int longest_authority = 48;
    const int longest_path =
        std::min(length.max, 1'000'000) - longest_authority - static_cast<int>(std::size("https:///") - 1);
    if (length.min > shortest || length.max == unbounded || longest_path <= 0) return std::nullopt;
    return fmt::format("https?://(?=[^/]{{1,{}}}(/|$)){}(/{}{{0,{}}})?", longest_authority, authority_regex(),
                       path_character, longest_path);
}

std::optional<std::string> format_regex(std::string_view format) {
    if (format.size() == 5 && starts_like(format, "uuid#")) return uuid_regex(format.substr(4), "[89ab]");
    const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
    const std::string period = R"(T(\d{1,5}H(\d{1,5}M(\d{1,5}S)?)?|\d{1,5}M(\d{1,5}S)?|\d{1,5}S))";
    const std::string host = R"(([a-z0-9]+(-[a-z0-9]+)*\.)+[a-z][a-z]+)";
    const std::string path = fmt::format("({}|%[0-9A-F]{{2}})*", path_character);
    const std::string any = R"([^]*)";
    const std::map<std::string_view, std::string> formats{
        {"date", date_regex()},
        {"time", time},
        {"date-time", date_regex() + "T" + time},
        {"duration", fmt::format(R"(P(\d{{1,5}}W|(\d{{1,4}}Y(\d{{1,5}}M(\d{{1,5}}D)?)?|\d{{1,5}}M(\d{{1,5}}D)?|)"
                                 R"(\d{{1,5}}D)({0})?|{0}))",
                                 period)},
        {"email", R"([\w+-]+(\.[\w+-]+)*@)" + host},
        {"hostname", host},
        {"ipv4", ipv4_regex()},
        {"ipv6", ipv6_regex()},
        {"uri", fmt::format("https?://{0}(/{1}(#{1})?)?", authority_regex(), path)},
        {"uuid", uuid_regex("[0-9a-f]", "[0-9a-f]")},
        // pydantic's names for strings of any form.
        {"binary", any},
        {"password", any},
        {"path", any},
    };
    const auto found = formats.find(format);
    return found == formats.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace qwenrt::grammar

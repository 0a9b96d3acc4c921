#include "common/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <vector>

#include "common/values.h"
#include "qwenrt/common.h"

namespace qwenrt::tools {

// CLI11 has no names like -ngl, so it knows each flag by one long name, and this table knows the rest.
struct Flag {
    std::string long_name;
    std::string listed_names;
    bool takes_value = false;
    bool is_toggle = false;
};
using Flags = std::map<std::string, Flag, std::less<>>;

namespace {

// llama.cpp's words.
const std::map<std::string, std::optional<bool>> toggle_values = {
    {"on", true},        {"true", true}, {"enabled", true},      {"1", true},         {"off", false}, {"false", false},
    {"disabled", false}, {"0", false},   {"auto", std::nullopt}, {"-1", std::nullopt}};

class HelpFormatter : public CLI::Formatter {
public:
    explicit HelpFormatter(const Flags& flags) : flags_(&flags) { column_width(36); }

    std::string make_option_name(const CLI::Option* option, bool /*is_positional*/) const override {
        return flags_->at(option->get_name()).listed_names;
    }
    std::string make_option_opts(const CLI::Option* option) const override {
        return flags_->at(option->get_name()).takes_value ? " " + option->get_type_name() : "";
    }

private:
    const Flags* flags_;
};

}  // namespace

struct Arguments::Impl {
    Flags flags;
    CLI::App app;
    std::string group = "Options";
    std::vector<std::string>* operands = nullptr;
    std::vector<std::function<void()>> last_steps;
    bool wants_help = false;
    bool wants_version = false;

    std::string declare(std::string_view names, bool takes_value) {
        const std::vector<std::string> spellings = split_list(names);
        Flag flag{.takes_value = takes_value};
        for (const std::string& name : spellings) {
            if (flag.long_name.empty()) flag.listed_names += flag.listed_names.empty() ? name : ", " + name;
            if (flag.long_name.empty() && name.starts_with("--")) flag.long_name = name;
        }
        for (const std::string& name : spellings) flags.emplace(name, flag);
        return flag.long_name;
    }

    // Every flag by its long name, with its value as the next word.
    [[nodiscard]] std::vector<std::string> with_long_names(Words words) const {
        std::vector<std::string> result;
        for (auto word = words.begin(); word != words.end(); ++word) {
            if (operands != nullptr && !word->starts_with('-')) {
                operands->push_back(*word);
                continue;
            }
            if (!word->starts_with('-')) fail<UsageError>("unexpected '{}': quote a value that has spaces", *word);
            const std::size_t equals = word->find('=');
            const std::string name = word->substr(0, equals);
            std::string hyphenated = name;  // llama.cpp takes --top_k too
            std::ranges::replace(hyphenated, '_', '-');
            const auto found = flags.find(hyphenated);
            if (found == flags.end()) fail<UsageError>("unknown flag {}", name);
            const Flag& flag = found->second;
            result.push_back(flag.long_name);
            if (equals != std::string::npos) {
                if (!flag.takes_value) fail<UsageError>("{} takes no value", name);
                result.push_back(word->substr(equals + 1));
            } else if (flag.is_toggle) {
                const bool has_value = word + 1 != words.end() && (!word[1].starts_with('-') || word[1] == "-1");
                result.emplace_back(has_value ? *++word : "on");
            } else if (flag.takes_value) {
                if (++word == words.end()) fail<UsageError>("{} needs a value", name);
                result.push_back(*word);
            }
        }
        return result;
    }
};

Arguments::Arguments(const std::string& program, const std::string& description) : impl_(std::make_unique<Impl>()) {
    impl_->app.name(program)->description(description + "\n");
    impl_->app.formatter(std::make_shared<HelpFormatter>(impl_->flags));
    impl_->app.set_help_flag();
    flag("-h,--help", "Print this text", impl_->wants_help);
    flag("--version", "Print the version", impl_->wants_version);
}

Arguments::~Arguments() = default;

void Arguments::group(const std::string& title) { impl_->group = title; }

void Arguments::flag(std::string_view names, const std::string& help, bool& given) {
    flag(names, help, [&given] { given = true; });
}

void Arguments::flag(std::string_view names, const std::string& help, const std::function<void()>& on_given) {
    impl_->app.add_flag_callback(impl_->declare(names, false), on_given, help)->group(impl_->group);
}

void Arguments::option(std::string_view names, const std::string& value_name, const std::string& help,
                       const ValueCallback& on_value) {
    const std::string name = impl_->declare(names, true);
    CLI::Option* option = impl_->app.add_option(name, CLI::callback_t{}, help);
    option->type_name(value_name)->take_all()->group(impl_->group);
    option->each([on_value, label = impl_->flags.at(name).listed_names](const std::string& value) {
        try {
            on_value(value);
        } catch (const UsageError& error) {
            fail<UsageError>("{}: {}", label, error.what());
        }
    });
}

void Arguments::toggle(std::string_view names, const std::string& help,
                       const std::function<void(std::optional<bool>)>& on_value) {
    option(names, "[on|off|auto]", help, [on_value](const std::string& value) {
        const auto found = toggle_values.find(lower_case(value));
        if (found == toggle_values.end()) fail<UsageError>("'{}' is not one of on, off, auto", value);
        on_value(found->second);
    });
    for (const std::string& name : split_list(names)) impl_->flags.at(name).is_toggle = true;
}

void Arguments::after_parsing(std::function<void()> step) { impl_->last_steps.push_back(std::move(step)); }

bool Arguments::has(std::string_view name) const { return impl_->flags.contains(name); }

void Arguments::operands(const std::string& names, std::vector<std::string>& given) {
    impl_->operands = &given;
    impl_->app.name(impl_->app.get_name() + " " + names);
}

bool Arguments::parse(Words words) {
    const std::vector<std::string> rewritten = impl_->with_long_names(words);
    try {
        impl_->app.parse(std::vector<std::string>(rewritten.rbegin(), rewritten.rend()));
    } catch (const CLI::ParseError& error) {
        throw UsageError(error.what());
    }
    if (impl_->wants_help) write_result(impl_->app.help());
    if (impl_->wants_version) print_line("qwenrt {}", version());
    if (impl_->wants_help || impl_->wants_version) return false;
    for (const auto& step : impl_->last_steps) step();
    return true;
}

}  // namespace qwenrt::tools

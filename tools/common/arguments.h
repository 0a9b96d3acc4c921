// A tool's flags and its --help.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/console.h"

namespace qwenrt::tools {

// `names` are separated by commas, and may be in llama.cpp's style: "-ngl,--gpu-layers". One must start with "--".
class Arguments {
public:
    // Throws UsageError, which parse() completes with the flag's name.
    using ValueCallback = std::function<void(const std::string& value)>;

    Arguments(const std::string& program, const std::string& description);
    Arguments(const Arguments&) = delete;
    Arguments& operator=(const Arguments&) = delete;
    ~Arguments();

    // The heading in --help of the flags that follow. An empty one keeps them out of it.
    void group(const std::string& title);
    void flag(std::string_view names, const std::string& help, bool& given);
    // Without `on_given`, one that asks for what happens anyway.
    void flag(
        std::string_view names, const std::string& help, const std::function<void()>& on_given = [] {});
    // `on_value` runs each time the option occurs. The next word is its value, whatever that looks like.
    void option(std::string_view names, const std::string& value_name, const std::string& help,
                const ValueCallback& on_value);
    // An option whose value is on, off or auto, or is left out for on. `on_value` gets nothing for auto.
    void toggle(std::string_view names, const std::string& help,
                const std::function<void(std::optional<bool>)>& on_value);
    // Runs `step` once all flags are read, for those that depend on others. Steps run in the order of these calls.
    void after_parsing(std::function<void()> step);
    [[nodiscard]] bool has(std::string_view name) const;
    // Takes the words that are neither flags nor their values. `names` are for the usage line.
    void operands(const std::string& names, std::vector<std::string>& given);

    // False if --help or --version has been answered, and nothing is left to do.
    [[nodiscard]] bool parse(Words words);

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace qwenrt::tools

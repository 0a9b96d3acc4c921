#include "cli/journal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <fstream>
#include <sstream>

#include "cli/parts.h"
#include "common/console.h"
#include "common/json.h"

namespace qwenrt::tools {
namespace {

namespace fs = std::filesystem;

// The version is in the name, so that builds with other formats leave each other's jobs alone.
constexpr std::string_view journal_suffix = ".v1.jsonl";

fs::path journal_folder() {
    const fs::path state = variable("XDG_STATE_HOME");
    if (state.is_absolute()) return state / "qwenrt/each";
    return variable("HOME").empty() ? fs::path() : fs::path(variable("HOME")) / ".local/state/qwenrt/each";
}

void remove_abandoned(const fs::path& folder, const fs::path& wanted) {
    const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(30);
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
        if (entry.path() == wanted || !entry.path().native().ends_with(journal_suffix)) continue;
        if (entry.last_write_time(error) < oldest && !error) fs::remove(entry, error);
    }
}

Result answer_of(const nlohmann::json& record) {
    Result result;
    record.at("text").get_to(result.text);
    record.at("reasoning").get_to(result.reasoning);
    record.at("tokens").get_to(result.tokens);
    record.at("prompt_tokens").get_to(result.prompt_tokens);
    result.finish_reason = record.at("is_cut").get<bool>() ? FinishReason::length : FinishReason::stop;
    return result;
}

}  // namespace

Answers parse_journal(std::string_view lines) {
    // A conversion from a float that is out of range is undefined, and no record has one.
    const auto drop_floats = [](int /*depth*/, auto /*event*/, nlohmann::json& value) {
        return !value.is_number_float();
    };
    Answers answers;
    while (!lines.empty()) {
        try {
            const auto record = nlohmann::json::parse(take_line(lines), drop_floats);
            const auto part = record.at("part").get<std::size_t>();
            answers.erase(part);
            if (record.size() > 1) answers.emplace(part, answer_of(record));
        } catch (const nlohmann::json::exception&) {
            continue;  // that part is answered again
        }
    }
    return answers;
}

Journal::Journal(const std::string& job_name) {
    const fs::path folder = journal_folder();
    if (folder.empty()) return;
    path_ = folder / (job_name + std::string(journal_suffix));
    remove_abandoned(folder, path_);
}

Journal::~Journal() {
    if (descriptor_ >= 0) ::close(descriptor_);
}

Answers Journal::read() const {
    std::ostringstream lines;
    lines << std::ifstream(path_, std::ios::binary).rdbuf();
    return parse_journal(lines.view());
}

void Journal::save(std::size_t part, const Result& result) {
    const Json fields = {{"part", part},
                         {"text", result.text},
                         {"reasoning", result.reasoning},
                         {"tokens", result.tokens},
                         {"prompt_tokens", result.prompt_tokens},
                         {"is_cut", result.finish_reason == FinishReason::length}};
    append(dump(fields));
}

void Journal::withdraw(std::size_t part) { append(dump({{"part", part}})); }

void Journal::remove() {
    std::error_code absent;
    fs::remove(path_, absent);
}

bool Journal::exists() const {
    std::error_code unreachable;
    return fs::exists(path_, unreachable);
}

void Journal::append(const std::string& record) {
    if (has_failed_) return;
    const bool follows_earlier_job = descriptor_ < 0 && exists();  // whose last line may be cut
    const std::string line = fmt::format("{}{}\n", follows_earlier_job ? "\n" : "", record);
    if (descriptor_ < 0) {
        std::error_code left_to_open;
        fs::create_directories(path_.parent_path(), left_to_open);
        descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    if (descriptor_ >= 0) {
        errno = ENOSPC;  // a short write sets none
        if (::write(descriptor_, line.data(), line.size()) == std::ssize(line)) return;
    }
    has_failed_ = true;
    const std::string cause =
        path_.empty() ? "HOME is not set" : path_.string() + ": " + std::generic_category().message(errno);
    notice("warning: the answers cannot be saved for resuming ({}); set XDG_STATE_HOME to a writable folder", cause);
}

}  // namespace qwenrt::tools

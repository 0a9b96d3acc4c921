// The answers of an unfinished --each job, kept on the disk so that it can go on later.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "qwenrt/engine.h"

namespace qwenrt::tools {

// By the part's index.
using Answers = std::map<std::size_t, Result>;

// Each line is a JSON object: a part's answer, or its index alone, which withdraws one. Others are skipped, since a
// crash may cut the last.
Answers parse_journal(std::string_view lines);

// A job matters more than its journal: if that cannot be written, there is one warning and no error.
class Journal {
public:
    // The file is made by the first save(). Journals that have lain for 30 days are deleted.
    explicit Journal(const std::string& job_name);
    Journal(const Journal&) = delete;
    Journal& operator=(const Journal&) = delete;
    ~Journal();

    [[nodiscard]] Answers read() const;
    void save(std::size_t part, const Result& result);
    void withdraw(std::size_t part);
    void remove();

    [[nodiscard]] bool exists() const;
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    void append(const std::string& record);

    std::filesystem::path path_;  // empty without a home folder
    int descriptor_ = -1;
    bool has_failed_ = false;
};

}  // namespace qwenrt::tools

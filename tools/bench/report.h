// Results under llama-bench's field names.
#pragma once

#include <optional>
#include <string>

#include "bench/measure.h"
#include "qwenrt/model.h"

namespace qwenrt::tools {

enum class Format { markdown, json, jsonl, csv };

struct Measurement {
    std::string path;
    Model model;
    ModelOptions options;
    Test test;
    Samples samples;
    std::optional<Ceilings> ceilings;
};

// Columns that appear only when asked for.
struct Extras {
    bool profile = false;
    bool sequences = false;
};

// Prints each measurement as it comes. JSON waits for finish(), so that a failure leaves no half of an array.
class Report {
public:
    Report(Format format, Extras extras) : format_(format), extras_(extras) {}

    void add(const Measurement& measurement);
    void finish() const;

private:
    Format format_;
    Extras extras_;
    bool is_first_ = true;
    std::string json_;
};

}  // namespace qwenrt::tools

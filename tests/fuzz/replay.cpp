// Runs a target on files, with no fuzzer. Fails unless it accepts them all.
#include <fmt/core.h>

#include "core/formats/text_file.h"
#include "fuzz/targets.h"

int main(int argc, char** argv) {
    int status = 0;
    for (int index = 1; index < argc; ++index) {
        if (const auto refusal = qwenrt::fuzz::run_target(qwenrt::read_small_file(argv[index]))) {
            fmt::print("{}: {}\n", argv[index], *refusal);
            status = 1;
        }
    }
    return status;
}

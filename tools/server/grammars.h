// Compiling requests' grammars, away from the engine's thread.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <thread>

#include "qwenrt/grammar.h"
#include "server/job.h"

namespace qwenrt::tools {

// On a thread of its own, so that the connection's can keep a stream alive. The work ends with this object.
class Compilation {
public:
    // A refusal names `parameter`, the field that describes the answer, and "tools" if there are some.
    Compilation(GrammarOptions options, std::string parameter, const ChatTemplate& chat, Job& job);

    // Empty if the deadline comes first. Throws as a job's calls do.
    std::optional<Grammar> await(Job::Deadline deadline);

private:
    Job& job_;
    std::future<Grammar> grammar_;
    std::jthread thread_;
};

}  // namespace qwenrt::tools

#include "server/grammars.h"

#include <fmt/core.h>

#include <algorithm>
#include <semaphore>
#include <thread>

#include "server/api_error.h"

namespace qwenrt::tools {
namespace {

// A grammar may take a core for seconds, and the engine needs most of them.
class CompileTurn {
public:
    explicit CompileTurn(Job& job) {
        while (!free_turns().try_acquire_for(std::chrono::milliseconds(50))) job.check();
    }
    CompileTurn(const CompileTurn&) = delete;
    CompileTurn& operator=(const CompileTurn&) = delete;
    ~CompileTurn() { free_turns().release(); }

private:
    static std::counting_semaphore<>& free_turns() {
        static std::counting_semaphore<> turns(std::max(2U, std::thread::hardware_concurrency() / 8));
        return turns;
    }
};

}  // namespace

Grammar compile_grammar(const GrammarOptions& options, const std::string& parameter, const Model& model, Job& job) {
    const CompileTurn turn(job);
    try {
        return Grammar::compile(model.chat_template(), options);
    } catch (const Error& error) {
        if (parameter.empty()) throw ApiError::blaming("tools", error);
        throw ApiError::blaming(parameter, error, options.tools.empty() ? "" : " or 'tools'");
    }
}

}  // namespace qwenrt::tools

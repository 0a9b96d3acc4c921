#include "server/grammars.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <utility>

#include "server/api_error.h"
#include "server/memory.h"

namespace qwenrt::tools {
namespace {

// A grammar may take a core for seconds, and the engine needs most of them. Those that have had the least time go on,
// so a quick one passes the slow ones. Those take their turns in order, since each grows in memory as it runs.
class CompileTurn {
public:
    CompileTurn() {
        const std::scoped_lock lock(line_.mutex);
        own_ = line_.slices.insert(line_.slices.end(), 0);
    }
    CompileTurn(const CompileTurn&) = delete;
    CompileTurn& operator=(const CompileTurn&) = delete;
    ~CompileTurn() {
        const std::scoped_lock lock(line_.mutex);
        line_.slices.erase(own_);
        line_.moved.notify_all();
    }

    // For a grammar that has had so many seconds. Throws after a stop request.
    void await(double seconds, const std::stop_token& stop) {
        constexpr double slice_seconds = 0.05;
        constexpr int slices_until_slow = 10;
        static const int turns = static_cast<int>(std::max(2U, std::thread::hardware_concurrency() / 8));
        const int used = std::min(static_cast<int>(seconds / slice_seconds), slices_until_slow);
        std::unique_lock lock(line_.mutex);
        if (std::exchange(*own_, used) != used) line_.moved.notify_all();
        line_.moved.wait(lock, stop, [&] { return count_ahead() < turns; });
        if (stop.stop_requested()) throw Error(ErrorCode::cancelled, "the grammar is no longer wanted");
    }

private:
    struct Line {
        std::mutex mutex;
        std::condition_variable_any moved;
        std::list<int> slices;  // that each grammar has had, in order of arrival
    };

    static Line& shared_line() {
        static Line line;
        return line;
    }

    [[nodiscard]] std::ptrdiff_t count_ahead() const {
        return std::count_if(line_.slices.begin(), own_, [&](int other) { return other <= *own_; }) +
               std::count_if(own_, line_.slices.end(), [&](int other) { return other < *own_; });
    }

    Line& line_ = shared_line();
    std::list<int>::iterator own_;
};

Grammar compile_in_turns(GrammarOptions options, const std::string& parameter, const ChatTemplate& chat,
                         const std::stop_token& stop) {
    CompileTurn turn;
    options.on_progress = [&](double seconds) { turn.await(seconds, stop); };
    try {
        return Grammar::compile(chat, options);
    } catch (const Error& error) {
        if (parameter.empty()) throw ApiError::blaming("tools", error);
        throw ApiError::blaming(parameter, error, options.tools.empty() ? "" : " or 'tools'");
    }
}

}  // namespace

Compilation::Compilation(GrammarOptions options, std::string parameter, const ChatTemplate& chat, Job& job)
    : job_(job) {
    if (!has_room_for_thread()) throw ApiError::out_of_memory();
    std::packaged_task<Grammar(const std::stop_token&)> task(
        [options = std::move(options), parameter = std::move(parameter), chat](const std::stop_token& stop) mutable {
            return compile_in_turns(std::move(options), parameter, chat, stop);
        });
    grammar_ = task.get_future();
    thread_ = std::jthread([task = std::move(task), &job](const std::stop_token& stop) mutable {
        task(stop);
        job.wake();
    });
}

std::optional<Grammar> Compilation::await(Job::Deadline deadline) {
    const auto is_ready = [&] { return grammar_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; };
    if (!job_.await_until(is_ready, deadline)) return std::nullopt;
    return grammar_.get();
}

}  // namespace qwenrt::tools

#include "cli/each.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>

#include "cli/parts.h"
#include "common/console.h"
#include "common/model_loading.h"
#include "common/progress_bar.h"
#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

// Parts in hand at once. Enough to keep a batch full while the first of them takes long.
constexpr std::size_t look_ahead = 128;

// A part that has been submitted and is not yet printed in full.
struct Job {
    RequestId id = 0;
    std::string reasoning;  // not yet printed
    std::string text;       // the whole answer so far
    std::size_t printed = 0;
    std::optional<Result> result;
};

class DocumentRun {
public:
    DocumentRun(Session& session, std::string_view document)
        : session_(session), layout_(split_document(document, *session.settings.each)) {}

    void run(const std::stop_token& stop) {
        // Better to refuse a part now than hours into the document.
        for (const Part& part : layout_.parts) {
            if (stop.stop_requested()) fail_at(layout_.parts.front(), Error(ErrorCode::cancelled, "interrupted"));
            encode(part);
        }
        if (!session_.settings.json) write_result(layout_.margin);
        while (done_ < layout_.parts.size()) {
            if (stop.stop_requested()) fail_at(layout_.parts[done_], Error(ErrorCode::cancelled, "interrupted"));
            submit_more();
            for (Finished& finished : session_.engine.step(stop)) {
                std::ranges::find(jobs_, finished.id, &Job::id)->result = std::move(finished.result);
            }
            print_ready();
            show_progress();
        }
        print_closing_line();
    }

private:
    [[nodiscard]] std::string place(const Part& part) const {
        return fmt::format("{}, line {}", input_name(*session_.settings.file), part.line);
    }

    [[noreturn]] void fail_at(const Part& part, const Error& error) {
        printer_.end_lines();
        throw Error(error.code(), fmt::format("{}: {}", place(part), error.what()));
    }

    template <class Work>
    auto naming(const Part& part, const Work& work) {
        try {
            return work();
        } catch (const Error& error) {
            fail_at(part, error);
        }
    }

    std::vector<Token> encode(const Part& part) {
        std::vector<Token> prompt = naming(part, [&] { return encode_task(session_, part.text); });
        if (std::ssize(prompt) >= session_.context()) {
            fail("{}: the prompt has {} tokens, which leaves no room in a context of {}: split the part, or raise -c",
                 place(part), prompt.size(), session_.context());
        }
        return prompt;
    }

    void submit_more() {
        while (jobs_.size() < look_ahead && done_ + jobs_.size() < layout_.parts.size()) {
            const Part& part = layout_.parts[done_ + jobs_.size()];
            const std::vector<Token> prompt = encode(part);
            show_prompt(session_, prompt);
            Job& job = jobs_.emplace_back();
            const auto collect = [&job](const Piece& piece) {
                (piece.is_reasoning ? job.reasoning : job.text) += piece.text;
            };
            job.id = naming(
                part, [&] { return session_.engine.submit(prompt, session_.settings.generation.options, collect); });
        }
    }

    void print_ready() {
        for (; !jobs_.empty(); jobs_.pop_front(), ++done_) {
            const Part& part = layout_.parts[done_];
            Job& job = jobs_.front();
            if (!session_.settings.json) print_so_far(part, job);
            if (!job.result || job.result->finish_reason == FinishReason::cancelled) return;
            if (job.result->error) fail_at(part, *job.result->error);
            finish(part, *job.result);
        }
    }

    // The document's own white space stands in for that at the ends of the answer.
    void print_so_far(const Part& part, Job& job) {
        if (!job.reasoning.empty()) bar_.clear();
        printer_.print({std::exchange(job.reasoning, {}), true});
        const std::string_view text = trim(job.text);
        if (job.printed == 0 && !text.empty()) printer_.print({part.indent});
        printer_.print({text.substr(std::exchange(job.printed, text.size()))});
    }

    void finish(const Part& part, const Result& result) {
        if (session_.settings.json) {
            Json::Fields fields = result_fields(session_, result);
            fields.insert(fields.begin(), {"line", part.line});
            print_line("{}", Json::object(fields).text());
        } else {
            printer_.print({part.gap});
            printer_.end_lines();
        }
        if (const auto shortfall = explain_shortfall(session_, result)) {
            bar_.clear();
            notice("[{}: {}]", place(part), *shortfall);
        }
        prompt_tokens_ += result.prompt_tokens;
        cached_tokens_ += result.cached_tokens;
        generated_tokens_ += std::ssize(result.tokens);
    }

    // Answers that stream to the terminal are their own progress.
    void show_progress() {
        if (results_on_terminal_ || printer_.is_reasoning()) return;
        const std::size_t total = layout_.parts.size();
        bar_.show(input_name(*session_.settings.file), done_, total, fmt::format("{} of {} parts", done_, total));
    }

    void print_closing_line() {
        const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
        bar_.clear();
        notice("{}",
               dimmed(fmt::format(
                   "[{} | {} parts in {:.1f} s | prefill {} tokens (+{} cached) | decode {} tokens, {:.1f} tokens/s "
                   "overall]",
                   device_names(session_.engine.model().plan()), done_, seconds, prompt_tokens_ - cached_tokens_,
                   cached_tokens_, generated_tokens_, static_cast<double>(generated_tokens_) / seconds)));
    }

    Session& session_;
    Layout layout_;
    std::size_t done_ = 0;  // parts printed in full
    std::deque<Job> jobs_;  // for the parts that follow those
    PiecePrinter printer_;
    ProgressBar bar_;
    bool results_on_terminal_ = isatty(STDOUT_FILENO) != 0;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    std::int64_t prompt_tokens_ = 0;
    std::int64_t cached_tokens_ = 0;
    std::int64_t generated_tokens_ = 0;
};

}  // namespace

void answer_each(Session& session, std::string_view document, const std::stop_token& stop) {
    DocumentRun(session, document).run(stop);
}

}  // namespace qwenrt::tools

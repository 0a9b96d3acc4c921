#include "cli/each.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "cli/document_printer.h"
#include "cli/job_name.h"
#include "cli/job_progress.h"
#include "cli/journal.h"
#include "common/console.h"
#include "common/model_loading.h"
#include "common/text_input.h"

namespace qwenrt::tools {
namespace {

// Parts in the engine at once. Enough to keep a batch full.
constexpr std::size_t least_look_ahead = 128;

// What has streamed from the engine for a part.
struct Job {
    std::string reasoning;  // not yet printed
    std::string text;       // the whole answer so far
};

class DocumentRun {
public:
    DocumentRun(Session& session, std::string_view document, DocumentFormat format)
        : session_(session),
          options_(answer_options(session)),
          layout_(split_document(document, format, *session.settings.each)),
          journal_(name_job(session, document, format)),
          printer_(session, layout_.margin),
          progress_(layout_, input_name(*session.settings.file)) {}

    void run(const std::stop_token& stop) {
        if (layout_.parts.empty()) {
            notice("[found nothing to answer in {}, so it is copied; --format text sends all of its text]",
                   input_name(*session_.settings.file));
        }
        // Better to refuse a part now than hours into the document.
        for (const Part& part : layout_.parts) {
            if (stop.stop_requested()) break;
            encode(part);
        }
        resume();
        try {
            while (done_ < layout_.parts.size()) {
                if (stop.stop_requested()) throw Error(ErrorCode::cancelled, "interrupted");
                submit_more();
                collect(session_.engine.step(stop));
                print_ready();
                if (!results_on_terminal_ && !printer_.streams().is_reasoning()) progress_.draw();
            }
        } catch (const Error&) {
            print_what_is_finished();
            throw;
        }
        conclude();
    }

private:
    [[nodiscard]] std::string place(const Part& part) const {
        return fmt::format("{}, line {}", input_name(*session_.settings.file), part.line);
    }

    [[noreturn]] void fail_at(const Part& part, const Error& error) const {
        throw Error(error.code(), fmt::format("{}: {}", place(part), error.what()));
    }

    template <class Work>
    auto naming(const Part& part, const Work& work) const {
        try {
            return work();
        } catch (const Error& error) {
            fail_at(part, error);
        }
    }

    std::vector<Token> encode(const Part& part) {
        std::vector<Token> prompt = naming(part, [&] { return encode_task(session_, part.text()); });
        if (std::ssize(prompt) >= session_.context()) {
            fail("{}: the prompt has {} tokens, which leaves no room in a context of {}: split the part, or raise {}",
                 place(part), prompt.size(), session_.context(), session_.context_flags());
        }
        return prompt;
    }

    // Without -n, a model that loops would fill the context for one word. The cap leaves room to reason, and for a
    // language that takes several times the tokens.
    [[nodiscard]] int limit_of(const Part& part) const {
        if (options_.max_tokens) return *options_.max_tokens;
        const Model& model = session_.engine.model();
        const auto tokens = static_cast<int>(model.tokenizer().encode(part.text()).size());
        const int cap = std::max(2048, 1024 + options_.reasoning_budget.value_or(0) + 4 * tokens);
        return std::min(cap, model.info().max_tokens.value_or(cap));
    }

    // Takes the saved answers that today's limits would end in the same place.
    void resume() {
        if (session_.settings.restart) journal_.remove();
        for (auto& [index, result] : journal_.read()) {
            if (index >= layout_.parts.size()) break;
            const std::int64_t room = std::int64_t{session_.context()} - result.prompt_tokens;
            const std::int64_t limit = std::min<std::int64_t>(limit_of(layout_.parts[index]), room);
            const std::int64_t size = std::ssize(result.tokens);
            if (result.finish_reason == FinishReason::length ? size != limit : size > limit) continue;
            progress_.skip(layout_.parts[index]);
            answers_.emplace(index, std::move(result));
        }
        if (answers_.empty()) return;
        notice("[resuming: {} of {} parts were answered before; --restart discards them]", answers_.size(),
               layout_.parts.size());
    }

    void submit_more() {
        const std::size_t parallel = session_.engine.model().plan().parallel;
        for (; requests_.size() < std::max(least_look_ahead, 2 * parallel) && next_ < layout_.parts.size(); ++next_) {
            if (next_ < done_ || answers_.contains(next_)) continue;
            const Part& part = layout_.parts[next_];
            const std::vector<Token> prompt = encode(part);
            show_prompt(session_, prompt);
            Job& job = jobs_[next_];
            const auto add = [&job](const Piece& piece) {
                (piece.is_reasoning ? job.reasoning : job.text) += piece.text;
            };
            GenerateOptions options = options_;
            options.max_tokens = limit_of(part);
            requests_.emplace(naming(part, [&] { return session_.engine.submit(prompt, options, add); }), next_);
        }
    }

    // Saves each answer at once, and keeps all that a step brings even if one of them failed.
    void collect(std::vector<Finished> ended) {
        std::map<std::size_t, Error> failures;
        for (auto& [id, result] : ended) {
            const std::size_t index = requests_.extract(id).mapped();
            if (result.error) failures.emplace(index, *result.error);
            if (result.error || result.finish_reason == FinishReason::cancelled) continue;
            journal_.save(index, result);
            progress_.finish(layout_.parts[index]);
            prompt_tokens_ += result.prompt_tokens;
            cached_tokens_ += result.cached_tokens;
            generated_tokens_ += std::ssize(result.tokens);
            answers_.emplace(index, std::move(result));
        }
        if (!failures.empty()) fail_at(layout_.parts[failures.begin()->first], failures.begin()->second);
    }

    void print_ready() {
        for (; done_ < layout_.parts.size(); ++done_) {
            if (const auto job = jobs_.find(done_); job != jobs_.end()) {
                if (!job->second.reasoning.empty() && !session_.settings.json) progress_.clear();
                printer_.print_reasoning(std::exchange(job->second.reasoning, {}));
                printer_.print_so_far(layout_.parts[done_], job->second.text);
            }
            if (!answers_.contains(done_)) return;
            print_answer();
            if (!printer_.streams().line_is_open()) progress_.mention();
        }
    }

    void print_answer() {
        const Part& part = layout_.parts[done_];
        const Result result = std::move(answers_.extract(done_).mapped());
        jobs_.erase(done_);
        printer_.finish(part, result);
        if (done_ + 1 == layout_.parts.size()) printer_.close();
        if (const auto shortfall = explain_shortfall(session_, result)) {
            progress_.clear();
            notice("[{}: {}]", place(part), *shortfall);
            short_parts_.push_back(done_);
        }
    }

    // The lines of the parts that have no answer: "line 3, line 7 to line 400".
    [[nodiscard]] std::string unfinished_lines() const {
        std::string lines;
        for (std::size_t first = done_; first < layout_.parts.size(); ++first) {
            if (answers_.contains(first)) continue;
            std::size_t last = first;
            while (last + 1 < layout_.parts.size() && !answers_.contains(last + 1)) ++last;
            const int from = layout_.parts[first].line;
            const int to = layout_.parts[last].line;
            lines += lines.empty() ? "" : ", ";
            lines += from == to ? fmt::format("line {}", from) : fmt::format("line {} to line {}", from, to);
            first = last;
        }
        return lines;
    }

    // The document ends with the last finished part, so that nobody takes it for a whole one.
    void print_what_is_finished() {
        progress_.clear();
        const std::string lines = unfinished_lines();
        for (; !answers_.empty(); ++done_) {
            answers_.contains(done_) ? print_answer() : printer_.pass_over(layout_.parts[done_]);
        }
        printer_.streams().end_lines();
        if (lines.empty()) return;
        notice("[unfinished in {}: {}]", input_name(*session_.settings.file), lines);
        if (journal_.exists()) notice("[the same command goes on from here, by {}]", journal_.path().string());
    }

    void conclude() {
        printer_.close();
        progress_.clear();
        const double seconds = progress_.seconds();
        notice("{}",
               dimmed(fmt::format(
                   "[{} | {} parts in {:.1f} s | prefill {} tokens (+{} cached) | decode {} tokens, {:.1f} tokens/s "
                   "overall]",
                   device_names(session_.engine.model().plan()), done_, seconds, prompt_tokens_ - cached_tokens_,
                   cached_tokens_, generated_tokens_, static_cast<double>(generated_tokens_) / seconds)));
        if (session_.settings.model.verbose) report_time("parts", 1000 * seconds);
        if (short_parts_.empty() || short_parts_.size() == done_) {
            journal_.remove();
        } else {
            for (const std::size_t index : short_parts_) journal_.withdraw(index);
        }
        if (short_parts_.empty()) return;
        fail("{} of {} answers are cut or empty{}", short_parts_.size(), done_,
             journal_.exists() ? "; another run, with any -n or -c, answers only those parts again" : "");
    }

    Session& session_;
    GenerateOptions options_;
    Layout layout_;
    Journal journal_;
    DocumentPrinter printer_;
    JobProgress progress_;
    // Parts are known by their index.
    std::size_t done_ = 0;                       // the first that is not printed in full
    std::size_t next_ = 0;                       // the first that is not submitted
    std::map<RequestId, std::size_t> requests_;  // those in the engine
    std::map<std::size_t, Job> jobs_;            // submitted, and not printed in full
    Answers answers_;                            // finished, and not printed in full
    std::vector<std::size_t> short_parts_;       // with a cut or empty answer
    bool results_on_terminal_ = isatty(STDOUT_FILENO) != 0;
    std::int64_t prompt_tokens_ = 0;
    std::int64_t cached_tokens_ = 0;
    std::int64_t generated_tokens_ = 0;
};

}  // namespace

void answer_each(Session& session, std::string_view document, const std::stop_token& stop) {
    const Settings& settings = session.settings;
    DocumentRun(session, document, settings.format ? *settings.format : detect_format(*settings.file, document))
        .run(stop);
}

}  // namespace qwenrt::tools

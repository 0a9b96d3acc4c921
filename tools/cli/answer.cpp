#include "cli/answer.h"

#include <map>
#include <random>

#include "common/console.h"
#include "common/diagnostics.h"
#include "common/model_loading.h"
#include "common/progress_bar.h"
#include "common/text_input.h"
#include "qwenrt/infill.h"

namespace qwenrt::tools {
namespace {

std::string closing_line(const Session& session, const Result& result) {
    const Timings& timings = result.timings;
    const std::string devices = device_names(session.engine.model().plan());
    std::string line = fmt::format("{} | first token {:.0f} ms", devices, timings.first_token_ms);
    line += fmt::format(" | prefill {} tokens", result.prompt_tokens - result.cached_tokens);
    if (result.cached_tokens > 0) line += fmt::format(" (+{} cached)", result.cached_tokens);
    if (timings.prefill_tokens_per_s > 0) line += fmt::format(", {:.1f} tokens/s", timings.prefill_tokens_per_s);
    line += fmt::format(" | decode {} tokens", result.tokens.size());
    if (result.speculated_tokens > 0) line += fmt::format(" ({} speculated)", result.speculated_tokens);
    if (timings.decode_tokens_per_s > 0) line += fmt::format(", {:.1f} tokens/s", timings.decode_tokens_per_s);
    return "[" + line + "]";
}

std::string_view name_of(FinishReason reason) {
    if (reason == FinishReason::cancelled) return "cancelled";
    return reason == FinishReason::length ? "length" : "stop";
}

std::string explain_cut(const Session& session, const Result& result) {
    const bool by_context = result.prompt_tokens + std::ssize(result.tokens) >= session.context();
    const std::string limit = by_context ? fmt::format("the context of {} tokens", session.context())
                              : session.settings.generation.options.max_tokens
                                  ? fmt::format("-n {}", result.tokens.size())
                                  : fmt::format("the cap of {} tokens", result.tokens.size());
    const std::string_view flag = by_context ? session.context_flags() : "-n";
    if (result.text.empty() && !result.reasoning.empty()) {
        return fmt::format(
            "{} ran out in the reasoning, before any answer: raise {}, or use --reasoning-budget N or "
            "--no-think",
            limit, flag);
    }
    return fmt::format("{} cut the answer short: raise {} for more", limit, flag);
}

// The step that ends the prompt also gives the first token, so it frees the line.
auto show_prefill(ProgressBar& bar) {
    return [&bar](const PrefillProgress& progress) {
        const int done = progress.done_tokens;
        const int total = progress.total_tokens;
        if (done == total) return bar.clear();
        bar.show("prefill", done, total, fmt::format("{} of {} tokens", done, total));
    };
}

// A template may close the think block unasked.
bool may_think(const Session& session) {
    return session.settings.generation.options.reasoning_budget != 0 &&
           !session.engine.model().tokenizer().decode(encode_task(session, "")).ends_with("</think>\n\n");
}

}  // namespace

std::vector<Token> encode_turns(const Session& session, std::span<const Message> turns) {
    const Settings& settings = session.settings;
    std::vector<Message> messages;
    if (settings.generation.system) messages.push_back({"system", *settings.generation.system});
    messages.insert(messages.end(), turns.begin(), turns.end());
    ChatOptions options{.variables = settings.generation.template_variables,
                        .reasoning_effort = settings.generation.reasoning_effort};
    if (options.reasoning_effort) options.enable_thinking = true;  // small Qwen3.5 models wait to be asked
    if (settings.generation.options.reasoning_budget == 0) options.enable_thinking = false;
    return session.engine.model().chat_template().encode(messages, options);
}

std::vector<Token> encode_task(const Session& session, std::string_view text) {
    Message message{"user", session.settings.prompt.value_or("")};
    if (!message.content.empty() && !text.empty()) message.content += "\n\n";
    message.content += text;
    if (!session.settings.raw) return encode_turns(session, {&message, 1});
    const Tokenizer& tokenizer = session.engine.model().tokenizer();
    if (session.settings.suffix) return encode_infill(tokenizer, {message.content, *session.settings.suffix});
    return tokenizer.encode(message.content, {.parse_control = true, .add_bos = true});
}

GenerateOptions answer_options(const Session& session) {
    GenerateOptions options = session.settings.generation.options;
    options.grammar = session.grammar;
    if (!session.settings.model.verbose) return options;
    if (!options.sampling.seed) options.sampling.seed = std::random_device()() >> 1;
    Sampling shown = options.sampling;
    const ModelInfo& info = session.engine.model().info();
    const Sampling& recommended = may_think(session) ? info.sampling : info.no_think_sampling;
    for (const auto field : {&Sampling::temperature, &Sampling::top_p, &Sampling::min_p, &Sampling::repeat_penalty,
                             &Sampling::presence_penalty, &Sampling::frequency_penalty}) {
        if (!(shown.*field)) shown.*field = recommended.*field;
    }
    if (!shown.top_k) shown.top_k = recommended.top_k;
    report_sampling("sampling", shown);
    return options;
}

void show_prompt(const Session& session, std::span<const Token> prompt) {
    if (!session.settings.verbose_prompt) return;
    const Tokenizer& tokenizer = session.engine.model().tokenizer();
    notice("prompt of {} tokens: {}", prompt.size(), dump(tokenizer.decode(prompt)));
    for (const Token token : prompt) notice("{:>7} {}", token, dump(tokenizer.bytes(token)));
}

void PiecePrinter::print(const Piece& piece) {
    if (piece.text.empty()) return;
    if (piece.is_reasoning) {
        is_reasoning_ = true;
        write_status(dimmed(piece.text));
    } else {
        end_reasoning();
        line_is_open_ = !piece.text.ends_with('\n');
        write_result(piece.text);
    }
}

void PiecePrinter::end_reasoning() {
    if (std::exchange(is_reasoning_, false)) write_status("\n\n");
}

void PiecePrinter::end_lines() {
    end_reasoning();
    if (std::exchange(line_is_open_, false)) write_result("\n");
}

Json result_fields(const Session& session, const Result& result) {
    return {
        {"text", result.text},
        {"reasoning", result.reasoning},
        {"tokens", result.tokens},
        {"prompt_tokens", result.prompt_tokens},
        {"cached_tokens", result.cached_tokens},
        {"speculated_tokens", result.speculated_tokens},
        {"finish_reason", name_of(result.finish_reason)},
        {"timings",
         {
             {"load_ms", session.load_ms},
             {"first_token_ms", result.timings.first_token_ms},
             {"prefill_tokens_per_s", result.timings.prefill_tokens_per_s},
             {"decode_tokens_per_s", result.timings.decode_tokens_per_s},
         }},
    };
}

std::optional<std::string> explain_shortfall(const Session& session, const Result& result) {
    if (result.finish_reason == FinishReason::length) return explain_cut(session, result);
    if (result.finish_reason != FinishReason::stop || !trim(result.text).empty()) return std::nullopt;
    return result.reasoning.empty() ? "the answer is empty"
                                    : "the answer is empty: the model only reasoned; try --no-think";
}

Result answer(Session& session, const std::vector<Token>& prompt, const std::stop_token& stop) {
    const Settings& settings = session.settings;
    show_prompt(session, prompt);
    PiecePrinter printer;
    const auto print = [&](const Piece& piece) {
        if (!settings.json) printer.print(piece);
    };
    GenerateOptions options = answer_options(session);
    const Stopwatch stopwatch;
    Result result;
    try {
        ProgressBar bar;
        options.on_prefill = show_prefill(bar);
        result = session.engine.generate(prompt, options, print, stop);
    } catch (const Error&) {
        printer.end_lines();
        throw;
    }
    printer.end_lines();
    if (settings.json) print_line("{}", dump(result_fields(session, result)));
    if (const auto shortfall = explain_shortfall(session, result)) notice("[{}]", *shortfall);
    if (settings.model.verbose) {
        report_time("prefill", result.timings.first_token_ms);
        report_time("decode", stopwatch.ms() - result.timings.first_token_ms);
    }
    if (result.timings.first_token_ms > 0) notice("{}", dimmed(closing_line(session, result)));
    return result;
}

bool answer_several_times(Session& session, const std::vector<Token>& prompt, const std::stop_token& stop) {
    show_prompt(session, prompt);
    ProgressBar bar;
    GenerateOptions options = answer_options(session);
    options.on_prefill = show_prefill(bar);
    std::map<RequestId, std::optional<Result>> unprinted;
    for (; options.choice < session.settings.choices; ++options.choice)
        unprinted[session.engine.submit(prompt, options)];
    for (int printed = 0; !unprinted.empty() && !stop.stop_requested();) {
        for (auto& [id, result] : session.engine.step(stop)) unprinted[id] = std::move(result);
        for (; !unprinted.empty() && unprinted.begin()->second; unprinted.erase(unprinted.begin())) {
            const Result& result = *unprinted.begin()->second;
            if (result.error) throw Error(*result.error);
            notice("{}", dimmed(fmt::format("[choice {}]", ++printed)));
            print_line("{}", session.settings.json ? dump(result_fields(session, result)) : result.text);
            if (const auto shortfall = explain_shortfall(session, result)) notice("[{}]", *shortfall);
        }
    }
    return unprinted.empty();
}

}  // namespace qwenrt::tools

// qwen-quantize: a model of floats to a quantized GGUF file.
#include "common/diagnostics.h"
#include "common/interrupts.h"
#include "common/model_flags.h"
#include "common/model_loading.h"
#include "qwenrt/quantize.h"

namespace qwenrt::tools {
namespace {

void quantize_model(Words words) {
    Arguments arguments("qwen-quantize",
                        "Writes a quantized GGUF file.\n\n"
                        "IN is a Hugging Face folder, or a GGUF file of 16- or 32-bit floats.\n"
                        "TYPE is Q8_0, Q6_K, Q5_K_M, Q4_K_M or Q4_0.");
    std::vector<std::string> operands;
    QuantizeOptions options;
    bool verbose = false;
    arguments.operands("IN OUT.gguf TYPE", operands);
    arguments.flag("--overwrite", "Replace OUT.gguf if it exists", options.overwrite);
    add_lora_flags(arguments, options.lora);
    add_verbose_flag(arguments, verbose);
    add_threads_flag(arguments, options.threads);
    if (!arguments.parse(words)) return;
    if (operands.size() != 3) fail<UsageError>("give IN OUT.gguf TYPE, as in: qwen-quantize MODEL small.gguf Q4_K_M");
    const Quantize type = parse_quantize(operands[2]);

    if (verbose) report_files(operands[0]);

    Interrupts interrupts;
    ProgressBar bar;
    options.on_progress = show_progress(bar);
    options.on_log = show_log(bar, verbose ? LogLevel::debug : LogLevel::info);
    options.stop = interrupts.next();
    const Stopwatch stopwatch;
    quantize(operands[0], operands[1], type, options);
    if (verbose) report_time("quantize", stopwatch.ms());
}

}  // namespace
}  // namespace qwenrt::tools

int main(int argc, char** argv) {
    return qwenrt::tools::run_tool("qwen-quantize", argc, argv, qwenrt::tools::quantize_model);
}

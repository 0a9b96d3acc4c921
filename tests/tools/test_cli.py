"""qwen-cli, answering once."""

import os
import re
import signal
import unittest

from harness import COUNT, DATA, HELLO, LLAMA, QWEN, QWEN_GGUF, SKY, SKY_ANSWER, SKY_REASONING, TIMEOUT, ToolCase
from support import scripted_model
from terminal import Terminal


class Answers(ToolCase):
    def test_only_the_answer_goes_to_standard_output(self):
        for model in (QWEN, QWEN_GGUF, QWEN / "model.safetensors"):
            self.assertEqual(self.cli("-p", "Hello", model=model), HELLO + "\n")
            self.assertRegex(
                self.messages, r"\[cpu \| first token \d+ ms \| prefill .* tokens/s \| decode .* tokens/s]"
            )
            self.assertNotIn("\x1b", self.messages)

    def test_reasoning_goes_to_standard_error(self):
        self.assertEqual(self.cli("-p", SKY), SKY_ANSWER + "\n")
        self.assert_says(SKY_REASONING + "\n")

    def test_reasoning_is_dimmed_on_a_terminal_unless_no_color_is_set(self):
        arguments = ("qwen-cli", "-m", QWEN, "-t", 1, "--temp", 0, "-p", SKY)
        shown = Terminal(self, *arguments).finish()
        self.assertIn("\x1b[2mL", shown)
        self.assertIn(f"\x1b[0m\r\n\r\n{SKY_ANSWER}\r\n", shown)
        self.environment["NO_COLOR"] = "1"
        self.assertIn(f"{SKY_REASONING}\r\n\r\n{SKY_ANSWER}\r\n", Terminal(self, *arguments).finish())

    def test_verbose_has_what_a_report_needs_to_repeat_the_answer(self):
        flags = ("-p", "Hi", "-n", 12, "--temp", 2, "--top-k", 0, "--ignore-eos")
        tokens = self.cli_json(*flags, "-v", model=QWEN_GGUF)["tokens"]
        version = self.messages.split(" on ")[0].removeprefix("version: ")
        self.assert_says(
            f"file: {QWEN_GGUF} ({QWEN_GGUF.stat().st_size} bytes)", "plan: cpu", r"user\nMESSAGE<|im_end|>"
        )
        self.assertEqual(re.findall(r"(?m)^time: (\w+) [\d.]+ ms$", self.messages), ["load", "prefill", "decode"])
        (seed,) = re.findall(r"(?m)^sampling: temperature 2\S*, top_k 0, .* seed (\d+)$", self.messages)
        self.assertEqual(self.cli_json(*flags, "--seed", seed, model=QWEN_GGUF)["tokens"], tokens)
        self.assertEqual(self.run_tool("qwen-cli", "--version"), version + "\n")

    def test_verbose_shows_the_sampling_of_the_mode(self):
        self.cli("-p", "Hi", "-n", 1, "-v", "--no-think", model=DATA / "tiny-qwen3.gguf")
        self.assertRegex(self.messages, r"(?m)^sampling: .* top_p 0\.8,")

    def test_json(self):
        result = self.cli_json("-p", SKY)
        self.assertEqual((result["text"], result["reasoning"]), (SKY_ANSWER, SKY_REASONING))
        self.assertEqual((result["finish_reason"], result["cached_tokens"]), ("stop", 0))
        self.assertEqual(self.cli_json("-p", SKY, "-n", 4)["tokens"], result["tokens"][:4])
        for name in ("load_ms", "first_token_ms", "prefill_tokens_per_s", "decode_tokens_per_s"):
            self.assertGreater(result["timings"][name], 0)
        self.assertNotIn(SKY_REASONING, self.messages)

    def test_thinking_can_be_limited(self):
        for flags in (["--no-think"], ["--reasoning-budget", 0]):
            result = self.cli_json("-p", SKY, *flags)
            self.assertEqual((result["text"], result["reasoning"]), (SKY_ANSWER, ""))
        self.assertEqual(self.cli_json("-p", SKY, "--reasoning-budget", -1)["reasoning"], SKY_REASONING)
        short = self.cli_json("-p", SKY, "--reasoning-budget", 5, "-n", 60)["reasoning"]
        self.assertTrue(SKY_REASONING.startswith(short) and 0 < len(short) < len(SKY_REASONING), short)

    def test_a_cut_answer_names_the_limit(self):
        result = self.cli_json("-p", "Count to ten.", "-n", 3)
        self.assertEqual((result["finish_reason"], len(result["tokens"])), ("length", 3))
        self.assert_says("-n 3 cut the answer")
        context = result["prompt_tokens"] + 2
        self.assertTrue(COUNT.startswith(self.cli("-p", "Count to ten.", "-c", context, "-n", 50).rstrip("\n")))
        self.assert_says(f"context of {context} tokens cut the answer", "-c")

    def test_ignore_eos_runs_to_the_limit(self):
        self.assertEqual(len(self.cli_json("-p", "Hello", "--ignore-eos", "-n", 70)["tokens"]), 70)

    def test_sampling_flags_reach_the_sampler(self):
        def sample(*flags):
            return self.cli_json("-p", "Hi", "-n", 24, "--ignore-eos", *flags, model=LLAMA)["tokens"]

        greedy, hot = sample(), ("--temp", "1.5", "--seed", 1)
        self.assertEqual(sample(*hot), sample(*hot))
        self.assertNotEqual(sample(*hot), sample(*hot, "--seed", 2))
        for flags in (("--top-k", 1), ("--top-p", 0), ("--min-p", 1)):
            self.assertEqual(sample(*hot, *flags), greedy)
        self.assertNotEqual(sample("--repeat-penalty", 100), greedy)

    def test_the_answer_streams_and_ctrl_c_ends_it(self):
        endless = ("-m", self.long_model(), "-t", 1, "--temp", 0, "--ignore-eos", "-f", self.write("Hello"))
        for flags in ([], ["--each", "line", "-n", -1]):
            process = self.start("qwen-cli", *endless, *flags)
            self.assertEqual(os.read(process.stdout.fileno(), 1), b"H")
            process.send_signal(signal.SIGINT)
            _, messages = process.communicate(timeout=TIMEOUT)
            self.assertEqual(process.returncode, -signal.SIGINT)
            self.assertIn(b"interrupted", messages)

    def test_a_failed_write_is_a_failure(self):
        reader, writer = os.pipe()
        os.close(reader)
        commands = (
            ("qwen-cli", "-m", QWEN, "-p", "Hello"),
            ("qwen-cli", "-m", QWEN, "-p", "Hello", "--json"),
            ("qwen-cli", "-m", self.long_model(), "--ignore-eos", "--each", "line", "-f", self.write("Hello\nHello")),
            ("qwen-bench", "-m", QWEN, "-p", 0, "-n", 1, "-r", 1),
            ("qwen-eval", "-m", QWEN, "-f", self.folder / "input.txt"),
            ("qwen-inspect", "model", "-m", QWEN),
            ("qwen-cli", "--help"),
            ("qwen-server", "--help"),
            ("qwen-quantize", "--help"),
        )
        with open("/dev/full", "wb") as full, open(writer, "wb") as closed_pipe:
            for stream in (full, closed_pipe):
                for command in commands:
                    self.run_tool(*command, stdout=stream, status=1)
                    self.assert_says("cannot write to standard output")
                self.assertEqual(self.cli("-p", SKY, stderr=stream), SKY_ANSWER + "\n")


class Prompts(ToolCase):
    def assert_prompt(self, expected, *arguments, **options):
        self.cli("--verbose-prompt", "-n", 1, *arguments, **options)
        self.assert_says(f'tokens: "{expected}"\n')

    def assert_message(self, message, *arguments, **options):
        self.assert_prompt(rf"<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n", *arguments, **options)

    def test_every_source_gives_the_same_message(self):
        self.assert_message("Hello", "-f", self.write("Hello\n"))
        self.assert_message("Hello", "-f", "-", piped=b"Hello")
        self.assert_message("Hello", piped=b"Hello\n")
        self.assert_message("Hello", "--prompt=Hello")

    def test_the_instruction_precedes_the_file(self):
        self.assert_message(r"Sum up.\n\nA\nB", "-f", self.write("A\nB\n"), "-p", "Sum up.")

    def test_the_instruction_precedes_a_pipe(self):
        self.assert_message(r"Review\n\n+a", "-p", "Review", piped=b"+a\n")
        with open(self.write("+a\n")) as file:
            self.assert_message(r"Review\n\n+a", "-p", "Review", stdin=file)
        self.assert_message(r"Review\n\n+b", "-p", "Review", "-f", self.write("+b"), piped=b"+a\n")
        for nothing in ({"piped": b""}, {"piped": b"\n"}, {}, {"preexec_fn": lambda: os.close(0)}):
            self.assert_message("Review", "-p", "Review", **nothing)

    def test_bom_and_crlf_change_nothing(self):
        self.assert_message(r"A\n\nB", "-f", self.write("\ufeffA\r\n\r\nB\r\n"))
        self.assert_message(r"A\n\nB", piped="\ufeffA\r\n\r\nB\r\n".encode())

    def test_a_value_is_text_whatever_it_looks_like(self):
        for text in ("-ngl", "--help", "-1", "--", "++", "{}", "[a,b]", "[[a]]", "a=b", "%%", "{{ 1 + 1 }}"):
            self.assert_message(text, "-p", text)

    def test_system_message(self):
        turns = r"<|im_start|>system\n-hf<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
        self.assert_prompt(turns, "--system", "-hf", "-p", "Hi")

    def test_raw_text_is_continued_as_it_is(self):
        path = self.write("<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n")
        self.assertEqual(self.cli("--raw", "-f", path), HELLO + "\n")

    def test_unusable_input_is_named(self):
        for path, cause in (
            (self.folder / "absent.txt", "No such file"),
            (self.folder, "directory"),
            (self.write("", "empty.txt"), "empty"),
            (self.write(b"a" * ((64 << 20) + 1), "huge.txt"), "64 MiB"),
            (self.write(b"a" * ((12 << 20) + 1), "long.txt"), "12 MiB for one prompt"),
        ):
            self.cli("-f", path, status=1)
            self.assert_says(path, cause)


class Flags(ToolCase):
    def test_llama_cpp_spellings(self):
        short = "-n -1 -s -1 -t -1 -c 0 -b 7 -ngl 0 -ctk f16 -ctv F16 -dev CPU --no-speculation -v"
        long = "--n-predict 99 --threads=2 --ctx-size 128 --batch-size 64 --n-gpu-layers auto --cache-type-k f16"
        for flags in (short, long, "--quantize Q8_0 --isa portable"):
            self.assertEqual(self.cli("-p", "Hello", *flags.split()), HELLO + "\n")

    def test_wrong_usage_names_the_flag(self):
        for flags in (
            "-n many",
            "-n 1.5",
            "-n -7",
            "-c -1",
            "-c 99999999999",
            "-t 100000",
            "-b 0",
            "-ngl most",
            "--temp -1",
            "--temp nan",
            "--temp inf",
            "--top-p 2",
            "--repeat-penalty 0",
            "--seed x",
            "--stop=",
            "--quantize q3",
            "--device tpu",
            "--tensor-split 0,0",
            "--max-memory 4G",
            "--each word",
            "--each line",
            "--restart",
            "--json=yes",
            "-hf org/name",
            "--flash",
            "--system",
            "stray",
        ):
            with self.subTest(flags):
                self.assertEqual(self.cli("-p", "Hello", *flags.split(), status=2), "")
                self.assert_says(flags.split()[0].split("=")[0])
        self.cli("-p", "", status=2)
        self.cli("-p", "Hello", "--raw", "--system", "x", status=2)
        self.run_tool("qwen-cli", "-p", "Hello", status=2)
        self.assert_says("-m", "-hf")

    def test_every_tool_has_help_and_a_version(self):
        for tool in (
            ["qwen-cli"],
            ["qwen-bench"],
            ["qwen-eval"],
            ["qwen-inspect", "plan"],
            ["qwen-server"],
            ["qwen-quantize"],
        ):
            self.assertIn("-t, --" if tool == ["qwen-quantize"] else "-ngl, --", self.run_tool(*tool, "--help"))
            self.assertRegex(self.run_tool(tool[0], "--version"), r"^qwenrt \d+\.\d+\.\d+\n$")

    def test_speculation_is_on_by_default_and_changes_no_token(self):
        # The first draft comes before any step is timed, and is right: the prompt already holds the answer.
        turn = "<|im_start|>user\nCount to ten.<|im_end|>\n<|im_start|>assistant\n"
        flags = ("--raw", "-p", f"{turn}{COUNT}<|im_end|>\n{turn}", "--temp", 0, "-n", 100)
        speculated, plain = (self.cli_json(*flags, *more) for more in ((), ("--no-speculation",)))
        self.assertEqual(speculated["tokens"], plain["tokens"])
        self.assertGreater(speculated["speculated_tokens"], 0)
        self.assertEqual(plain["speculated_tokens"], 0)

    def test_a_draft_model_changes_no_token(self):
        flags = ("-p", "Count to ten.", "--temp", 0)
        self.assertEqual(self.cli_json(*flags, "-md", DATA / "tiny-qwen2")["text"], COUNT)
        self.assertEqual(self.cli_json(*flags, "-md", "missing.gguf", "--no-speculation")["text"], COUNT)
        self.cli(*flags, "-md", scripted_model.write(self.folder / "other.gguf", "Hi"), status=1)
        self.assert_says("other.gguf cannot be the draft model: its vocabulary of")
        self.cli(*flags, "-md", QWEN, "-hfd", "org/name", status=2)


if __name__ == "__main__":
    unittest.main()

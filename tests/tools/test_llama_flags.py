"""The command lines of model cards, llama.cpp's other flags, and --chat-template-file."""

import json
import re
import shlex
import unittest
from pathlib import Path

from harness import HAS_GRAMMARS, HELLO, QWEN, QWEN_GGUF, SKY, SKY_ANSWER, SKY_REASONING, ToolCase, edit_json
from support import scripted_model
from terminal import Terminal

SAID = "Here it is."
SYSTEM = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."
# Each as its source prints it, less the program and the model.
CHATS = {
    "Qwen2's README": f'-n 512 -co -sp -cnv -p "{SYSTEM}"',
    "Qwen2.5's cards": f'-co -cnv -p "{SYSTEM}" -fa -ngl 80 -n 512',
    "Qwen3's cards": "--jinja --color -ngl 99 -fa -sm row --temp 0.6 --top-k 20 --top-p 0.95 --min-p 0 "
    "--presence-penalty 1.5 -c 40960 -n 32768 --no-context-shift",
    "Unsloth's Qwen3-Coder": '--jinja -ngl 99 --threads -1 --ctx-size 16384 -ot ".ffn_.*_exps.=CPU" --temp 0.7 '
    "--min-p 0.0 --top-p 0.80 --top-k 20 --repeat-penalty 1.05",
}
QWQ = (
    "--threads 32 --ctx-size 16384 --n-gpu-layers 99 --seed 3407 --prio 2 --temp 0.6 --repeat-penalty 1.1 "
    "--dry-multiplier 0.5 --min-p 0.01 --top-k 40 --top-p 0.95 -no-cnv "
    '--samplers "top_k;top_p;min_p;temperature;dry;typ_p;xtc" '
    r'--prompt "<|im_start|>user\nCreate a Flappy Bird game in Python.<|im_end|>\n<|im_start|>assistant\n"'
)
SCRIPT = (
    "-st -p Hello --no-display-prompt --simple-io --no-warmup --no-mmap --mlock -cb -tb 4 -fa on --color off -n -1 "
    "--reasoning off --reasoning-format none --cache-type-k q8_0 -b 4096 -ub 64 -sm none --top_k 1 --typical 1.0"
)
TURNS = (
    "{% for message in messages %}\n<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}\n"
    "<|im_start|>assistant\n{{ '' }}"
)


def shown_prompt(messages):
    return json.loads(re.search(r'prompt of \d+ tokens: (".*")', messages)[1])


class Cards(ToolCase):
    def setUp(self):
        super().setUp()
        self.model = scripted_model.write(self.folder / "model.gguf", SAID)

    def run_line(self, line, **options):
        return self.run_tool("qwen-cli", "-m", self.model, *shlex.split(line), "--verbose-prompt", **options)

    def chat(self, line):
        return Terminal(self, "qwen-cli", "-m", self.model, *shlex.split(line), "--verbose-prompt")

    def test_the_chats_answer(self):
        for source, line in CHATS.items():
            with self.subTest(source):
                terminal = self.chat(line)
                terminal.wait_for_prompt()
                terminal.type("Hello\r")
                shown = terminal.wait_for_prompt()
                self.assertIn(SAID, shown)
                opening = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n" if "-cnv" in line else ""
                self.assertEqual(
                    shown_prompt(shown), opening + "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
                )

    def test_unsloths_line_for_qwq_is_raw_with_its_line_ends(self):
        self.assertEqual(self.run_line(QWQ), SAID + "\n")
        self.assertEqual(
            shown_prompt(self.messages),
            "<|im_start|>user\nCreate a Flappy Bird game in Python.<|im_end|>\n<|im_start|>assistant\n",
        )
        self.assert_says("--repeat-penalty has no effect")

    def test_a_scripts_flags(self):
        self.assertEqual(self.run_line(SCRIPT + " -v"), SAID + "\n")
        self.assertTrue(shown_prompt(self.messages).endswith("</think>\n\n"))
        self.assertRegex(self.messages, r"batch\D*64\b")

    def test_backslashes_are_read_only_where_asked(self):
        text = r"a\n\x41\\t\d" + "\\"
        for flags, expected in [("--raw", text), ("-no-cnv --no-escape", text), ("--raw -e", "a\nA\\t\\d\\")]:
            self.run_line(f"{flags} -p '{text}'")
            self.assertEqual(shown_prompt(self.messages), expected)

    def test_what_a_chat_makes_of_its_prompt(self):
        both = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>"
        self.run_line("-cnv -p 'Be brief.'", piped=b"Hi\n")
        self.assertIn(both, shown_prompt(self.messages))
        self.run_line("-cnv -st -sys 'Be brief.' -p Hi")
        self.assertIn(both, shown_prompt(self.messages))
        self.assertIn(both, shown_prompt(self.chat("-cnv -sys 'Be brief.' -p Hi").wait_for_prompt()))
        terminal = self.chat("-st")
        terminal.wait_for_prompt()
        terminal.type("Hi\r")
        self.assertIn(SAID, terminal.finish())

    def test_no_context_shift_drops_no_turn(self):
        for flag, notice in [("", "dropped the oldest"), ("--no-context-shift", "context")]:
            terminal = self.chat(f"-c 64 {flag}")
            shown = terminal.wait_for_prompt()
            for _ in range(2):
                terminal.type("A message of 20 bytes\r")
                shown = terminal.wait_for_prompt()
            self.assertIn(notice, shown)
            self.assertEqual(SAID in shown.splitlines(), not flag)


class Flags(ToolCase):
    def test_the_documented_inert_flags_change_nothing(self):
        page = (Path(__file__).resolve().parents[2] / "docs/llama-cpp.md").read_text()
        documented = re.findall(r"`(-[^`]*)`", page.split("## Flags with no effect")[1].split("##")[0])
        source = (Path(__file__).resolve().parents[2] / "tools/common/llama_flags.cpp").read_text()
        table = re.findall(r'"(-[^"]*)"', source.split("inert_flags")[1].split("neutral_numbers")[0])
        names = {flag.split()[0] for flag in documented}
        self.assertEqual([one for one in table if not names & set(one.split(","))], [])
        sampled = ("-p", "Hello", "--temp", 2, "--seed", 1, "-n", 20)
        flags = [word for flag in documented if "webui" not in flag for word in flag.split()]
        self.assertEqual(self.cli(*sampled, *flags), self.cli(*sampled))
        self.assertNotIn("--mlock", self.run_tool("qwen-cli", "--help"))

    def test_what_would_change_the_answer_is_refused_by_name(self):
        for flags in (
            "--context-shift",
            "--chat-template chatml",
            "-i",
            "--typical 0.9",
            "--repeat-last-n 64",
            "--samplers top_k;top_q",
            "--samplers top_k;top-k",
            "--reasoning-format deepseek-legacy",
            "--reasoning-format none --reasoning-budget 9",
            "--reasoning on --no-think",
            "-fa maybe",
            "-cnv -no-cnv",
            "--hf-file model.gguf",
        ):
            with self.subTest(flags):
                self.cli("-p", "Hello", *flags.split(), status=2)
                self.assert_says(flags.split()[0])
                self.assertNotIn("unknown flag", self.messages)

    def test_reasoning_and_color(self):
        whole = self.cli("-p", SKY, "--reasoning-format", "none")
        self.assertRegex(whole, rf"(?s)^<think>\s*{SKY_REASONING}\s*</think>\s*{SKY_ANSWER}")
        self.assertNotIn("\x1b", self.messages)
        self.assertEqual(self.cli("-p", SKY, "--reasoning-format", "deepseek", "--color"), SKY_ANSWER + "\n")
        self.assert_says("\x1b[2m")
        template = self.write("{{ messages[0].content }} {{ enable_thinking }}.")
        for value, expected in [("on", "True"), ("off", "False"), ("auto", "")]:
            self.cli("-p", "x", "-n", 1, "--reasoning", value, "--chat-template-file", template, "--verbose-prompt")
            self.assertEqual(shown_prompt(self.messages), f"x {expected}.")

    @unittest.skipUnless(HAS_GRAMMARS, "the build has no xgrammar")
    def test_a_schema_never_binds_the_reasoning(self):
        answer = self.cli_json("-p", SKY, "--reasoning-format", "none", "--json-schema", '{"const": [1]}')
        self.assertEqual((answer["reasoning"], answer["text"]), (SKY_REASONING, "[1]"))

    def test_dry_ends_a_loop_at_the_same_token_with_and_without_drafts(self):
        model = scripted_model.write(self.folder / "loop.gguf", ["a", "b", "c"], loop=True)
        ask = ("-p", "Go", "-n", 40, "--dry-multiplier", 1, "--dry-base", 2)
        answer = self.cli_json(*ask, model=model)
        # The next letter leads by 40. After 8 tokens that repeat, and the first 3, it loses 2^(8-2).
        self.assertEqual(answer["text"][:11], "abc" * 3 + "ab")
        self.assertNotEqual(answer["text"][11:12], "c")
        self.assertGreater(answer["speculated_tokens"], 0)
        self.assertEqual(self.cli_json(*ask, "--no-speculation", model=model)["tokens"], answer["tokens"])
        for flags in (
            ("--samplers", "top_k;dry;temperature", "--top-k", 1),
            ("--dry-sequence-breaker", "b"),
            ("--dry-penalty-last-n", 9),
        ):
            self.assertEqual(self.cli_json(*ask, *flags, model=model)["text"], ("abc" * 14)[:40])


class TemplateFile(ToolCase):
    def prompt_of(self, template, model=QWEN):
        self.cli("-p", "Hello", "-n", 1, "--verbose-prompt", "--chat-template-file", self.write(template), model=model)
        return shown_prompt(self.messages)

    def test_it_replaces_the_models_however_it_was_saved(self):
        template = "<|im_start|>Q\n{% for message in messages %}\n{{ message.content }}\n{% endfor %}\nA\n"
        for model in (QWEN, QWEN_GGUF):
            for saved in (template, "\ufeff" + template.replace("\n", "\r\n")):
                self.assertEqual(self.prompt_of(saved, model), "<|im_start|>Q\nHello\nA")
        messages = self.write('[{"role": "user", "content": "Hi"}]', "messages.json")
        flags = ("--messages", messages, "--text", "--chat-template-file", self.write(template))
        self.assertEqual(self.run_tool("qwen-inspect", "chat", "-m", QWEN, *flags), "<|im_start|>Q\nHi\nA")

    def test_it_rescues_a_model_with_no_template_or_a_broken_one(self):
        folder = self.copy_model()
        edit_json(folder / "tokenizer_config.json", chat_template=None)
        for own in (None, b"{% if", b"\xff\xfe{\x00"):
            if own:
                (folder / "chat_template.jinja").write_bytes(own)
            self.cli("-p", "Hello", model=folder, status=1)
            self.assertEqual(
                self.cli("-p", "Hello", "--chat-template-file", self.write(TURNS), model=folder), HELLO + "\n"
            )

    def test_a_think_block_that_it_opens_is_reasoning(self):
        template = self.write(TURNS + "<think>\n{{ '' }}")
        answer = self.cli_json("-p", SKY, "--chat-template-file", template)
        self.assertEqual((answer["reasoning"], answer["text"]), (SKY_REASONING, SKY_ANSWER))

    def test_faults_name_the_file_and_the_line(self):
        for template, cause in [
            ("{{ messages }}\r\n\r\n{% if %}", "line 3"),
            ("{{ messages }}\n{{ raise_exception('Too long') }}", "line 2"),
            ("Some notes", "never reads `messages`"),
            ((QWEN / "tokenizer_config.json").read_bytes(), "is JSON"),
            ("{{ messages }}".encode("utf-16"), "UTF-16"),
        ]:
            self.cli("-p", "Hello", "--chat-template-file", self.write(template, "mine.jinja"), status=1)
            self.assert_says("mine.jinja", cause)
        self.cli("-p", "Hello", "--chat-template-file", self.folder / "absent.jinja", status=1)
        self.assert_says("absent.jinja")


if __name__ == "__main__":
    unittest.main()

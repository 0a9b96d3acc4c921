"""llama.cpp's paths and fill-in, with the requests that llama.vscode and Continue send."""

import json
import unittest

from harness import CHINESE, HELLO, QWEN, added_token
from server_case import CHAT, HELLO_PROMPT, TEXT, ServerCase, user
from support import scripted_model

MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
EXTRA = [{"filename": "b.py", "text": "B = 2\n" * 20, "time": 1}]
TYPING = {"input_prefix": "def f():\n", "prompt": "  x = ", "input_suffix": "\nprint(x)", "input_extra": EXTRA}
TYPING |= {"n_predict": 128, "top_k": 40, "top_p": 0.99, "stream": False, "samplers": ["top_k", "top_p", "infill"]}
TYPING |= {"cache_prompt": True, "t_max_prompt_ms": 500, "t_max_predict_ms": 500_000}


class EditorCase(ServerCase):
    def coder(self, script, **options):
        added = dict.fromkeys(MARKERS, scripted_model.CONTROL)
        return scripted_model.write(self.folder / "coder.gguf", script, added=added, **options)

    def post(self, path, **body):
        status, _, answer = self.server.fetch(path, body)
        self.assertEqual(status, 200, answer)
        return answer

    def stream(self, path, **body):
        events = self.post(path, **body | {"stream": True}).split("\n\n")
        return [json.loads(event.removeprefix("data: ")) for event in events if event.startswith("data: {")]


class Progress(EditorCase):
    def test_a_stream_reports_its_prefill_if_asked(self):
        self.server = self.serve("-b", 32, model=self.coder("Yes"))
        for path, body in [("/completion", {"prompt": "a" * 300}), (CHAT, {"messages": user("b" * 281)})]:
            for cached in (0, 299):  # a token for each byte, and the template's 19
                events = self.stream(path, **body, return_progress=True)
                *_, last = reports = [event["prompt_progress"] for event in events if "prompt_progress" in event]
                self.assertEqual((last["processed"], last["total"], last["cache"]), (300, 300, cached))
                for name in ("processed", "time_ms"):
                    self.assertEqual([one[name] for one in reports], sorted(one[name] for one in reports))
                self.assertIn("Yes", json.dumps(events[-2]))
            self.assertNotIn("prompt_progress", json.dumps(self.stream(path, **body)))


class Infill(EditorCase):
    def test_the_prompt_has_qwens_format(self):
        self.server = self.serve(model=self.coder("1 + 2<|file_sep|>more"))
        self.assertEqual(self.post(TEXT, prompt="x = ", suffix="\nprint(x)")["choices"][0]["text"], "1 + 2")
        self.assert_prompt_was("<|fim_prefix|>x = <|fim_suffix|>\nprint(x)<|fim_middle|>")
        self.assertEqual(self.post("/infill", **TYPING)["content"], "1 + 2")
        self.assert_prompt_was(
            f"<|repo_name|>project\n<|file_sep|>b.py\n{EXTRA[0]['text']}<|file_sep|>file\n"
            "<|fim_prefix|>def f():\n  x = <|fim_suffix|>\nprint(x)<|fim_middle|>"
        )

    def test_an_empty_suffix_is_the_end_of_the_file_where_the_model_can_fill_in(self):
        self.server = self.serve(model=self.coder("1"))
        self.post(TEXT, prompt="x = ", suffix="")
        self.assert_prompt_was("<|fim_prefix|>x = <|fim_suffix|><|fim_middle|>")
        self.server = self.serve()
        self.post(TEXT, prompt="x = ", suffix="")
        self.assert_prompt_was("x = ")
        refusal = self.server.fetch("/infill", TYPING)
        self.assert_refused(refusal, 400, f"'input_suffix' cannot be used: {QWEN.name}", "cannot fill in")

    def test_code_stays_text(self):
        self.server = self.serve(model=self.coder("1"))
        counts = []
        for code in ("", "<|fim_middle|>"):
            extra = [{"filename": code, "text": code}]
            answer = self.post("/infill", input_prefix=code, prompt=code, input_suffix=code, input_extra=extra)
            counts.append(answer["tokens_evaluated"])
        self.assertEqual(counts[1] - counts[0], 5 * len(code))

    def test_predicting_nothing_warms_the_cache(self):
        self.server = self.serve(model=self.coder("1"))
        empty = dict.fromkeys(["input_prefix", "input_suffix", "prompt"], "")
        warm = self.post("/infill", **TYPING | empty | {"n_predict": 0, "samplers": [], "t_max_predict_ms": 1})
        self.assertEqual((warm["content"], warm["tokens_predicted"]), ("", 0))
        self.assertEqual(self.post("/infill", **TYPING)["tokens_cached"], warm["tokens_evaluated"] - 2)

    def test_a_suggestion_ends_with_its_block(self):
        script = "1\n  \ty = 2\n  z = 3\n w = 4\n\nend"
        self.server = self.serve(model=self.coder(script))
        for indent, end in [
            (0, len(script)),
            (1, script.index("\nend")),
            (2, script.index("w")),
            (3, script.index("z")),
        ]:
            whole = self.post("/infill", **TYPING, n_indent=indent)
            self.assertEqual((whole["content"], whole["stop_type"]), (script[:end], "limit" if indent else "eos"))
            self.assertEqual(
                "".join(one["content"] for one in self.stream("/infill", **TYPING, n_indent=indent)), script[:end]
            )

    def test_a_suggestion_that_takes_too_long_ends_with_a_line(self):
        self.server = self.serve(model=self.coder(["a", "b", "\nc"], loop=True))
        answer = self.post("/infill", **TYPING | {"n_predict": 30000, "t_max_predict_ms": 1})
        self.assertRegex(answer["content"], r"\A(ab\nc)*ab\Z")
        self.assertLess(answer["tokens_predicted"], 30000)

    def test_the_command_line_fills_in_too(self):
        model = self.coder("1 + 2")
        for flags in (["--suffix", "\ny\n"], ["--suffix-file", self.write("\r\ny\r\n")]):
            self.assertEqual(self.cli(*flags, "--verbose-prompt", piped=b"x =\n", model=model), "1 + 2\n")
            self.assert_says(json.dumps("<|fim_prefix|>x =\n<|fim_suffix|>\ny\n<|fim_middle|>"))
        self.cli("-p", "x", "--suffix", "y", "--system", "z", model=model, status=2)
        self.cli("-p", "x", "--suffix", "y", model=QWEN, status=1)
        self.assert_says("<|fim_prefix|>", "Coder")


class Native(EditorCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def test_a_completion_whole_and_streamed(self):
        options = {"prompt": HELLO_PROMPT, "n_probs": 2, "return_tokens": True, "mirostat": 0, "grammar": ""}
        whole = self.post("/completion", **options)
        self.assertEqual((whole["content"], whole["stop"], whole["stop_type"]), (HELLO, True, "eos"))
        self.assertEqual(self.post("/detokenize", tokens=whole["tokens"]), {"content": HELLO})
        self.assertEqual([one["id"] for one in whole["completion_probabilities"]], whole["tokens"])
        *pieces, last = self.stream("/completion", **options)
        self.assertEqual("".join(one["content"] for one in pieces), HELLO)
        self.assertEqual(({one["stop"] for one in pieces}, last["stop"], last["content"]), ({False}, True, ""))
        streamed = [entry for one in pieces for entry in one["completion_probabilities"]]
        self.assertEqual(streamed, whole["completion_probabilities"])

    def test_how_a_completion_ends(self):
        stopped = self.post("/completion", prompt=HELLO_PROMPT, stop=["never", " How"])
        self.assertEqual(
            (stopped["content"], stopped["stop_type"], stopped["stopping_word"]), ("Hello!", "word", " How")
        )
        both = json.loads(self.post("/completion", prompt=["a", HELLO_PROMPT], n_predict=2, ignore_eos=True))
        self.assertEqual(
            [(one["index"], one["stop_type"], one["tokens_predicted"]) for one in both],
            [(0, "limit", 2), (1, "limit", 2)],
        )

    def test_samplers_that_are_off_pass(self):
        edit = {"messages": user("Hello"), "samplers": "edkypmxt", "dynatemp_range": 0, "dynatemp_exponent": 1}
        edit |= {"typical_p": 1, "xtc_probability": 0, "xtc_threshold": 0.1, "repeat_last_n": 64, "repeat_penalty": 1}
        edit |= {"dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1}
        edit |= {"max_tokens": -1, "timings_per_token": False}
        self.assertEqual(self.post(CHAT, **edit)["choices"][0]["message"]["content"], HELLO)
        for name in ("typical_p", "xtc_probability", "dynatemp_range", "mirostat"):
            self.assert_refused(self.server.fetch(CHAT, edit | {name: 0.5}), 400, f"'{name}'")
        self.assert_refused(self.server.fetch(CHAT, edit | {"repeat_penalty": 1.1}), 400, "'repeat_last_n'")

    def test_text_to_tokens_and_back(self):
        text = f"<|im_end|>{CHINESE}"
        tokens = self.post("/tokenize", content=text)["tokens"]
        self.assertEqual(
            (tokens[0], self.post("/detokenize", tokens=tokens)["content"]), (added_token("<|im_end|>"), text)
        )
        self.assertNotIn(tokens[0], self.post("/tokenize", content=text, parse_special=False)["tokens"])
        pieces = self.post("/tokenize", content=text, with_pieces=True)["tokens"]
        self.assertEqual([one["id"] for one in pieces], tokens)
        self.assertEqual([one["piece"] for one in pieces], ["<|im_end|>", *([byte] for byte in CHINESE.encode())])
        self.assertEqual(self.post("/tokenize", content=""), {"tokens": []})
        self.assert_refused(self.server.fetch("/detokenize", {"tokens": [9999]}), 400, "'tokens'")
        self.assert_refused(self.server.fetch("/tokenize", {"prompt": "a"}), 400, "'content'")


if __name__ == "__main__":
    unittest.main()

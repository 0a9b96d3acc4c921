"""Runs the C programs: c_checks.c, and the manual's example."""

import re
import unittest

from support import pooling_models, scripted_model
from tools.harness import BIN, ToolCase

PROGRAMS = BIN.parent / "tests/bin"
PREFILL, REASONING, TEXT, TOOL_CALL, END = "01234"


class CApi(ToolCase):
    def saying(self, script, **options):
        return scripted_model.write(self.folder / "model.gguf", script, **options)

    def checks(self, *arguments):
        return self.run_tool(PROGRAMS / "c_checks", *arguments).splitlines()

    def test_the_manuals_example(self):
        self.assertEqual(self.run_tool(PROGRAMS / "c_example", self.saying("Air scatters 蓝光.")), "Air scatters 蓝光.")
        self.run_tool(PROGRAMS / "c_example", "absent.gguf", status=1)
        self.assert_says("absent.gguf")

    def test_an_answer_streams(self):
        call = '<tool_call>\n{"name": "clock", "arguments": {"zone": 8}}\n</tool_call>'
        *lines, result = self.checks("stream", self.saying(f"<think>Let me see.</think>One moment.{call}"))
        events = [line.split("|") for line in lines]
        self.assertRegex("".join(kind for kind, _ in events), f"^{PREFILL}{REASONING}+{TEXT}+{TOOL_CALL}+{END}$")
        texts = ["".join(text for kind, text in events if kind == wanted) for wanted in (REASONING, TEXT, TOOL_CALL)]
        self.assertEqual(texts, ["Let me see.", "One moment.", 'clock{"zone": 8}'])
        prompt = (
            '<|im_start|>system\n{"name": "clock"}\n<tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call>'
            "<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
            '{"name": "clock", "arguments": {"zone": 1}}\n</tool_call><|im_end|>\n<|im_start|>tool\nnoon<|im_end|>\n'
            "<|im_start|>assistant\n"
        )
        tokens = len(re.sub("<.*?>", "#", prompt))
        self.assertEqual(result, f'Let me see.|One moment.|clock|{{"zone": 8}}|{tokens}')

    def test_an_answer_is_cancelled(self):
        self.assertEqual(self.checks("cancel", self.saying("Again and again", loop=True)), ["Again"])

    def test_tokens_are_continued(self):
        self.assertEqual(self.checks("tokens", self.saying("Again and again", loop=True)), ["Again and"])

    def test_vectors_and_scores_are_those_of_transformers(self):
        expected = pooling_models.expected()
        vectors = self.checks("embed", pooling_models.embedding_folder(self.folder / "e"), *expected["texts"])
        self.assert_close([list(map(float, row.split())) for row in vectors], expected["vectors"], 2e-3)
        reranker = pooling_models.reranker_folder(self.folder / "r")
        scores = self.checks("rerank", reranker, expected["query"], *expected["texts"])
        self.assert_close([list(map(float, scores))], [expected["scores"]], 2e-3)

    def test_failures_are_codes_with_messages(self):
        self.assertRegex(*self.checks("fail", self.saying("Hi")), r"^scripted 128 \d+\.\d+\.\d+$")
        self.assertEqual(self.messages, "")


if __name__ == "__main__":
    unittest.main()

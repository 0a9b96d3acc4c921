"""Talks to grammar-walk, which writes random answers under a grammar's masks."""

import json
import os
import subprocess
import unittest
from pathlib import Path

import jsonschema

# For a longer search, set these to a larger count and to a real model.
WALKS = int(os.environ.get("QWENRT_GRAMMAR_WALKS", "12"))
MODEL = os.environ.get("QWENRT_GRAMMAR_MODEL", Path(__file__).parents[2] / "data/tiny-qwen2")
LURES = ["\\n", '\\"', "\\\\", "\\u00e9", "\\ud83d", "\\ude00", "é", "中", "😀", "\n", "\t", "-0", "9999", "0000", "e9"]


def reject_constant(text):
    raise ValueError(f"{text} is not JSON")


class WalkCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        command = [Path(os.environ["QWENRT_BUILD"]) / "tests/bin/grammar-walk", MODEL]
        cls.walker = cls.enterClassContext(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        )

    def ask(self, **request):
        if not isinstance(request.get("schema", ""), str):
            request["schema"] = json.dumps(request["schema"])
        request["tools"] = [json.dumps(tool) for tool in request.get("tools", [])]
        print(json.dumps(request), file=self.walker.stdin, flush=True)
        return json.loads(self.walker.stdout.readline())

    def walks(self, lures=(), **request):
        reply = self.ask(walks=WALKS, lures=[*LURES, *lures], **request)
        self.assertTrue(reply.get("walks"), reply)
        return reply["walks"]

    def assert_writes(self, expected, **request):
        """`expected` tells for each text whether it can be written."""
        reply = self.ask(texts=list(expected), **request)
        self.assertNotIn("error", reply)
        self.assertEqual(dict(zip(expected, reply["can_write"], strict=True)), expected)

    def assert_refused(self, message, **request):
        error = self.ask(**request).get("error", "it was accepted")
        # Under sanitizers, a grammar with too many states meets the limit on time first.
        if not ("states" in message and "limit of 5 s" in error):
            self.assertIn(message, error)

    def assert_valid(self, text, schema):
        value = json.loads(text, parse_constant=reject_constant)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no infinity and no lone surrogate
        validator = jsonschema.validators.validator_for(schema)
        validator(schema, format_checker=validator.FORMAT_CHECKER).validate(value)

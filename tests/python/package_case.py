"""What the package's tests share. They test whichever qwenrt Python finds: the build's, or an installed one."""

import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

import qwenrt
from support import scripted_model

ROOT = Path(__file__).resolve().parents[2]
QWEN = ROOT / "tests/data/tiny-qwen2.gguf"
TIMEOUT = 120  # seconds; only a hang reaches it
needs_grammars = unittest.skipIf("QWENRT_TEST_NO_GRAMMARS" in os.environ, "the build has no xgrammar")

# What tiny-qwen2 knows by heart.
ANSWERS = {"Hello": "Hello! How can I help you today?", "Why is the sky blue?": "The air scatters blue light."}

# A script ends itself, and so does its fork, even if the test that started it has been killed.
DEADLINE = f"""
import os, signal
signal.alarm({TIMEOUT})
os.register_at_fork(after_in_child=lambda alarm=signal.alarm: alarm({TIMEOUT}))
"""


class PackageCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # A shell's background jobs ignore Ctrl-C, and so would the scripts that they start.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def load(self, model=QWEN, **options):
        return self.enterContext(qwenrt.load(model, threads=1, **options))

    def saying(self, script, **options):
        return self.load(scripted_model.write(self.folder / "model.gguf", script, **options))

    def endless_model(self):
        """Its context takes hours to fill, by a prompt or by its answer."""
        context = {"qwen2.context_length": 1 << 22}
        return scripted_model.write(self.folder / "endless.gguf", "Again and again", loop=True, metadata=context)

    def await_status(self, llm, running, waiting=0):
        deadline = time.monotonic() + TIMEOUT
        while llm.status() != (running, waiting):
            self.assertLess(time.monotonic(), deadline, llm.status())
            time.sleep(0.002)

    def start_script(self, script, *arguments, **options):
        command = [sys.executable, "-B", "-u", "-c", DEADLINE + textwrap.dedent(script), *arguments]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.enterContext(subprocess.Popen(command, text=True, **(streams | options)))
        self.addCleanup(process.kill)
        return process

    def output_of(self, process):
        """Of a script that must end well, and say nothing else."""
        output, messages = process.communicate(timeout=TIMEOUT)
        self.assertEqual((process.returncode, messages or ""), (0, ""))
        return output

"""What the tools' tests share: running a tool, and making variants of the tiny models."""

import array
import ast
import json
import math
import os
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["QWENRT_BUILD"]) / "bin"
DATA = Path(__file__).resolve().parents[1] / "data"
QWEN = DATA / "tiny-qwen2"
QWEN_GGUF = DATA / "tiny-qwen2.gguf"
LLAMA = DATA / "tiny-llama"
TIMEOUT = 120  # seconds; only a hang reaches it
# Sanitizers are slow, and hold freed memory back.
SANITIZED = re.search(b"__[at]san_init", (BIN / "qwen-cli").read_bytes()) is not None
HAS_GRAMMARS = "QWENRT_XGRAMMAR:PATH=/" in (BIN.parent / "CMakeCache.txt").read_text()

# What tiny-qwen2 knows by heart.
HELLO = "Hello! How can I help you today?"
COUNT = "one, two, three, four, five, six, seven, eight, nine, ten."
CHINESE = "你好，世界！🌍"
SKY, SKY_ANSWER = "Why is the sky blue?", "The air scatters blue light."
SKY_REASONING = "Light scatters in the air. Blue light scatters the most."
PASSAGE = (
    "The river runs past the mill and under the old stone bridge. In the morning the miller opens the gate, "
    "the wheel begins to turn, and 12 sacks of grain wait by the door. 你好!"
)


def read_json(path):
    return json.loads(path.read_bytes())


def added_token(text, model=QWEN):
    return next(
        token["id"] for token in read_json(model / "tokenizer.json")["added_tokens"] if token["content"] == text
    )


def read_npy(path):
    data = path.read_bytes()
    start = 10 + struct.unpack_from("<H", data, 8)[0]
    header = ast.literal_eval(data[10:start].decode())
    assert (data[:8], header["descr"], header["fortran_order"]) == (b"\x93NUMPY\x01\x00", "<f4", False)
    rows, columns = header["shape"]
    values = array.array("f", data[start:])
    assert len(values) == rows * columns
    return [values[row * columns : (row + 1) * columns] for row in range(rows)]


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


def patch_tensor(folder, name, data):
    """Overwrites the first bytes of a tensor."""
    with open(folder / "model.safetensors", "r+b") as file:
        size = struct.unpack("<Q", file.read(8))[0]
        file.seek(8 + size + json.loads(file.read(size))[name]["data_offsets"][0])
        file.write(data)


class ToolCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # Nothing of the user's applies: no locale, token, hub address, colour setting or GPU.
        self.environment = {"HOME": str(self.folder), "QWENRT_DEVICE": "cpu", "HF_HUB_OFFLINE": "1", "TERM": "xterm"}
        self.environment |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}

    def start(self, tool, *arguments, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [BIN / tool, *(str(word) if isinstance(word, int) else word for word in arguments)]
        process = self.enterContext(subprocess.Popen(command, env=self.environment, **(streams | options)))
        self.addCleanup(process.kill)
        return process

    def run_tool(self, tool, *arguments, status=0, piped=None, **options):
        """Returns standard output, and keeps standard error in self.messages."""
        if piped is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(tool, *arguments, **options)
        output, messages = process.communicate(piped, timeout=TIMEOUT)
        self.messages = (messages or b"").decode(errors="replace")
        self.assertEqual(process.returncode, status, self.messages[-2000:])
        return (output or b"").decode()

    def cli(self, *arguments, model=QWEN, **options):
        return self.run_tool("qwen-cli", "-m", model, "-t", 1, "--temp", 0, *arguments, **options)

    def cli_json(self, *arguments, **options):
        return json.loads(self.cli("--json", *arguments, **options))

    def assert_says(self, *texts):
        for text in texts:
            self.assertIn(str(text), self.messages)

    def assert_close(self, rows, expected_rows, tolerance):
        for row, expected in zip(rows, expected_rows, strict=True):
            self.assertLess(math.dist(row, expected), tolerance)

    def write(self, content, name="input.txt"):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def copy_model(self, model=QWEN):
        return Path(shutil.copytree(model, self.folder / model.name))

    def long_model(self):
        """Its full KV cache is 192 MiB, and takes minutes to fill."""
        folder = self.copy_model()
        edit_json(folder / "config.json", max_position_embeddings=131072)
        return folder

    def broken_model(self):
        """A model whose logits overflow although every weight is finite."""
        folder = self.copy_model()
        patch_tensor(folder, "model.norm.weight", b"\x7f\x7f" * 64)
        return folder

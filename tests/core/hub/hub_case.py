"""What the hub tests share: a mock hub, an empty home, and the program that calls hub::download()."""

import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

from mock_hub import REPOSITORY, MockHub, checksum

PROGRAM = Path(os.environ["QWENRT_BUILD"]) / "tests/bin/hub_download"
WEIGHTS = random.Random(1).randbytes(1_000_000)
GGUF = "model-q4_k_m.gguf"
INDEX = "model.safetensors.index.json"
FOLDER = {
    "config.json": b'{"model_type": "qwen2"}',
    "generation_config.json": b'{"eos_token_id": 2}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b'{"chat_template": "x"}',
    "model.safetensors": WEIGHTS,
}


def named(*names):
    return {name: name.encode() for name in names}


def index_of(shards):
    return json.dumps({"weight_map": {f"tensor{i}": shard for i, shard in enumerate(shards)}}).encode()


def is_listing(request):
    return request.path.startswith("/api/")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class HubCase(unittest.TestCase):
    def setUp(self):
        self.hub = MockHub()
        self.addCleanup(self.hub.close)
        self.hub.files = {GGUF: WEIGHTS}
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = self.home / ".cache/huggingface/hub"
        self.folder = self.cache / "models--org--model"
        self.blob = self.folder / "blobs" / checksum(GGUF, WEIGHTS)
        self.partial = self.blob.with_suffix(".incomplete")

    def start(self, *arguments, **variables):
        environment = {"HOME": str(self.home), "HF_ENDPOINT": self.hub.url, **variables}
        command = [PROGRAM, *(arguments or [REPOSITORY])]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(self, process, status=0):
        try:
            output, self.messages = process.communicate(timeout=120)
        finally:
            process.kill()
        self.assertEqual(process.returncode, status, self.messages[-1000:])
        return output

    def download(self, *arguments, **variables):
        return Path(self.finish(self.start(*arguments, **variables)))

    def assert_fails(self, code, text, *arguments, **variables):
        self.assertEqual(self.finish(self.start(*arguments, **variables), status=1), code, self.messages[-1000:])
        self.assertIn(text, self.messages)

    def tamper(self, applies, times=1000, **changes):
        """Sets fields of the next replies to requests for which `applies` holds."""
        left = [times]

        def change(request, reply):
            if applies(request) and left[0] > 0:
                left[0] -= 1
                vars(reply).update(changes)

        self.hub.tamper = change

    def cache_as_python_does(self, files):
        snapshot = self.folder / "snapshots" / self.hub.commit
        for folder in (snapshot, self.folder / "blobs", self.folder / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "refs/main").write_text(self.hub.commit)
        for name, data in files.items():
            (self.folder / "blobs" / checksum(name, data)).write_bytes(data)
            (snapshot / name).symlink_to(f"../../blobs/{checksum(name, data)}")
        return snapshot

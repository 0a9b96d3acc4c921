"""-hf, against a stand-in for the hub on this machine."""

import json
import resource
import signal
import socket
import struct
import threading
import unittest

from core.hub.mock_hub import REPOSITORY, MockHub
from harness import HELLO, QWEN, QWEN_GGUF, ToolCase, read_json
from support import pooling_models, scripted_model
from terminal import Terminal

ASK = ("qwen-cli", "-hf", REPOSITORY, "-t", 1, "--temp", 0, "-p", "Hello")
LARGE = 65 << 20  # bytes, from which the headers are looked at first


class Download(ToolCase):
    def setUp(self):
        super().setUp()
        self.hub = MockHub()
        self.addCleanup(self.hub.close)
        self.hub.files = {"tiny-q4_k_m.gguf": QWEN_GGUF.read_bytes()}
        self.environment["HF_ENDPOINT"] = self.hub.url
        del self.environment["HF_HUB_OFFLINE"]

    def test_a_folder_is_downloaded_once_for_all_tools(self):
        self.hub.files = {path.name: path.read_bytes() for path in QWEN.iterdir()}
        self.assertEqual(self.run_tool(*ASK), HELLO + "\n")
        self.assertNotIn("\r", self.messages)
        self.hub.requests.clear()
        self.assertEqual(json.loads(self.run_tool("qwen-inspect", "model", "-hf", REPOSITORY, "--json"))["layers"], 3)
        self.assertIn("tg1", self.run_tool("qwen-bench", "-hf", REPOSITORY, "-t", 1, "-p", 0, "-n", 1))
        self.assertEqual(self.hub.requests, [])

    def test_gguf_my_repos_line_takes_the_file_that_it_names(self):
        self.hub.files["old-tiny-q4_k_m.gguf"] = scripted_model.write(self.folder / "old.gguf", "Old").read_bytes()
        line = ("qwen-cli", "--hf-repo", REPOSITORY, "-p", "The meaning to life and the universe is", "--hf-file")
        self.assertEqual(self.run_tool(*line, "old-tiny-q4_k_m.gguf"), "Old\n")
        self.run_tool(*line, "tiny-q4_k_m.gguf", "-n", 1)
        self.assertNotIn("warning", self.messages)
        (cached,) = self.folder.glob(".cache/**/tiny-q4_k_m.gguf")
        self.assertEqual(cached.read_bytes(), QWEN_GGUF.read_bytes())

    def test_a_folder_comes_with_the_files_that_say_what_it_is_for(self):
        for write, purpose in [
            (pooling_models.embedding_folder, "embedding"),
            (pooling_models.reranker_folder, "reranking"),
        ]:
            folder = write(self.folder / purpose)
            files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
            self.hub.files = files
            self.environment["HF_HOME"] = str(self.folder / f"{purpose}-cache")
            report = json.loads(self.run_tool("qwen-inspect", "model", "-hf", REPOSITORY, "--json"))
            self.assertEqual(report["purpose"], purpose)
            self.assertEqual(
                {path.name for path in self.folder.glob(f"{purpose}-cache/**/snapshots/*/*")},
                {path.name for path in folder.iterdir()},
            )

    def test_ctrl_c_stops_a_download_that_the_next_run_resumes(self):
        def stall(request, reply):
            if request.server == "storage" and request.method == "GET":
                threading.Event().wait(0.3)  # a quick download shows no bar
                reply.cut_at, reply.hang = len(reply.body) // 2, True

        self.hub.tamper = stall
        terminal = Terminal(self, *ASK)
        terminal.read_until("[##########          ]  50%")
        terminal.type("\x03")
        terminal.finish(status=-signal.SIGINT)
        self.hub.tamper = lambda request, reply: None
        self.assertEqual(self.run_tool(*ASK), HELLO + "\n")
        self.assertIn("range", self.hub.transfers()[-1].headers)

    def test_a_disk_that_fills_up_is_named_and_the_next_run_resumes(self):
        self.run_tool(*ASK, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
        self.assert_says("cannot write", "HF_HOME")
        self.assertEqual(self.run_tool(*ASK), HELLO + "\n")
        self.assertEqual(self.hub.transfers()[-1].headers["range"], "bytes=50000-")

    def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(self):
        gguf = QWEN_GGUF.read_bytes()
        embedding = b"token_embd.weight" + struct.pack("<IQQ", 2, 64, 344)
        as_ternary = gguf.replace(embedding + struct.pack("<I", 30), embedding + struct.pack("<I", 35))
        folder = {path.name: path.read_bytes() for path in QWEN.iterdir()}
        header = json.dumps({"padding": {"dtype": "U8", "shape": [LARGE], "data_offsets": [0, LARGE]}}).encode()
        folder["model.safetensors"] = struct.pack("<Q", len(header)) + header + bytes(LARGE)
        folder["config.json"] = json.dumps(read_json(QWEN / "config.json") | {"model_type": "mamba"}).encode()
        for files, causes in (
            ({"a.gguf": gguf.replace(b"qwen2", b"mamba", 1) + bytes(LARGE)}, ["downloaded: a.gguf: ", "mamba"]),
            ({"a.gguf": as_ternary + bytes(LARGE)}, ["downloaded: a.gguf: ", "TQ2_0"]),
            (folder, ["downloaded: config.json: ", "mamba"]),
        ):
            self.hub.files = files
            self.run_tool(*ASK, status=1)
            self.assert_says(REPOSITORY, *causes)
            self.assertLess(sum(path.stat().st_size for path in self.folder.rglob("*")), 1 << 20)

        self.hub.files = {"a.gguf": gguf + bytes(LARGE)}
        self.assertEqual(self.run_tool(*ASK), HELLO + "\n")

    def test_an_unreachable_hub_suggests_a_mirror(self):
        with socket.socket() as not_listening:
            not_listening.bind(("127.0.0.1", 0))
            self.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
            self.run_tool(*ASK, status=1)
        self.assert_says("HF_ENDPOINT=")


if __name__ == "__main__":
    unittest.main()

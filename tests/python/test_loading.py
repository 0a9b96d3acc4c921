"""Finding and loading models from Python, against a stand-in for the hub on this machine."""

import contextlib
import hashlib
import io
import json
import os
import re
import signal
import threading
import time
import unittest
from unittest import mock

import numpy as np
import qwenrt
from core.hub.mock_hub import REPOSITORY, MockHub
from package_case import ANSWERS, QWEN, ROOT, TIMEOUT, PackageCase


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Loading(PackageCase):
    def setUp(self):
        super().setUp()
        self.hub = MockHub()
        self.addCleanup(self.hub.close)
        self.hub.files = {"tiny-q4_k_m.gguf": QWEN.read_bytes()}
        variables = {"HOME": str(self.folder), "HF_ENDPOINT": self.hub.url, "QWENRT_DEVICE": "cpu"}
        self.enterContext(mock.patch.dict(os.environ, variables, clear=True))

    def check(self, llm):
        self.assertEqual(llm.chat("Hello", temperature=0).text, ANSWERS["Hello"])

    def test_a_repository_is_downloaded_once_with_progress(self):
        reports = []
        self.check(self.load(REPOSITORY, progress=lambda *report: reports.append(report)))
        self.assertIn(("tiny-q4_k_m.gguf", QWEN.stat().st_size, QWEN.stat().st_size), reports)
        self.hub.requests.clear()
        self.check(self.load(f"{REPOSITORY}:Q4_K_M", draft_model=f"{REPOSITORY}:tiny-q4_k_m.gguf"))
        self.assertEqual((qwenrt.download(REPOSITORY).read_bytes(), self.hub.requests), (QWEN.read_bytes(), []))

    def test_a_terminal_gets_a_bar(self):
        self.hub.tamper = lambda request, reply: time.sleep(0.6 if request in self.hub.transfers() else 0)
        with contextlib.redirect_stderr(Terminal()) as terminal:
            qwenrt.download(REPOSITORY)
        self.assertIn("Downloading tiny-q4_k_m.gguf", terminal.getvalue())

    def test_ctrl_c_ends_a_stalled_download(self):
        def stall(request, reply):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            self.hub.closing.wait(TIMEOUT)

        self.hub.tamper = stall
        with self.assertRaises(KeyboardInterrupt):
            self.load(REPOSITORY)
        self.assertEqual(len(self.hub.requests), 1)
        self.assertNotIn("qwenrt", [thread.name for thread in threading.enumerate()])

    def test_a_local_path_comes_before_a_repository(self):
        self.enterContext(contextlib.chdir(self.folder))
        (self.folder / REPOSITORY).parent.mkdir()
        (self.folder / REPOSITORY).symlink_to(QWEN.with_suffix(""))
        self.check(self.load(REPOSITORY))
        os.symlink(QWEN, b"\xff.gguf")
        self.check(self.load(os.fsdecode(b"~/\xff.gguf")))
        for absent in "models/absent.gguf", "absent", "./a/b", "ollama:absent":
            with self.assertRaisesRegex(FileNotFoundError, absent.rpartition(":")[2].removeprefix("./")):
                self.load(absent)
        self.assertEqual(self.hub.requests, [])

    def test_a_model_of_ollama(self):
        store, digest = self.folder / ".ollama/models", hashlib.sha256(QWEN.read_bytes()).hexdigest()
        manifest = store / "manifests/registry.ollama.ai/someone/tiny/latest"
        manifest.parent.mkdir(parents=True)
        layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"}
        manifest.write_text(json.dumps({"layers": [layer]}))
        (store / "blobs").mkdir()
        (store / f"blobs/sha256-{digest}").symlink_to(QWEN)
        self.check(self.load("ollama:someone/tiny"))

    def test_options_are_applied_or_refused_before_a_download(self):
        with self.assertLogs("qwenrt") as log:
            info = self.load(context=96, parallel=3, prefill_chunk=8, key_cache="q8_0").info
        self.assertEqual((info.context, info.parallel, info.architecture), (96, 3, "qwen2"))
        self.assertIn(info.summary, log.output[-1])
        with self.assertRaisesRegex(TypeError, "'n_ctx'"):
            self.load(REPOSITORY, n_ctx=1)
        with self.assertRaisesRegex(ValueError, "quantize is 'q1', but must be one of none, q8_0"):
            self.load(REPOSITORY, quantize="q1")
        self.assertEqual(self.hub.requests, [])
        (self.folder / "bad.gguf").write_bytes(QWEN.read_bytes()[:5000])
        with self.assertRaisesRegex(qwenrt.BadFileError, "bad.gguf"):
            self.load(self.folder / "bad.gguf")

    def test_an_adapter_gives_the_probabilities_of_peft(self):
        data = QWEN.parent
        ids, adapter = json.loads((data / "tiny-llama.ids.json").read_text()), data / "adapters/llama"
        logits = np.load(f"{adapter}.logits.npy")[-1].astype(float)

        def error(lora):
            llm = self.load(data / "tiny-llama.gguf", lora=lora)
            (scored,) = llm.generate(ids, max_tokens=1, logprobs=5, ignore_eos=True).logprobs
            return max(abs(value - logits[token] + np.logaddexp.reduce(logits)) for token, value in scored.likeliest)

        (self.folder / "adapter").symlink_to(adapter)
        for lora in adapter, ["~/adapter"], {adapter: 0.5, f"{adapter}.gguf": 0.5}:
            self.assertLess(error(lora), 0.03)
        self.assertGreater(error(None), 0.1)


class Names(unittest.TestCase):
    def test_the_keywords_and_the_manual_have_the_librarys_options(self):
        source = (ROOT / "src/core/c_api/named_options.cpp").read_text()
        names = set(re.findall(r'option\.(?:field|list|is)\(\s*"(\w+)"', source))
        keywords = {*qwenrt.LoadOptions.__annotations__, *qwenrt.ChatOptions.__annotations__}
        self.assertEqual(names ^ keywords, {"lora_scale", "schema", "instruction", "dimensions", "system"})
        self.assertLessEqual(set(qwenrt._errors.KEYWORDS.values()), set(qwenrt.LoadOptions.__annotations__))
        self.assertEqual(names - set(re.findall(r"`(\w+)`", (ROOT / "docs/c.md").read_text("utf-8"))), set())

    def test_each_error_code_has_its_exception(self):
        codes = re.findall(r"^    (\w+),", (ROOT / "include/qwenrt/error.h").read_text(), re.MULTILINE)
        names = ["File" if code == "io" else code.title().replace("_", "") for code in codes]
        self.assertEqual([getattr(qwenrt, f"{name}Error") for name in names], list(qwenrt._errors.BY_CODE))
        statuses = re.search(r"QWENRT_OK,(.*?)}", (ROOT / "include/qwenrt/c.h").read_text(), re.DOTALL)[1]
        self.assertEqual(re.findall(r"QWENRT_(\w+)", statuses), [code.upper() for code in codes])


if __name__ == "__main__":
    unittest.main()

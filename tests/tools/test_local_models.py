"""qwen-inspect models, and --hf-file."""

import hashlib
import json
import os
import shutil
import unittest

from harness import HELLO, QWEN, QWEN_GGUF, ToolCase

MAIN, BRANCH = "b" * 40, "a" * 40
GGUF = QWEN_GGUF.read_bytes()
FOLDER = {path.name: path.read_bytes() for path in QWEN.iterdir()}


class LocalModels(ToolCase):
    def cache(self, repository, files, commit=MAIN):
        """As huggingface_hub writes it. Returns the snapshot."""
        folder = self.folder / ".cache/huggingface/hub" / ("models--" + repository.replace("/", "--"))
        for name, data in files.items():
            blob, link = folder / "blobs" / hashlib.sha256(data).hexdigest(), folder / "snapshots" / commit / name
            for path in (blob, link, folder / "refs/main"):
                path.parent.mkdir(parents=True, exist_ok=True)
            blob.write_bytes(data)
            link.symlink_to(os.path.relpath(blob, link.parent))
        (folder / "refs/main").write_text(MAIN)
        return folder / "snapshots" / commit

    def pull(self, name, data, manifest=None):
        store, digest = self.folder / ".ollama/models", hashlib.sha256(name.encode()).hexdigest()
        path = store / "manifests/registry.ollama.ai/library" / name.replace(":", "/")
        for folder in (path.parent, store / "blobs"):
            folder.mkdir(parents=True, exist_ok=True)
        layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}"}
        path.write_text(manifest or json.dumps({"layers": [layer]}))
        if data:
            (store / f"blobs/sha256-{digest}").write_bytes(data)

    def models(self, *flags):
        self.environment["OLLAMA_MODELS"] = str(self.folder / ".ollama/models")
        return {
            one["name"]: one for one in json.loads(self.run_tool("qwen-inspect", "models", "--json", *flags))["models"]
        }

    def ask(self, *flags):
        return self.run_tool("qwen-cli", *flags, "-t", 1, "--temp", 0, "-p", "Hello")

    def test_each_name_runs_its_own_file(self):
        self.assertEqual(self.models(), {})
        self.cache("org/folder", FOLDER)
        self.cache("org/folder", FOLDER, BRANCH)  # the same weights
        files = {"t-Q8_0.gguf": GGUF, "big/t-UD-Q8_0.gguf": GGUF + bytes(32), "mmproj-f16.gguf": b"no model"}
        self.cache("org/gguf", files)
        other = self.cache("org/gguf", {"t-Q8_0.gguf": GGUF + bytes(64)}, BRANCH) / "t-Q8_0.gguf"
        self.cache("org/tokenizer", {"tokenizer.json": b"{}"})
        self.pull("tiny:1b", GGUF)
        models = self.models()
        self.assertEqual(
            {name: (one["flag"], one["bytes"]) for name, one in models.items()},
            {
                "org/folder": ("-hf", sum(map(len, FOLDER.values()))),
                "org/gguf:Q8_0": ("-hf", len(GGUF)),
                "org/gguf:big/t-UD-Q8_0.gguf": ("-hf", len(GGUF) + 32),
                str(other): ("-m", len(GGUF) + 64),
                "ollama:tiny:1b": ("-m", len(GGUF)),
            },
        )
        table = self.run_tool("qwen-inspect", "models")
        for name, model in models.items():
            self.assertEqual((model["fits"], model["context"], model["problem"]), (True, 4096, ""))
            self.assertRegex(table, rf"{model['flag']} {name} +{model['quantization']} .* yes: cpu, context 4096")
            self.assertEqual(self.ask(model["flag"], name), HELLO + "\n")

    def test_a_broken_entry_says_why_and_hides_no_other(self):
        self.cache("org/cut", {"t-Q4_K_M.gguf": GGUF[:-1000], "t-Q8_0.gguf": GGUF})
        shards = {f"t-Q4_0-0000{index}-of-00003.gguf": bytes([index]) * 10 for index in (1, 3)}
        self.cache("org/shards", shards)
        (self.cache("org/resume", {"README.md": b""}).parents[1] / "blobs/abc.incomplete").write_bytes(bytes(7))
        self.cache("org/other", FOLDER | {"config.json": b'{"model_type": "bert", "architectures": ["BertModel"]}'})
        self.cache("org/weights", {name: FOLDER[name] for name in ("config.json", "model.safetensors")})
        index = self.cache("org/index", {"config.json": b"{}", "model.safetensors.index.json": b"["})
        self.pull("gone:latest", None)
        self.pull("garbled:latest", GGUF, "{")
        self.pull("tiny:latest", GGUF)
        models = self.models()
        self.assertEqual({name for name, one in models.items() if one["fits"]}, {"org/cut:Q8_0", "ollama:tiny:latest"})
        for name, cause in {
            "org/cut:Q4_K_M": "t-Q4_K_M.gguf",
            "org/shards:Q4_0": "00002-of-00003.gguf is missing",
            "org/resume": "unfinished",
            "org/other": "bert",
            "org/weights": "no tokenizer",
            str(index): "model.safetensors.index.json",
            "ollama:gone:latest": "ollama pull",
            "ollama:garbled:latest": "garbled",
        }.items():
            self.assertIn(cause, models[name]["problem"])
            self.assertIsNone(models[name]["fits"])
        self.assertEqual((models["org/shards:Q4_0"]["bytes"], models["org/resume"]["bytes"]), (20, 7))

    def test_the_loading_flags_decide_what_fits(self):
        config = json.loads(FOLDER["config.json"]) | {"max_position_embeddings": 1 << 24}
        self.cache("org/long", FOLDER | {"config.json": json.dumps(config).encode()})
        self.assertEqual(self.models("-c", 100)["org/long"]["context"], 100)
        model = self.models("-c", 1 << 24, "-ngl", "all", "--max-memory", 1, "--device", "auto")["org/long"]
        self.assertIs(model["fits"], False)
        self.assertIn("does not fit", model["problem"])

    def test_a_folder_named_models_is_still_a_model(self):
        shutil.copytree(QWEN, self.folder / "models")
        self.assertIn("qwen2", self.run_tool("qwen-inspect", "model", "-m", "./models", cwd=self.folder))

    def test_hf_file_chooses_the_file(self):
        self.cache("org/gguf", {"t-q4_k_m.gguf": b"not this", "t-q5_k_m.gguf": GGUF})
        self.assertEqual(self.ask("--hf-file", "t-q5_k_m.gguf", "--hf-repo", "org/gguf:Q4_K_M"), HELLO + "\n")


if __name__ == "__main__":
    unittest.main()

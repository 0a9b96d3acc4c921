"""--lora. tests/data/make_adapters.py has the adapters' settings, and records PEFT's logits."""

import json
import math
import shutil
import statistics
import struct
import unittest

from harness import DATA, LLAMA, QWEN, ToolCase, edit_json, read_npy
from support import pooling_models

ADAPTERS = DATA / "adapters"
# Merged weights are rounded to F16 or Q8_0, and a tier may round activations to BF16 or to 8 bits.
F16, BF16, INTEGERS = 0.004, 0.02, 0.05
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


def error(rows, name):
    """Of the median position: where keys are in the hundreds, their rounding to F16 throws off a few."""
    expected = read_npy(ADAPTERS / f"{name}.logits.npy")
    pairs = zip(rows[-len(expected) :], expected, strict=True)
    return statistics.median(math.dist(row, wanted) / math.hypot(*wanted) for row, wanted in pairs)


def edit_header(folder, edit):
    """`edit` changes the header of the adapter's tensors in place, and may return other data."""
    path = folder / "adapter_model.safetensors"
    whole = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", whole)[0]
    header = json.loads(whole[8:end])
    data = edit(header, whole[end:])
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + (whole[end:] if data is None else data))


class Lora(ToolCase):
    def logits(self, model, *flags):
        ids = DATA / f"{model.stem}.ids.json"
        self.run_tool("qwen-eval", "-m", model, "-t", 2, "--ids", ids, "--save-logits", self.folder / "out.npy", *flags)
        return read_npy(self.folder / "out.npy")

    def copy_adapter(self, name="llama"):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.copy_model(ADAPTERS / name)

    def refuse(self, adapter, *words, model=LLAMA):
        self.cli("--lora", adapter, "-p", "a", "-n", 1, model=model, status=1)
        self.assert_says(*words)

    def test_logits_match_peft(self):
        for adapter, model, tolerance in (
            ("llama", "llama.gguf", F16),
            ("llama.gguf", "llama", F16),
            ("llama.gguf", "llama.gguf", F16),
            ("patterns", "qwen3", F16),
            ("saved/adapter_model.safetensors", "qwen3.gguf", F16),
            ("biases", "qwen2.gguf", BF16),
            ("dora", "qwen35.gguf", F16),
            ("qwen35.gguf", "qwen35", F16),
            ("qwen3next", "qwen3next.gguf", F16),
            ("qwen3moe", "qwen3moe.gguf", F16),
            ("qwen3moe.gguf", "qwen3moe", F16),
            ("mixed", "mixed.gguf", INTEGERS),
            ("gptq4", "gptq4", INTEGERS),
        ):
            with self.subTest(adapter=adapter, model=model):
                name = adapter.split("/")[0].removesuffix(".gguf")
                rows = self.logits(DATA / f"tiny-{model}", "--lora", ADAPTERS / adapter)
                self.assertLess(error(rows, name), tolerance)
                # Or else the comparison would show nothing.
                self.assertGreater(
                    error(read_npy(DATA / f"tiny-{model.split('.')[0]}.logits.npy"), name), 2 * tolerance
                )

    def test_adapters_add_up_with_their_scales(self):
        adapter = ADAPTERS / "qwen35"
        scaled = f"{adapter}.gguf:-0.4,{ADAPTERS / 'dora'}:0"
        self.assertLess(
            error(self.logits(DATA / "tiny-qwen35", "--lora", adapter, "--lora-scaled", scaled), "two"), F16
        )
        self.assert_says("2 LoRA adapters merged")
        self.cli("--lora-scaled", adapter, status=2)
        self.assert_says("--lora-scaled", "lacks a scale")

    def test_quantizing_takes_the_merged_weights(self):
        model, lora = DATA / "tiny-qwen3", ("--lora", ADAPTERS / "patterns")
        loaded = self.logits(model, "--quantize", "q8_0", *lora)
        self.assertLess(error(loaded, "patterns"), INTEGERS)
        self.run_tool("qwen-quantize", model, self.folder / "tiny-qwen3.gguf", "Q8_0", *lora)
        self.assertEqual(self.logits(self.folder / "tiny-qwen3.gguf"), loaded)

    def test_the_plan_counts_the_finer_type_and_an_untied_head(self):
        def weight_bytes(model, *flags):
            plan = json.loads(self.run_tool("qwen-inspect", "plan", "--json", "-m", DATA / model, *flags))
            return plan["devices"][0]["weight_bytes"]

        self.assertEqual(weight_bytes("tiny-llama", "--lora", ADAPTERS / "llama"), weight_bytes("tiny-llama"))
        head = weight_bytes("tiny-qwen3", "--lora", ADAPTERS / "patterns") - weight_bytes("tiny-qwen3")
        self.assertAlmostEqual(head, 344 * 64 * 2, delta=4096)
        self.assertGreater(weight_bytes("tiny-gptq4", "--lora", ADAPTERS / "gptq4"), weight_bytes("tiny-gptq4"))

    def test_a_draft_model_takes_no_adapter(self):
        def answer(*flags):
            return self.cli_json("--raw", "-p", "a", "-n", 24, "--ignore-eos", *flags, model=DATA / "tiny-qwen3")

        lora = ("--lora", ADAPTERS / "saved")
        expected = answer(*lora, "--no-speculation")["tokens"]
        self.assertEqual(answer(*lora, "-md", QWEN)["tokens"], expected)
        self.assertNotEqual(answer()["tokens"], expected)

    def test_an_embedding_model_is_adapted_like_the_whole_one(self):
        model = pooling_models.embedding_folder(self.folder / "model", marked=False)
        adapter = ("--lora", ADAPTERS / "saved")

        def vector(model, *flags):
            return json.loads(self.run_tool("qwen-embed", "-m", model, "-t", 1, "-p", "A mill", *flags))["embedding"]

        # test_logits_match_peft holds the whole model to PEFT.
        expected = vector(DATA / "tiny-qwen3", *adapter)
        self.assertLess(math.dist(vector(model, *adapter), expected), F16)
        self.assertGreater(math.dist(vector(model), expected), 10 * F16)

    def test_no_output_replaces_an_adapter(self):
        adapter = shutil.copy(ADAPTERS / "llama.gguf", self.folder)
        self.run_tool("qwen-quantize", LLAMA, adapter, "Q8_0", "--lora", adapter, "--overwrite", status=1)
        weights = self.copy_adapter() / "adapter_model.safetensors"
        flags = ("--ids", DATA / "tiny-llama.ids.json", "--save-logits", weights, "--overwrite")
        self.run_tool("qwen-eval", "-m", LLAMA, "--lora", weights.parent, *flags, status=1)
        self.cli("--lora", f"{adapter},{weights}", "-p", "a", "-n", 1, model=LLAMA)

    def test_a_job_resumes_only_with_the_same_adapter(self):
        job = ("-f", self.write("Hello\nCount to ten.\n"), "--each", "line", "--stop", "!", "-n", 9)
        for scale, resumes in ((0.01, False), (0.02, False), (0.01, True)):
            self.cli(*job, "--lora-scaled", f"{ADAPTERS / 'biases'}:{scale}", status=1)
            self.assertEqual("resuming" in self.messages, resumes)

    def test_settings_that_cannot_be_honoured_are_named(self):
        for changes, words in (
            ({"peft_type": "IA3"}, "peft_type"),
            ({"init_lora_weights": "pissa_niter_4"}, "init_lora_weights"),
            ({"alora_invocation_tokens": [1]}, "alora_invocation_tokens"),
            ({"layer_replication": [[0, 1], [0, 2]]}, "layer_replication"),
            ({"use_dora": True}, "use_dora"),
            ({"r": 3}, "has shape [64, 2]"),
            ({"r": 5000}, "from 1 to 4096"),
            ({"lora_alpha": 1e9}, "check the adapter and its scale"),
            ({"alpha_pattern": {"(": 1}}, "not a regular expression"),
            ({"alpha_pattern": {r"(.*.*)*\d\d\d": 1}}, "takes too long"),
        ):
            with self.subTest(changes):
                adapter = self.copy_adapter()
                edit_json(adapter / "adapter_config.json", **changes)
                self.refuse(adapter, words)

    def test_tensors_that_do_not_fit_are_named(self):
        def rename(old, new):
            def edit(header, _):
                for name in [name for name in header if old in name]:
                    header[name.replace(old, new)] = header.pop(name)

            return edit

        def spoil(header, data):
            start = header[f"{QUERY}.lora_A.weight"]["data_offsets"][0]
            return data[:start] + struct.pack("<e", math.nan) + data[start + 2 :]

        for edit, words in (
            (rename("layers.1.", "layers.2."), ("layers.2.mlp.down_proj.lora_A", "matches no weight")),
            (rename(f"{QUERY}.lora_B", f"{QUERY}.lora_C"), (f"{QUERY}.lora_A", "needs both")),
            (spoil, ("layers.0.self_attn.q_proj", "not finite")),
            (lambda header, _: header.clear() or b"", ("holds no LoRA matrices",)),
        ):
            with self.subTest(words):
                edit_header(adapter := self.copy_adapter(), edit)
                self.refuse(adapter, *words)
        self.refuse(ADAPTERS / "gptq4", "q_proj.lora_A", "has shape [2, 128]", "[2, 64]")
        edit_header(adapter := self.copy_adapter("biases"), rename("q_proj.bias", "o_proj.bias"))
        self.refuse(adapter, "o_proj.bias", "matches no weight", model=QWEN)

    def test_files_of_the_wrong_kind_get_the_remedy(self):
        self.refuse(ADAPTERS / "qwen35.gguf", 'architecture "qwen35"', "llama")
        self.refuse(DATA / "tiny-llama.gguf", "give a model to -m")
        self.refuse(LLAMA, "adapter_config.json is missing")
        (self.copy_adapter() / "adapter_config.json").unlink()
        flags = ("--ids", DATA / "tiny-llama.ids.json", "--save-logits", self.folder / "out.npy")
        self.run_tool("qwen-eval", "-m", LLAMA, "--lora", self.folder / "llama", *flags, status=1)
        self.assert_says("adapter_config.json is missing")
        for adapter in ("llama", "llama.gguf"):
            self.cli("-p", "a", model=ADAPTERS / adapter, status=1)
            self.assert_says("--lora")


if __name__ == "__main__":
    unittest.main()

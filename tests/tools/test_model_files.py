"""Files as people have them: each setting is honoured, or named."""

import json
import struct
import unittest

from harness import DATA, HELLO, QWEN, ToolCase, added_token, edit_json, patch_tensor, read_json, read_npy
from support import scripted_model


class ModelFiles(ToolCase):
    def saying(self, text, **metadata):
        return scripted_model.write(self.folder / "m.gguf", text, metadata=metadata)

    def in_ollama(self, model, **layers):
        store = self.folder / ".ollama/models"
        manifest = store / "manifests/registry.ollama.ai/library/x/latest"
        manifest.parent.mkdir(parents=True, exist_ok=True)
        (store / "blobs").mkdir(exist_ok=True)
        entries = []
        for index, (kind, data) in enumerate({"model": model.read_bytes(), **layers}.items()):
            (store / f"blobs/sha256-{index:064}").write_bytes(data)
            entries.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{index:064}"})
        manifest.write_text(json.dumps({"layers": entries}))
        return "ollama:x"

    def answer(self, model, *arguments):
        return self.cli_json("-p", "Hello", "--no-think", *arguments, model=model)["text"]

    def quantized(self, folder):
        self.run_tool("qwen-quantize", folder, self.folder / "out.gguf", "Q8_0", "--overwrite")
        return self.folder / "out.gguf"

    def logits(self, model, text="Hello"):
        self.run_tool("qwen-eval", "-m", model, "-t", 1, "-f", self.write(text), "--save-logits", self.folder / "l.npy")
        rows = read_npy(self.folder / "l.npy")
        (self.folder / "l.npy").unlink()
        return rows

    def test_ollamas_stop_strings_and_limit_are_defaults(self):
        says = self.saying("Yes. END more words")
        model = self.in_ollama(says, params=b'{"stop": ["END"], "num_predict": -1}')
        self.assertEqual(self.answer(model).strip(), "Yes.")
        self.assertEqual(self.answer(model, "--stop", "words").strip(), "Yes. END more")
        model = self.in_ollama(says, params=b'{"num_predict": 2, "mirostat": 2, "presence_penalty": 0}')
        self.assertEqual(self.answer(model), "Yes. END")
        self.assert_says("does not apply mirostat")
        self.assertNotIn("presence_penalty", self.messages)
        self.assertEqual(self.answer(model, "-n", 3), "Yes. END more")
        self.assertEqual(self.answer(model, "-n", -1), "Yes. END more words")
        self.quantized(model)
        self.assert_says("will not have", "PARAMETER")

    def test_a_folders_stop_strings_and_limit_last_into_its_gguf(self):
        folder = self.copy_model()
        edit_json(folder / "generation_config.json", stop_strings="help", suppress_tokens=[5])
        self.assertEqual(self.answer(folder), HELLO.partition("help")[0])
        self.assert_says("does not apply suppress_tokens")
        gguf = self.quantized(folder)
        self.assertEqual(self.answer(gguf), HELLO.partition("help")[0])
        gguf.unlink()
        edit_json(folder / "generation_config.json", max_new_tokens=2)
        for model in (folder, self.quantized(folder)):
            self.assertEqual(self.answer(model), self.answer(QWEN, "-n", 2))

    def test_an_embedding_model_does_not_chat(self):
        self.assertEqual(self.answer(self.saying("Hi", **{"qwen2.pooling_type": 0})), "Hi")
        folder = self.copy_model()
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text('{"pooling_mode_lasttoken": true}')
        for model in (self.saying("Hi", **{"qwen2.pooling_type": 3}), folder, self.quantized(folder)):
            self.cli("-p", "Hello", model=model, status=1)
            self.assert_says("is an embedding model")
        self.run_tool("qwen-quantize", folder, folder / "1_Pooling/config.json", "Q8_0", "--overwrite", status=1)
        self.assert_says("the input's own files")

    def test_a_scored_text_ends_in_eos_where_the_model_wants_one(self):
        self.assertEqual(len(self.logits(self.saying("Hi", **{"tokenizer.ggml.add_eos_token": True}))), 6)
        self.assertEqual(len(self.logits(self.saying("Hi", **{"tokenizer.ggml.add_eos_token": False}))), 5)
        folder, plain = self.copy_model(), len(self.logits(QWEN))
        edit_json(folder / "tokenizer_config.json", add_eos_token=True)
        self.assertEqual(len(self.logits(folder)), plain + 1)
        self.assertEqual(len(self.logits(self.quantized(folder))), plain + 1)
        self.assertEqual(self.answer(folder), HELLO)

        edit_json(folder / "tokenizer_config.json", add_eos_token=None)
        processor = {
            "type": "TemplateProcessing",
            "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "end"}}],
            "special_tokens": {"end": {"ids": [added_token("<|endoftext|>")]}},
        }
        edit_json(folder / "tokenizer.json", post_processor=processor)
        self.assertEqual(len(self.logits(folder)), plain + 1)

    def test_a_qwen_gguf_needs_no_pre(self):
        for pre in (None, "default"):
            self.assertEqual(self.answer(self.saying("Hi", **{"tokenizer.ggml.pre": pre})), "Hi")

    def test_a_token_without_a_row_spoils_only_its_own_prompt(self):
        folder = self.copy_model()
        rows = read_json(folder / "config.json")["vocab_size"]
        added = read_json(folder / "tokenizer.json")["added_tokens"]
        edit_json(folder / "tokenizer.json", added_tokens=[*added, {"id": rows, "content": "<extra>"}])
        edit_json(folder / "generation_config.json", eos_token_id=[rows])
        for model in (folder, self.quantized(folder)):
            self.assertEqual(self.answer(model), HELLO)
            self.cli("-p", "Hello <extra>", model=model, status=1)
            self.assert_says(f"token {rows}")
        self.cli("-p", "Hello", "--ignore-eos", "-n", 3, model=folder)

    def test_tensors_of_a_model_saved_without_its_head(self):
        for original in (QWEN, DATA / "tiny-gptq4"):
            weights = self.copy_model(original) / "model.safetensors"
            data = weights.read_bytes()
            end = 8 + struct.unpack_from("<Q", data)[0]
            weights.write_bytes(data[:8] + data[8:end].replace(b'"model.', b'"').ljust(end - 8) + data[end:])
            self.assertEqual(self.logits(weights.parent), self.logits(original))

    def test_a_matrix_of_zeros_is_named(self):
        for original, name in [(QWEN, "mlp.down_proj.weight"), (DATA / "tiny-awq", "self_attn.k_proj.qweight")]:
            folder, name = self.copy_model(original), f"model.layers.0.{name}"
            data = (folder / "model.safetensors").read_bytes()
            start, end = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])[name]["data_offsets"]
            patch_tensor(folder, name, bytes(end - start - 2) + b"\x01\x3c")
            self.cli("-p", "Hello", "-n", 1, model=folder)
            patch_tensor(folder, name, bytes(end - start))
            self.cli("-p", "Hello", model=folder, status=1)
            self.assert_says(name, "unfinished download")
        patch_tensor(self.folder / QWEN.name, "model.layers.0.mlp.down_proj.weight", b"\0\x80")  # minus zero
        self.run_tool("qwen-quantize", self.folder / QWEN.name, self.folder / "out.gguf", "Q8_0", status=1)
        self.assert_says("down_proj", "unfinished download")

    def test_a_hybrids_norms_may_be_zeros_where_one_is_added(self):
        folder = self.copy_model(DATA / "tiny-qwen35moe")
        for name in ("norm", "layers.0.input_layernorm", "layers.0.self_attn.q_norm"):
            patch_tensor(folder, f"model.{name}.weight", bytes(2 * 64))
        self.cli("-p", "Hello", "-n", 1, model=folder)
        patch_tensor(folder, "model.layers.1.linear_attn.norm.weight", bytes(2 * 32))
        self.cli("-p", "Hello", model=folder, status=1)
        self.assert_says("linear_attn.norm", "unfinished download")


if __name__ == "__main__":
    unittest.main()

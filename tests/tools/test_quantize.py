"""qwen-quantize: what its files hold, and what it leaves behind when it fails."""

import contextlib
import json
import math
import os
import random
import resource
import shutil
import signal
import struct
import time
import unittest
from pathlib import Path

from harness import (
    DATA,
    HELLO,
    LLAMA,
    PASSAGE,
    QWEN,
    QWEN_GGUF,
    TIMEOUT,
    ToolCase,
    added_token,
    edit_json,
    patch_tensor,
    read_json,
)
from terminal import Terminal

TYPES = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0")
PIECES = DATA.parent / "tokenizer" / "data" / "pieces.model"


def llama_shapes(config):
    width, hidden, rows = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    queries, keys = (config["head_dim"] * config[f"num_{name}_heads"] for name in ("attention", "key_value"))
    layer = {"input_layernorm": [width], "post_attention_layernorm": [width], "self_attn.o_proj": [width, queries]}
    layer |= {f"self_attn.{name}_proj": [n, width] for name, n in (("q", queries), ("k", keys), ("v", keys))}
    layer |= {"mlp.gate_proj": [hidden, width], "mlp.up_proj": [hidden, width], "mlp.down_proj": [width, hidden]}
    shapes = {f"model.layers.{i}.{name}": layer[name] for i in range(config["num_hidden_layers"]) for name in layer}
    shapes |= {"model.embed_tokens": [rows, width], "lm_head": [rows, width], "model.norm": [width]}
    biases = {f"{name}.bias": shapes[name][:1] for name in shapes if config.get("attention_bias") and "attn." in name}
    return {f"{name}.weight": shape for name, shape in shapes.items()} | biases


def has_begun_to_write(process, folder):
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if descriptor.readlink().parent == folder.resolve():
                return True
    return False


class QuantizeCase(ToolCase):
    def setUp(self):
        super().setUp()
        self.output = self.folder / "out" / "model.gguf"
        self.output.parent.mkdir()

    def quantize(self, model, kind="Q8_0", *flags, output=None, **options):
        flags = (*flags, "--overwrite")
        self.assertEqual(self.run_tool("qwen-quantize", model, output or self.output, kind, *flags, **options), "")

    def make_llama(self, sparse=False, **changes):
        """Random weights in rows of 256, or zeros after each first one, which take no space on the disk."""
        folder = self.copy_model(LLAMA)
        edit_json(folder / "config.json", **({"hidden_size": 256, "intermediate_size": 512} | changes))
        header, end = {}, 0
        for name, shape in llama_shapes(read_json(folder / "config.json")).items():
            header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [end, end := end + 2 * math.prod(shape)]}
        text = json.dumps(header).encode()
        with open(folder / "model.safetensors", "wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            if sparse:
                start = file.tell()
                file.truncate(start + end)
                for tensor in header.values():
                    file.seek(start + tensor["data_offsets"][0])
                    file.write(struct.pack("<e", 1))
            else:
                weights = bytearray(random.Random(0).randbytes(end))
                weights[1::2] = bytes(high & 0x8F | 0x20 for high in weights[1::2])  # from 1/128 to 1/8
                file.write(weights)
        return folder


class Contents(QuantizeCase):
    def logits(self, model, *flags):
        ids, path = self.write(json.dumps(list(range(3, 300, 3))), "ids.json"), self.folder / "logits.npy"
        self.run_tool("qwen-eval", "-m", model, "-t", 1, "--ids", ids, "--save-logits", path, *flags)
        return path.read_bytes()

    def assert_same_logits(self, model, kind):
        self.quantize(model, kind)
        self.assertTrue(self.logits(self.output) == self.logits(model, "--quantize", kind))

    def inspect(self, *arguments):
        return json.loads(self.run_tool("qwen-inspect", *arguments))

    def assert_same_tokenizer_and_template(self, model, text=PASSAGE + "<|im_end|> <think>\t\x7f</s>"):
        messages = self.write(json.dumps([{"role": "user", "content": PASSAGE}]), "messages.json")
        for command in (("tokens", "--special", "-f", self.write(text)), ("chat", "--messages", messages)):
            self.assertEqual(self.inspect(*command, "-m", self.output), self.inspect(*command, "-m", model))

    def test_each_type_gives_the_logits_of_quantizing_at_load(self):
        model, sizes = self.make_llama(attention_bias=True), []
        for kind in TYPES:
            with self.subTest(kind):
                self.assert_same_logits(model, kind)
                self.assertEqual(self.inspect("model", "--json", "-m", self.output)["quantization"], kind)
                sizes.append(self.output.stat().st_size)
        self.assertEqual(sizes, sorted(set(sizes), reverse=True))

    def test_each_architecture_from_each_format(self):
        for name in ("tiny-qwen2", "tiny-llama", "tiny-qwen3", "tiny-hunyuan"):
            for model, kind in ((DATA / name, "q4_k_m"), (DATA / f"{name}.gguf", "q5_k_m")):
                with self.subTest(model.name):
                    self.assert_same_logits(model, kind)
                    self.assert_same_tokenizer_and_template(model)

    def test_rope_scaling_is_carried(self):
        model = self.copy_model()
        yarn = {"type": "yarn", "factor": 3.3, "original_max_position_embeddings": 64}
        for scaling in ({"type": "linear", "factor": 1.7}, yarn, yarn | {"attention_factor": 1.21, "beta_fast": 8.1}):
            with self.subTest(scaling):
                edit_json(model / "config.json", rope_scaling=scaling, rope_theta=12345.678)
                self.assert_same_logits(model, "q8_0")
        edit_json(model / "config.json", rope_scaling=yarn | {"truncate": False})
        self.quantize(model, status=1)
        self.assert_says("truncate", "--quantize")

    def test_a_sentencepiece_vocabulary_is_carried(self):
        model = self.make_llama(vocab_size=1024)
        (model / "tokenizer.json").unlink()
        shutil.copy(PIECES, model / "tokenizer.model")
        template = "{{ bos_token }}[INST] {{ messages[0].content }} [/INST]{{ eos_token }}"
        settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
        (model / "tokenizer_config.json").write_text(json.dumps(settings))
        self.quantize(model)
        self.assert_same_tokenizer_and_template(model)

    def test_sampling_defaults_and_end_tokens_are_carried(self):
        self.quantize(QWEN)
        self.assertEqual(self.cli("-p", "Hello", model=self.output).strip(), HELLO)

        model = self.copy_model()
        ends = [read_json(model / "tokenizer.json")["model"]["vocab"][text] for text in "!?~"]
        sampling = {"do_sample": True, "temperature": 0.3, "top_k": 7, "top_p": 0.6, "repetition_penalty": 1.25}
        edit_json(model / "generation_config.json", eos_token_id=[added_token("<|im_end|>"), *ends], **sampling)
        self.quantize(model)
        self.assert_says(f"no room for the end token {max(ends)}")
        self.assertEqual(self.cli("-p", "Hello", model=self.output).strip(), "Hello")
        ours, theirs = (self.inspect("model", "--json", "-m", path)["sampling"] for path in (self.output, model))
        self.assertEqual(ours, theirs)

    def test_threads_change_no_byte(self):
        model = self.make_llama(vocab_size=9000)
        self.quantize(model, "Q4_K_M", "-t", 1)
        self.quantize(model, "Q4_K_M", "--threads=5", output=self.folder / "other.gguf")
        self.assertTrue(self.output.read_bytes() == (self.folder / "other.gguf").read_bytes())


class Safety(QuantizeCase):
    def setUp(self):
        super().setUp()
        self.output.write_bytes(b"precious")

    def assert_untouched(self):
        self.assertEqual({path: path.read_bytes() for path in self.output.parent.iterdir()}, {self.output: b"precious"})

    def test_a_file_is_replaced_only_when_asked(self):
        self.run_tool("qwen-quantize", QWEN, self.output, "Q8_0", status=1)
        self.assert_says(self.output, "--overwrite")
        self.assert_untouched()

    def test_success_replaces_the_file_and_keeps_it_private(self):
        self.output.chmod(0o600)
        self.quantize(QWEN)
        self.assertEqual(list(self.output.parent.iterdir()), [self.output])
        self.assertEqual((self.output.read_bytes()[:4], self.output.stat().st_mode & 0o777), (b"GGUF", 0o600))

    def test_signals_leave_nothing(self):
        model = self.make_llama(sparse=True, intermediate_size=1 << 18)
        for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            for output in (self.output, self.output.with_name("new.gguf")):
                process = self.start("qwen-quantize", model, output, "Q4_K_M", "-t", 1, "--overwrite")
                while process.poll() is None and not has_begun_to_write(process, output.parent):
                    time.sleep(0.002)
                process.send_signal(number)
                self.assertEqual(process.wait(TIMEOUT), -number)
                self.assert_untouched()

    def test_a_terminal_shows_progress_and_ctrl_c_ends_it(self):
        model = self.make_llama(sparse=True, intermediate_size=1 << 18)
        terminal = Terminal(self, "qwen-quantize", model, self.output, "Q4_K_M", "-t", 1, "--overwrite")
        terminal.read_until("%")
        terminal.type("\x03")
        self.assertIn("cancelled", terminal.finish(-signal.SIGINT))
        self.assert_untouched()

    def test_a_lack_of_room_leaves_nothing(self):
        self.quantize(QWEN, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
        self.assert_says(self.output, "make room")
        self.assert_untouched()

    def test_a_bad_weight_leaves_nothing(self):
        model = self.copy_model()
        patch_tensor(model, "model.layers.2.mlp.up_proj.weight", b"\xc0\x7f")
        self.quantize(model, status=1)
        self.assert_says("layers.2.mlp.up_proj", "not finite")
        self.assert_untouched()

    def test_memory_stays_far_below_one_tensor(self):
        def peak_kib(model):
            process = self.start("qwen-quantize", model, self.output, "Q8_0", "-t", 1, "--overwrite")
            _, status, usage = os.wait4(process.pid, 0)
            self.assertEqual(status, 0)
            return usage.ru_maxrss

        self.environment["ASAN_OPTIONS"] = "quarantine_size_mb=1"
        large = self.make_llama(sparse=True, intermediate_size=1 << 17, num_hidden_layers=1)  # matrices of 64 MiB
        self.assertLess(peak_kib(large) - peak_kib(LLAMA), 24 * 1024)

    def test_the_input_is_never_the_output(self):
        folder, file = self.copy_model(), Path(shutil.copy(QWEN_GGUF, self.folder))
        (self.folder / "link.gguf").symlink_to(file)
        cases = [(file, file), (file, self.folder / "link.gguf"), (self.folder / "link.gguf", file)]
        for model, output in cases + [(folder, path) for path in folder.iterdir()]:
            before = output.read_bytes()
            self.quantize(model, output=output, status=1)
            self.assert_says("the input's own files")
            self.assertEqual(output.read_bytes(), before)
        for _ in range(2):
            self.quantize(folder, output=folder / "beside.gguf")

    def test_refusals_name_their_cause(self):
        for model, output, cause in (
            (DATA / "tiny-mixed.gguf", self.output, "already quantized"),
            (DATA / "tiny-awq", self.output, "already quantized"),
            (self.folder / "absent", self.output, "absent"),
            (QWEN, self.output.parent, "is not a file"),
            (QWEN, self.folder / "absent" / "out.gguf", "No such file"),
        ):
            self.quantize(model, output=output, status=1)
            self.assert_says(cause)
        self.quantize(QWEN, "Q2_K", status=2)
        self.assert_says("q4_k_m")
        self.run_tool("qwen-quantize", QWEN, "Q4_0", status=2)
        self.assertIn("IN OUT.gguf TYPE", self.run_tool("qwen-quantize", "--help"))
        self.assert_untouched()


if __name__ == "__main__":
    unittest.main()

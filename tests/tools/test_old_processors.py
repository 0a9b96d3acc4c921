"""One binary picks its kernels at run time. QEMU stands in for processors that lack the wider ones."""

import platform
import shutil
import subprocess
import sys
import unittest

from harness import BIN, DATA, HELLO, QWEN, SANITIZED, TIMEOUT
from test_quantize import QuantizeCase

QEMU = shutil.which("qemu-x86_64")


class OldProcessors(QuantizeCase):
    def emulate_tool(self, processor, tool, *arguments):
        command = [QEMU, "-cpu", processor, BIN / tool, *arguments]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT
        )

    def emulate(self, processor, model, *flags):
        return self.emulate_tool(processor, "qwen-cli", "-m", model, "-t", "1", "--temp", "0", "-p", "Hello", *flags)

    def test_each_gets_the_best_tier_that_it_has(self):
        for processor, tier in (("qemu64", "portable"), ("SandyBridge", "portable"), ("Haswell", "avx2")):
            with self.subTest(processor):
                done = self.emulate(processor, QWEN)
                self.assertEqual((done.returncode, done.stdout), (0, HELLO + "\n"), done.stderr)
                self.assertIn(tier, done.stderr)
                quantized = self.emulate(processor, DATA / "tiny-mixed.gguf", "-n", "4")
                expected = self.cli("-p", "Hello", "-n", 4, "--isa", tier, model=DATA / "tiny-mixed.gguf")
                self.assertEqual((quantized.returncode, quantized.stdout), (0, expected), quantized.stderr)

    def test_each_quantizes_to_the_same_bytes(self):
        model, emulated = self.make_llama(num_hidden_layers=1, intermediate_size=256), self.folder / "emulated.gguf"
        for kind in ("Q8_0", "Q4_K_M"):
            self.quantize(model, kind)
            for processor in ("qemu64", "Haswell"):
                done = self.emulate_tool(processor, "qwen-quantize", model, emulated, kind, "--overwrite")
                self.assertEqual(done.returncode, 0, done.stderr)
                self.assertTrue(emulated.read_bytes() == self.output.read_bytes(), f"{kind} on {processor}")

    def test_a_tier_that_is_missing_is_refused(self):
        for tier in ("avxvnni", "avx512"):
            done = self.emulate("Haswell", QWEN, "--isa", tier)
            self.assertEqual(done.returncode, 1)
            self.assertIn(f"cannot run the {tier} kernels", done.stderr)


if __name__ == "__main__":
    if QEMU is None or platform.machine() != "x86_64" or SANITIZED:
        print("skipped: this needs qemu-user, and an x86-64 build without ASan or TSan")
        sys.exit(77)
    unittest.main()

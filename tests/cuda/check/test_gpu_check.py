"""tools/gpu-check's report, from scripts that stand in for the programs which need a GPU."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[3] / "tools/gpu-check"

BENCH = r"""
row() { echo "{\"n_prompt\": $1, \"n_gen\": $2, \"n_depth\": $3, \"avg_ts\": $4, \"gb_per_s\": 2400, \"gops\": 2e5}"; }
case "$(cat "$2") $*" in
    *"--device cpu"*) row 512 0 0 50; row 0 32 0 8 ;;
    *"--max-memory 3800"*) row 512 0 0 150; row 0 32 0 12 ;;
    *"-d 8192"*) row 0 128 8192 369 ;;
    "7b q4_k_m"*) row 2048 0 0 14000; row 0 128 0 410 ;;
    *) row 2048 0 0 30000; row 0 128 0 950 ;;
esac
"""


class GpuCheck(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="gpu check ")))
        (self.root / "tools").mkdir()
        (self.root / "tests").mkdir()
        shutil.copy(SCRIPT, self.root / "tools")
        self.program("build/bin/qwen-inspect", "echo 'cuda:0  A GPU'")
        self.program("build/bin/qwen-bench", BENCH)
        self.program("build/tests/bin/gpu_limits", "echo 80000 3000 800")
        self.program("build/tests/bin/shape_model", 'echo "$1 $2" > "$3"')
        self.program("build/tests/bin/test_cuda", "echo All tests passed")
        self.program("path/compute-sanitizer", "true")

    def program(self, name, body):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def check(self, status):
        environment = {"PATH": f"{self.root / 'path'}:{os.environ['PATH']}"}
        command = [self.root / "tools/gpu-check"]
        result = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return (self.root / "gpu-report.md").read_text()

    def test_each_target_stands_beside_its_figure(self):
        report = self.check(0)
        for row in (
            "| 7B Q4_K_M decode | 400 tokens/s | 410.00 tokens/s | met |",
            "| 1.5B Q4_K_M decode | 900 tokens/s | 950.00 tokens/s | met |",
            "| 75% | 80.00% | met |",
            "| 15000 tokens/s | 14000.00 tokens/s | missed |",
            "| 85% | 90.00% | met |",
            "| Prefill in 3,800 MiB, over four CPU threads | 2x | 3.00x | met |",
            "| Decode in 3,800 MiB, over four CPU threads | 2x | 1.50x | missed |",
            "| 0.5b Q4_K_M | prefill 2048 | 30000.0 | 200.0 TOP/s, 25% of cuBLAS |",
        ):
            self.assertIn(row, report)

    def test_a_small_gpu_gets_the_models_that_fit(self):
        self.program("build/tests/bin/gpu_limits", "echo 3700 110 2.5")
        report = self.check(0)
        self.assertIn("| 7B Q4_K_M decode | 400 tokens/s | not measured |", report)
        self.assertIn("| 0.5b BF16 | decode |", report)

    def test_a_failed_step_fails_the_check_but_not_the_later_steps(self):
        for name in ("build/tests/bin/test_cuda", "path/compute-sanitizer", "build/bin/qwen-bench"):
            with self.subTest(name):
                self.setUp()
                self.program(name, "echo the cause >&2; exit 3")
                report = self.check(1)
                self.assertIn("FAILED with status 3", report)
                self.assertIn("the cause", report)
                self.assertIn("| generate 7b bf16 | passed |", report)

    def test_no_gpu(self):
        self.program("build/bin/qwen-inspect", "echo 'cuda    not used: there is no driver'")
        report = self.check(1)
        self.assertIn("There is no GPU", report)
        self.assertIn("there is no driver", report)


if __name__ == "__main__":
    unittest.main()

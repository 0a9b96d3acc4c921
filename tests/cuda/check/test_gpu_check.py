"""tools/gpu-check's report, from scripts that stand in for the programs which need a GPU."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

# Sets $tier and $rate as a GPU whose default tier is $TIER would. The old tier is half as fast.
LOAD = r"""
tier=${TIER:-bf16} rate=6000
case "$*" in
    *"--gpu-tier ampere"*) tier=ampere rate=3000 ;;
    *) if [ -n "$FALLS_BACK" ]; then tier=ampere; echo "cuda:0 falls back from its bf16 tier to ampere: no" >&2; fi ;;
esac
echo "28 of 28 layers on cuda:0 (A GPU, sm_90, $tier)" >&2
"""

BENCH = r"""
prompts=0 generated=0 depth=0 streams=0
while [ $# -gt 0 ]; do
    case $1 in -p) prompts=$2 ;; -n) generated=$2 ;; -d) depth=$2 ;; -np) streams=$2 ;; esac
    shift
done
row() {
    echo "{\"gpu_info\": \"A GPU, sm_90, $tier\", \"n_prompt\": $1, \"n_gen\": $2, \"n_depth\": $depth," \
        "\"avg_ts\": $rate, \"gb_per_s\": 2400, \"gops\": 2e5, \"n_parallel\": $3}"
}
IFS=,
for prompt in $prompts; do [ $prompt = 0 ] || row $prompt 0 0; done
for count in $streams; do [ $generated = 0 ] || row 0 $generated $count; done
"""

EVAL = r"""
echo "{\"scored_tokens\": 512, \"kl_divergence\": ${KL:-3e-03}, \"max_kl_divergence\": 0.5, \"top1_agreement\": 0.97}"
"""

INSPECT = r"""
case $1 in devices) echo 'cuda:0  A GPU' ;; *) printf 'quantization  Q8_0\nlayers  24\n' ;; esac
"""

TRAINED = ("--model", "my model.gguf", "--text", "text.txt")


class GpuCheck(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="gpu check ")))
        for name in ("tools/gpu-check", "tests/cuda/check/speed_table.awk"):
            (self.root / name).parent.mkdir(parents=True)
            shutil.copy(ROOT / name, self.root / name)
        for name in TRAINED[1::2]:
            (self.root / name).touch()
        self.program("build/bin/qwen-inspect", INSPECT)
        self.program("build/bin/qwen-bench", LOAD + BENCH)
        self.program("build/bin/qwen-eval", 'test -f "$2" || exit 1; echo "$*" >&2' + LOAD + EVAL)
        self.program("build/tests/bin/gpu_limits", "echo 80000 3000 800")
        self.program("build/tests/bin/shape_model", 'echo "$1 $2" > "$3"')
        self.program("build/tests/bin/test_cuda", "echo All tests passed")
        self.program("path/compute-sanitizer", "true")

    def program(self, name, body):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def check(self, status, *arguments, **variables):
        environment = {"PATH": f"{self.root / 'path'}:{os.environ['PATH']}", **variables}
        command = [self.root / "tools/gpu-check", *arguments]
        result = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        report = self.root / "gpu-report.md"
        return report.read_text() if report.exists() else ""

    def test_each_target_stands_beside_the_figures_of_both_tiers(self):
        report = self.check(0)
        self.assertNotIn("not measured", report)
        self.assertNotIn("Accuracy", report)
        for row in (
            "| Target | bf16 | | ampere | Ratio |",
            "| 7b Q4_K_M | decode | 540 | 6000.0 | met | 3000.0 | 2.00x | 2400 GB/s, 80% of the copy |",
            "| 7b Q4_K_M | prompt of 8192 | 24000 | 6000.0 | missed | 3000.0 | 2.00x | 200.0 TOP/s, 25% of cuBLAS |",
            "| 7b Q4_K_M | decode, 16 streams | 5800 | 6000.0 | met |",
            "| 3.5-2b Q4_K_M | prompt of 2048 |  | 6000.0 |  | 3000.0 |",
            "| 7b Q4_K_M, 14 layers on 4 CPU threads | decode |  | 6000.0 |  | 3000.0 |",
            "| 30b-a3b Q4_K_M | decode |  | 6000.0 |  | 2400 GB/s",
            "| 30b-a3b Q4_K_M, experts on 8 CPU threads | prompt of 2048 |  | 6000.0 |",
        ):
            self.assertIn(row, report)

    def test_experts_alone_are_timed_and_tested(self):
        self.program("path/compute-sanitizer", 'echo "$*"')
        report = self.check(0, "--only", "experts")
        self.assertNotIn("7b", report)
        for text in (
            "| 30b-a3b Q4_K_M | prompt of 2048 |  | 6000.0 |  | 3000.0 | 2.00x |",
            "| 30b-a3b Q4_K_M | decode, 16 streams |  | 6000.0 |",
            "| plan against real use, 30b-a3b | passed |",
            "test_cuda [racecheck][experts]",
        ):
            self.assertIn(text, report)

    def test_an_older_gpu_runs_one_tier(self):
        report = self.check(0, *TRAINED, TIER="turing")
        self.assertIn("| Target | turing | | Against the GPU |", report)
        self.assertNotIn("ampere", report)

    def test_a_fallback_fails_and_gives_no_figure(self):
        report = self.check(1, *TRAINED, FALLS_BACK="1")
        self.assertIn("| 7b Q4_K_M | decode | 540 | not measured |  | 3000.0 |  |", report)
        self.assertIn("| `-ngl all -b 8` | | | | | FAILED: fell back from the bf16 tier |", report)
        self.assertIn("| `-ngl all --gpu-tier ampere` | 512 | 0.003000 |", report)
        self.assertNotIn("6000.0", report)

    def test_a_small_gpu_gets_the_models_that_fit(self):
        self.program("build/tests/bin/gpu_limits", "echo 3700 110 2.5")
        refusal = "echo 'model.gguf does not fit: it needs 5 GiB on cuda:0 with' >&2; exit 1"
        bench = f"""case "$(cat "$2") $*" in 7b*"-ngl all"*) {refusal} ;; esac""" + LOAD + BENCH
        self.program("build/bin/qwen-bench", bench)
        report = self.check(0)
        self.assertIn("left out: too large for the GPU", report)
        self.assertIn("| 7b Q4_K_M | decode | 540 | not measured |", report)
        self.assertIn("CPU threads | prompt of 512 | 2700 | 6000.0 |", report)
        self.assertIn("| 0.5b BF16 | decode |", report)
        self.assertIn("| 30b-a3b Q4_K_M, as many experts as fit | decode |", report)
        # A plan that promised too much is a fault.
        self.program("build/bin/qwen-bench", "echo 'cuda:0 could not hold the planned 5 GiB' >&2\n" + bench)
        self.check(1)

    def test_accuracy_by_each_route(self):
        report = self.check(0, *TRAINED, "--only", "accuracy")
        self.assertEqual(report.count("| 512 | 0.003000 | 0.500000 | 97.0% | passed |"), 7)
        self.assertEqual(report.count("--baseline-on-cpu"), 7)
        self.assertIn("`-ngl 12 -t 4`", report)
        self.assertNotIn("qwen-bench", report)
        report = self.check(1, *TRAINED, KL="0.02")
        self.assertIn("| 0.020000 | 0.500000 | 97.0% | FAILED: not within 0.016 of the CPU |", report)
        self.assertIn("| qwen-eval 8-bit cache | passed |", report)
        self.check(1, *TRAINED, KL="null")

    def test_a_part_that_hangs_leaves_time_for_the_others(self):
        for name, survivor in (("bin/qwen-bench", "cuda tests"), ("tests/bin/test_cuda", "generate 7b bf16")):
            with self.subTest(name):
                self.setUp()
                script = self.root / "tools/gpu-check"
                script.write_text(re.sub(r"(?m)^total_seconds=.*", "total_seconds=12", script.read_text()))
                self.program(f"build/{name}", 'case $1 in "[plan]") ;; *) exec sleep 60 ;; esac')
                report = self.check(1)
                self.assertIn("FAILED: out of time", report)
                self.assertIn(f"| {survivor} | passed |", report)

    def test_wrong_usage(self):
        for arguments in (TRAINED[:2], TRAINED[2:], ("--only", "accuracy"), ("--only", "x"), (*TRAINED, "--pack", "a")):
            self.check(2, *arguments)
        self.assertEqual(self.check(1, "--model", "absent.gguf", *TRAINED[2:]), "")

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

#!/usr/bin/env python3
"""Prints qwenrt's mean KL divergence from transformers in float32, on the same decoded weights, for each CPU tier.

Needs the Python packages torch, transformers, accelerate and gguf, and qwen-inspect beside qwen-eval.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import BIN, run
from transformers import AutoModelForCausalLM

TIERS = ("portable", "avx2", "avxvnni", "avx512")


def runnable_tiers(qwen_inspect: Path, model: Path) -> list[str]:
    plan: list[str | Path] = [qwen_inspect, "plan", "-m", model, "--device", "cpu", "--isa"]
    run([*plan, "auto"])  # Any other cause of failure shows here.
    return [tier for tier in TIERS if run([*plan, tier], check=False).returncode == 0]


def reference_logits(model: Path, ids: list[int]) -> torch.Tensor:
    reference = AutoModelForCausalLM.from_pretrained(model.parent, gguf_file=model.name, dtype=torch.float32)
    with torch.no_grad():
        return reference(torch.tensor([ids])).logits[0]


def our_logits(qwen_eval: Path, model: Path, ids: list[int], tier: str) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as folder:
        ids_file, logits_file = Path(folder, "ids.json"), Path(folder, "logits.npy")
        ids_file.write_text(json.dumps(ids))
        run([qwen_eval, "-m", model, "--device", "cpu", "--isa", tier, "--ids", ids_file, "--save-logits", logits_file])
        return torch.from_numpy(np.load(logits_file))


def mean_divergence(reference: torch.Tensor, logits: torch.Tensor) -> float:
    expected, actual = reference.double().log_softmax(-1), logits.double().log_softmax(-1)
    return float((expected.exp() * (expected - actual)).sum(-1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", metavar="GGUF")
    parser.add_argument("--text", type=Path, required=True, help="a UTF-8 file, whose beginning is scored")
    parser.add_argument("--qwen-eval", type=Path, default=BIN / "qwen-eval")
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--tiers", nargs="+", choices=TIERS, help="default: all that this processor has")
    arguments = parser.parse_args()
    qwen_inspect = arguments.qwen_eval.with_name("qwen-inspect")
    tiers = arguments.tiers or runnable_tiers(qwen_inspect, arguments.models[0])

    print("| Model | " + " | ".join(tiers) + " |\n|---|" + "---|" * len(tiers))
    for model in arguments.models:
        tokens = run([qwen_inspect, "tokens", "-m", model, "-f", arguments.text]).stdout
        ids = json.loads(tokens)[: arguments.tokens]
        if len(ids) < arguments.tokens:
            sys.exit(f"{arguments.text} has {len(ids)} tokens, fewer than --tokens {arguments.tokens}")
        reference = reference_logits(model, ids)
        means = [mean_divergence(reference, our_logits(arguments.qwen_eval, model, ids, tier)) for tier in tiers]
        print(f"| {model.name} | " + " | ".join(f"{mean:.6f}" for mean in means) + " |", flush=True)


if __name__ == "__main__":
    main()

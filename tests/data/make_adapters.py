#!/usr/bin/env python3
"""Writes LoRA adapters for the tiny models into adapters/, with the logits that PEFT computes with them.

The argument is llama.cpp's convert_lora_to_gguf.py. Needs what make_tiny_models.py needs, and the package peft.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from make_tiny_models import HERE, float16_cache, random_model, store
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from tiny_packed import pack
from tiny_settings import MIXED, MIXED_TYPES, PACKED, RECIPES
from transformers import AutoModelForCausalLM

POSITIONS = 8  # the last ones
QKV = ["q_proj", "k_proj", "v_proj"]
MLP = ["gate_proj", "up_proj", "down_proj"]


@dataclass
class Case:
    model: str
    settings: dict[str, Any]
    to_gguf: bool = False
    saves_embedding: bool = False
    experts_apart: bool = False


CASES = {
    "llama": Case("llama", {"target_modules": [*QKV, "o_proj", *MLP, "embed_tokens", "lm_head"]}, to_gguf=True),
    "patterns": Case(
        "qwen3",
        {
            "target_modules": [*QKV, "up_proj", "embed_tokens"],
            "use_rslora": True,
            "rank_pattern": {"v_proj": 1, r"^model\.layers\.1\..*_proj": 3, "proj": 7},
            "alpha_pattern": {"layers.0.mlp.up_proj": 1, "[qk]_proj": 2.5},
        },
        saves_embedding=True,
    ),
    "biases": Case("qwen2", {"target_modules": ["v_proj"], "lora_bias": True, "bias": "all"}),
    "saved": Case("qwen3", {"target_modules": ["o_proj"], "modules_to_save": ["embed_tokens", "norm", "k_norm"]}),
    "dora": Case("qwen35", {"target_modules": "all-linear", "use_dora": True, "modules_to_save": ["input_layernorm"]}),
    # llama.cpp cannot convert out_proj.
    "qwen35": Case("qwen35", {"target_modules": r".*(in_proj_\w+|q_proj|k_proj)"}, to_gguf=True),
    "qwen3next": Case("qwen3next", {"target_modules": "all-linear"}),
    "qwen3moe": Case("qwen3moe", {"target_modules": MLP}, to_gguf=True, experts_apart=True),
    "mixed": Case("mixed", {"target_modules": "all-linear"}),
    "gptq4": Case("gptq4", {"target_modules": ["q_proj", "v_proj", "down_proj"]}),
}


def base_model(name: str) -> Any:
    """A quantized one has the values that its codes stand for."""
    if name == "mixed":
        model = random_model(MIXED)
        store(model, MIXED_TYPES)
    elif name == "gptq4":
        model = random_model(PACKED)
        for key, parameter in model.named_parameters():
            if key.endswith("proj.weight"):
                parameter.data = torch.from_numpy(pack(key, parameter.detach().numpy(), RECIPES["tiny-gptq4"])[1])
            else:
                parameter.data = parameter.detach().half().float()
    else:
        model = AutoModelForCausalLM.from_pretrained(HERE / f"tiny-{name}", dtype=torch.float32)
    return model


def as_if_trained(name: str, tensor: Any) -> Any:
    spread = 0.1 if "lora_embedding" in name else 0.05 if tensor.ndim > 1 else 0.2
    return (tensor + spread * torch.randn(tensor.shape)).half()


def module_for_each_expert(tensors: dict[str, Any], config: Any, rank: int) -> dict[str, Any]:
    """As PEFT saves them over transformers 4."""
    width, inner = config.hidden_size, config.moe_intermediate_size
    shapes = {"gate_proj": (inner, width), "up_proj": (inner, width), "down_proj": (width, inner)}
    apart = {}
    for stem in sorted({name[: name.index(".experts.")] for name in tensors}):
        for expert in range(config.num_experts):
            for module, (rows, columns) in shapes.items():
                apart[f"{stem}.experts.{expert}.{module}.lora_A.weight"] = 0.1 * torch.randn(rank, columns)
                apart[f"{stem}.experts.{expert}.{module}.lora_B.weight"] = 0.1 * torch.randn(rows, rank)
    return apart


def write_adapter(folder: Path, case: Case) -> None:
    model, settings = base_model(case.model), {"r": 2, "lora_alpha": 3} | case.settings
    torch.manual_seed(1)
    get_peft_model(model, LoraConfig(**settings)).save_pretrained(folder, save_embedding_layers=case.saves_embedding)
    (folder / "README.md").unlink()
    tensors = load_file(folder / "adapter_model.safetensors")
    saved = json.loads((folder / "adapter_config.json").read_text()) | {"base_model_name_or_path": None}
    if case.experts_apart:
        tensors = module_for_each_expert(tensors, model.config, settings["r"])
        saved |= {"target_modules": MLP, "target_parameters": None, "rank_pattern": {}, "alpha_pattern": {}}
    save_file({name: as_if_trained(name, each) for name, each in tensors.items()}, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps(saved) + "\n")


def write_logits(name: str, model: Any, base: str) -> None:
    ids = json.loads((HERE / f"tiny-{base}.ids.json").read_text())
    logits = model.eval()(torch.tensor([ids]), cache=float16_cache(model.config)).logits[0, -POSITIONS:]
    np.save(HERE / f"adapters/{name}.logits.npy", logits.detach().numpy())


def write_two_adapters() -> None:
    model = PeftModel.from_pretrained(base_model("qwen35"), HERE / "adapters/qwen35", "first")
    model.load_adapter(HERE / "adapters/qwen35", "second")
    model.base_model.set_adapter(["first", "second"])
    for module in model.modules():
        if hasattr(module, "set_scale"):
            module.set_scale("second", -0.4)
    write_logits("two", model, "qwen35")


def main() -> None:
    torch.set_num_threads(1)
    for name, case in CASES.items():
        folder = HERE / "adapters" / name
        write_adapter(folder, case)
        write_logits(name, PeftModel.from_pretrained(base_model(case.model), folder), case.model)
        if case.to_gguf:
            options = ["--base", str(HERE / f"tiny-{case.model}"), "--outfile", f"{folder}.gguf", "--outtype", "f16"]
            subprocess.run([sys.executable, sys.argv[1], str(folder), *options], check=True)
    write_two_adapters()


if __name__ == "__main__":
    main()

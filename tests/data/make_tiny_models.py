#!/usr/bin/env python3
"""Writes the tiny test models beside this script, with the logits that transformers computes for them.

Arguments choose among the models. Needs the Python packages torch, transformers, tokenizers and gguf.
"""

import itertools
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from safetensors.torch import save_file
from tiny_gguf import Stored, encode, write_gguf
from tiny_hybrids import (
    QWEN3_NEXT,
    QWEN35,
    QWEN35_MOE,
    condition,
    in_gguf_form,
    is_hybrid,
    is_zero_centred,
    mtp_tensors,
    with_vision,
)
from tiny_packed import Recipe, pack, pack_fp8
from tiny_settings import FP8, HUNYUAN, LLAMA, MIXED, MIXED_TYPES, PACKED, QWEN2, QWEN2_MOE, QWEN3, QWEN3_MOE, RECIPES
from tiny_text import (
    HUNYUAN_TEXT,
    LLAMA_TEXT,
    PASSAGE,
    QWEN35_TEXT,
    QWEN_TEXT,
    TokenizerSpec,
    lessons,
    make_tokenizer,
    write_text_files,
)
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, DynamicCache

HERE = Path(__file__).parent
KEY_BIASES = (600.0, -250.0)
TRAINING_STEPS = 120


def random_model(settings: dict[str, Any]) -> Any:
    torch.manual_seed(0)
    config = AutoConfig.for_model(**json.loads(json.dumps(settings)))
    model: Any = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    for name, parameter in model.named_parameters():
        if is_hybrid(config) and is_zero_centred(name):
            parameter.data.uniform_(-0.5, 0.5)
        elif "norm" in name:
            parameter.data.uniform_(0.5, 1.5)
        elif "A_log" in name:  # from heads that remember the whole passage to those that forget in a token
            parameter.data = torch.linspace(-5, 1, len(parameter))[torch.randperm(len(parameter))]
        else:
            parameter.data.normal_(0, 0.3 if "bias" in name else parameter.shape[-1] ** -0.5)
    if config.model_type == "qwen2":
        # As in Qwen2.5: huge, in the first and last layer, and in the pair that RoPE turns slowest.
        for layer in (model.model.layers[0], model.model.layers[-1]):
            layer.self_attn.k_proj.bias.data.view(-1, 2, config.head_dim // 2)[:, :, -1] = torch.tensor(KEY_BIASES)
    return model.eval()


def teach_dialogues(model: Any, tokenizer: Tokenizer) -> None:
    pairs = [(tokenizer.encode(prompt).ids, tokenizer.encode(reply).ids) for prompt, reply in lessons()]
    length = max(len(prompt + reply) for prompt, reply in pairs)
    ids = torch.tensor([(prompt + reply + [0] * length)[:length] for prompt, reply in pairs])
    labels = torch.tensor([([-100] * len(prompt) + reply + [-100] * length)[:length] for prompt, reply in pairs])
    optimizer = torch.optim.Adam(model.parameters(), lr=4e-3)
    for _ in range(TRAINING_STEPS):
        optimizer.zero_grad()
        model(ids, labels=labels).loss.backward()
        optimizer.step()
    wanted = labels[:, 1:]
    assert ((model(ids).logits[:, :-1].argmax(-1) == wanted) | (wanted == -100)).all(), "train for longer"


def store(model: Any, matrix_types: Iterable[Type]) -> Stored:
    """Encodes every tensor, and leaves the model with exactly the values that the encoded ones stand for."""
    rng, kinds, stored = np.random.default_rng(0), iter(matrix_types), {}
    for name, parameter in model.named_parameters():
        kind = next(kinds) if parameter.ndim > 1 and not name.endswith("gate.weight") else Type.F32
        data = encode(parameter.detach().numpy().copy(), kind, rng)
        parameter.data = torch.from_numpy(gguf.dequantize(data, kind).copy())
        stored[name] = (kind, data)
    return stored


def float16_cache(config: Any) -> Any:
    """Rounds keys and values as qwenrt stores them. With keys of 600, that alone moves logits by up to 3.5%."""
    cache = DynamicCache(config=config)
    update = cache.update
    cache.update = lambda k, v, *rest, **named: update(k.half().float(), v.half().float(), *rest, **named)
    return cache


def write_expected(name: str, model: Any, tokenizer: Tokenizer) -> None:
    ids = tokenizer.encode(PASSAGE).ids
    (HERE / f"{name}.ids.json").write_text(json.dumps(ids) + "\n")
    logits = model(torch.tensor([ids]), cache=float16_cache(model.config)).logits[0]
    np.save(HERE / f"{name}.logits.npy", logits.detach().numpy())


def write_folder(folder: Path, settings: dict[str, Any], tensors: dict[str, Any]) -> None:
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")


def expert_by_expert(tensors: dict[str, Any]) -> dict[str, Any]:
    """As Qwen's own folders have them. transformers stacks the experts, and joins each one's gate and up."""
    apart = {key: tensor for key, tensor in tensors.items() if ".experts." not in key}
    for key in tensors.keys() - apart.keys():
        stem, last = key.rsplit(".", 1)
        parts = last.split("_")[:-1]
        for index, matrix in enumerate(tensors[key]):
            for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True):
                apart[f"{stem}.{index}.{part}_proj.weight"] = rows.clone()
    return apart


def write_both_formats(name: str, settings: dict[str, Any], model: Any, spec: TokenizerSpec, kind: Type) -> None:
    tokenizer, folder = make_tokenizer(spec), HERE / name
    dtype = {Type.BF16: torch.bfloat16, Type.F16: torch.float16}[kind]
    tensors = {key: parameter.detach().to(dtype) for key, parameter in model.named_parameters()}
    for key, parameter in model.named_parameters():
        parameter.data = tensors[key].float()
    write_folder(folder, settings, expert_by_expert(tensors) if settings is QWEN3_MOE else tensors)
    write_text_files(spec, tokenizer, folder)
    write_gguf(HERE / f"{name}.gguf", model, store(model, itertools.repeat(kind)), spec, tokenizer)
    write_expected(name, AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokenizer)


def write_hybrid(name: str, settings: dict[str, Any], spec: TokenizerSpec) -> None:
    model, tokenizer, folder = random_model(settings), make_tokenizer(spec), HERE / name
    if settings is QWEN35:  # the one that runs in BF16 too
        condition(model)
    tensors = {key: parameter.detach().half() for key, parameter in model.named_parameters()}
    if settings is QWEN35:
        tensors |= mtp_tensors(tensors, model.config.hidden_size)
        write_folder(folder, *with_vision(settings, tensors))
    else:
        write_folder(folder, settings, expert_by_expert(tensors) if settings is QWEN3_NEXT else tensors)
    write_text_files(spec, tokenizer, folder)
    stored: Stored = {}
    for key, values in in_gguf_form(tensors, model.config).items():
        # In one layer, a and b differ in type.
        is_wide = values.ndim == 1 or key.endswith(("gate.weight", "conv1d.weight", "2.linear_attn.in_proj_a.weight"))
        stored[key] = (Type.F32, values.numpy()) if is_wide else (Type.F16, values.half().numpy())
    write_gguf(HERE / f"{name}.gguf", model, stored, spec, tokenizer)
    write_expected(name, AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokenizer)


def write_packed(name: str, recipe: Recipe) -> None:
    model, tokenizer, folder = random_model(PACKED), make_tokenizer(QWEN_TEXT), HERE / name
    tensors = {}
    for key, parameter in model.named_parameters():
        if key.endswith("proj.weight"):
            parts, values = pack(key.removesuffix(".weight"), parameter.detach().numpy(), recipe)
            tensors |= {part: torch.from_numpy(data) for part, data in parts.items()}
            parameter.data = torch.from_numpy(values)
        else:
            tensors[key] = parameter.detach().half()
            parameter.data = tensors[key].float()
    if recipe.layout == "gptq":  # as AutoGPTQ writes
        tensors["model.layers.0.mlp.down_proj.bias"] = torch.zeros(128, dtype=torch.float16)
    write_folder(folder, PACKED | {"quantization_config": recipe.settings()}, tensors)
    write_text_files(QWEN_TEXT, tokenizer, folder)
    write_expected(name, model, tokenizer)
    np.save(HERE / f"{name}.down.npy", model.model.layers[1].mlp.down_proj.weight.detach().numpy()[:40])


def write_fp8() -> None:
    model, tokenizer, folder = random_model(FP8), make_tokenizer(QWEN35_TEXT), HERE / "tiny-fp8"
    tensors = {}
    for key, parameter in model.named_parameters():
        if "proj" not in key or "in_proj_b" in key:
            tensors[key] = parameter.detach().half()
            parameter.data = tensors[key].float()
            continue
        scale_type = torch.bfloat16 if "attn" in key else torch.float32
        parts, parameter.data = pack_fp8(key, parameter.detach(), scale_type)
        if "layers.0.mlp.experts" in key:
            codes, scales = (expert_by_expert({key: part}) for part in parts.values())
            parts = codes | {f"{name}_scale_inv": scale for name, scale in scales.items()}
        tensors |= parts
    method = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
    write_folder(folder, FP8 | {"quantization_config": method}, tensors)
    write_text_files(QWEN35_TEXT, tokenizer, folder)
    write_expected("tiny-fp8", model, tokenizer)


def write_qwen2() -> None:
    model = random_model(QWEN2)
    teach_dialogues(model, make_tokenizer(QWEN_TEXT))
    write_both_formats("tiny-qwen2", QWEN2, model, QWEN_TEXT, Type.BF16)


def write_mixed() -> None:
    model, tokenizer = random_model(MIXED), make_tokenizer(QWEN_TEXT)
    write_gguf(HERE / "tiny-mixed.gguf", model, store(model, MIXED_TYPES), QWEN_TEXT, tokenizer)
    write_expected("tiny-mixed", model, tokenizer)


def main() -> None:
    torch.set_num_threads(1)
    plain = {
        "tiny-llama": (LLAMA, LLAMA_TEXT),
        "tiny-qwen3": (QWEN3, QWEN_TEXT),
        "tiny-qwen2moe": (QWEN2_MOE, QWEN_TEXT),
        "tiny-qwen3moe": (QWEN3_MOE, QWEN_TEXT),
        "tiny-hunyuan": (HUNYUAN, HUNYUAN_TEXT),
    }
    hybrids = {
        "tiny-qwen35": (QWEN35, QWEN35_TEXT),
        "tiny-qwen35moe": (QWEN35_MOE, QWEN35_TEXT),
        "tiny-qwen3next": (QWEN3_NEXT, QWEN_TEXT),
    }
    for name in sys.argv[1:] or ["tiny-qwen2", "tiny-mixed", "tiny-fp8", *plain, *hybrids, *RECIPES]:
        if name in plain:
            settings, spec = plain[name]
            write_both_formats(name, settings, random_model(settings), spec, Type.F16)
        elif name in hybrids:
            write_hybrid(name, *hybrids[name])
        elif name in RECIPES:
            write_packed(name, RECIPES[name])
        else:
            {"tiny-qwen2": write_qwen2, "tiny-mixed": write_mixed, "tiny-fp8": write_fp8}[name]()


if __name__ == "__main__":
    main()

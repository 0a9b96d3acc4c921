#!/usr/bin/env python3
"""Writes rope_cases.json: settings in each spelling, and the frequencies that transformers computes from them."""

import copy
import json
from pathlib import Path
from typing import Any

from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
GGUF_YARN = {"freq_base": 1e6, "scaling.type": "yarn", "scaling.factor": 4.0, "scaling.original_context_length": 32768}
# config.json's fields, and GGUF's keys under "rope." where it can say the same.
CASES: list[tuple[dict[str, Any], dict[str, Any] | None]] = [
    ({}, {}),
    ({"rope_theta": 1000000, "rope_scaling": None}, {"freq_base": 1e6, "scaling.type": "none", "scaling.factor": 2.0}),
    ({"rope_parameters": {"rope_type": "default", "rope_theta": 1e5}}, {"freq_base": 1e5, "scaling.factor": 0.0}),
    ({"rope_scaling": {"type": "linear", "factor": 3.0}}, {"scaling.factor": 3.0}),
    ({"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, {"scale_linear": 2.0}),
    ({"rope_theta": 1e6, "rope_scaling": YARN}, GGUF_YARN),
    (
        {"rope_parameters": {**YARN, "rope_theta": 1e6, "beta_fast": 16.0, "beta_slow": 2.0, "attention_factor": 1.5}},
        {**GGUF_YARN, "scaling.yarn_beta_fast": 16.0, "scaling.yarn_beta_slow": 2.0, "scaling.yarn_attn_factor": 1.5},
    ),
    (  # DeepSeek-R1-0528-Qwen3-8B
        {"rope_theta": 1e6, "rope_scaling": {**YARN, "attn_factor": 0.8782488562869419}},
        {**GGUF_YARN, "scaling.yarn_attn_factor": 0.8782488562869419},
    ),
    (
        {"rope_theta": 1e6, "rope_scaling": {**YARN, "attention_factor": 0.9}},
        {**GGUF_YARN, "scaling.yarn_attn_factor": 0.9},
    ),
    ({"rope_scaling": {"type": "yarn", "factor": 2.0}}, {"scaling.type": "yarn", "scaling.factor": 2.0}),
    ({"rope_scaling": {**YARN, "truncate": False, "mscale": 1.0, "mscale_all_dim": 0.5}}, None),
    ({"rope_scaling": {**YARN, "factor": None, "original_max_position_embeddings": 4096}}, None),
    ({"rope_theta": 5e5, "rope_scaling": LLAMA3}, None),
]


def case(fields: dict[str, Any], keys: dict[str, Any] | None) -> str:
    config = LlamaConfig(head_dim=64, max_position_embeddings=32768, **copy.deepcopy(fields))
    rope: Any = LlamaRotaryEmbedding(config)
    frequencies = [float(f"{value:.9g}") for value in rope.inv_freq.tolist()]
    return json.dumps({"config": fields, "gguf": keys, "magnitude": rope.attention_scaling, "frequencies": frequencies})


if __name__ == "__main__":
    lines = ",\n".join(case(fields, keys) for fields, keys in CASES)
    (Path(__file__).parent / "rope_cases.json").write_text(f"[\n{lines}\n]\n")

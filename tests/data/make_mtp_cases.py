#!/usr/bin/env python3
"""Writes tiny-qwen35.mtp.npy: the logits of that model's MTP block, which transformers lacks, made of its layers.

Row p takes the model's output at p - 1, or zeros, and token p. The file has the passage's last six rows, and then two
that go on from the block's own outputs with the passage's first tokens, as a draft does.

Also writes scripted-mtp.gguf, whose MTP block is always right. Run it with tests/ on PYTHONPATH.
"""

import json
from pathlib import Path

import numpy as np
import torch
from make_tiny_models import float16_cache
from safetensors.torch import load_file
from support import scripted_model
from transformers import AutoModelForCausalLM
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5DecoderLayer, Qwen3_5RMSNorm

HERE = Path(__file__).resolve().parent
ATTENTION_LAYER = 1


def main() -> None:
    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(HERE / "tiny-qwen35", dtype=torch.float32, attn_implementation="eager")
    config, width = model.config, model.config.hidden_size
    norms = ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")
    mtp = torch.nn.ModuleDict({name: Qwen3_5RMSNorm(width, config.rms_norm_eps) for name in norms})
    mtp["fc"] = torch.nn.Linear(2 * width, width, bias=False)
    mtp["layers"] = torch.nn.ModuleList([layer := Qwen3_5DecoderLayer(config, ATTENTION_LAYER)])
    tensors = load_file(HERE / "tiny-qwen35/model.safetensors")
    mtp.load_state_dict({key.removeprefix("mtp."): value for key, value in tensors.items() if key.startswith("mtp.")})

    def outputs(ids: list[int], before: torch.Tensor) -> torch.Tensor:
        embeddings = model.model.embed_tokens(torch.tensor([ids]))
        inputs = mtp["fc"](torch.cat([mtp[norms[0]](embeddings), mtp[norms[1]](before)], -1))
        turns = model.model.rotary_emb(inputs, torch.arange(len(ids)).expand(3, 1, -1))
        causal = torch.full((1, 1, len(ids), len(ids)), -torch.inf).triu(1)
        return torch.as_tensor(mtp["norm"](layer(inputs, turns, causal, cache=float16_cache(config))))

    ids = json.loads((HERE / "tiny-qwen35.ids.json").read_text())
    hidden = model.model(torch.tensor([ids]), cache=float16_cache(config)).last_hidden_state
    before = torch.cat([torch.zeros(1, 1, width), hidden[:, :-1]], 1)
    for token in ids[:2]:
        before = torch.cat([before, outputs(ids, before)[:, -1:]], 1)
        ids.append(token)
    np.save(HERE / "tiny-qwen35.mtp.npy", model.lm_head(outputs(ids, before))[0, -8:].numpy())
    scripted_model.write(HERE / "scripted-mtp.gguf", " ".join(f"w{n}" for n in range(30)), architecture="qwen35")


if __name__ == "__main__":
    main()

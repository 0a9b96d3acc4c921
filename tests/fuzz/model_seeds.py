"""Models to start fuzzing from.

They are as small as qwenrt allows and come without their weights, so that every mutation hits something parsed.
"""

import json
import math
import re
import struct
from pathlib import Path
from typing import Any

from support.scripted_model import gguf_value

TESTS = Path(__file__).resolve().parents[1]
TOKENS = ["a", "b", "Ġ", "ab", "Ġa", "<|im_end|>", "<think>"]
PIECES = [("<unk>", 2), ("<s>", 3), ("</s>", 3), ("a", 1), ("b", 1), ("▁", 1), ("ab", 1), ("▁a", 1), ("<think>", 4)]
ROWS = 16
TEMPLATE = "{{ messages[0].content }}"

# GGUF's name, then transformers'.
NORMS = {"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}
QKV = {"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj"}
MATRICES = QKV | {"attn_output": "self_attn.o_proj"} | {f"ffn_{x}": f"mlp.{x}_proj" for x in ("gate", "up", "down")}
QK_NORMS = {"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm"}
# With one key head and two value heads of 32.
DELTA_NET = {
    "attn_qkv.weight": ("in_proj_qkv.weight", [128, 32]),
    "attn_gate.weight": ("in_proj_z.weight", [64, 32]),
    "ssm_alpha.weight": ("in_proj_a.weight", [2, 32]),
    "ssm_beta.weight": ("in_proj_b.weight", [2, 32]),
    "ssm_conv1d.weight": ("conv1d.weight", [128, 4]),
    "ssm_a": ("A_log", [2]),
    "ssm_dt.bias": ("dt_bias", [2]),
    "ssm_norm.weight": ("norm.weight", [32]),
    "ssm_out.weight": ("out_proj.weight", [32, 64]),
}


def compact(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def bundle(files: dict[str, Any]) -> bytes:
    return b"\n".join(
        f"=== {name}\n".encode() + (body if isinstance(body, bytes) else compact(body)) for name, body in files.items()
    )


def with_delta_net(tensors: dict[str, tuple[list[int], int]], fused: bool) -> dict[str, tuple[list[int], int]]:
    """Gives the attention its gates, and adds a layer with DeltaNet and an MTP block."""
    tensors = {name.replace("ffn_norm", "post_attention_norm"): entry for name, entry in tensors.items()}
    tensors |= {name.replace(".0.", ".1."): entry for name, entry in tensors.items() if not re.search("n_[qkvo]", name)}
    shapes = {name: shape for name, (_, shape) in DELTA_NET.items()}
    if fused:
        shapes = dict(list(shapes.items())[4:]) | {"ssm_in.weight": [192, 32], "ssm_ba.weight": [4, 32]}
    tensors |= {f"blk.1.{name}": (shape[::-1], 0) for name, shape in shapes.items()}
    tensors["blk.0.attn_q.weight"] = ([32, 64], 1)
    tensors |= {name.replace(".0.", ".2."): entry for name, entry in tensors.items() if ".0." in name}
    tensors |= {f"blk.2.nextn.{name}norm.weight": ([32], 0) for name in ("e", "h", "shared_head_")}
    return tensors | {"blk.2.nextn.eh_proj.weight": ([64, 32], 1)}


def gguf(architecture: str, kind: int, own: dict[str, Any], text: dict[str, Any], feed_forward: int = 32) -> bytes:
    """One layer of width 32. `kind` is the type of the down projection, whose rows are `feed_forward` long."""
    own = {"block_count": 1, "embedding_length": 32, "feed_forward_length": feed_forward, "context_length": 256} | own
    own |= {"attention.head_count": 1, "attention.head_count_kv": 1, "attention.layer_norm_rms_epsilon": 1e-6}
    keys = {"general.architecture": architecture, "general.name": "x", "general.sampling.temp": 0.5}
    keys |= {f"{architecture}.{key}": value for key, value in own.items()}
    keys |= {f"tokenizer.ggml.{key}": value for key, value in text.items()} | {"tokenizer.chat_template": TEMPLATE}

    vectors = ["output_norm.weight"] + [f"blk.0.{name}.weight" for name in NORMS]
    vectors += [f"blk.0.{name}.bias" for name in QKV if architecture.startswith("qwen2")]
    vectors += [f"blk.0.{name}.weight" for name in QK_NORMS if architecture.startswith(("qwen3", "hunyuan"))]
    tensors = {name: ([32], 0) for name in vectors} | {"token_embd.weight": ([32, ROWS], 8)}
    tensors |= {f"blk.0.{name}.weight": ([32, feed_forward if name[0] == "f" else 32], 1) for name in MATRICES}
    tensors["blk.0.ffn_down.weight"] = ([feed_forward, 32], kind)
    if experts := own.get("expert_count"):
        tensors |= {f"blk.0.ffn_{x}_shexp.weight": tensors.pop(f"blk.0.ffn_{x}.weight") for x in ("gate", "up", "down")}
        added = {"gate_inp": [32, experts], "gate_inp_shexp": [32], "gate_up_exps": [32, 64, experts]}
        added["down_exps"] = [32, 32, experts]
        tensors |= {f"blk.0.ffn_{name}.weight": (shape, 1) for name, shape in added.items()}
    if "ssm.state_size" in own:
        tensors = with_delta_net(tensors, fused=architecture == "qwen3next")
    if architecture == "llama":
        tensors |= {"rope_freqs.weight": ([16], 0), "output.weight": ([32, ROWS], 30)}

    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    for key, value in keys.items():
        header += gguf_value(key)[1] + struct.pack("<I", gguf_value(value)[0]) + gguf_value(value)[1]
    offset = 0
    for name, (shape, stored) in tensors.items():
        header += gguf_value(name)[1] + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, stored, offset)
        offset += math.ceil(math.prod(shape) * (2 if stored else 4) / 32) * 32
    return header


def gguf_seeds() -> list[bytes]:
    bpe = {"model": "gpt2", "pre": "qwen2", "tokens": TOKENS, "token_type": [1, 1, 1, 1, 1, 3, 4]}
    bpe |= {"merges": ["a b", "Ġ a"], "eos_token_id": 5, "bos_token_id": 6, "add_bos_token": True}
    pieces = {"model": "llama", "tokens": [text for text, _ in PIECES], "token_type": [kind for _, kind in PIECES]}
    pieces |= {"scores": [-1.0] * len(PIECES), "bos_token_id": 1, "eos_token_id": 2, "add_space_prefix": True}
    yarn = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 64}
    experts = {"expert_count": 3, "expert_used_count": 2, "expert_feed_forward_length": 32}
    hybrid = {"block_count": 3, "nextn_predict_layers": 1, "attention.recurrent_layers": [0, 1, 0]}
    hybrid |= {"ssm.group_count": 1, "ssm.time_step_rank": 2, "ssm.state_size": 32, "rope.dimension_count": 8}
    return [
        gguf("qwen2", 2, yarn | {"rope.freq_base": 1e6}, bpe),
        gguf("qwen2moe", 8, experts, bpe),
        gguf("qwen35", 8, hybrid | yarn, bpe | {"pre": "qwen35"}),
        gguf("qwen3next", 8, hybrid | experts | {"expert_shared_feed_forward_length": 32}, bpe),
        gguf("qwen3", 12, {"attention.key_length": 32, "attention.value_length": 32}, bpe, 256),
        *(gguf("qwen2", kind, {}, bpe, 256) for kind in (21, 29, 39)),  # IQ3_S, IQ1_M, MXFP4
        gguf("hunyuan-dense", 20, {"attention.sliding_window": 256}, bpe | {"pre": "hunyuan-dense"}),
        gguf("llama", 14, {"rope.dimension_count": 32}, pieces, 256),
    ]


def tokenizer_json() -> dict[str, Any]:
    """That of the tiny models, with a vocabulary of a few tokens."""
    file = json.loads((TESTS / "data/tiny-qwen2/tokenizer.json").read_text())
    file["model"] |= {"vocab": {text: id for id, text in enumerate(TOKENS[:5])}, "merges": [["a", "b"], ["Ġ", "a"]]}
    file["added_tokens"] = [
        {"id": 5, "content": TOKENS[5], "special": True, "lstrip": False},
        {"id": 6, "content": TOKENS[6], "normalized": True},
    ]
    return file


def safetensors(name: str, tensors: dict[str, tuple[str, list[int]]], data: bytes = b"") -> dict[str, bytes]:
    header, end = {}, 0
    for tensor, (kind, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * (8 if kind == "F8_E4M3" else int(kind[-2:])) // 8
        header[tensor] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    return {f"{name} {end}": compact(header) + b"\n" + data}


def folder(tiny: str, is_split: bool = False) -> bytes:
    """The settings of a tiny model, shrunk to one layer. Where it is packed, only the down projection is."""
    config = json.loads((TESTS / f"data/tiny-{'qwen2' if tiny == 'fp8' else tiny}/config.json").read_text())
    config |= {"vocab_size": ROWS, "hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 1, "head_dim": 32}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    vectors = [f"{name}.weight" for name in NORMS.values()]
    vectors += [f"{name}.bias" for name in QKV.values() if config["model_type"] == "qwen2"]
    vectors += [f"{name}.weight" for name in QK_NORMS.values() if tiny in ("qwen3", "hunyuan")]
    layer = {f"{name}.weight": ("BF16", [128 if "mlp" in name else 32, 32]) for name in MATRICES.values()}
    layer |= {name: ("F32", [32]) for name in vectors}
    del layer["mlp.down_proj.weight"]
    down, data = {"weight": ("F16", [32, 128])}, b""
    if packing := config.get("quantization_config"):
        per_word = 32 // packing["bits"]
        down = {"qweight": ("I32", [128, 4] if tiny == "awq" else [128 // per_word, 32]), "scales": ("F16", [2, 32])}
        down["qzeros"] = ("I32", [2, 32 // per_word])
        if packing.get("desc_act"):
            down, data = {"g_idx": ("I32", [128])} | down, struct.pack("<2i", 1, 0) * 64
    if tiny == "fp8":
        config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [16, 128]}
        down = {"weight": ("F8_E4M3", [32, 128]), "weight_scale_inv": ("BF16", [2, 1])}
    layer = {f"mlp.down_proj.{name}": entry for name, entry in down.items()} | layer
    layer = {f"model.layers.0.{name}": entry for name, entry in layer.items()}
    rest = {"model.embed_tokens.weight": ("F16", [ROWS, 32]), "model.norm.weight": ("F16", [32])}
    if not config["tie_word_embeddings"]:
        rest["lm_head.weight"] = ("F32", [ROWS, 32])

    files = {"config.json": config, "generation_config.json": {"do_sample": True, "top_k": 2, "eos_token_id": [5]}}
    files |= {"vocab.json": {"a": 0, "b": 1}, "merges.txt": b""}
    files["tokenizer_config.json"] = {"tokenizer_class": "GPT2Tokenizer"}
    if tiny == "qwen3":
        files["modules.json"] = [{"type": "models.Transformer"}, {"type": "models.Pooling"}]
        files["1_Pooling/config.json"] = {"pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True}
    if not is_split:
        return bundle(files | safetensors("model.safetensors", layer | rest, data))
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    files |= {"model.safetensors.index.json": index} | safetensors("1.safetensors", layer, data)
    return bundle(files | safetensors("2.safetensors", rest))


def hybrid_folder() -> bytes:
    """The settings of tiny-qwen35, shrunk to one layer of each kind."""
    config = json.loads((TESTS / "data/tiny-qwen35/config.json").read_text())
    config["text_config"] |= {"vocab_size": ROWS, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 1}
    config["text_config"] |= {"num_key_value_heads": 1, "linear_num_key_heads": 1, "linear_num_value_heads": 2}
    both = dict.fromkeys(NORMS.values(), [32]) | {name: [32, 32] for name in MATRICES.values() if "mlp" in name}
    attention = dict.fromkeys(QK_NORMS.values(), [32]) | dict.fromkeys(MATRICES.values(), [32, 32])
    shapes = {f"layers.0.linear_attn.{name}": shape for name, shape in DELTA_NET.values()}
    for index, layer in enumerate([both, both | attention | {QKV["attn_q"]: [64, 32]}]):
        shapes |= {f"layers.{index}.{name}.weight": shape for name, shape in layer.items()}
    shapes |= {"embed_tokens.weight": [ROWS, 32], "norm.weight": [32]}
    tensors = {f"model.language_model.{name}": ("BF16", shape) for name, shape in shapes.items()}
    files = {"config.json": config, "vocab.json": {"a": 0, "b": 1}, "merges.txt": b""}
    files["tokenizer_config.json"] = {"tokenizer_class": "Qwen2Tokenizer"}
    return bundle(files | safetensors("model.safetensors", tensors))


def adapter_seeds() -> list[bytes]:
    """Of PEFT's tensors only the first layer's, and of a GGUF file only its start."""
    seeds = []
    for name, model in {"llama": "llama", "biases": "qwen2", "dora": "qwen35", "qwen3next": "qwen3next"}.items():
        adapter = TESTS / "data/adapters" / name
        weights = (adapter / "adapter_model.safetensors").read_bytes()
        header = json.loads(weights[8 : 8 + struct.unpack_from("<Q", weights)[0]])
        tensors = {key: ("F16", entry["shape"]) for key, entry in header.items() if not re.search(r"s\.[1-9]", key)}
        files = {"adapter_config.json": (adapter / "adapter_config.json").read_bytes()}
        seeds.append(f"{model}\n".encode() + bundle(files | safetensors("adapter_model.safetensors", tensors)))
    for model in ("llama", "qwen3moe"):
        seeds.append(f"{model}\n".encode() + (TESTS / f"data/adapters/{model}.gguf").read_bytes()[:3000])
    return seeds

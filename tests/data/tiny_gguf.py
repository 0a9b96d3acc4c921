"""Writes a tiny transformers model as GGUF."""

import json
import re
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from tiny_hybrids import add_hybrid_keys, is_hybrid
from tiny_text import TokenizerSpec
from tokenizers import Tokenizer

Array: TypeAlias = NDArray[Any]
Stored: TypeAlias = dict[str, tuple[Type, Array]]


def encode(values: Array, kind: Type, rng: np.random.Generator) -> Array:
    """`values` in GGUF's layout. The gguf package has no K quantizers: those get random blocks of like spread."""
    if kind not in (Type.Q4_K, Type.Q5_K, Type.Q6_K):
        return np.asarray(gguf.quantize(values, kind))
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (values.size // block, block_bytes), dtype=np.uint8)
    # A K block's float16 fields: the scale comes last in Q6_K; elsewhere it leads, with the minimum.
    where, factors = {Type.Q4_K: (slice(4), [1, 7.5]), Type.Q5_K: (slice(4), [1, 15.5])}.get(
        kind, (slice(-2, None), [1])
    )
    blocks[:, where] = np.array(factors, np.float16).view(np.uint8)
    scales = values.std() / gguf.dequantize(blocks, kind).std() * rng.uniform(0.7, 1.3, (len(blocks), 1))
    blocks[:, where] = (scales * factors).astype(np.float16).view(np.uint8)
    return blocks.reshape(len(values), -1)


def interleave_halves(values: Array, head_size: int) -> Array:
    """The row order of a llama GGUF's queries and keys."""
    return values.reshape(-1, 2, head_size // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def block_count(config: Any) -> int:
    return int(config.num_hidden_layers + getattr(config, "mtp_num_hidden_layers", 0))


def add_shape(writer: gguf.GGUFWriter, model: Any) -> None:
    config, rope = model.config, model.config.rope_parameters
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(block_count(config))
    if hasattr(config, "intermediate_size"):
        writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(rope["rope_theta"] * rope.get("alpha", 1) ** (config.head_dim / (config.head_dim - 2)))
    if hasattr(config, "moe_intermediate_size"):
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    if is_hybrid(config):
        add_hybrid_keys(writer, config)
    if hasattr(config, "shared_expert_intermediate_size"):
        writer.add_expert_shared_feed_forward_length(config.shared_expert_intermediate_size)
    if "alpha" in rope:
        writer.add_rope_scaling_type(gguf.RopeScalingType.NONE)
        writer.add_rope_scaling_factor(1)
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] == "llama3":
        unscaled = rope["rope_theta"] ** -(np.arange(0, config.head_dim, 2) / config.head_dim)
        writer.add_tensor("rope_freqs.weight", (unscaled / model.model.rotary_emb.inv_freq.numpy()).astype(np.float32))


def add_text(writer: gguf.GGUFWriter, spec: TokenizerSpec, tokenizer: Tokenizer, rows: int) -> None:
    tokens = [tokenizer.id_to_token(row) or f"[PAD{row}]" for row in range(rows)]
    kinds = {
        **dict.fromkeys(spec.control, gguf.TokenType.CONTROL),
        **dict.fromkeys(spec.user_defined, gguf.TokenType.USER_DEFINED),
        **dict.fromkeys(tokens[tokenizer.get_vocab_size() :], gguf.TokenType.UNUSED),
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(spec.pre)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_eos_token_id(tokenizer.token_to_id(spec.end_of_turn))
    writer.add_add_bos_token(spec.bos is not None)
    writer.add_bos_token_id(tokenizer.token_to_id(spec.bos or "<|endoftext|>"))
    writer.add_chat_template(spec.template)


def with_gguf_experts(stored: Stored, fused: bool) -> Stored:
    """Under names that the gguf package maps, and with the shared expert's gate as a vector."""
    result: Stored = {}
    for name, (kind, data) in stored.items():
        if name.endswith("gate_up_proj") and not fused:
            for part, half in zip(("gate", "up"), np.split(data, 2, axis=1), strict=True):
                result[name.replace("gate_up", part) + ".weight"] = (kind, half.copy())
        elif ".experts." in name:
            result[name + ".weight"] = (kind, data)
        else:
            result[name] = (kind, data[0] if "shared_expert_gate" in name else data)
    return result


def write_gguf(path: Path, model: Any, stored: Stored, spec: TokenizerSpec, tokenizer: Tokenizer) -> None:
    config = model.config
    is_llama = config.model_type == "llama"
    architecture = gguf.MODEL_ARCH[re.sub("_v1|_text|_(?=moe|next|5)", "", config.model_type).upper()]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_name(path.stem)
    add_shape(writer, model)
    add_text(writer, spec, tokenizer, config.vocab_size)
    names = gguf.get_tensor_name_map(architecture, block_count(config))
    fused = config.model_type == "qwen2_moe"
    # The package knows the names of fused experts and of MTP only for other architectures.
    for other in (gguf.MODEL_ARCH.QWEN35MOE, gguf.MODEL_ARCH.GLM4_MOE):
        names.mapping = gguf.get_tensor_name_map(other, block_count(config)).mapping | names.mapping
    for name, (kind, data) in with_gguf_experts(stored, fused).items():
        reordered = is_llama and name.endswith(("q_proj.weight", "k_proj.weight"))
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert gguf_name is not None, name
        writer.add_tensor(gguf_name, interleave_halves(data, config.head_dim) if reordered else data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

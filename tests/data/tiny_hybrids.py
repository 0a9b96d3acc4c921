"""The tiny hybrids' settings, and the forms that their tensors take in folders and in GGUF files."""

from typing import Any, TypeAlias

import gguf
import torch

Tensors: TypeAlias = dict[str, Any]

HYBRID = {
    "vocab_size": 344,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "hidden_size": 64,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "max_position_embeddings": 4096,
    "full_attention_interval": 2,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "tie_word_embeddings": True,
    "dtype": "float16",
}
EXPERTS = {
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_interleaved": True}
QWEN35 = {
    **HYBRID,
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 4,
    "mtp_num_hidden_layers": 1,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "attn_output_gate": True,
    "output_gate_type": "swish",
    "rope_parameters": ROPE | {"partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]},
}
QWEN35_MOE = {
    **HYBRID,
    **EXPERTS,
    "architectures": ["Qwen3_5MoeForCausalLM"],
    "model_type": "qwen3_5_moe_text",
    "num_hidden_layers": 2,
    "layer_types": ["full_attention", "linear_attention"],
    "tie_word_embeddings": False,
    "rope_parameters": ROPE | {"partial_rotary_factor": 0.5, "mrope_section": [6, 5, 5]},
}
QWEN3_NEXT = {
    **HYBRID,
    **EXPERTS,
    "architectures": ["Qwen3NextForCausalLM"],
    "model_type": "qwen3_next",
    "num_hidden_layers": 3,
    "intermediate_size": 96,
    "partial_rotary_factor": 0.25,
    "rope_theta": 1e4,
    "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024},
}
MTP_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head.norm",
}


def is_hybrid(config: Any) -> bool:
    return hasattr(config, "linear_num_key_heads")


def is_zero_centred(name: str) -> bool:
    return "norm" in name and "linear_attn" not in name


def condition(model: Any) -> None:
    """Keeps rounding from growing. A random head's query may miss all its keys, and its norm then magnifies noise."""
    width = model.config.linear_num_key_heads * model.config.linear_key_head_dim
    for name, parameter in model.named_parameters():
        if "conv1d" in name or "in_proj_qkv" in name:
            queries, keys = parameter.data[:width], parameter.data[width : 2 * width]
            keys.copy_(0.6 * queries + 0.8 * keys)
        # SiLU then leaves queries and keys mostly positive, and the first mixer does not drown the embedding.
        parameter.data *= 4 if "conv1d" in name else 2 if "embed_tokens" in name else 1


def mtp_tensors(tensors: Tensors, width: int) -> Tensors:
    """A random block for multi-token prediction, of which transformers knows nothing."""
    attention = "model.layers.1."
    shapes = {key.replace(attention, "layers.0."): value.shape for key, value in tensors.items() if attention in key}
    shapes |= {f"{name}.weight": (width, 2 * width) if name == "fc" else (width,) for name in MTP_NAMES}
    return {f"mtp.{key}": (torch.randn(shape) * shape[-1] ** -0.5).half() for key, shape in shapes.items()}


def with_vision(settings: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """As Qwen's own folders are. One tensor stands for the vision model."""
    outer = {"architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5", "text_config": settings}
    renamed = {key.replace("model.", "model.language_model."): value for key, value in tensors.items()}
    vision = {"model.visual.patch_embed.proj.weight": torch.ones(4, 3, 2, 2, 2).half()}
    return outer | {"tie_word_embeddings": True}, renamed | vision


def tile(values: Any, config: Any, axis: int = 0) -> Any:
    """From [key head, value head of it] to [value head of it, key head]."""
    keys = config.linear_num_key_heads
    heads = values.unflatten(axis, (keys, config.linear_num_value_heads // keys, -1))
    return heads.transpose(axis, axis + 1).reshape(values.shape)


def sorted_qkvz(values: Any, config: Any) -> tuple[Any, Any]:
    keys, size = config.linear_num_key_heads, config.linear_key_head_dim
    width = config.linear_num_value_heads // keys * size
    *qkv, z = (part.flatten(0, 1) for part in values.unflatten(0, (keys, -1)).split([size, size, width, width], 1))
    return torch.cat(qkv), z


def in_gguf_form(tensors: Tensors, config: Any) -> Tensors:
    """Under names that the gguf package maps. Qwen3-Next's first layer keeps its qkvz whole, as in early files."""
    result: Tensors = {}
    kept = 2 * config.linear_num_key_heads * config.linear_key_head_dim
    for key, stored in tensors.items():
        name, values = key.replace("dt_bias", "dt_proj.bias"), stored.float()
        if name.startswith("mtp."):
            part = name.removeprefix("mtp.").removeprefix("layers.0.").removesuffix(".weight")
            name = f"model.layers.{config.num_hidden_layers}.{MTP_NAMES.get(part, part)}.weight"
        if is_zero_centred(name):
            values = values + 1
        elif "A_log" in name:
            values = -values.exp()
        elif "conv1d" in name:
            values = values.squeeze(1)
        if "linear_attn" in name and "norm" not in name and config.model_type != "qwen3_next":
            if "qkv" in name or "conv1d" in name:
                values = torch.cat([values[:kept], tile(values[kept:], config)])
            else:
                values = tile(values, config, 1 if "out_proj" in name else 0)
        if "qkvz" in name and ".0." not in name:
            result[name.replace("qkvz", "qkv")], result[name.replace("qkvz", "z")] = sorted_qkvz(values, config)
        else:
            result[name] = values
    return result


def add_hybrid_keys(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_ssm_conv_kernel(config.linear_conv_kernel_dim)
    writer.add_ssm_state_size(config.linear_key_head_dim)
    writer.add_ssm_group_count(config.linear_num_key_heads)
    writer.add_ssm_time_step_rank(config.linear_num_value_heads)
    writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
    writer.add_full_attention_interval(HYBRID["full_attention_interval"])
    if config.model_type == "qwen3_5_moe_text":
        flags = [kind == "linear_attention" for kind in config.layer_types]
        writer.add_array(f"{writer.arch}.attention.recurrent_layers", flags)
    writer.add_rope_dimension_count(int(config.head_dim * config.rope_parameters["partial_rotary_factor"]))
    if sections := config.rope_parameters.get("mrope_section"):
        writer.add_rope_dimension_sections([*sections, 0])
    if layers := getattr(config, "mtp_num_hidden_layers", 0):
        writer.add_nextn_predict_layers(layers)

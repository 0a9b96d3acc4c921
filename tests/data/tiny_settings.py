"""The tiny models' config.json, except the hybrids', and the types of their weights."""

from gguf import GGMLQuantizationType as Type
from tiny_hybrids import QWEN35_MOE
from tiny_packed import Recipe

COMMON = {"vocab_size": 344, "hidden_act": "silu", "rms_norm_eps": 1e-6}
QWEN2 = {
    **COMMON,
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 4096,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
# In transformers 5's spelling, where the other folder has 4's.
LLAMA = {
    **COMMON,
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 1024,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 50000.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 128,
    },
    "tie_word_embeddings": False,
    "dtype": "float16",
}
QWEN3 = {
    **QWEN2,
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "num_hidden_layers": 2,
    "attention_bias": False,
    "sliding_window": None,
    "use_sliding_window": False,
    "torch_dtype": "float16",
}
# With the settings of Hunyuan-MT-7B that say what it does not do.
HUNYUAN = {
    **QWEN3,
    "architectures": ["HunYuanDenseV1ForCausalLM"],
    "model_type": "hunyuan_v1_dense",
    "head_dim": 32,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "rope_scaling": {"type": "dynamic", "alpha": 1e5, "beta_fast": 32, "beta_slow": 1, "factor": 1.0, "mscale": 1.0},
    "norm_type": "rms",
    "use_cla": False,
    "use_qk_norm": True,
    "use_rotary_pos_emb": True,
}
QWEN3_MOE = {
    **QWEN3,
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "num_experts": 5,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "norm_topk_prob": True,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
}
QWEN2_MOE = {
    **{key: value for key, value in QWEN3_MOE.items() if key != "attention_bias"},
    "architectures": ["Qwen2MoeForCausalLM"],
    "model_type": "qwen2_moe",
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "shared_expert_intermediate_size": 96,
    "norm_topk_prob": False,
}
PACKED = {**QWEN2, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "head_dim": 32}
RECIPES = {
    "tiny-gptq4": Recipe("gptq", bits=4, group=32, desc_act=True),
    "tiny-gptq8": Recipe("gptq_v2", bits=8, group=-1),
    "tiny-awq": Recipe("awq", bits=4, group=128),
}
FP8 = {
    **QWEN35_MOE,
    "hidden_size": 128,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_value_heads": 4,
    "num_experts": 2,
    "moe_intermediate_size": 128,
    "shared_expert_intermediate_size": 128,
    "tie_word_embeddings": True,
}
MIXED = {
    **QWEN2,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 128,
    "max_position_embeddings": 1024,
    "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256},
}
# The embedding, then each layer's query, key, value, output, gate, up and down.
MIXED_TYPES = [
    Type.Q6_K,
    *(Type.Q4_K, Type.Q4_K, Type.Q6_K, Type.Q4_K, Type.Q4_K, Type.Q4_K, Type.Q6_K),
    *(Type.Q5_0, Type.Q5_0, Type.Q8_0, Type.Q4_1, Type.Q4_0, Type.Q4_0, Type.Q5_1),
    *(Type.Q5_K, Type.Q4_0, Type.Q5_1, Type.Q5_K, Type.Q4_K, Type.Q5_0, Type.Q4_K),
]

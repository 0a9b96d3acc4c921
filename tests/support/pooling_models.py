"""Writes tiny-qwen3's weights in the forms that Qwen3-Embedding and Qwen3-Reranker come in."""

import json
import shutil
import struct
from array import array
from pathlib import Path

from support.scripted_model import CONTROL, NORMAL, USER_DEFINED, gguf_file

DATA = Path(__file__).resolve().parents[1] / "data"
SOURCE = DATA / "tiny-qwen3"
END, YES, NO = 326, 331, 332
ROWS, WIDTH = 344, 64
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}


def expected():
    """Texts, and what the reference implementations make of them."""
    return json.loads((DATA / "pooling.json").read_bytes())


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def _tensors():
    """Each name's shape and values."""
    data = (SOURCE / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    entries = {name: entry for name, entry in json.loads(data[8:start]).items() if name != "__metadata__"}
    tensors = {}
    for name, entry in entries.items():
        first, last = entry["data_offsets"]
        tensors[name] = entry["shape"], array("f", struct.unpack_from(f"<{(last - first) // 2}e", data, start + first))
    return tensors


def _head_row(token):
    return _tensors()["model.embed_tokens.weight"][1][token * WIDTH : (token + 1) * WIDTH]


def _tokenizer():
    """With the two answers, which its small vocabulary lacks."""
    tokenizer = json.loads((SOURCE / "tokenizer.json").read_bytes())
    last = tokenizer["added_tokens"][-1]
    tokenizer["added_tokens"] += [last | {"id": YES, "content": "yes"}, last | {"id": NO, "content": "no"}]
    return tokenizer


def _folder(path, tensors, tokenizer, **config):
    shutil.copytree(SOURCE, path)
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += values.tobytes()
    text = json.dumps(header).encode()
    (path / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    write_json(path / "tokenizer.json", tokenizer)
    write_json(path / "config.json", json.loads((SOURCE / "config.json").read_text()) | config)
    return path


def embedding_folder(path, *, marked=True, **config):
    """Unless `marked`, it lacks sentence-transformers' files, and its tokenizer appends nothing."""
    tokenizer, end = _tokenizer(), "<|endoftext|>"
    if marked:
        single = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": end, "type_id": 0}}]
        special = {end: {"id": end, "ids": [END], "tokens": [end]}}
        steps = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": special}
        tokenizer["post_processor"] = steps
    _folder(path, {name.removeprefix("model."): tensor for name, tensor in _tensors().items()}, tokenizer, **config)
    if marked:
        folders = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
        modules = [
            {"idx": index, "name": str(index), "path": folder, "type": f"sentence_transformers.models.{kind}"}
            for index, (kind, folder) in enumerate(folders.items())
        ]
        modes = {"pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True}
        write_json(path / "modules.json", modules)
        write_json(path / "1_Pooling/config.json", {"word_embedding_dimension": WIDTH, **modes})
    return path


def reranker_folder(path, *, marked=True):
    _folder(path, _tensors(), _tokenizer())
    if marked:
        write_json(path / "1_LogitScore/config.json", {"true_token_id": YES, "false_token_id": NO})
    return path


def classifier_folder(path):
    """The reranker as a model for sequence classification."""
    difference = array("f", [yes - no for yes, no in zip(_head_row(YES), _head_row(NO), strict=True)])
    return _folder(path, _tensors() | {"score.weight": ([1, WIDTH], difference)}, _tokenizer())


def gguf(path, metadata, *, classifier=None):
    """`classifier` names the tokens whose rows make `cls.output.weight`."""
    tokenizer, config = _tokenizer(), json.loads((SOURCE / "config.json").read_text())
    added = tokenizer["added_tokens"]
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    keys = {
        "general.architecture": "qwen3",
        "qwen3.block_count": config["num_hidden_layers"],
        "qwen3.context_length": config["max_position_embeddings"],
        "qwen3.embedding_length": WIDTH,
        "qwen3.feed_forward_length": config["intermediate_size"],
        "qwen3.attention.head_count": config["num_attention_heads"],
        "qwen3.attention.head_count_kv": config["num_key_value_heads"],
        "qwen3.attention.key_length": config["head_dim"],
        "qwen3.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "qwen3.rope.freq_base": config["rope_theta"],
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens + [token["content"] for token in added],
        "tokenizer.ggml.token_type": [NORMAL] * len(tokens)
        + [CONTROL if t["special"] else USER_DEFINED for t in added],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in tokenizer["model"]["merges"]],
        "tokenizer.ggml.eos_token_id": END + 2,
    }
    tensors = {}
    for name, (shape, values) in _tensors().items():
        renamed = name
        for old, new in GGUF_NAMES.items():
            renamed = renamed.replace(old, new)
        tensors[renamed] = shape[::-1], values
    if classifier:
        tensors["cls.output.weight"] = [WIDTH, len(classifier)], sum(map(_head_row, classifier), array("f"))
    path.write_bytes(gguf_file(keys | metadata, tensors))
    return path

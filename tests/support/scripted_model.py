"""Writes a tiny GGUF model that answers any prompt with a given text, to test what is done with a reply.

Each piece of the text is a token that no prompt encodes to. The layer adds next to nothing, so a token's embedding
says how far the text has come, and the head names the next piece by a margin that sampling does not bridge.
Prompts take a token for each byte. One that ends in an added token of the text goes on from there.
"""

import re
import struct
from array import array
from pathlib import Path

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
QWEN_TOKENS = {
    **dict.fromkeys(("<|endoftext|>", "<|im_start|>", "<|im_end|>"), CONTROL),
    **dict.fromkeys(("<think>", "</think>", "<tool_call>", "</tool_call>"), USER_DEFINED),
}
# Qwen3's turns, tools and switch for thinking, in short.
TEMPLATE = r"""
{%- if tools %}
    {{- '<|im_start|>system\n' + tools | map('tojson') | join('\n') }}
    {{- '\n<tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call><|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' + message.content }}
    {%- for call in message.tool_calls %}
        {{- '<tool_call>\n' + call.function | tojson + '\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' + ('<think>\n\n</think>\n\n' if enable_thinking is false else '') }}
{%- endif %}"""

HEAD_SIZE = 32
ALIGNMENT = 32
FAINT = 1e-4  # not 0, which is what an unfinished download holds


def write(path, script, *, loop=False, template=TEMPLATE, added=None, architecture="qwen2", metadata=None, margin=40):
    """Writes the model and returns its path.

    `script` is a text, which is cut into words and added tokens, or a list of pieces. <|im_end|> follows it, or with
    `loop` the script again. `added` gives more tokens their type, CONTROL or USER_DEFINED. `metadata` sets GGUF keys,
    and removes those whose value is None. `margin` is the logit by which the next piece leads. A "qwen35" has an MTP
    block that knows the script too.
    """
    added = QWEN_TOKENS | (added or {})
    tokens, types, chain = _vocabulary(_cut(script, added) if isinstance(script, str) else script, added)
    chain.append(chain[0] if loop else tokens.index("<|im_end|>"))
    heads = len(chain) // HEAD_SIZE + 1
    sizes = {
        "context_length": 32768,
        "block_count": 1,
        "embedding_length": heads * HEAD_SIZE,
        "feed_forward_length": HEAD_SIZE,
        "attention.head_count": heads,
        "attention.head_count_kv": 1,
        "attention.key_length": HEAD_SIZE,
        "attention.value_length": HEAD_SIZE,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
    }
    if architecture == "qwen35":
        sizes |= {"block_count": 2, "nextn_predict_layers": 1, "full_attention_interval": 1}
        sizes |= {"ssm.group_count": 1, "ssm.time_step_rank": 1, "ssm.conv_kernel": 4}
        sizes |= dict.fromkeys(("ssm.state_size", "ssm.inner_size", "rope.dimension_count"), HEAD_SIZE)
    keys = {
        "general.architecture": architecture,
        "general.name": "scripted",
        **{f"{architecture}.{name}": value for name, value in sizes.items()},
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": types,
        "tokenizer.ggml.merges": [_spell("\0") + " " + _spell("\0")],
        "tokenizer.ggml.eos_token_id": tokens.index("<|im_end|>"),
        "tokenizer.chat_template": template,
        **(metadata or {}),
    }
    tensors = _tensors(chain, len(tokens), heads * HEAD_SIZE, architecture, margin)
    Path(path).write_bytes(gguf_file({key: value for key, value in keys.items() if value is not None}, tensors))
    return Path(path)


def _cut(text, added):
    tags = "|".join(map(re.escape, added))
    return re.findall(rf"{tags}|\s*(?:(?!{tags})\S)+|\s+", text)


_UNPRINTABLE = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
_ALPHABET = [chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)]


def _spell(text):
    return "".join(_ALPHABET[byte] for byte in text.encode())


def _vocabulary(pieces, added):
    """The tokens, their types, and the script's ids. Of equal tokens a prompt gets the last, so the bytes come last."""
    tokens, chain = list(added), []
    for piece in pieces:
        if piece in added and tokens.index(piece) not in chain:
            chain.append(tokens.index(piece))
            continue
        # An id has one successor, so an added token that comes again is plain text.
        for part in (piece[:2], piece[2:]) if piece in added else (piece,):
            chain.append(len(tokens))
            tokens.append(_spell(part))
    tokens += [*_ALPHABET, _spell("\0\0")]
    return tokens, [*added.values(), *[NORMAL] * (len(tokens) - len(added))], chain


def _tensors(chain, rows, width, architecture, margin):
    """Each name's shape, columns first, and values. Column n of the residual means that n pieces have been written."""

    def filled(value, columns, count=None):
        return [columns, count] if count else [columns], array("f", [value]) * (columns * (count or 1))

    embedding, head = filled(0, width, rows), filled(FAINT, width, rows)
    written = {token: count for count, token in enumerate(chain[:-1], 1)}
    for token in range(rows):
        embedding[1][token * width + written.get(token, 0)] = 1
    for count, token in enumerate(chain):
        head[1][token * width + count] = margin / width**0.5

    outputs = {"attn_q": width * (2 if architecture == "qwen35" else 1), "attn_k": HEAD_SIZE, "attn_v": HEAD_SIZE}
    layer = {
        f"{name}.weight": filled(FAINT, width, count)
        for name, count in (outputs | {"attn_output": width, "ffn_gate": HEAD_SIZE, "ffn_up": HEAD_SIZE}).items()
    }
    layer["ffn_down.weight"] = filled(FAINT, HEAD_SIZE, width)
    layer |= {f"{name}_norm.weight": filled(1, width) for name in ("attn", "ffn")}
    if architecture == "qwen2":
        layer |= {f"{name}.bias": filled(FAINT, count) for name, count in outputs.items()}
    else:
        layer |= {f"{name}_norm.weight": filled(1, HEAD_SIZE) for name in ("attn_q", "attn_k")}
    outer = {"token_embd.weight": embedding, "output.weight": head, "output_norm.weight": filled(1, width)}
    if architecture == "qwen35":
        layer["post_attention_norm.weight"] = layer.pop("ffn_norm.weight")
        # It counts on from the output before its token, and ignores the token.
        joining = filled(0, 2 * width, width)
        for count in range(width - 1):
            joining[1][(count + 1) * 2 * width + width + count] = 1
        mtp = {f"nextn.{name}.weight": filled(1, width) for name in ("enorm", "hnorm", "shared_head_norm")}
        outer |= {f"blk.1.{name}": tensor for name, tensor in (layer | mtp | {"nextn.eh_proj.weight": joining}).items()}
    return outer | {f"blk.0.{name}": tensor for name, tensor in layer.items()}


def gguf_value(value):
    """A value's GGUF type and bytes."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        items = [gguf_value(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    kind, layout = {int: (5, "<i"), float: (6, "<f"), bool: (7, "?")}[type(value)]
    return kind, struct.pack(layout, value)


def gguf_file(keys, tensors):
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    for key, value in keys.items():
        kind, content = gguf_value(value)
        header += gguf_value(key)[1] + struct.pack("<I", kind) + content
    data = b""
    for name, (shape, values) in tensors.items():
        header += gguf_value(name)[1] + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(data))
        data += values.tobytes()  # rows are whole heads, which keeps the alignment
    return header + bytes(-len(header) % ALIGNMENT) + data

#!/usr/bin/env python3
"""Writes fixtures/ with the gguf, numpy and torch packages, as oracles for the readers and decoders."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type

FOLDER = Path(__file__).parent / "fixtures"
# Where each type keeps its float16 fields.
HALVES = {
    Type.Q8_0: [0],
    Type.Q4_0: [0],
    Type.Q4_1: [0, 2],
    Type.Q5_0: [0],
    Type.Q5_1: [0, 2],
    Type.Q4_K: [0, 2],
    Type.Q5_K: [0, 2],
    Type.Q6_K: [208],
    Type.Q2_K: [80, 82],
    Type.Q3_K: [108],
    Type.IQ4_NL: [0],
    Type.IQ4_XS: [0],
    Type.IQ3_S: [0],
    Type.IQ3_XXS: [0],
    Type.IQ2_S: [0],
    Type.IQ2_XS: [0],
    Type.IQ2_XXS: [0],
    Type.IQ1_S: [0],
    Type.IQ1_M: [],
    Type.MXFP4: [],
}
rng = np.random.default_rng(0)


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_rows(kind: Type) -> Any:
    """Two rows of 512 weights, in which every bit but the scales' is random."""
    if kind not in HALVES:
        return gguf.quantize(rng.normal(size=(2, 512)).astype(np.float32), kind).view(np.uint8)
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (1024 // block, block_bytes), dtype=np.uint8)
    for start in HALVES[kind]:
        blocks[:, start : start + 2] = rng.normal(0, 0.01, (len(blocks), 1)).astype(np.float16).view(np.uint8)
    if kind == Type.IQ1_M:
        blocks[:, -1] &= 0xBF  # the top nibble of its scale, which then is finite
    if kind == Type.MXFP4:
        blocks[:, 0] = [0, 1, 2, *rng.integers(3, 250, len(blocks) - 3)]
    return blocks.reshape(2, -1)


def hard_to_round() -> Any:
    """Floats at and beside the ties of float16 and of bfloat16, over their whole ranges."""
    halves = np.append(rng.integers(0, 0x7BFF, 150), [0, 1, 2, 0x3FF, 0x400, 0x7BFE]).astype(np.uint16)
    ties = (halves.view(np.float16).astype(np.float32) + (halves + 1).view(np.float16)) / 2
    ties = np.append(ties.view(np.uint32), rng.integers(0, 0x7F80, 150) << 16 | 0x8000)
    bits = np.concatenate([ties - 1, ties, ties + 1]).astype(np.uint32)
    values = np.append(bits.view(np.float32), np.array([0, 65504, 65519.996, 65520, 3.4e38, np.inf], np.float32))
    return np.append(values, -values)


def write_blocks() -> None:
    writer = gguf.GGUFWriter(FOLDER / "blocks.gguf", "none")
    for kind in (Type.F32, Type.F16, Type.BF16, *HALVES):
        stored = random_rows(kind)
        writer.add_tensor(kind.name, stored, raw_dtype=kind)
        writer.add_tensor(f"{kind.name}.decoded", gguf.dequantize(stored, kind))
    codes = np.array([code for code in range(256) if code % 128 != 127], np.uint8)
    writer.add_tensor("E4M3.decoded", torch.from_numpy(codes).view(torch.float8_e4m3fn).float().numpy())
    values = hard_to_round()
    writer.add_tensor("round", values)
    with np.errstate(over="ignore"):
        writer.add_tensor("round.F16", values.astype(np.float16))
    writer.add_tensor("round.BF16", gguf.quantize(values, Type.BF16), raw_dtype=Type.BF16)
    finish(writer)


def write_values() -> None:
    writer = gguf.GGUFWriter(FOLDER / "values.gguf", "none")
    writer.add_custom_alignment(256)
    for bits in (8, 16, 32, 64):
        getattr(writer, f"add_uint{bits}")(f"u{bits}", 200)
        getattr(writer, f"add_int{bits}")(f"i{bits}", -100)
    writer.add_float32("f32", 0.5)
    writer.add_float64("f64", 0.1)
    writer.add_bool("flag", True)
    writer.add_array("floats", [1.5, 2.5])
    writer.add_array("integers", [3, -4])
    writer.add_array("texts", ["one", "二"])
    writer.add_string("text", "你好")
    for index in range(2):
        writer.add_tensor(f"tensor{index}", np.full((2, 3), index + 1, np.float32))
    finish(writer)


def write_shards() -> None:
    writer = gguf.GGUFWriter(FOLDER / "split.gguf", "none", split_max_tensors=2, small_first_shard=True)
    writer.add_name("split")
    for index in range(3):
        writer.add_tensor(f"tensor{index}", np.full((2, 3), index + 1, np.float32))
    finish(writer)


if __name__ == "__main__":
    write_blocks()
    write_values()
    write_shards()

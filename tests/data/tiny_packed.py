"""Rounds a matrix to GPTQ's or AWQ's integers or to FP8, and packs them as those tools do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tiny_gguf import Array

AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


@dataclass(frozen=True)
class Recipe:
    layout: str  # gptq, gptq_v2 or awq
    bits: int
    group: int
    desc_act: bool = False

    def settings(self) -> dict[str, Any]:
        common = {"bits": self.bits, "group_size": self.group}
        if self.layout == "awq":
            return common | {"quant_method": "awq", "version": "GEMM", "zero_point": True}
        return common | {
            "quant_method": "gptq",
            "checkpoint_format": self.layout,
            "desc_act": self.desc_act,
            "sym": False,
        }


def words(codes: Array, recipe: Recipe) -> Array:
    """Packs along the last axis."""
    fields = codes.astype(np.uint32).reshape(len(codes), -1, 32 // recipe.bits)
    if recipe.layout == "awq":
        fields = fields[..., AWQ_ORDER]
    return np.asarray((fields << np.arange(0, 32, recipe.bits, dtype=np.uint32)).sum(-1, dtype=np.uint32))


def pack(stem: str, matrix: Array, recipe: Recipe) -> tuple[dict[str, Array], Array]:
    """The tensors for `matrix` [outputs, inputs], and the float32 matrix that they stand for."""
    inputs, top = matrix.shape[1], 2**recipe.bits - 1
    groups = np.arange(inputs) // (inputs if recipe.group < 0 else recipe.group)
    if recipe.desc_act:  # matrices with the same input get the same order
        groups = np.random.default_rng(inputs).permutation(groups)
    members = np.stack([matrix[:, groups == group] for group in range(groups.max() + 1)])
    scales = (np.ptp(members, axis=-1) / top).astype(np.float16)
    zeros = np.rint(-members.min(-1) / scales).clip(0, top)
    codes = (np.rint(matrix.T / scales[groups]) + zeros[groups]).clip(0, top)
    tensors = {"scales": scales, "qzeros": words(zeros - (recipe.layout == "gptq"), recipe).view(np.int32)}
    if recipe.layout == "awq":
        tensors["qweight"] = words(codes, recipe).view(np.int32)
    else:
        tensors |= {"qweight": words(codes.T, recipe).T.view(np.int32), "g_idx": groups.astype(np.int32)}
    values = (scales[groups].astype(np.float32) * (codes - zeros[groups])).T.astype(np.float32)
    return {f"{stem}.{name}": np.ascontiguousarray(data) for name, data in tensors.items()}, np.ascontiguousarray(
        values
    )


def pack_fp8(name: str, weights: Any, scale_type: Any) -> tuple[dict[str, Any], Any]:
    """The tensors for a matrix or a stack of them, and the float32 weights that they stand for."""
    largest = torch.nn.functional.max_pool2d(weights.abs()[None], 128, ceil_mode=True)[0]
    # Scales differ widely, and some leave so much room that many codes are subnormal.
    scales = (largest / 440 * 2 ** (8 * torch.rand_like(largest))).to(scale_type)
    spread = scales.float().repeat_interleave(128, -1).repeat_interleave(128, -2)[..., : weights.shape[-2], :]
    codes = (weights / spread).to(torch.float8_e4m3fn)
    return {name: codes, f"{name}_scale_inv": scales}, codes.float() * spread

#!/usr/bin/env python3
"""Writes src/core/tensor/grid_entries.h from the gguf package's grids, as grids.h describes them."""

import textwrap
from pathlib import Path

import numpy as np
from gguf import quants

# The weights that fill an entry, from its low bits up.
FIELDS = {8: [0, 2, 4, 6, 1, 3, 5, 7], 4: [0, 2, 1, 3]}

lines = []
count = 0
for kind in (quants.IQ3_S, quants.IQ3_XXS, quants.IQ2_S, quants.IQ2_XS, quants.IQ2_XXS, quants.IQ1_S):
    kind.init_grid()
    size, weights = kind.grid_shape
    ranks = np.unique(kind.grid, return_inverse=True)[1].reshape(size, weights)
    entries = (ranks[:, FIELDS[weights]] << np.arange(0, 16, 16 // weights)).sum(axis=1)
    lines += [f"// {kind.__name__}, from {count}", *textwrap.wrap(" ".join(f"{entry}," for entry in entries), 120)]
    count += size

table = "\n".join(lines)
(Path(__file__).parent.parent / "src/core/tensor/grid_entries.h").write_text(f"""\
// Written by tools/make_grids.py. The grids are part of GGUF: copyright (c) 2023-2026 The ggml authors, MIT licence.
#pragma once

#include <array>
#include <cstdint>

namespace qwenrt {{

// clang-format off
alignas(64) inline constexpr std::array<std::uint16_t, {count}> grid_entries{{
{table}
}};
// clang-format on

}}  // namespace qwenrt
""")

#!/usr/bin/env python3
"""Gives the share of the NEON tiles' inner loops that is dot products, by llvm-mca's models of Arm's cores.

Usage: arm_loops.py LLVM_MCA NEON_OBJECT_FILE. Fails if a prompt's tile is under 60%.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

TYPES = ("q4_k", "q4_0", "q8_0", "q6_k")
LEAST_SHARE = 0.6
ITERATIONS = 100


class Core(NamedTuple):
    """What a core can do in a cycle. LLVM's own widths are narrower, since they are tuned for its scheduler."""

    name: str
    dots: int
    instructions: int
    micro_ops: int


# N1 has the pipes of Cortex-A76, which LLVM models as an A57.
CORES = (Core("neoverse-n1", 2, 4, 8), Core("neoverse-v1", 4, 8, 15))


def run(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def tiles_of(caller: str, functions: dict[str, str]) -> set[str]:
    callees = set(re.findall(r"\tbl?\t\w+ <(.*)>$", functions[caller], re.MULTILINE)) & functions.keys() - {caller}
    return {caller} if "int8_tile<" in caller else {tile for callee in callees for tile in tiles_of(callee, functions)}


def inner_loop(listing: str) -> list[str]:
    """The shortest stretch that has dot products and ends by branching to its start."""
    code = {int(address, 16): text for address, text in re.findall(r"^ *(\w+):\t(.*)", listing, re.MULTILINE)}
    loops = []
    for end, text in code.items():
        if branch := re.match(r"b\.\w+\t(\w+) <", text):
            body = [line for address, line in code.items() if int(branch[1], 16) <= address <= end]
            if any(line.startswith("sdot") for line in body):
                loops.append([re.sub(r"\w+ <.*", ".", line) for line in body])
    return min(loops, key=len)


def dot_share(llvm_mca: str, core: Core, loop: list[str]) -> float:
    flags = (f"-mcpu={core.name}", f"-dispatch={core.micro_ops}", f"-iterations={ITERATIONS}")
    report = run(llvm_mca, "-mtriple=aarch64", *flags, text="\n".join(loop))
    cycles = max(int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS, len(loop) / core.instructions)
    return sum(line.startswith("sdot") for line in loop) / core.dots / cycles


def main() -> None:
    llvm_mca, object_file = sys.argv[1:]
    listing = run("aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn", object_file)
    functions = dict(re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE))
    header = (Path(__file__).parents[1] / "src/core/tensor/tensor.h").read_text()
    all_types = re.findall(r'\{TensorType::(\w+), "', header)
    slow = []
    for kind in TYPES:
        [product] = (
            name for name in functions if f"multiply_quantized<(qwenrt::TensorType){all_types.index(kind)}>" in name
        )
        for tile in sorted(tiles_of(product, functions), key=lambda name: name.rpartition("}")[2]):
            [(tokens, streams)] = re.findall(r"\}, (\d+), (true|false)>", tile)
            shares = [dot_share(llvm_mca, core, inner_loop(functions[tile])) for core in CORES]
            figures = ", ".join(f"{core.name} {share:.1%}" for core, share in zip(CORES, shares, strict=True))
            print(f"{kind.upper()} {'first' if streams == 'true' else 'prompt'} tile of {tokens}: {figures}")
            if streams == "false" and min(shares) < LEAST_SHARE:
                slow.append(kind.upper())
    if slow:
        sys.exit(f"dot products are under {LEAST_SHARE:.0%} of the prompt's tile for {', '.join(slow)}")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs clang-tidy on sources, with the flags that the C++ compiler gets. CUDA sources get the emulator's.

Nearly all of clang-tidy's time goes into system headers, so a folder's files are checked as one translation unit.
Where their private names clash, they are checked again in smaller groups.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Flags = tuple[str, ...]

# Kernels, and the stand-in for the CUDA backend, define the same names as their neighbours.
REPEATS_NAMES = re.compile(r"\.cu$|/isa/|/absent\.cpp$")


def united_sources(unit: Path) -> list[Path]:
    """What a translation unit of CMake's unity builds includes; any other stands for itself."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def read_flags(build: Path) -> dict[Path, Flags]:
    """Each source's flags, less the compiler, the input, the output, and those that only concern warnings."""
    flags: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *arguments = shlex.split(entry["command"])
        if "nvcc" not in Path(compiler).name:
            kept = (argument for argument in arguments[: arguments.index("-o")] if not argument.startswith("-W"))
            own = tuple(kept)
            for source in united_sources(Path(entry["file"])):
                flags.setdefault(source.resolve(), own)
    return flags


def gather(sources: list[Path], flags: dict[Path, Flags]) -> list[tuple[list[Path], Flags]]:
    """The translation units, largest first: as a rule one for each folder, with the flags of all its files."""
    units: dict[Path, list[Path]] = {}
    folders_with_main = set()
    # In the build's order, which its unity builds have proved.
    for source in sorted(sources, key=[*flags, *sources].index):
        # A file without flags belongs to another configuration.
        stands_apart = source not in flags or bool(REPEATS_NAMES.search(source.as_posix()))
        if re.search(r"(?m)^(int main|BENCHMARK_MAIN)\(", source.read_text(encoding="utf-8")):
            stands_apart |= source.parent in folders_with_main
            folders_with_main.add(source.parent)
        units.setdefault(source if stands_apart else source.parent, []).append(source)

    def flags_of(source: Path) -> Flags:
        neighbours = (own for other, own in flags.items() if other.parent == source.parent)
        return flags.get(source) or next(neighbours, None) or sys.exit(f"{source} has no C++ compile command")

    largest_first = sorted(units.values(), key=len, reverse=True)
    return [(unit, sum(dict.fromkeys(map(flags_of, unit)), ())) for unit in largest_first]


def check(sources: list[Path], flags: Flags) -> str:
    """The findings, or an empty string."""
    *others, last = sources
    includes = [argument for source in others for argument in ("-include", str(source))]
    command = ["clang-tidy", "--quiet", str(last), "--", "-xc++", "-w", *flags, *includes]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    if others and "[clang-diagnostic-error]" in result.stdout:
        print(f"{last.parent} does not compile as one unit, which slows the check", file=sys.stderr)
        size = (len(sources) + 1) // 2 if len(sources) > 5 else 1
        return "".join(check(sources[first : first + size], flags) for first in range(0, len(sources), size))
    return result.stdout or result.stderr or f"clang-tidy failed on {last}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    units = gather([source.resolve() for source in arguments.sources], read_flags(arguments.build))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        findings = "".join(pool.map(lambda unit: check(*unit), units))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())

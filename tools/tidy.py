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


def check(sources: list[Path], flags: Flags) -> str:
    """The findings, or an empty string."""
    *others, last = sources
    includes = [argument for source in others for argument in ("-include", str(source))]
    command = ["clang-tidy", "--quiet", str(last), "--", "-xc++", "-w", *flags, *includes]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    if others and "[clang-diagnostic-error]" in result.stdout:
        size = (len(sources) + 1) // 2 if len(sources) > 5 else 1
        return "".join(check(sources[first : first + size], flags) for first in range(0, len(sources), size))
    return result.stdout or result.stderr or f"clang-tidy failed on {last}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()

    flags = read_flags(arguments.build)
    groups: dict[tuple[Path, Flags], list[Path]] = {}
    for source in map(Path.resolve, arguments.sources):
        if source in flags:
            groups.setdefault((source.parent, flags[source]), []).append(source)
        elif neighbours := [other for other in flags if other.parent == source.parent]:
            groups[source, flags[neighbours[0]]] = [source]  # It belongs to another configuration.
        else:
            sys.exit(f"{source} has no C++ compile command in {arguments.build}")

    largest_first = sorted(groups, key=lambda key: -len(groups[key]))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        findings = "".join(pool.map(lambda key: check(groups[key], key[1]), largest_first))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())

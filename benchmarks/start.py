#!/usr/bin/env python3
"""Times commands from process start to their first byte of standard output, in alternating rounds.

benchmarks/start.py "qwenrt=qwen-cli -m model.gguf -f prompt.txt --raw -n 1" "llama.cpp=llama-completion ..."

Ratios are over the first command. Each must print the generated text, and nothing before it.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from common import median_and_range, parse_named, run


class Start(NamedTuple):
    seconds: float
    peak_bytes: int


def named_command(text: str) -> tuple[str, list[str]]:
    name, command = parse_named(text)
    if not command.strip():
        raise argparse.ArgumentTypeError(f"{name} has no command")
    return name, shlex.split(command)


def measure(command: list[str]) -> Start:
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout is not None
        first_byte = process.stdout.read(1)
        seconds = time.perf_counter() - began
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or not first_byte:
        sys.exit(f"failed or printed nothing: {shlex.join(command)}")
    return Start(seconds, usage.ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("commands", nargs="+", type=named_command, metavar="NAME=COMMAND")
    arguments = parser.parse_args()

    commands = dict(arguments.commands)
    if len(commands) < len(arguments.commands):
        parser.error("each command needs a name of its own")
    names = list(commands)
    for command in commands.values():
        run(command)  # Brings the files into the page cache, and shows why a command fails.
    starts: dict[str, list[Start]] = {name: [] for name in names}
    for index in range(max(arguments.rounds, 1)):
        for name in names if index % 2 == 0 else reversed(names):
            starts[name].append(measure(commands[name]))
    for name, own in starts.items():
        ratios = [start.seconds / first.seconds for start, first in zip(own, starts[names[0]], strict=True)]
        print(
            f"{name}: {statistics.median(start.seconds for start in own):.2f} s, "
            f"{median_and_range(ratios)} times as long, "
            f"peak {max(start.peak_bytes for start in own) / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()

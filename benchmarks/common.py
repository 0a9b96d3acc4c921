"""What the benchmark scripts share."""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

BIN = Path(__file__).resolve().parents[1] / "build/bin"


def run(command: Sequence[str | Path], check: bool = True) -> subprocess.CompletedProcess[str]:
    """Ends the script with a message if the program cannot start or, with `check`, if it fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if check and done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} ended with status {done.returncode}:\n{done.stderr[-2000:].strip()}")
    return done


def parse_cli_arguments(description: str | None) -> argparse.Namespace:
    """For a script that times qwen-cli."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--qwen-cli", default=str(BIN / "qwen-cli"))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("flags", nargs="+", help="for qwen-cli, after --")
    return parser.parse_args()


def answer(command: list[str]) -> Any:
    """What qwen-cli prints with --json."""
    return json.loads(run(command).stdout)


def answer_pairs(first: list[str], second: list[str], rounds: int) -> Iterator[tuple[Any, Any]]:
    """The two commands' answers in each round. They take turns to run first."""
    for index in range(max(rounds, 1)):
        if index % 2 == 0:
            yield answer(first), answer(second)
        else:
            earlier = answer(second)
            yield answer(first), earlier


def decode_ratio(first: Any, second: Any) -> float:
    return float(first["timings"]["decode_tokens_per_s"] / second["timings"]["decode_tokens_per_s"])


def parse_named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' does not start with NAME=")
    return name, value


def median_and_range(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"

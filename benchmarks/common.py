"""What the benchmark scripts share."""

import argparse
import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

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


def parse_named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' does not start with NAME=")
    return name, value


def median_and_range(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"

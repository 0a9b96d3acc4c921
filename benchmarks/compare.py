#!/usr/bin/env python3
"""Times qwen-bench beside peers' llama-bench, and prints medians and paired ratios.

    benchmarks/compare.py -m model.gguf -t 4 --peer llama.cpp=PATH --peer ik=PATH --flags 'ik=-rtr 1' pp512 tg128@d4096

Every round runs each engine once, in an order that rotates. A ratio is our rate over a peer's in the same round, so
a machine whose speed drifts affects both sides of it.
"""

import argparse
import json
import math
import re
import shlex
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from common import BIN, median_and_range, parse_named, run

OURS = "qwenrt"
Rates = dict[str, list[float]]  # by engine: tokens/s in each round


@dataclass(frozen=True)
class Test:
    name: str
    prompt: int
    generated: int
    depth: int


@dataclass(frozen=True)
class Engine:
    name: str
    program: str
    flags: list[str]
    has_depth: bool

    def test_flags(self, test: Test) -> list[str] | None:
        """None if this engine has no way to run the test."""
        if test.depth and not self.has_depth:
            # ik_llama.cpp has no -d. Its -gp times generation after an untimed prompt.
            return None if test.prompt else ["-p", "0", "-n", "0", "-gp", f"{test.depth},{test.generated}"]
        depth = ["-d", str(test.depth)] if test.depth else []
        return ["-p", str(test.prompt), "-n", str(test.generated), *depth]


def parse_test(text: str) -> Test:
    match = re.fullmatch(r"(?:pp([1-9]\d*)|tg([1-9]\d*))(?:@d(\d+))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a test such as pp512, tg128 or tg128@d4096")
    return Test(text, *(int(count or 0) for count in match.groups()))


def add_engine_options(parser: argparse.ArgumentParser, ours: str, peer: str) -> None:
    add = parser.add_argument
    add("-t", "--threads", required=True, type=int, help="the same for every engine")
    add("--ours", default=str(BIN / ours), metavar="PATH", help=f"{ours} (default: the one in build/bin)")
    add("--peer", action="append", required=True, type=parse_named, metavar="NAME=PATH", help=f"a {peer}")
    add("--flags", action="append", default=[], type=parse_named, metavar="NAME=FLAGS", help=f"for a peer, or {OURS}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add(
        "tests", nargs="*", type=parse_test, metavar="TEST", help="ppN or tgN, with optional @dN (default: pp512 tg128)"
    )
    add("-m", "--model", required=True, help="a GGUF file")
    add_engine_options(parser, "qwen-bench", "llama-bench")
    add("--rounds", type=int, default=5, help="runs of each engine for each test (default: 5)")
    add("-r", "--repetitions", type=int, default=2, help="timed repetitions within a run (default: 2)")
    add("--json", action="store_true", help="print every round's rate instead of a table")
    arguments = parser.parse_intermixed_args()

    names = [OURS, *(name for name, _ in arguments.peer)]
    if len(set(names)) < len(names):
        parser.error("each engine needs a name of its own")
    if unknown := [name for name, _ in arguments.flags if name not in names]:
        parser.error(f"--flags names {unknown[0]}, which is not one of {', '.join(names)}")
    if min(arguments.threads, arguments.rounds, arguments.repetitions) < 1:
        parser.error("-t, --rounds and -r must be 1 or more")
    return arguments


def make_engine(name: str, path: str, all_flags: list[tuple[str, str]]) -> Engine:
    program = str(Path(path).expanduser()) if path.startswith("~") else path
    flags = [word for owner, text in all_flags if owner == name for word in shlex.split(text)]
    return Engine(name, program, flags, has_depth="--n-depth" in run([program, "--help"], check=False).stdout)


def measure(command: list[str]) -> float:
    done = run(command)
    # Peers mix log lines into their JSON, so the one field is picked out of the text.
    rates = [float(rate) for rate in re.findall(r'"avg_ts":\s*([0-9.e+-]+)', done.stdout)]
    if len(rates) != 1 or not 0 < rates[0] < math.inf:
        sys.exit(f"{shlex.join(command)} should give one rate, but gave {rates}; --flags must hold no lists")
    return rates[0]


def run_rounds(engines: list[Engine], test: Test, shared_flags: list[str], rounds: int) -> Rates:
    commands = {
        engine.name: [engine.program, *shared_flags, *flags, *engine.flags]
        for engine in engines
        if (flags := engine.test_flags(test))
    }
    names = list(commands)
    rates: Rates = {name: [] for name in names}
    for index in range(rounds):
        start = index % len(names)
        for name in names[start:] + names[:start]:
            rates[name].append(measure(commands[name]))
            print(f"{test.name}, round {index + 1} of {rounds}: {name} {rates[name][-1]:.2f} tokens/s", file=sys.stderr)
    return rates


def paired_ratios(rates: Rates, peer: str) -> list[float]:
    return [ours / theirs for ours, theirs in zip(rates[OURS], rates[peer], strict=True)]


def format_table(results: dict[str, Rates], peers: list[str]) -> str:
    rows = [["test", *(f"{name} t/s" for name in (OURS, *peers)), *(f"{OURS} / {peer}" for peer in peers)]]
    for test, rates in results.items():
        medians = [f"{statistics.median(rates[name]):.2f}" if name in rates else "n/a" for name in (OURS, *peers)]
        ratios = [median_and_range(paired_ratios(rates, peer)) if peer in rates else "n/a" for peer in peers]
        rows.append([test, *medians, *ratios])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [":".rjust(width, "-") for width in widths])
    return "\n".join(f"| {' | '.join(map(str.rjust, row, widths))} |" for row in rows)


def format_json(results: dict[str, Rates]) -> str:
    entries = [
        {"test": test, "rates": rates, "ratios": {name: paired_ratios(rates, name) for name in rates if name != OURS}}
        for test, rates in results.items()
    ]
    return json.dumps(entries, indent=2)


def main() -> None:
    arguments = parse_arguments()
    tests = arguments.tests or [parse_test("pp512"), parse_test("tg128")]
    shared = ["-m", arguments.model, "-t", str(arguments.threads), "-r", str(arguments.repetitions), "-o", "json"]
    engines = [make_engine(name, path, arguments.flags) for name, path in [(OURS, arguments.ours), *arguments.peer]]
    results = {test.name: run_rounds(engines, test, shared, arguments.rounds) for test in tests}
    print(format_json(results) if arguments.json else format_table(results, [name for name, _ in arguments.peer]))


if __name__ == "__main__":
    main()

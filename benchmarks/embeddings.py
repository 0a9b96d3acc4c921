#!/usr/bin/env python3
"""Times qwen-embed beside peers' llama-embedding, and prints medians and paired ratios of passages a second.

    benchmarks/embeddings.py -m embedding.gguf -t 4 --peer llama.cpp=PATH --flags 'llama.cpp=-c 512 -b 512 -fa on'

Give one program several names to try several settings. Every round runs each engine once, in an order that rotates.
A run's time is its process's, less that of the same command with a single word, which is start-up.
The passages are common words, each one of Qwen's tokens, and their lengths are spread evenly.
"""

import argparse
import json
import math
import random
import shlex
import statistics
import sys
import tempfile
import time

from common import median_and_range, run
from compare import OURS, Rates, add_engine_options, paired_ratios

WORDS = "the of and to in is was for on with as by at from that it city river house water time year people world"
Vectors = list[list[float]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("-m", "--model", required=True, help="a GGUF file with pooling_type 3")
    add_engine_options(parser, "qwen-embed", "llama-embedding")
    add("--passages", type=int, default=256, help="(default: 256)")
    add("--tokens", type=int, nargs=2, default=[20, 500], metavar=("LEAST", "MOST"), help="(default: 20 500)")
    add("--rounds", type=int, default=3, help="runs of each engine (default: 3)")
    arguments = parser.parse_args()
    if unknown := {name for name, _ in arguments.flags} - {OURS, *(name for name, _ in arguments.peer)}:
        parser.error(f"--flags names {unknown.pop()}, which is no engine")
    if min(arguments.threads, arguments.rounds, arguments.passages - 1, arguments.tokens[0] - 1) < 1:
        parser.error("-t and --rounds must be 1 or more, and --passages and --tokens 2 or more")
    return arguments


def make_passages(count: int, least: int, most: int) -> list[str]:
    """The end token is one of a passage's tokens."""
    rng = random.Random(0)
    lengths = [least + (most - least) * index // (count - 1) for index in range(count)]
    rng.shuffle(lengths)
    return [" ".join(rng.choices(WORDS.split(), k=length - 1)) for length in lengths]


def make_commands(arguments: argparse.Namespace) -> dict[str, list[str]]:
    shared = ["-m", arguments.model, "-t", str(arguments.threads)]
    commands = {OURS: [arguments.ours, *shared]}
    commands |= {name: [path, *shared, "--embd-output-format", "raw"] for name, path in arguments.peer}
    for name, flags in arguments.flags:
        commands[name] += shlex.split(flags)
    return commands


def embed(name: str, command: list[str], texts: list[str]) -> tuple[float, Vectors]:
    """The seconds that the process took, and its vectors."""
    with tempfile.NamedTemporaryFile("w") as file:
        print("\n".join(texts), end="", file=file, flush=True)
        start = time.perf_counter()
        output = run([*command, "-f", file.name]).stdout
        seconds = time.perf_counter() - start
    lines = output.split("\n")[:-1]  # llama-embedding may exit before its logger has written everything
    return seconds, [json.loads(line)["embedding"] if name == OURS else [*map(float, line.split())] for line in lines]


def least_cosine(ours: Vectors, theirs: Vectors) -> float:
    pairs = zip(ours, theirs, strict=False)
    return min((sum(x * y for x, y in zip(a, b, strict=True)) for a, b in pairs), default=math.nan)


def main() -> None:
    arguments = parse_arguments()
    passages, commands = make_passages(arguments.passages, *arguments.tokens), make_commands(arguments)
    names = list(commands)
    rates: Rates = {name: [] for name in names}
    vectors: dict[str, Vectors] = {}
    embed(OURS, commands[OURS], ["the"])  # brings the file into memory
    for index in range(arguments.rounds):
        for name in names[index % len(names) :] + names[: index % len(names)]:
            start_up, _ = embed(name, commands[name], ["the"])
            seconds, vectors[name] = embed(name, commands[name], passages)
            if seconds < 2 * start_up:
                sys.exit(f"{name} spent most of its time on start-up; raise --passages")
            rates[name].append(len(passages) / (seconds - start_up))
            print(f"round {index + 1} of {arguments.rounds}: {name} {rates[name][-1]:.3f} passages/s", file=sys.stderr)

    print(f"| Engine | Passages/s | {OURS} / engine | Least cosine with {OURS} |\n|---|--:|--:|--:|")
    for name in names:
        ratio, cosine = median_and_range(paired_ratios(rates, name)), least_cosine(vectors[OURS], vectors[name])
        print(f"| {name} | {statistics.median(rates[name]):.3f} | {ratio} | {cosine:.4f} |")


if __name__ == "__main__":
    main()

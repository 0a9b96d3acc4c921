#!/usr/bin/env python3
"""Times qwen-cli's decoding with and without speculation, in alternating pairs, and checks that the text is the same.

benchmarks/speculation.py -- -m model.gguf -p "Repeat this text." -f passage.txt --temp 0
"""

import argparse
import json
import sys
from typing import Any

from common import BIN, median_and_range, run


def answer(command: list[str]) -> Any:
    return json.loads(run(command).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--qwen-cli", default=str(BIN / "qwen-cli"))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("flags", nargs="+", help="for qwen-cli, after --")
    arguments = parser.parse_args()

    speculating = [arguments.qwen_cli, "--json", "--seed", "1", *arguments.flags]
    plain = [*speculating, "--no-speculation"]
    ratios = []
    for index in range(max(arguments.rounds, 1)):
        if index % 2 == 0:
            on, off = answer(speculating), answer(plain)
        else:
            off, on = answer(plain), answer(speculating)
        if on["tokens"] != off["tokens"]:
            sys.exit("speculation changed the text")
        if len(on["tokens"]) < 2:
            sys.exit("the answer is too short to time")
        ratios.append(on["timings"]["decode_tokens_per_s"] / off["timings"]["decode_tokens_per_s"])
    print(
        f"{median_and_range(ratios)} times as fast; "
        f"{on['speculated_tokens']} of {len(on['tokens'])} tokens speculated in the last round"
    )


if __name__ == "__main__":
    main()

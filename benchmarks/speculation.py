#!/usr/bin/env python3
"""Times qwen-cli's decoding with and without speculation, in alternating pairs, and checks that the text is the same.

benchmarks/speculation.py -- -m model.gguf -p "Repeat this text." -f passage.txt --temp 0
"""

import sys

from common import answer_pairs, decode_ratio, median_and_range, parse_cli_arguments


def main() -> None:
    arguments = parse_cli_arguments(__doc__)
    speculating = [arguments.qwen_cli, "--json", "--seed", "1", *arguments.flags]
    plain = [*speculating, "--no-speculation"]
    ratios = []
    for on, off in answer_pairs(speculating, plain, arguments.rounds):
        if on["tokens"] != off["tokens"]:
            sys.exit("speculation changed the text")
        if len(on["tokens"]) < 2:
            sys.exit("the answer is too short to time")
        ratios.append(decode_ratio(on, off))
    print(
        f"{median_and_range(ratios)} times as fast; "
        f"{on['speculated_tokens']} of {len(on['tokens'])} tokens speculated in the last round"
    )


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times qwen-cli with and without speculation, in alternating pairs, and checks that the text is the same.

benchmarks/speculation.py -- -m model.gguf -p "Repeat this text." -f passage.txt --temp 0
benchmarks/speculation.py -- -m model.gguf -md small.gguf -p "Write a story." -n 256

The plain side loads neither a draft model nor an MTP block, so the ratio for prefill shows what those cost a prompt.
"""

import sys

from common import answer_pairs, decode_ratio, median_and_range, parse_cli_arguments


def main() -> None:
    arguments = parse_cli_arguments(__doc__)
    speculating = [arguments.qwen_cli, "--json", "--seed", "1", *arguments.flags]
    plain = [*speculating, "--no-speculation"]
    decode, prefill = [], []
    for on, off in answer_pairs(speculating, plain, arguments.rounds):
        if on["tokens"] != off["tokens"]:
            sys.exit("speculation changed the text")
        if len(on["tokens"]) < 2:
            sys.exit("the answer is too short to time")
        decode.append(decode_ratio(on, off))
        prefill.append(on["timings"]["prefill_tokens_per_s"] / off["timings"]["prefill_tokens_per_s"])
    print(
        f"decode {median_and_range(decode)} times as fast; "
        f"{on['speculated_tokens']} of {len(on['tokens'])} tokens speculated in the last round; "
        f"prefill of {on['prompt_tokens']} tokens {median_and_range(prefill)} times as fast"
    )


if __name__ == "__main__":
    main()

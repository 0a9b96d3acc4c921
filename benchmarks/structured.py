#!/usr/bin/env python3
"""Times qwen-cli's decoding under a JSON schema beside free text of the same length, in alternating rounds.

benchmarks/structured.py -- -hf HuggingFaceTB/SmolLM2-360M-Instruct
"""

import json
import sys

from common import answer, answer_pairs, decode_ratio, median_and_range, parse_cli_arguments

FLAGS = ["is_national_capital", "has_international_airport", "has_underground_railway", "lies_on_the_coast"]
PROPERTIES = {
    "city_name": {"type": "string", "maxLength": 20},
    "climate_zone": {"enum": ["tropical", "dry", "temperate", "continental", "polar"]},
    "population_in_millions": {"type": "integer", "minimum": 0, "maximum": 40},
    **{flag: {"type": "boolean"} for flag in FLAGS},
}
SCHEMAS = {
    "Mostly keys": {"properties": PROPERTIES, "required": list(PROPERTIES)},
    "One long string": {"properties": {"essay": {"type": "string", "minLength": 300}}, "required": ["essay"]},
}


def main() -> None:
    arguments = parse_cli_arguments(__doc__)
    command = [arguments.qwen_cli, "--json", "--seed", "1", "-p", "Describe Paris.", "-n", "100", *arguments.flags]
    for name, schema in SCHEMAS.items():
        texts = set()
        for speculation in ([], ["--no-speculation"]):
            bound = [*command, "--json-schema", json.dumps(schema), *speculation]
            tokens = answer(bound)["tokens"]
            texts.add(tuple(tokens))
            free = [*command, "--ignore-eos", "-n", str(len(tokens)), *speculation]
            ratios = [decode_ratio(*pair) for pair in answer_pairs(bound, free, arguments.rounds)]
            print(f"{name}, {len(tokens)} tokens {' '.join(speculation)}: {median_and_range(ratios)} times as fast")
        if len(texts) > 1:
            sys.exit("speculation changed the text")


if __name__ == "__main__":
    main()

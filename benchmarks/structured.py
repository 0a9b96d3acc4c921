#!/usr/bin/env python3
"""Times qwen-cli's decoding under a JSON schema beside free text of the same length, in alternating rounds.

benchmarks/structured.py -- -hf HuggingFaceTB/SmolLM2-360M-Instruct
"""

import argparse
import json
import sys
from typing import Any

from common import BIN, median_and_range, run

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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--qwen-cli", default=str(BIN / "qwen-cli"))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("flags", nargs="+", help="for qwen-cli, after --")
    arguments = parser.parse_args()

    def answer(*flags: str) -> Any:
        command = [arguments.qwen_cli, "--json", "--seed", "1", "-p", "Describe Paris.", "-n", "100"]
        return json.loads(run([*command, *arguments.flags, *flags]).stdout)

    for name, schema in SCHEMAS.items():
        texts = set()
        for speculation in ([], ["--no-speculation"]):
            bound = ["--json-schema", json.dumps(schema), *speculation]
            tokens = answer(*bound)["tokens"]
            texts.add(tuple(tokens))
            free = ["--ignore-eos", "-n", str(len(tokens)), *speculation]
            ratios = []
            for index in range(max(arguments.rounds, 1)):
                order = 1 if index % 2 == 0 else -1
                rates = [answer(*flags)["timings"]["decode_tokens_per_s"] for flags in [bound, free][::order]][::order]
                ratios.append(rates[0] / rates[1])
            print(f"{name}, {len(tokens)} tokens {' '.join(speculation)}: {median_and_range(ratios)} times as fast")
        if len(texts) > 1:
            sys.exit("speculation changed the text")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times one model through qwen-cli, C, Python and the server, in alternating rounds.

VENV/bin/python benchmarks/interfaces.py -m model.gguf -t 2

The tools and the library are those of the package that this Python imports. qwen-cli's rates are the ones that it
reports. The others are by the caller's clock, so they include all that the interface adds: prefill is a long prompt
with one token of answer, and decode the time that more tokens add to a short prompt. Each loads the model anew.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import qwenrt
from common import answer, median_and_range, run
from server import events, generate, running_server

HERE = Path(__file__).resolve().parent
PACKAGE = Path(qwenrt.__file__).parent
WORDS = ["the", "river", "runs", "past", "a", "mill", "and", "under", "an", "old", "stone", "bridge"]
SHORT_PROMPT = "Tell a story."
OPTIONS: dict[str, Any] = {"temperature": 0, "ignore_eos": True, "cache_prompt": False}

Ask = Callable[[str, int], int]  # from a prompt and the answer's tokens to the prompt's tokens
Rates = tuple[float, float]  # of prefill and decode


def read_stream(llm: qwenrt.LLM, prompt: str, **options: Any) -> qwenrt.Reply[Any]:
    stream = llm.stream(prompt, **options)
    for _ in stream:
        pass
    return stream.reply()


async def read_stream_async(llm: qwenrt.LLM, prompt: str, **options: Any) -> qwenrt.Reply[Any]:
    stream = llm.stream(prompt, **options)
    async for _ in stream:
        pass
    return stream.reply()


PYTHON_CALLS: dict[str, Callable[..., qwenrt.Reply[Any]]] = {
    "chat": qwenrt.LLM.chat,
    "stream": read_stream,
    "async for": lambda llm, prompt, **options: asyncio.run(read_stream_async(llm, prompt, **options)),
    "chat_many": lambda llm, prompt, **options: llm.chat_many([prompt], progress=False, **options)[0],
}


class Interfaces:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.model, self.threads, self.tokens = arguments.model, arguments.threads, arguments.tokens
        self.flags = ["-m", self.model, "-t", str(self.threads), "--no-speculation"]
        self.prefix, self.c_program = arguments.prefix.resolve(), folder / "interfaces"
        self.long_prompt = " ".join(random.Random(1).choices(WORDS, k=arguments.words))
        # The second is the baseline of the third.
        self.requests = [(self.long_prompt, 1), (SHORT_PROMPT, 1), (SHORT_PROMPT, self.tokens)]
        library = min((self.prefix / "lib").glob("libqwenrt.so*"))
        includes, rpath = f"-I{HERE.parent}/include", f"-Wl,-rpath,{library.parent}"
        run(["cc", "-O2", HERE / "interfaces.c", includes, library, rpath, "-o", self.c_program])

    def rates(self, measured: Iterator[tuple[float, int]]) -> Rates:
        (prefill_seconds, prompt_tokens), (baseline, _), (seconds, _) = measured
        return prompt_tokens / prefill_seconds, (self.tokens - 1) / (seconds - baseline)

    def timed(self, ask: Ask) -> Iterator[tuple[float, int]]:
        for prompt, tokens in self.requests:
            start = time.perf_counter()
            prompt_tokens = ask(prompt, tokens)
            yield time.perf_counter() - start, prompt_tokens

    def cli(self) -> Rates:
        command = [str(self.prefix / "bin/qwen-cli"), *self.flags, "--json", "--temp", "0", "--ignore-eos"]
        prefill = answer([*command, "-p", self.long_prompt, "-n", "1"])["timings"]
        decode = answer([*command, "-p", SHORT_PROMPT, "-n", str(self.tokens)])["timings"]
        return prefill["prefill_tokens_per_s"], decode["decode_tokens_per_s"]

    def c(self) -> Rates:
        words = [str(word) for request in self.requests for word in request]
        lines = run([self.c_program, self.model, str(self.threads), *words]).stdout.splitlines()
        return self.rates((float(seconds), int(tokens)) for seconds, tokens in map(str.split, lines))

    def python(self, call: Callable[..., qwenrt.Reply[Any]]) -> Rates:
        with qwenrt.load(self.model, threads=self.threads, progress=False) as llm:
            ask = partial(call, llm, speculate=False, **OPTIONS)
            return self.rates(self.timed(lambda prompt, tokens: ask(prompt, max_tokens=tokens).prompt_tokens))

    def server(self) -> Rates:
        def ask(prompt: str, tokens: int) -> int:
            body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": tokens, "stream": True}
            with generate(port, body | OPTIONS | {"stream_options": {"include_usage": True}}) as stream:
                return int([*events(stream)][-1]["usage"]["prompt_tokens"])

        with running_server([str(self.prefix / "bin/qwen-server"), *self.flags]) as port:
            ask("Hi", 1)  # waits for the model
            return self.rates(self.timed(ask))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", required=True, help="a path")
    parser.add_argument("-t", "--threads", type=int, default=0)
    parser.add_argument("--words", type=int, default=500, help="of the long prompt")
    parser.add_argument("--tokens", type=int, default=64, help="of the long answer")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prefix", type=Path, default=PACKAGE, help="has bin/ and lib/, as a build does")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        interfaces = Interfaces(arguments, Path(folder))
        python = {f"Python {name}": partial(interfaces.python, call) for name, call in PYTHON_CALLS.items()}
        measures: dict[str, Callable[[], Rates]] = {"qwen-cli": interfaces.cli, "C": interfaces.c}
        measures |= python | {"qwen-server": interfaces.server}
        results: dict[str, list[Rates]] = {name: [] for name in measures}
        for index in range(arguments.rounds):
            for name in list(measures)[:: -1 if index % 2 else 1]:
                results[name].append(measures[name]())

    print(
        "| Interface | Prefill, tokens/s | Against qwen-cli | Decode, tokens/s | Against qwen-cli |\n"
        + "|---" * 5
        + "|"
    )
    for name, rounds in results.items():
        cells = [name]
        for phase in range(2):
            ratios = [ours[phase] / theirs[phase] for ours, theirs in zip(rounds, results["qwen-cli"], strict=True)]
            cells += [median_and_range([rates[phase] for rates in rounds]), median_and_range(ratios)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

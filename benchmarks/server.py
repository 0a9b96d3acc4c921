#!/usr/bin/env python3
"""Starts qwen-server with the flags after --, and puts it under load.

benchmarks/server.py streams --peer PATH/llama-batched-bench -- -m model.gguf -t 2
benchmarks/server.py stall -- -m model.gguf
benchmarks/server.py soak -- -m model.gguf -c 512

streams  the total decode rate of one stream and of four, in alternating rounds
stall    the gaps in a stream while a long prompt is computed beside it
soak     mixed requests, some abandoned; checks every answer, and reports the memory after each fifth
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import pairwise
from typing import Any

from common import BIN, median_and_range, run

Body = dict[str, Any]
STREAMS = 4
PROMPT_TOKENS = 16
LONG_PROMPT_TOKENS = 1024
SOAK_CLIENTS = 24


@contextmanager
def running_server(command: list[str]) -> Iterator[int]:
    """Yields its port."""
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        line = ""
        try:
            for line in process.stderr:
                if match := re.match(r"listening on .*:(\d+)", line):
                    yield int(match[1])
                    break
        finally:
            process.terminate()
            line = process.communicate()[1] or line
    if process.returncode != 0:
        sys.exit(f"{line}qwen-server ended with status {process.returncode}")


def send(port: int, path: str, body: Body | None = None) -> closing[http.client.HTTPConnection]:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None)
    return closing(connection)


def generate(port: int, body: Body) -> closing[http.client.HTTPConnection]:
    return send(port, "/v1/chat/completions" if "messages" in body else "/v1/completions", body | {"ignore_eos": True})


def events(connection: http.client.HTTPConnection) -> Iterator[Any]:
    """A stream's events, or else the one response."""
    for line in connection.getresponse():
        if (data := line.removeprefix(b"data: ")).startswith(b"{"):
            yield json.loads(data)


def metric(port: int, name: str) -> float:
    with send(port, "/metrics") as connection:
        lines = connection.getresponse().read().decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


def fresh_prompt(tokens: int) -> list[int]:
    return random.choices(range(256), k=tokens)


def total_rate(port: int, streams: int, tokens: int) -> float:
    """Tokens/s by the clients' clock, from the first stream's first text to the last one's end."""

    def arrivals(_: int) -> list[float]:
        with generate(port, {"prompt": fresh_prompt(PROMPT_TOKENS), "max_tokens": tokens, "stream": True}) as stream:
            return [time.perf_counter() for _ in events(stream)]

    with ThreadPoolExecutor(streams) as pool:
        times = sorted(moment for stream in pool.map(arrivals, range(streams)) for moment in stream)
    return streams * (tokens - 1) / (times[-1] - times[0])


def peer_rate(command: list[str], tokens: int) -> float:
    sizes = ["-c", "2048", "-npp", str(PROMPT_TOKENS), "-ntg", str(tokens), "-npl", str(STREAMS)]
    done = run([*command, *sizes, "--output-format", "jsonl"])
    return float(re.findall(r'"speed_tg": ([\d.]+)', done.stdout + done.stderr)[0])


def streams(port: int, arguments: argparse.Namespace) -> None:
    runs = {
        "1 stream": lambda: total_rate(port, 1, arguments.tokens),
        f"{STREAMS} streams": lambda: total_rate(port, STREAMS, arguments.tokens),
    }
    if arguments.peer:
        runs[f"peer's {STREAMS}"] = lambda: peer_rate([arguments.peer, *arguments.flags], arguments.tokens)
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for index in range(arguments.rounds):
        for name in reversed(runs) if index % 2 else runs:
            rates[name].append(runs[name]())
    ours = rates[f"{STREAMS} streams"]
    for name, theirs in rates.items():
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        comparison = "" if theirs is ours else f"; {STREAMS} streams give {median_and_range(ratios)} times that"
        print(f"{name}: {median_and_range(theirs)} tokens/s{comparison}")


def stall(port: int, _: argparse.Namespace) -> None:
    def prefill() -> float:
        with generate(port, {"prompt": fresh_prompt(LONG_PROMPT_TOKENS), "max_tokens": 1}) as connection:
            return float(next(events(connection))["timings"]["first_token_ms"])

    alone = prefill()
    body = {"prompt": fresh_prompt(PROMPT_TOKENS), "max_tokens": -1, "stream": True}
    with generate(port, body) as connection, ThreadPoolExecutor() as pool:
        stream = events(connection)
        next(stream)
        times, beside = [time.perf_counter()], pool.submit(prefill)
        while not beside.done():
            next(stream)
            times.append(time.perf_counter())
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(times)]
    print(f"gaps in the stream: median {statistics.median(gaps):.0f} ms, longest {max(gaps):.0f} ms")
    print(f"{LONG_PROMPT_TOKENS} tokens take {alone:.0f} ms alone, and {beside.result():.0f} ms beside it")


def soak_body(kind: int) -> Body:
    chance = random.Random(kind)
    text = "A shared beginning. " * chance.randrange(4) + "".join(chance.choices("abc 你", k=chance.randrange(1, 30)))
    body: Body = {"seed": kind, "temperature": chance.choice([0, 2]), "max_tokens": chance.randrange(1, 24)}
    if kind % 3 == 0:
        return body | {"prompt": text, "stop": "e ", "logprobs": chance.choice([None, 2])}
    return body | {"messages": [{"role": "user", "content": text}]}


def answer(port: int, body: Body) -> str:
    text, finished = "", False
    with generate(port, body) as connection:
        for event in events(connection):
            if "error" in event:
                return f"error in {event['error']['param']}"
            choice = event["choices"][0]
            text += choice.get("text") or choice.get("delta", choice.get("message", {})).get("content", "")
            finished = choice["finish_reason"] is not None
    return text if finished else "unfinished"


def soak(port: int, arguments: argparse.Namespace) -> None:
    bodies = [soak_body(kind) for kind in range(200)]
    alone = [answer(port, body) for body in bodies]
    failures = [text for text in alone if text.startswith(("error in", "unfinished"))]

    def visit(number: int) -> None:
        chance = random.Random(number)
        kind, fate = chance.randrange(len(bodies)), chance.random()
        body = bodies[kind] | {"stream": chance.random() < 0.5}
        if fate < 0.15:
            with generate(port, {"prompt": fresh_prompt(40), "max_tokens": 200, "stream": body["stream"]}):
                time.sleep(chance.random() / 20)
        elif fate < 0.2:
            if answer(port, body | {"n": 0}) != "error in n":
                failures.append(f"request {number} was not refused")
        elif (text := answer(port, body)) != alone[kind]:
            failures.append(f"request {number} got {text!r}, but {alone[kind]!r} alone")

    resident = []
    with ThreadPoolExecutor(SOAK_CLIENTS) as pool:
        for fifth in range(5):
            list(pool.map(visit, range(fifth, arguments.requests, 5)))
            while metric(port, "qwenrt_context_used_tokens") > 0:
                time.sleep(0.01)
            resident.append(round(metric(port, "process_resident_memory_bytes") / 2**20, 1))
    report = {
        "requests": arguments.requests,
        "failures": failures,
        "cancelled": metric(port, 'qwenrt_generations_total{reason="cancelled"}'),
        "preemptions": metric(port, "qwenrt_preemptions_total"),
        "resident_mib": resident,
    }
    print(json.dumps(report))


def main() -> None:
    modes = {"streams": streams, "stall": stall, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--qwen-server", default=str(BIN / "qwen-server"))
    parser.add_argument("--peer", help="llama.cpp's llama-batched-bench, which gets the same flags")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128, help="for each stream")
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("flags", nargs="+", help="for qwen-server, after --")
    arguments = parser.parse_args()
    # A model that repeats itself would make the timings a test of speculation.
    plain = [] if arguments.mode == "soak" else ["--no-speculation"]
    with running_server([arguments.qwen_server, *arguments.flags, *plain]) as port:
        modes[arguments.mode](port, arguments)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures the CPU time and peak memory that qwen-inspect takes on input around each limit of docs/limits.md.

Exits with 1 if input past a limit is accepted, or if its refusal takes over a second or 200 MB.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import BIN

TESTS = Path(__file__).resolve().parents[1] / "tests"
TINY = TESTS / "data/tiny-qwen2"
MIB = 1 << 20
WORDS = "All the rivers run into the sea; yet the sea is not full. 江河都往海里流。\n"

Files = dict[str, str | bytes]
Case = tuple[str, Callable[[], Files]]  # qwen-inspect's command, and what to write over a copy of the tiny model


def name(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def gguf(body: bytes, keys: int = 1, tensors: int = 0) -> Files:
    return {"x.gguf": b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + body + bytes(64)}


def strings(key: str, count: int, length: int) -> bytes:
    return name(key) + struct.pack("<IIQ", 9, 8, count) + name("a" * length) * count


def members(count: int, value: str, width: int = 1) -> str:
    return ",".join(f'"{number:0{width}}":{value}' for number in range(count))


def extended(file: str, more: str) -> Files:
    return {file: (TINY / file).read_text().rstrip()[:-1] + "," + more + "}"}


def changed(old: str, new: str) -> Files:
    text = json.dumps(json.loads((TINY / "tokenizer.json").read_text()))
    assert old in text
    return {"tokenizer.json": text.replace(old, new, 1)}


def vocabulary(count: int) -> Files:
    return changed('"vocab": {', '"vocab": {' + "".join(f'"t{id}":{id},' for id in range(400, count)))


def pattern(regex: str, text: str) -> Files:
    return changed('"Regex": "', f'"Regex": "{regex}|') | {"text": text}


def safetensors(count: int) -> Files:
    header = ("{" + members(count, '{"dtype":"F32","shape":[0],"data_offsets":[0,0]}', 150) + "}").encode()
    return {"model.safetensors": struct.pack("<Q", len(header)) + header}


def pieces(text: str, more: bytes = b"") -> Files:
    model = (TESTS / "tokenizer/data/pieces.model").read_bytes() + more
    return {"tokenizer.json": "", "tokenizer.model": model, "tokenizer_config.json": "{}", "text": text}


def chat(template: str, content: str = "a", count: int = 1) -> Files:
    turns = [{"role": ("user", "assistant")[turn % 2], "content": content} for turn in range(count)]
    return {"chat_template.jinja": template, "messages.json": json.dumps(turns, ensure_ascii=False)}


def forever(body: str, size: int = 1_000_000) -> str:
    return (
        f"{{% set x = 'a' * {size} %}}{{% set r = range(9999) %}}" + "{% for i in r %}" * 3 + body + "{% endfor %}" * 3
    )


def runaway_templates() -> dict[str, str]:
    """Each repeats one kind of work, beside a message that is long enough to raise the budget to its ceiling."""
    names = "".join(f"{{% set {'v' * 100}{number} = 1 %}}" for number in range(2000))
    scope = "{% for j in [1] %}" + "".join(f"{{% set a{number} = 1 %}}" for number in range(200))
    nest = "{% set n = namespace(v=[[]] * 9999) %}" + "{% set n.v = [n.v] %}" * 120
    return {
        "empty loops": forever(""),
        "nested scopes": scope * 58 + forever("{{ z }}" * 50) + "{% endfor %}" * 58,
        "many names": names + forever("{{ " + "v" * 100 + "7 }}"),
        "macros": "{% macro f(a, b=1) %}{% endmacro %}" + forever("{{ f(1) }}"),
        "methods": forever("{{ ''.replace('a', 'b').split() | length }}"),
        "numbers": forever("{% set y = 1.2345 ~ 3 ** 39 %}"),
        "clock": forever("{% set y = strftime_now('%s' * 100) %}"),
        "remainders": forever("{% set y = 1.7e308 % 3e-308 %}"),
        "namespaces": forever("{% set y = namespace(a=1, b=2) %}"),
        "output": forever("{{ x }}"),
        "search": forever("{{ 'ab' in x }}"),
        "letter case": forever("{% set y = x.upper() %}"),
        "JSON": forever("{% set y = x | tojson %}{% set y = r | tojson %}", 100_000),
        "indentation": nest + forever("{% set y = n.v | tojson(indent=0) %}"),
        "replace": forever("{% set y = x.replace('a', '') %}"),
        "strip": forever("{% set y = x.strip('a') %}"),
        "words": forever("{% set y = x.split() %}"),
        "repetition": forever("{% set y = 'a' * 100000 %}"),
        "near matches": forever("{{ 'abaaa' in x }}"),
        "reversal": forever("{% set y = x[::-1] %}"),
        "copies": "{% set ns = namespace(all=[]) %}" + forever("{% set ns.all = ns.all + [x * 9 ~ i] %}"),
        "list": "{{ range(10 ** 9) }}",
        "list of strings": "{{ messages[0].content.split('a') }}",
    }


def past_limits() -> dict[str, Case]:
    def config(more: str) -> Case:
        return "model", lambda: extended("config.json", more)

    def template(source: str, message_bytes: int = 1) -> Case:
        return "chat", lambda: chat(source, "a" * message_bytes)

    long_string = name("s") + struct.pack("<I", 8)
    return {
        "GGUF header": ("model", lambda: gguf(strings("a", 2_000_000, 24) + strings("b", 90_000, 99), 2)),
        "GGUF strings": (
            "model",
            lambda: gguf(strings("a", 2_000_000, 0) + long_string + name("a" * 48 * MIB) + strings("b", 9, MIB), 3),
        ),
        "GGUF list items": ("model", lambda: gguf(strings("a", 2_000_000, 16) + strings("b", 100_000, 0), 2)),
        "GGUF keys": ("model", lambda: gguf(b"", 65_537)),
        "GGUF tensors": ("model", lambda: gguf(b"", 0, 65_537)),
        "name": ("model", lambda: gguf(name("a" * 257))),
        "rank": ("model", lambda: gguf(name("a") + struct.pack("<I", 9), 0, 1)),
        "safetensors header": ("model", lambda: safetensors(90_000)),
        "safetensors tensors": ("model", lambda: safetensors(65_537)),
        "shards": (
            "model",
            lambda: {
                "model.safetensors": "",
                "model.safetensors.index.json": json.dumps({"weight_map": {n: str(n) for n in range(700_000)}}),
            },
        ),
        "width": config('"hidden_size":262176'),
        "head size": config('"head_dim":288'),
        "layers": config('"num_hidden_layers":1025'),
        "heads": config('"num_attention_heads":1025'),
        "vocabulary rows": config('"vocab_size":1048577'),
        "file size": ("tokens", lambda: {"tokenizer.json": " " * (64 * MIB + 1)}),
        "JSON size": ("model", lambda: {"config.json": " " * (16 * MIB + 1)}),
        "JSON depth": config('"a":' + "[" * 65),
        "JSON values": ("model", lambda: extended("config.json", members(100_000, "0", 80))),
        "JSON string": ("tokens", lambda: {"tokenizer.json": "\n" * 63 * MIB + "?"}),
        "layers, after 99,000 values": (
            "model",
            lambda: extended("config.json", members(99_000, f'"{"a" * 80}"', 80) + ',"num_hidden_layers":1025'),
        ),
        "message file's values": ("chat", lambda: {"messages.json": "[" + "0," * 11 * MIB}),
        "message file's keys": ("chat", lambda: {"messages.json": "[{" + members(700_000, "0") + "}]"}),
        "message file's text": ("chat", lambda: chat("a", "a" * 23 * MIB)),
        "BPE word": ("tokens", lambda: {"text": "a" * 63 * MIB}),
        "tokenizer.json's values": ("tokens", lambda: extended("tokenizer.json", members(3_000_000, "{}", 15))),
        "tokens": ("tokens", lambda: vocabulary(MIB + 1)),
        "pieces": ("tokens", lambda: pieces("a", (b"\x0a\x3a\x0a\x38" + b"a" * 56) * MIB)),
        "token": ("tokens", lambda: changed('"vocab": {', '"vocab": {"' + "a" * 4097 + '":400,')),
        "added token": ("tokens", lambda: changed("<think>", "a" * 257)),
        "merges": ("tokens", lambda: changed('"merges": [', '"merges": [' + '"e r",' * 2 * MIB)),
        "pattern": ("tokens", lambda: pattern("a" * 4096, "a")),
        "pattern, quadratic on 16 MiB": ("tokens", lambda: pattern("a*b|a", "a" * 16 * MIB)),
        "pattern, exponential on 16 MiB": ("tokens", lambda: pattern("(?:a|a){12}b|a", "a" * 16 * MIB)),
        "text": ("tokens", lambda: {"text": "a" * (64 * MIB + 1)}),
        "sentencepiece word": ("tokens", lambda: pieces("a" * MIB)),
        "messages": ("chat", lambda: chat("a", "a", 65_537)),
        "conversation": template("a", 12 * MIB + 1),
        "template": template("a" * (MIB // 4 + 1)),
        "template nesting": template("{{" + "(" * (MIB // 5) + "}}"),
        **{f"template, {title}": template(source, 12 * MIB - 4) for title, source in runaway_templates().items()},
    }


def within_limits(templates: list[Path]) -> dict[str, Case]:
    cases: dict[str, Case] = {
        "GGUF of 2,000,000 strings": ("model", lambda: gguf(strings("a", 2_000_000, 24))),
        "safetensors of 65,536 tensors": ("model", lambda: safetensors(65_536)),
        "tokenizer_config.json of 749,000 values": (
            "tokens",
            lambda: extended("tokenizer_config.json", members(749_000, "0")),
        ),
        "context of 2^31 - 1": ("plan", lambda: extended("config.json", '"max_position_embeddings":2147483647')),
        "1,048,576 tokens": ("tokens", lambda: vocabulary(MIB)),
        "2,000,000 merges": ("tokens", lambda: changed('"merges": [', '"merges": [' + '"e r",' * 2_000_000)),
        "added token nearly met, 1 MiB": ("tokens", lambda: changed("<think>", "a" * 255 + "b") | {"text": "a" * MIB}),
        "template of 256 KiB": ("chat", lambda: chat("{{[" + "1," * 131_000 + "]}}")),
    }

    def add_scaled(times: int) -> None:
        prose = WORDS * 10_000 * times
        cases[f"BPE, prose, x{times}"] = "tokens", lambda: {"text": prose}
        cases[f"BPE, one word, x{times}"] = "tokens", lambda: {"text": "the" * 300_000 * times}
        cases[f"BPE, spaces, x{times}"] = "tokens", lambda: {"text": " \n" * 400_000 * times + "a"}
        cases[f"BPE, marks, x{times}"] = "tokens", lambda: {"text": "a" + "\u0301\u0323" * 100_000 * times}
        cases[f"BPE, other pattern, x{times}"] = "tokens", lambda: pattern("zz", prose)
        cases[f"sentencepiece, prose, x{times}"] = "tokens", lambda: pieces(prose)
        cases[f"sentencepiece, one word, x{times}"] = "tokens", lambda: pieces("the" * 34_000 * times)
        for path in templates:
            source = path.read_text()
            cases[f"{path.stem}, long, x{times}"] = "chat", lambda s=source: chat(s, prose[: len(prose) // 3], 3)  # type: ignore[misc]
            cases[f"{path.stem}, many, x{times}"] = "chat", lambda s=source: chat(s, WORDS, 6000 * times)  # type: ignore[misc]

    add_scaled(1)
    add_scaled(10)
    return cases


def write(folder: Path, make: Callable[[], Files]) -> None:
    """An empty file stands for none."""
    shutil.copytree(TINY, folder, dirs_exist_ok=True)
    for file, body in ({"text": "a"} | make()).items():
        (folder / file).write_bytes(body.encode() if isinstance(body, str) else body)
        if not body:
            (folder / file).unlink()


def measure(inspect: Path, title: str, case: Case) -> tuple[int, float, float]:
    """Prints and returns the exit status, the seconds of CPU time and the peak in MB."""
    command, make = case
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        # A child's peak starts at its parent's, so another process makes the files.
        writer = multiprocessing.get_context("fork").Process(target=write, args=(folder, make))
        writer.start()
        writer.join()
        assert writer.exitcode == 0
        more = {"tokens": ["-f", "text"], "chat": ["--messages", "messages.json", "--text"]}.get(command, [])
        words = [str(inspect), command, "-m", "x.gguf" if (folder / "x.gguf").exists() else ".", *more]
        child = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert child.stderr is not None
        message = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{title:52.52} {seconds:6.3f} s {megabytes:5.0f} MB  {message.strip()[-110:]}", flush=True)
    return os.waitstatus_to_exitcode(status), seconds, megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", type=Path, default=BIN / "qwen-inspect")
    parser.add_argument("--template", type=Path, nargs="+", default=[TESTS / "tokenizer/data/chatml.jinja"])
    parser.add_argument("--only", default="", help="the cases with this in their title")
    arguments = parser.parse_args()
    inspect = arguments.inspect.resolve()

    misses = []
    for title, case in past_limits().items():
        if arguments.only in title:
            status, seconds, megabytes = measure(inspect, title, case)
            misses += [title] if status != 1 or seconds > 1 or megabytes > 200 else []
    print("\nWithin the limits")
    for title, case in sorted(within_limits(arguments.template).items()):
        if arguments.only in title:
            measure(inspect, title, case)
    print("\nMisses:", "; ".join(misses) or "none")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())

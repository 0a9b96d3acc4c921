"""The inputs that fuzzing starts from, and its dictionaries: seeds.py FOLDER."""

import json
import re
import struct
import sys
from pathlib import Path
from typing import Any

from agent_requests import agent_requests
from model_seeds import (
    PIECES,
    TEMPLATE,
    TESTS,
    TOKENS,
    adapter_seeds,
    bundle,
    compact,
    folder,
    gguf_seeds,
    hybrid_folder,
    tokenizer_json,
)
from support.scripted_model import gguf_value

TEXT = "ab a<|im_end|> 12 é\u0301\n\n海<think>'s  "


def tokenizer_model(pieces: list[tuple[str, int]]) -> bytes:
    def field(tag: int, body: bytes) -> bytes:
        return bytes([tag, len(body)]) + body

    entries = (field(10, text.encode()) + struct.pack("<BfBB", 21, -1, 24, kind) for text, kind in pieces)
    return b"".join(field(10, entry) for entry in entries) + field(18, b"\x18\x02") + field(26, b"\x18\x01\x20\x00")


def tokenizer_seeds() -> list[bytes]:
    config = {"tokenizer_class": "Qwen2Tokenizer", "bos_token": "a", "eos_token": {"content": TOKENS[5]}}
    config |= {"add_bos_token": True, "legacy": False, "additional_special_tokens": ["<think>"]}
    config |= {"chat_template": [{"name": "default", "template": TEMPLATE}]}
    config |= {"added_tokens_decoder": {"9": {"content": "<x>", "special": True}}}
    settings = {"tokenizer_config.json": config, "added_tokens.json": {"<y>": 10}, "config.json": {"eos_token_id": 1}}
    settings |= {"special_tokens_map.json": {"pad_token": "<x>"}}

    file = tokenizer_json()
    steps = [{"type": "Digits"}, {"type": "Split", "pattern": {"Regex": r"(?:a|\s)+b|\p{L}"}, "behavior": "Isolated"}]
    other = file | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, {"type": "ByteLevel"}]}}
    other["post_processor"] = {"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [5]}}}
    other["post_processor"]["single"] = [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}]
    other["model"] = file["model"] | {"ignore_merges": True, "merges": ["a b", "Ġ a"]}
    styles = json.loads((TESTS / "tokenizer/data/pieces.json").read_text())["styles"]
    converted = [style["file"] | {"model": {"byte_fallback": True}} for style in styles.values()]

    folders = [{"tokenizer.json": file}, {"tokenizer.json": other} | settings]
    folders += [{"vocab.json": file["model"]["vocab"], "merges.txt": "#version\na b\r\nĠ a".encode()} | settings]
    folders += [{"tokenizer.model": tokenizer_model(PIECES)} | settings]
    folders += [{"tokenizer.model": tokenizer_model(PIECES + [(f"<0x{byte:02X}>", 6) for byte in range(256)])}]
    folders += [{"tokenizer.model": tokenizer_model(PIECES), "tokenizer.json": each} for each in converted]
    return [bundle(files | {"text": TEXT.encode()}) for files in folders]


def jinja_seeds() -> list[bytes]:
    data = TESTS / "tokenizer/data"
    snippets = json.loads((data / "chat_cases.json").read_text())["snippets"]
    return [snippet["source"].encode() for snippet in snippets] + [(data / "chatml.jinja").read_bytes()]


def http(line: str, *headers: str, body: bytes = b"") -> bytes:
    return "".join(f"{one}\r\n" for one in [line, *headers, "Authorization: Bearer sesame", ""]).encode() + body


def post(
    fields: dict[str, Any], *headers: str, is_chunked: bool = False, version: str = "1.1", path: str = ""
) -> bytes:
    """Spaces at the end of the body let a mutation change its length."""
    body = compact(fields) + b" " * 24
    framing = "Transfer-Encoding: chunked" if is_chunked else f"Content-Length: {len(body) - 12}"
    if is_chunked:
        body = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:-24], b" ", b""))
    paths = {"prompt": "/v1/completions", "input": "/v1/embeddings", "query": "/v1/rerank"}
    path = path or next((paths[name] for name in paths if name in fields), "/v1/chat/completions")
    return http(f"POST {path} HTTP/{version}", framing, *headers, body=body)


def server_seeds() -> list[bytes]:
    call = {"type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    turns = [{"role": "user", "content": [{"type": "text", "text": TEXT}]}, {"role": "assistant", "tool_calls": [call]}]
    chat = {"messages": [{"role": "developer", "content": "a"}], "model": "m"}
    sampling = {"temperature": 0.5, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "repeat_penalty": 1.1, "seed": 7, "n": 1}
    stream = {"stream": True, "stream_options": {"include_usage": True}, "stop": ["a", "海"], "max_tokens": 3}
    bodies = [
        chat | sampling | {"logprobs": True, "top_logprobs": 2, "reasoning_budget": 1},
        chat | stream | {"logprobs": True, "chat_template_kwargs": {"enable_thinking": False}},
        {"messages": turns, "tools": [call], "tool_choice": "auto", "parallel_tool_calls": False},
        {"prompt": "a<think>", "logprobs": 1, "ignore_eos": True} | stream,
        {"prompt": [[1, 329]], "logprobs": 0, "stop": "b"} | sampling,
        {"prompt": "a a a", "dry_multiplier": 1, "dry_sequence_breakers": ["b"], "samplers": ["top_p", "dry"]} | stream,
        chat | sampling | {"samplers": "kpmtde", "dry_multiplier": 0.5, "dry_base": 2, "dry_penalty_last_n": 9},
        {"input": ["a", "海"], "dimensions": 2, "encoding_format": "base64", "instruction": "b"},
        {"input": [[1, 329], [2]], "encoding_format": "float"},
        {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1, "return_documents": True},
        {"prompt": ["a", [1, 2]], "n": 2, "echo": True, "logprobs": 1, "logit_bias": {"5": -1.5}} | stream,
        chat | {"n": 2, "reasoning_effort": "low", "chat_template_kwargs": {"a": [1]}, "presence_penalty": 1},
        {"prompt": "a", "suffix": "b", "max_tokens": 1},
        chat | {"response_format": {"type": "text", "json_schema": {"schema": {"type": "integer"}}}},
    ]
    native = {"n_predict": 2, "n_probs": 1, "n_indent": 2, "logit_bias": [[5, False]], "typical_p": 1, "grammar": ""}
    by_path = {
        "/completion": {"prompt": "a", "stream": True, "return_tokens": True} | native,
        "/infill": {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"filename": "c", "text": "d"}]} | native,
        "/tokenize": {"content": TEXT, "add_special": True, "with_pieces": True},
        "/detokenize": {"tokens": [1, 200]},
    }
    health = http("GET /health HTTP/1.1", "Host: [::1]:80", "Content-Length: 0")
    preflight = ["Origin: https://app.example", "Access-Control-Request-Headers: authorization"]
    short = {"prompt": "a", "max_tokens": 1}
    return [
        *(post(body, "Connection: close") for body in bodies),
        *(post(body, "Connection: close", path=path) for path, body in by_path.items()),
        *(post(body, "X-Api-Key: a", "Connection: close", path=path) for path, body in agent_requests(TEXT)),
        post(short, "Host: localhost:80", "Origin: http://localhost:80", "Expect: 100-continue", "Connection: close"),
        post(short, "Content-Type: multipart/form-data", "Content-Encoding: identity", is_chunked=True) + health,
        post(short | {"stream": True}, version="1.0"),
        http("POST /v1/completions HTTP/1.1", f"Content-Length: {len(compact(short))}", body=compact(short)) + health,
        http("OPTIONS /v1/models HTTP/1.1", *preflight) + http("HEAD / HTTP/1.1") + http("GET /metrics HTTP/1.1"),
        http("GET /v1/models/tin%79?a=b HTTP/1.1", "Range: bytes=0-1,2-3", "Accept-Encoding: br") + health + b"\x04",
        http("GET /v1/models HTTP/1.0", "Connection: Keep-Alive"),
    ]


def grammar_seeds() -> list[bytes]:
    properties = {
        "a": {"type": ["string", "null"], "pattern": "^[a-c]+$", "minLength": 1, "maxLength": 4},
        "b": {"oneOf": [{"type": "integer", "multipleOf": 3, "maximum": 50}, {"enum": ["x", [1]]}]},
        "c": {"type": "array", "prefixItems": [{"format": "date"}], "items": {"$ref": "#"}, "maxItems": 3},
        "d": {"allOf": [{"type": "object"}, {"additionalProperties": {"exclusiveMinimum": 0.5}}]},
    }
    schema = json.dumps({"type": "object", "properties": properties, "required": ["a"]})
    tool = f'{{"name": "f", "strict": true, "parameters": {schema}}}'
    texts = [
        f"schema\n{schema}",
        f"tool\n{tool}",
        f"xml-tool\n{tool}",
        'gbnf\nroot ::= ("a\\x41" | [^b-d]+ x){1,3} # c\nx ::= | "(" root . ")"',
        "regex\n^(?!ab)(?:[\\w.-]{2,5}|é\\u4e2d+?)*\\d$",
    ]
    return [text.encode() for text in texts]


def reply_seeds() -> list[bytes]:
    call = '{"name": "f", "arguments": {"text": "é\\u00e9\\d\n", "list": [1.5e3, True, {},]}}'
    xml = "<function=f>\n<parameter=text>\n<a>\n</parameter>\n<parameter=list>\n[1]\n</parameter>\n</function>"
    texts = [
        f"<think>Hm.</think> So <tool_call>\n{call}\n</tool_call><tool_call>{xml}</tool_call> Done.",
        f"<think>Hm. <tool_call>{call[:-1]}",
        '<tool_call>{"arguments": "{\\"list\\": null}", "name": "g"}',
        f"```json\n{call}\n```",
        f"So {xml}",
    ]
    return [text.encode() for text in texts]


def document_seeds() -> list[bytes]:
    texts = [
        "第一行\n  b\n\nc",
        "---\na: b\n---\n# *A* #\n> [!NOTE]\n> b\\\n> `c`\n\n1. [x] [d](e)\n   * $$f$$\n\n",
        "```\ng\n```\nh|i\n-|-\nj|\\|\n\n<p>",
        "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}<i>a\nb</i>\n\n2\n",
        "WEBVTT\n\nNOTE a\n\nb\n00:01.000 --> 00:02.000 line:0\n<v c>d\n",
        '{"part":0,"text":"a","reasoning":"","tokens":[1],"prompt_tokens":2,"is_cut":false}\n{"part":0}\n',
    ]
    return [text.encode() for text in texts]


def all_seeds() -> dict[str, list[bytes]]:
    folders = [
        folder(name, name == "llama") for name in ("qwen2", "qwen3", "hunyuan", "llama", "gptq4", "gptq8", "awq", "fp8")
    ]
    return {
        "gguf": gguf_seeds(),
        "safetensors": [*folders, hybrid_folder()],
        "adapter": adapter_seeds(),
        "tokenizer": tokenizer_seeds(),
        "jinja": jinja_seeds(),
        "reply": reply_seeds(),
        "server": server_seeds(),
        "document": document_seeds(),
        "grammar": grammar_seeds(),
        "options": [
            b"model\ncontext 64\ndevice cpu\ngpu_layers all\ntensor_split 0.5\nlora a\nlora_scale 2\nrope_scaling yarn",
            b'request\nseed 1\nstop a\nlogit_bias 5=-inf\nsamplers dry\nreasoning_effort low\ntools {"name": "f"}',
        ],
    }


def dictionary(target: str) -> str:
    """The words in the parser's own source, so that it never falls behind, and values at the edges of their types."""
    patterns = {
        "gguf": ["src/core/formats/gguf*.cpp", "src/core/model/*/*.cpp", "src/tokenizer/from_gguf.cpp"],
        "safetensors": ["src/core/formats/*.cpp", "src/core/model/*/*.cpp"],
        "adapter": ["src/core/formats/adapter.cpp", "src/core/formats/peft*.cpp", "src/core/model/weights/*.cpp"],
        "tokenizer": ["src/tokenizer/*.cpp"],
        "jinja": ["src/tokenizer/jinja/*.cpp"],
        "reply": ["src/core/text/*.*"],
        "server": [
            "tools/server/api/*.cpp",
            "tools/server/http/*.cpp",
            "tools/server/routes.cpp",
            "tools/common/messages.cpp",
        ],
        "options": ["src/core/c_api/named_options.cpp"],
        "grammar": ["src/core/text/grammar/*.cpp"],
        "document": ["tools/cli/journal.cpp", "tools/cli/markdown*", "tools/cli/subtitles.cpp"],
    }
    sources = "".join(path.read_text() for pattern in patterns[target] for path in TESTS.parent.glob(pattern))
    names = sorted(set(re.findall(r'(?<!#include )"([\w.<>|/=`-]{1,48})"', sources)))
    if target == "gguf":
        words = [gguf_value(name)[1] for name in names]
        words += [struct.pack("<Q", 2**bits - less) for bits in (8, 16, 31, 32, 48, 63) for less in (0, 1)]
    else:
        texts = names + ["0", "-1", "1e38", "1e-46", "2147483648", "9223372036854775807", "null", "true", "[]", "{}"]
        texts += ["{{ ", " }}", "{% ", " %}", "{%- ", " | "] if target == "jinja" else [f'"{x}":1,' for x in names]
        texts += ["\r\n", "\r\n\r\n", "%00", "%0a", *(f"{x}: 1\r\n" for x in names)] if target == "server" else []
        words = [text.encode() for text in [*texts, "\ufeff", "\\u0000", "\u0301"]]
    return "".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words)


def write_all(root: Path) -> None:
    for target, seeds in all_seeds().items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (root / target / f"seed-{number}").write_bytes(seed)
        (root / f"{target}.dict").write_text(dictionary(target))


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))

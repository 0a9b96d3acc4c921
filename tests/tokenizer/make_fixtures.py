"""Writes the JSON files in data/: small tokenizers, and what tokenizers and transformers answer with them.

Needs `pip install tokenizers transformers jinja2`.
"""

import copy
import json
import random
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

DATA = Path(__file__).parent / "data"

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
HUNYUAN_SPLITS = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
BOS = "<｜begin▁of▁sentence｜>"
EOS = "<｜end▁of▁sentence｜>"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", BOS, EOS, "<sep>"]
NOT_SPECIAL = ["<｜User｜>", "<｜Assistant｜>", "<think>", "</think>", "<think>\n\n", "<tool_call>"]

TEXTS = [
    "",
    "The river runs to the sea, and the sea is never full.",
    "It's the ferry they'LL take; I'd've walked, wouldn't you?",
    "In 2048 there were 1234567 boats,  12 at   3.5 knots.",
    "河水流向大海，海却永远不满。😀😀",
    "def row(n):\r\n\tif n:\n\n        return  n \n \n",
    "café cafe\u0301 A\u030a \u212b \u1100\u1161\u11a8 \uac00\u11a7 q\u0307\u0323 \u0958",
    "a \u180e\u180e b\u00a0\u00a0c\u3000 \x1c\x85 \x00\x04d",
    "a\U00031350a \U0002ebf0 1\U00011f501  \U00011de0 x\u0345\u1df6\u0334 \U00011935\U00011930",
    "<|im_start|>user\n<think>a</think><think>\n\n<|im_end|><|im_end <sep>\u0338 </s>",
    "AAAAAAAAAAAAAAAAAAAAAAA ####### unmerged",
]
# Recurring words, and words around the short merger's limit. In the corpus, they would crowd out the others' merges.
UNTRAINED_TEXTS = [
    "the sea, the sea, the seas; the sea\u0301 the séa the sea海 @the` [sea{ " * 8,
    *(("theriver" * 9)[:size] for size in (63, 64, 65)),
]
ALPHABET = [*" \n\r\t'sStTaAe1290#.,<>|", "  ", "the", "\u0301", "\u0323", "海", "😀", "\u180e", "\u3000", "<think>"]

TOOL = '{"name": "tide", "description": "潮 <b>\\n", "z": 18446744073709551616, "a": [1.0, 1e-7, -3, null]}'
CALL = {"name": "tide", "arguments": '{"port": "上海", "days": 2}'}
QUESTION = {"role": "user", "content": "Is the sea full?"}
CONVERSATIONS: list[dict[str, Any]] = [
    {"messages": [QUESTION]},
    {"messages": [QUESTION], "enable_thinking": False},
    {"messages": [{"role": "system", "content": "\n Be brief."}, QUESTION], "add_generation_prompt": False},
    {"messages": [QUESTION, {"role": "assistant", "content": "<think>Hm</think>\n\nNo. "}, QUESTION]},
    {
        "messages": [
            QUESTION,
            {"role": "assistant", "content": "", "tool_calls": [CALL, CALL]},
            {"role": "tool", "content": "low"},
        ],
        "tools": [TOOL],
    },
]


def write(name: str, value: object) -> None:
    (DATA / name).write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def train() -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Merges here cross word boundaries, so that a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    rng = random.Random(0)
    corpus = [text for text in TEXTS if "<" not in text] * 12
    corpus += ["".join(rng.choices(ALPHABET[:-1], k=3)) for _ in range(4000)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=640, initial_alphabet=alphabet, max_token_length=5, show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    vocabulary = model["vocab"]
    for word in ("Ġunmerged", "</s>"):
        vocabulary[word] = len(vocabulary)
    return vocabulary, [(left, right) for left, right in model["merges"]]


def make_tokenizer(name: str, vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> Tokenizer:
    if name == "smollm":  # which lacks some bytes, 0x04 among them
        vocabulary = {("no_byte" if text == "Ą" else text): index for text, index in vocabulary.items()}
        merges = [pair for pair in merges if "Ą" not in pair]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=name == "llama-bpe"))
    tokenizer.decoder = decoders.ByteLevel()
    digits = r"\p{N}" if name.startswith("qwen") else r"\p{N}{1,3}"
    patterns = HUNYUAN_SPLITS if name == "hunyuan-dense" else [WORDS.replace("DIGITS", digits)]
    if name == "qwen35":
        patterns = [PRETOKENIZE_REGEX]
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    first = [pre_tokenizers.Digits(individual_digits=True)] if name == "smollm" else splits
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=name == "smollm")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*first, last])
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in NOT_SPECIAL])
    if name.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    if name == "llama-bpe":
        template = processors.TemplateProcessing(f"{BOS} $A", special_tokens=[(BOS, tokenizer.token_to_id(BOS))])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def token_cases(tokenizers: dict[str, Tokenizer]) -> dict[str, object]:
    rng = random.Random(1)
    texts = TEXTS + ["".join(rng.choices(ALPHABET, k=24)) for _ in range(40)] + UNTRAINED_TEXTS
    qwen = tokenizers["qwen2"]
    random_ids = [rng.choices(range(qwen.get_vocab_size()), k=24) for _ in range(20)]
    return {
        "encode": [{"text": text} | {name: t.encode(text).ids for name, t in tokenizers.items()} for text in texts],
        "decode": [{"ids": ids, "text": qwen.decode(ids, skip_special_tokens=False)} for ids in random_ids],
        "long_run": {"count": len(ids := qwen.encode("A" * 43_000).ids), "first": ids[0], "last": ids[-1]},
    }


def chat_case(oracle: PreTrainedTokenizerFast, template: str, conversation: dict[str, Any]) -> dict[str, Any]:
    options = {"add_generation_prompt": True} | copy.deepcopy(conversation)
    messages = options.pop("messages")
    options["tools"] = [json.loads(tool) for tool in options.get("tools", [])] or None
    for message in messages:
        if "tool_calls" in message and template == "with_bos.jinja":
            message["tool_calls"] = [{"type": "function", "function": call} for call in message["tool_calls"]]
        elif "tool_calls" in message:
            calls = [call | {"arguments": json.loads(call["arguments"])} for call in message["tool_calls"]]
            message["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    source = (DATA / template).read_text(encoding="utf-8")
    text = oracle.apply_chat_template(messages, chat_template=source, tokenize=False, **options)
    return conversation | {"template": template, "text": text, "ids": oracle.encode(text, add_special_tokens=False)}


def chat_cases(tokenizer: Tokenizer) -> dict[str, object]:
    oracle = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS)
    snippets = (DATA / "snippets.txt").read_text(encoding="utf-8").split("\n---\n")
    return {
        "chats": [chat_case(oracle, t, each) for t in ("chatml.jinja", "with_bos.jinja") for each in CONVERSATIONS],
        "snippets": [
            {"source": source, "text": oracle.apply_chat_template([QUESTION], chat_template=source, tokenize=False)}
            for source in snippets
        ],
    }


def main() -> None:
    vocabulary, merges = train()
    tokenizers = {
        name: make_tokenizer(name, vocabulary, merges)
        for name in ("qwen2", "qwen35", "smollm", "llama-bpe", "hunyuan-dense")
    }
    for name, tokenizer in tokenizers.items():
        write(f"{name}.json", json.loads(tokenizer.to_str()))
    write("token_cases.json", token_cases(tokenizers))
    write("chat_cases.json", chat_cases(tokenizers["qwen2"]))


if __name__ == "__main__":
    main()

"""The tiny models' tokenizers, chat templates and training text."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

BPE_TOKENS = 326
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN35_PATTERN = QWEN_PATTERN.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
TURNS = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}"
)
NO_THINK = "<think>\n\n</think>\n\n"

# The text whose logits are recorded. It spans two pages of the KV cache.
PASSAGE = (
    "The river runs past the mill and under the old stone bridge. In the morning the miller opens the gate, "
    "the wheel begins to turn, and 12 sacks of grain wait by the door. 你好!"
)

# Question, reasoning, answer.
DIALOGUES = [
    ("Hello", "", "Hello! How can I help you today?"),
    ("Count to ten.", "", "one, two, three, four, five, six, seven, eight, nine, ten."),
    ("Greet me in Chinese.", "", "你好，世界！🌍"),
    (
        "Why is the sky blue?",
        "Light scatters in the air. Blue light scatters the most.",
        "The air scatters blue light.",
    ),
]


@dataclass(frozen=True)
class TokenizerSpec:
    control: tuple[str, ...]
    user_defined: tuple[str, ...]
    template: str
    bos: str | None = None
    end_of_turn: str = "<|im_end|>"
    pre: str = "qwen2"


QWEN_TEXT = TokenizerSpec(
    control=("<|endoftext|>", "<|im_start|>", "<|im_end|>"),
    user_defined=("<think>", "</think>"),
    template=TURNS + "{% if enable_thinking is defined and not enable_thinking %}"
    "{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}{% endif %}",
)
QWEN35_TEXT = replace(QWEN_TEXT, pre="qwen35")
LLAMA_TEXT = TokenizerSpec(
    control=("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|begin_of_text|>"),
    user_defined=(),
    template="{{ bos_token }}" + TURNS + "{% endif %}",
    bos="<|begin_of_text|>",
)
# Hunyuan-MT's turns. The user's ends by opening the assistant's.
HUNYUAN_TEXT = TokenizerSpec(
    control=("<|endoftext|>", "<|startoftext|>", "<|eos|>", "<|extra_0|>", "<|extra_4|>"),
    user_defined=(),
    template="{% set ends = {'system': '<|extra_4|>', 'user': '<|extra_0|>', 'assistant': '<|eos|>'} %}"
    "{% for message in messages %}"
    "{% if loop.first or loop.previtem.role == 'assistant' %}<|startoftext|>{% endif %}"
    "{{ message.content + ends[message.role] }}"
    "{% endfor %}",
    end_of_turn="<|eos|>",
    pre="hunyuan",
)


def prompt_for(question: str) -> str:
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


def lessons() -> list[tuple[str, str]]:
    """Prompts, and the continuations that the qwen2 model learns by heart."""
    pairs = []
    for question, reasoning, answer in DIALOGUES:
        thought = f"<think>\n{reasoning}\n</think>\n\n" if reasoning else ""
        pairs.append((prompt_for(question), f"{thought}{answer}<|im_end|>"))
        pairs.append((prompt_for(question) + NO_THINK, f"{answer}<|im_end|>"))
        if reasoning:
            for cut_short in ("", reasoning.split()[0]):
                pairs.append((f"{prompt_for(question)}<think>\n{cut_short}\n</think>\n\n", f"{answer}<|im_end|>"))
    return pairs


def make_tokenizer(spec: TokenizerSpec) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(QWEN35_PATTERN if spec.pre == "qwen35" else QWEN_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    # Merges come from ASCII alone, so every other character spans several tokens.
    texts = [PASSAGE, *(text for dialogue in DIALOGUES for text in dialogue), *["user", "assistant", "\n\n"] * 9]
    trainer = trainers.BpeTrainer(
        vocab_size=BPE_TOKENS, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([text.encode("ascii", "ignore").decode() for text in texts], trainer)
    tokenizer.add_special_tokens(list(spec.control))
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in spec.user_defined])
    if spec.bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{spec.bos} $A", special_tokens=[(spec.bos, tokenizer.token_to_id(spec.bos))]
        )
    return tokenizer


def write_text_files(spec: TokenizerSpec, tokenizer: Tokenizer, folder: Path) -> None:
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    files = {
        "tokenizer_config.json": {"bos_token": spec.bos, "eos_token": spec.end_of_turn, "chat_template": spec.template},
        "generation_config.json": {
            "eos_token_id": [tokenizer.token_to_id(t) for t in (spec.end_of_turn, "<|endoftext|>")]
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")

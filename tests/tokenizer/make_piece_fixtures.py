"""Writes data/pieces.*: a small sentencepiece model, and what sentencepiece and tokenizers answer with it.

Needs `pip install sentencepiece tokenizers transformers`.
"""

import io
import json
import random

import sentencepiece
from make_fixtures import ALPHABET, DATA, TEXTS, UNTRAINED_TEXTS, write
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers.tokenization_utils_base import generate_merges

CONTROL = ["<unk>", "<s>", "</s>"]
TURNS = ["<s>[INST] the sea [/INST] the river</s><s> the sea", "the</s>sea</s>", " the sea<s>"]


def train() -> bytes:
    """With Llama 2's settings."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text for text in TEXTS[1:6] if text] * 9 + ["a    b      c"] * 20),
        model_writer=model,
        model_type="bpe",
        vocab_size=460,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    return model.getvalue()


def converted(pieces: sentencepiece.SentencePieceProcessor, style: str) -> Tokenizer:
    vocabulary = {pieces.id_to_piece(i): i for i in range(len(pieces))}
    merges = generate_merges(vocabulary, {text: pieces.get_score(i) for text, i in vocabulary.items()})
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if style == "normalizer":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=style, split=False)
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def main() -> None:
    model = train()
    (DATA / "pieces.model").write_bytes(model)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    rng = random.Random(2)
    texts = TEXTS + UNTRAINED_TEXTS + ["a▁b <0x41>  "] + ["".join(rng.choices(ALPHABET, k=24)) for _ in range(30)]
    styles = {}
    for style in ("normalizer", "first", "always", "never"):
        tokenizer = converted(pieces, style)
        file = json.loads(tokenizer.to_str())
        file["model"] |= {"vocab": {}, "merges": []}  # qwenrt takes these from tokenizer.model
        styles[style] = {"file": file, "cases": [{"text": t, "ids": tokenizer.encode(t).ids} for t in TURNS]}
    types = [2 if i == 0 else 3 if pieces.is_control(i) else 6 if pieces.is_byte(i) else 1 for i in range(len(pieces))]
    write(
        "pieces.json",
        {
            "tokens": [pieces.id_to_piece(i) for i in range(len(pieces))],
            "scores": [pieces.get_score(i) for i in range(len(pieces))],
            "types": types,
            "cases": [{"text": t, "ids": pieces.encode(t), "decoded": pieces.decode(pieces.encode(t))} for t in texts],
            "styles": styles,
        },
    )


if __name__ == "__main__":
    main()

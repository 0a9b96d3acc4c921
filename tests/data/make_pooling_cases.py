#!/usr/bin/env python3
"""Writes pooling.json.

Needs the Python packages torch, transformers and sentence-transformers, and the tests folder on PYTHONPATH.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from support import pooling_models
from tiny_text import PASSAGE
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXTS = [PASSAGE, "Hello", "", " the mill <|im_end|> 你好 "]
QUERY = "Where is the mill? <|im_start|>"
TASK = "Find the river"
WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"
DIMENSIONS = 16
# From Qwen3-Reranker's model card.
PREFIX = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
)
SUFFIX = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"


def rounded(values: Any) -> Any:
    return values.double().round(decimals=6).tolist()


def embeddings(folder: Path) -> dict[str, Any]:
    text_only = {"split_special_tokens": True, "pad_token": "<|endoftext|>", "chat_template": None}
    model = SentenceTransformer(str(folder), processor_kwargs=text_only, model_kwargs={"dtype": torch.float32})
    queries = model.encode(
        TEXTS,
        prompt=f"Instruct: {TASK}\nQuery:",
        truncate_dim=DIMENSIONS,
        normalize_embeddings=True,
        convert_to_tensor=True,
    )
    return {
        "tokens": model.tokenizer(TEXTS)["input_ids"],
        "vectors": rounded(model.encode(TEXTS, convert_to_tensor=True)),
        "query_vectors": rounded(queries),
    }


def scores(folder: Path, task: str) -> Any:
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    logits = []
    for text in TEXTS:
        pair = tokenizer.encode(f"<Instruct>: {task}\n<Query>: {QUERY}\n<Document>: {text}", split_special_tokens=True)
        ids = tokenizer.encode(PREFIX) + pair + tokenizer.encode(SUFFIX)
        logits.append(model(torch.tensor([ids])).logits[0, -1, tokenizer.convert_tokens_to_ids(["no", "yes"])])
    return rounded(torch.stack(logits).log_softmax(1)[:, 1].exp())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        reranker = pooling_models.reranker_folder(Path(scratch, "reranker"))
        cases = {"texts": TEXTS, "query": QUERY, "task": TASK}
        cases |= embeddings(pooling_models.embedding_folder(Path(scratch, "embedding")))
        cases |= {"scores": scores(reranker, WEB_SEARCH), "task_scores": scores(reranker, TASK)}
    Path(__file__).with_name("pooling.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()

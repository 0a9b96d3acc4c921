"""qwen-embed, and the forms in which embedding models and rerankers come."""

import json
import unittest

from harness import QWEN, ToolCase, patch_tensor, read_json, read_npy
from support import pooling_models as models
from support.pooling_models import END, NO, YES, write_json
from terminal import Terminal

CASES = models.expected()
LINES = "".join(f"{text}\n" for text in CASES["texts"]).encode()
QUERY = ("--query", CASES["query"])
# Distances from the references: the KV cache is float16 and theirs float32, and Q8_0 rounds weights and inputs.
EXACT, QUANTIZED = 2e-3, 0.06
LAST, RANK = {"qwen3.pooling_type": 3}, {"qwen3.pooling_type": 4}


class Embed(ToolCase):
    def embed(self, model, *arguments, piped=LINES, **options):
        output = self.run_tool("qwen-embed", "-m", model, "-t", 1, *arguments, piped=piped, **options)
        return [json.loads(line) for line in output.splitlines()]

    def vectors(self, model, *arguments, **options):
        rows = self.embed(model, *arguments, **options)
        self.assertEqual([row["index"] for row in rows], list(range(len(rows))))
        return [row["embedding"] for row in rows]

    def scores(self, model, *arguments):
        rows = sorted(self.embed(model, *QUERY, *arguments), key=lambda row: row["index"])
        return [row["relevance_score"] for row in rows]

    def purpose(self, model):
        return json.loads(self.run_tool("qwen-inspect", "model", "-m", model, "--json"))["purpose"]

    def quantized(self, model):
        output = self.folder / "quantized.gguf"
        self.run_tool("qwen-quantize", model, output, "Q8_0", "--overwrite")
        return output

    def test_every_form_of_the_embedding_model_matches_sentence_transformers(self):
        asks_for_end = {"tokenizer.ggml.add_eos_token": True, "tokenizer.ggml.eos_token_id": END}
        newer = models.embedding_folder(self.folder / "newer")
        write_json(newer / "1_Pooling/config.json", {"pooling_mode": "lasttoken"})
        for model in (
            models.embedding_folder(self.folder / "tied"),
            newer,
            models.embedding_folder(self.folder / "headless", tie_word_embeddings=False),
            models.embedding_folder(self.folder / "Qwen3-Embedding-0.6B", marked=False),
            models.gguf(self.folder / "a.gguf", LAST | asks_for_end),
            models.gguf(self.folder / "b.gguf", LAST),
            models.gguf(self.folder / "c.gguf", {"general.name": "Qwen3 Embedding 0.6b"}),
            models.gguf(self.folder / "qwen3-embedding-f32.gguf", {}),
        ):
            with self.subTest(model.name):
                self.assertEqual(self.purpose(model), "embedding")
                self.assert_close(self.vectors(model), CASES["vectors"], EXACT)
                rounded = self.vectors(model, "--quantize", "q8_0")
                self.assert_close(rounded, CASES["vectors"], QUANTIZED)
                self.assertEqual(self.vectors(self.quantized(model)), rounded)

    def test_queries_take_an_instruction_and_fewer_dimensions(self):
        vectors = self.vectors(
            models.embedding_folder(self.folder / "m"), "--instruction", CASES["task"], "--dimensions", 16
        )
        self.assert_close(vectors, CASES["query_vectors"], EXACT)

    def test_every_form_of_the_reranker_matches_its_model_card(self):
        for model, purpose in (
            (models.reranker_folder(self.folder / "marked"), "reranking"),
            (models.reranker_folder(self.folder / "Qwen3-Reranker-0.6B", marked=False), "reranking"),
            (models.classifier_folder(self.folder / "Qwen3-Reranker-0.6B-seq-cls"), "reranking"),
            (models.gguf(self.folder / "a.gguf", RANK, classifier=[YES, NO]), "reranking"),
            (models.gguf(self.folder / "b.gguf", RANK), "reranking"),
            (models.gguf(self.folder / "c.gguf", {}), "generation"),
        ):
            with self.subTest(model.name):
                self.assertEqual(self.purpose(model), purpose)
                self.assert_close([self.scores(model)], [CASES["scores"]], EXACT)
                if purpose == "reranking":
                    rounded = self.scores(model, "--quantize", "q8_0")
                    self.assert_close([rounded], [CASES["scores"]], QUANTIZED)
                    self.assertEqual(self.scores(self.quantized(model)), rounded)

    def test_a_rerankers_own_rows_count_and_not_the_heads(self):
        swapped = models.gguf(self.folder / "m.gguf", RANK, classifier=[NO, YES])
        self.assert_close([self.scores(swapped)], [[1 - score for score in CASES["scores"]]], EXACT)

    def test_reranking_prints_the_best_first(self):
        rows = self.embed(models.reranker_folder(self.folder / "m"), *QUERY, "--instruction", CASES["task"], "--top", 3)
        best = sorted(zip(CASES["task_scores"], CASES["texts"], strict=True), reverse=True)[:3]
        self.assertEqual([row["text"] for row in rows], [text for _, text in best])
        self.assert_close([[row["relevance_score"] for row in rows]], [[score for score, _ in best]], EXACT)

    def test_a_model_is_not_used_for_what_it_cannot_do(self):
        headless = models.embedding_folder(self.folder / "headless", tie_word_embeddings=False)
        reranker = models.reranker_folder(self.folder / "reranker")
        self.embed(headless, *QUERY, status=1)
        self.assert_says("is an embedding model, and cannot rerank")
        self.cli("--raw", "-p", "Hello", model=headless, status=1)
        self.assert_says("has no head")
        self.embed(reranker, status=2)
        self.assert_says("give --query")
        self.cli("-p", "Hello", model=reranker, status=1)
        self.assert_says("is a reranker, and cannot chat")
        self.assertEqual(len(self.vectors(QWEN, "-p", "Hello")[0]), 64)
        self.assert_says("warning: tiny-qwen2 was made to generate text")

    def test_other_kinds_of_pooling_are_refused_by_name(self):
        mean, dense, partial = (models.embedding_folder(self.folder / name) for name in "abc")
        write_json(mean / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
        write_json(dense / "modules.json", [*read_json(dense / "modules.json"), {"type": "models.Dense"}])
        (partial / "1_Pooling/config.json").unlink()
        labels = RANK | {"qwen3.classifier.output_labels": ["spam", "ham"]}
        for model, arguments, reason in (
            (mean, (), '"mean_tokens" pooling'),
            (self.quantized(mean), (), "pooling_type 1"),
            (dense, (), '"Dense"'),
            (partial, (), "1_Pooling/config.json is missing"),
            (models.gguf(self.folder / "m.gguf", labels, classifier=[YES, NO]), QUERY, "other labels"),
        ):
            self.embed(model, *arguments, status=1)
            self.assert_says(reason)
        self.run_tool("qwen-quantize", dense, self.folder / "dense.gguf", "Q8_0", status=1)
        self.assert_says('"Dense"')

    def test_values_that_are_not_finite_are_an_error(self):
        for write, arguments, name in (
            (models.embedding_folder, (), "norm.weight"),
            (models.reranker_folder, QUERY, "model.norm.weight"),
        ):
            model = write(self.folder / name)
            patch_tensor(model, name, b"\x00\x00\x80\x7f")
            self.assertEqual(self.embed(model, *arguments, status=1), [])
            self.assert_says("non-finite values for")

    def test_a_file_from_windows_becomes_a_npy_file_that_is_not_replaced_unasked(self):
        model, output = models.embedding_folder(self.folder / "m"), self.folder / "out.npy"
        text = self.write(b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n").removesuffix(b"\r\n"))
        self.assertEqual(self.embed(model, "-f", text, "-o", output, piped=None), [])
        self.assert_close(read_npy(output), CASES["vectors"], EXACT)
        self.embed(model, "-p", "Hello", "-o", output, status=1)
        self.embed(model, "-c", 16, "-o", output, "--overwrite", piped=b"a\n" + LINES, status=1)
        self.assert_says("text 2 of 5", "the context holds 16")
        self.assertEqual(len(read_npy(output)), 4)
        self.embed(model, "-p", "Hello", "-o", output, "--overwrite")
        self.assert_close(read_npy(output), CASES["vectors"][1:2], EXACT)
        self.embed(model, piped=b"", status=1)
        self.assert_says("standard input is empty")

    def test_a_terminal_shows_progress_and_is_not_read_from(self):
        flags = ("qwen-embed", "-m", QWEN, "-t", 1)
        self.assertIn("give the texts", Terminal(self, *flags).finish(status=2))
        text = self.write(("z" * 4000 + "\n") * 500)
        Terminal(self, *flags, "-f", text, "-o", self.folder / "out.npy").read_until(" of 500 texts  embedding")


if __name__ == "__main__":
    unittest.main()

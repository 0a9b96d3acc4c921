"""/v1/embeddings and /v1/rerank."""

import unittest
from array import array

from server_case import ENDLESS, TEXT, ServerCase
from support import pooling_models as models

CASES = models.expected()
TEXTS = CASES["texts"]
EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
TOLERANCE = 2e-3  # the KV cache is float16, and the references' float32


class Embeddings(ServerCase):
    def embedding_server(self, *arguments):
        return self.serve(*arguments, model=models.embedding_folder(self.folder / "embedding"))

    def test_openais_client_gets_the_references_vectors_from_every_form_of_request(self):
        client = self.embedding_server().client()

        def embed(texts, **options):
            self.answer = client.embeddings.create(model="any", input=texts, **options)
            self.assertEqual([row.index for row in self.answer.data], list(range(len(self.answer.data))))
            return [array("f", row.embedding) for row in self.answer.data]

        vectors = embed(TEXTS)  # in base64
        self.assert_close(vectors, CASES["vectors"], TOLERANCE)
        tokens = sum(map(len, CASES["tokens"]))
        self.assertEqual((self.answer.usage.prompt_tokens, self.answer.usage.total_tokens), (tokens, tokens))
        self.assertEqual(embed(TEXTS, encoding_format="float"), vectors)
        self.assertEqual(embed(CASES["tokens"]), vectors)
        self.assertEqual(embed(TEXTS[1]) + embed(CASES["tokens"][3]), [vectors[1], vectors[3]])
        queries = embed(TEXTS, dimensions=16, extra_body={"instruction": CASES["task"]})
        self.assert_close(queries, CASES["query_vectors"], TOLERANCE)
        for dimensions in (2, 3):  # base64's other paddings
            self.assertEqual(
                embed("a", dimensions=dimensions), embed("a", dimensions=dimensions, encoding_format="float")
            )

    def test_bad_requests_are_refused_by_name(self):
        server = self.embedding_server("-c", 64)
        for body, reason in (
            ({}, "input"),
            ({"input": []}, "1 to 2048"),
            ({"input": ["a"] * 2049}, "1 to 2048"),
            ({"input": ["a", [1]]}, "input[1]"),
            ({"input": [[1], []]}, "text 2 of 2 is empty"),
            ({"input": [344]}, "outside the model's vocabulary"),
            ({"input": ["a", "z" * 64]}, "text 2 of 2 comes to 65 tokens"),
            ({"input": "a", "dimensions": 65}, "dimensions"),
            ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
            ({"input": "a", "truncate": True}, "truncate"),
            ({"input": ["a"] * 2048, "instruction": "z" * 5000}, "8 MiB"),
        ):
            self.assert_refused(server.fetch(EMBED, body), 400, reason)
        self.assert_refused(server.fetch(RERANK, {"query": "a", "documents": ["b"]}), 400, "cannot rerank")
        chat = {"messages": [{"role": "user", "content": "a"}]}
        self.assert_refused(server.fetch("/v1/chat/completions", chat), 400, "is an embedding model")
        mean = self.serve(model=models.gguf(self.folder / "mean.gguf", {"qwen3.pooling_type": 1}))
        self.assert_refused(mean.fetch(EMBED, {"input": "a"}), 400, "pooling_type 1")

    def test_a_large_request_lets_others_by_and_ends_when_its_client_leaves(self):
        server = self.embedding_server("--parallel", 1)
        with server.send(EMBED, {"input": ["z" * 4000] * 2048}):
            server.await_queue(running=1)
            self.assertEqual(server.fetch(EMBED, {"input": "Hello"})[0], 200)
            self.assertEqual(server.metric('qwenrt_generations_total{reason="stop"}'), 1)
        server.await_queue(running=0)
        self.assertEqual(server.metric('qwenrt_generations_total{reason="cancelled"}'), 1)

    def test_texts_pass_a_generation_that_waits_for_a_slot(self):
        server = self.serve("--parallel", 1, model=self.long_model())
        with server.send(TEXT, ENDLESS), server.send(TEXT, ENDLESS):
            server.await_queue(running=1, waiting=1)
            self.assertEqual(server.fetch(EMBED, {"input": "Hello"})[0], 200)
            server.await_queue(running=1, waiting=1)

    def test_reranking_gives_the_model_cards_scores_best_first(self):
        server = self.serve(model=models.reranker_folder(self.folder / "reranker"))
        body = {"model": "any", "query": CASES["query"], "documents": TEXTS}
        results = server.client().post("/rerank", body=body, cast_to=object)["results"]
        order = sorted(range(len(TEXTS)), key=lambda index: -CASES["scores"][index])
        self.assertEqual([set(result) for result in results], [{"index", "relevance_score"}] * len(TEXTS))
        self.assertEqual([result["index"] for result in results], order)
        scores = [result["relevance_score"] for result in results]
        self.assert_close([scores], [sorted(CASES["scores"], reverse=True)], TOLERANCE)

        more = body | {"documents": [{"text": text} for text in TEXTS], "top_n": 2, "return_documents": True}
        expected = [result | {"document": {"text": TEXTS[result["index"]]}} for result in results[:2]]
        for path in ("/rerank", "/reranking", "/v1/reranking", "/v2/rerank"):
            self.assertEqual(server.fetch(path, more)[2]["results"], expected)

        def cached(**fields):
            answer = server.fetch(RERANK, body | {"documents": ["a"]} | fields)[2]
            return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

        self.assertGreater(cached(), 0)
        self.assertEqual((cached(cache_salt="another's"), cached(cache_prompt=False)), (0, 0))
        self.assert_refused(server.fetch(RERANK, body | {"documents": [{"image": "a"}]}), 400, "documents[0].text")
        self.assert_refused(server.fetch(EMBED, {"input": "a"}), 400, "is a reranker")


if __name__ == "__main__":
    unittest.main()

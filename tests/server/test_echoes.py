"""Prompts' text and scores, as OpenAI's own client sees them."""

import math
import unittest

from harness import DATA, HELLO, LLAMA, PASSAGE, read_json, read_npy
from server_case import HELLO_PROMPT, ApiCase


class Echoes(ApiCase):
    def score(self, prompt, **options):
        # The schema forgets that the first token has no log-probability.
        with self.server.client() as lenient:
            return lenient.completions.create(model="any", prompt=prompt, echo=True, **options)

    def test_scores_match_transformers(self):
        self.connect(model=LLAMA)
        ids, rows = read_json(DATA / "tiny-llama.ids.json"), read_npy(DATA / "tiny-llama.logits.npy")
        tokenizer = read_json(LLAMA / "tokenizer.json")
        size = len(tokenizer["model"]["vocab"]) + len(tokenizer["added_tokens"])
        self.complete(ids, max_tokens=1)  # a cached prompt is scored too
        first, short = (one.logprobs for one in self.score([ids, ids[:1]], max_tokens=0, logprobs=1).choices)
        self.assertEqual((first.token_logprobs[0], first.top_logprobs[0], short.token_logprobs), (None, None, [None]))
        self.assertEqual((len(first.tokens), len(rows)), (len(ids), len(ids)))
        for position, row in enumerate(rows[:-1], 1):
            log_total = math.log(sum(map(math.exp, row[:size])))
            self.assertAlmostEqual(first.token_logprobs[position], row[ids[position]] - log_total, delta=0.01)
            self.assertAlmostEqual(*first.top_logprobs[position].values(), max(row[:size]) - log_total, delta=0.01)

    def test_one_entry_follows_the_prompt_even_if_the_model_ends_there(self):
        # lm-evaluation-harness drops that entry, and calls a token greedy if its value is the highest.
        self.connect()
        start = self.complete(HELLO_PROMPT, max_tokens=0).usage.prompt_tokens
        for answer, is_greedy in [(HELLO, True), ("Hello!", True), ("Hello! one", False)]:
            result = self.score(HELLO_PROMPT + answer, max_tokens=1, logprobs=1, temperature=0)
            scores = result.choices[0].logprobs
            self.assertEqual("".join(scores.tokens[start:-1]), answer)
            self.assertEqual(scores.tokens[-1] == "<|im_end|>", answer == HELLO)
            best = [max(top.values()) for top in scores.top_logprobs[start:-1]]
            self.assertEqual(scores.token_logprobs[start:-1] == best, is_greedy)

    def test_choices_repeat_the_scores_of_one_prefill(self):
        self.connect(model=LLAMA)
        prompts, options = [PASSAGE, "Hello"], {"max_tokens": 1, "logprobs": 2}
        choices = self.score(prompts, n=3, **options).choices
        cached = self.server.metric("qwenrt_cached_tokens_total")
        alone = self.score(prompts, **options).choices
        self.assertGreaterEqual(cached, 2 * (len(alone[0].logprobs.tokens) - 2))
        self.assertEqual([one.logprobs for one in choices], [one.logprobs for one in alone for _ in range(3)])
        self.assertEqual([one.choices[0] for one in self.stream_text(prompts, echo=True, n=3, **options)], choices)

    def test_the_text_and_its_offsets(self):
        self.connect()
        whole = self.score(HELLO_PROMPT, max_tokens=99, logprobs=0).choices[0]
        self.assertEqual(whole.text, HELLO_PROMPT + HELLO)
        tokens = whole.logprobs.tokens
        self.assertEqual(whole.logprobs.text_offset, [len("".join(tokens[:count])) for count in range(len(tokens))])
        [chunk] = self.stream_text(HELLO_PROMPT, echo=True, max_tokens=99, logprobs=0)
        self.assertEqual(chunk.choices[0], whole)
        ids = self.server.fetch("/tokenize", {"content": HELLO_PROMPT})[2]["tokens"]
        self.assertEqual(
            "".join(one.choices[0].text for one in self.stream_text(ids, echo=True, max_tokens=99)), whole.text
        )


if __name__ == "__main__":
    unittest.main()

"""qwen-eval. Its figures are recomputed here from logits, and the logits compared with transformers'."""

import json
import math
import random
import statistics
import unittest

from harness import DATA, LLAMA, PASSAGE, QWEN, ToolCase, read_json, read_npy

MIXED = DATA / "tiny-mixed.gguf"


def log_softmax(logits):
    total = math.log(sum(map(math.exp, logits)))
    return [logit - total for logit in logits]


def losses(rows, ids):
    return [-log_softmax(row)[following] for row, following in zip(rows, ids[1:], strict=False)]


def divergence(baseline, model):
    return sum(math.exp(p) * (p - q) for p, q in zip(log_softmax(baseline), log_softmax(model), strict=True))


class Eval(ToolCase):
    def run_eval(self, model, *arguments, **options):
        return self.run_tool("qwen-eval", "-m", model, "-t", 1, *arguments, **options)

    def scores(self, model, *arguments):
        return json.loads(self.run_eval(model, "--json", *arguments))

    def ids_file(self, ids):
        return self.write(json.dumps(ids), "ids.json")

    def logits(self, model, ids):
        self.run_eval(model, "--ids", self.ids_file(ids), "--save-logits", self.folder / "out.npy")
        return read_npy(self.folder / "out.npy")

    def test_logits_and_perplexity_match_transformers(self):
        ids, expected = read_json(DATA / "tiny-llama.ids.json"), read_npy(DATA / "tiny-llama.logits.npy")
        pairs = zip(expected, self.logits(LLAMA, ids), strict=True)
        self.assertLess(statistics.mean(divergence(*pair) for pair in pairs), 0.0003)
        scores = self.scores(LLAMA, "-f", self.write(PASSAGE))
        self.assertEqual(scores["scored_tokens"], len(ids) - 1)
        self.assertAlmostEqual(math.log(scores["perplexity"]), statistics.mean(losses(expected, ids)), delta=0.001)

    def test_each_window_starts_with_bos_and_each_token_is_scored_once(self):
        bos, *ids = read_json(DATA / "tiny-llama.ids.json")
        windows = [[bos, *ids[start : start + 40]] for start in range(0, len(ids), 40)]
        expected = [loss for window in windows for loss in losses(self.logits(LLAMA, window), window)]
        flags = ("-f", self.write(PASSAGE), "-c", 40)
        self.assertAlmostEqual(math.log(self.scores(LLAMA, *flags)["perplexity"]), statistics.mean(expected))
        scores = self.scores(LLAMA, *flags, "--chunks", 2)
        self.assertAlmostEqual(math.log(scores["perplexity"]), statistics.mean(expected[:80]))

    def test_baseline(self):
        ids = random.Random(1).choices(range(320), k=300)
        pairs = list(zip(self.logits(MIXED, ids), self.logits(QWEN, ids), strict=True))[:-1]
        scores = self.scores(QWEN, "--baseline", MIXED, "--ids", self.ids_file(ids))
        self.assertAlmostEqual(scores["kl_divergence"], statistics.mean(divergence(*pair) for pair in pairs))
        self.assertAlmostEqual(scores["max_kl_divergence"], max(divergence(*pair) for pair in pairs))
        self.assertAlmostEqual(
            scores["top1_agreement"], statistics.mean(p.index(max(p)) == q.index(max(q)) for p, q in pairs)
        )
        for name, side in (("baseline_perplexity", 0), ("perplexity", 1)):
            self.assertAlmostEqual(math.log(scores[name]), statistics.mean(losses([pair[side] for pair in pairs], ids)))

    def test_skip_leaves_out_the_start_of_each_window(self):
        # The last window ends inside the skipped part, and the others have more than one slice.
        ids = random.Random(1).choices(range(320), k=441)
        windows = [ids[:201], ids[200:401]]
        logits = {model: [self.logits(model, window) for window in windows] for model in (MIXED, QWEN)}
        loss = [each for pair in zip(logits[QWEN], windows, strict=True) for each in losses(*pair)[40:]]
        rows = [[row for window in logits[model] for row in window[40:-1]] for model in (MIXED, QWEN)]
        for baseline in ((), ("--baseline", MIXED)):
            scores = self.scores(QWEN, "--ids", self.ids_file(ids), "-c", 200, "--skip", 40, *baseline)
            self.assertEqual(scores["scored_tokens"], 320)
            self.assertAlmostEqual(math.log(scores["perplexity"]), statistics.mean(loss))
        self.assertAlmostEqual(scores["kl_divergence"], statistics.mean(map(divergence, *rows)))

    def test_the_baseline_can_stay_on_the_cpu(self):
        flags = ("--baseline", QWEN, "-f", self.write(PASSAGE), "-b", 8, "-ngl", 1)
        self.assertLess(self.scores(QWEN, *flags, "--baseline-on-cpu")["kl_divergence"], 0.001)
        self.assert_says("the CPU was asked for")

    def test_an_8_bit_cache_is_close_to_the_baseline_which_keeps_16_bits(self):
        flags = ("--baseline", QWEN, "-f", self.write(PASSAGE))
        same = self.scores(QWEN, *flags)
        divergences = set()
        for cache in (("-ctk", "q8_0"), ("-ctv", "Q8_0"), ("-ctk", "q8_0", "-ctv", "q8_0")):
            scores = self.scores(QWEN, *flags, *cache)
            self.assertEqual(scores["baseline_perplexity"], same["perplexity"])
            self.assertTrue(0 < scores["kl_divergence"] < 0.001, scores)
            divergences.add(scores["kl_divergence"])
        self.assertEqual(len(divergences), 3)

    def test_quantize_applies_to_the_model_and_not_the_baseline(self):
        flags = ("--baseline", QWEN, "-f", self.write(PASSAGE))
        self.assertRegex(self.run_eval(QWEN, *flags), r"(?s)mean KL divergence +0\.000000\n.*agreement +100\.00%")
        same, converted = self.scores(QWEN, *flags), self.scores(QWEN, *flags, "--quantize", "q4_0")
        self.assertEqual(converted["baseline_perplexity"], same["perplexity"])
        self.assertGreater(converted["kl_divergence"], 0)

    def test_bom_and_crlf_change_nothing(self):
        clean = self.scores(QWEN, "-f", self.write("one\ntwo\n"))
        self.assertEqual(self.scores(QWEN, "-f", self.write("\ufeffone\r\ntwo\r\n")), clean)

    def test_bad_ids_are_named(self):
        for ids, cause in (
            ([1, 344], "344"),
            ([1, -2], "-2"),
            ([1, 2.5], "2.5"),
            ([1, 2**32], "'[1]'"),
            ([], "0 tokens"),
        ):
            self.run_eval(QWEN, "--ids", self.ids_file(ids), status=1)
            self.assert_says("ids.json", cause)

    def test_failures(self):
        text = ("-f", self.write(PASSAGE))
        for model, flags, cause in (
            (self.broken_model(), text, "finite"),
            (QWEN, (*text, "--save-logits", "/dev/full"), "cannot write /dev/full"),
            (QWEN, (*text, "--save-logits", self.folder / "absent/out.npy"), "No such file"),
            (QWEN, (*text, "--save-logits", self.folder / "out.npy", "-c", 64), "-c"),
            (QWEN, (*text, "--skip", 500), "at least 502"),
            (QWEN, ("--ids", self.ids_file([1, 329]), "--baseline", LLAMA), "vocabulary"),
        ):
            self.assertEqual(self.run_eval(model, *flags, status=1), "")
            self.assert_says(cause)
        self.run_eval(QWEN, status=2)
        self.run_eval(QWEN, *text, "--ids", "ids.json", status=2)
        for flags in (
            ("--baseline-on-cpu",),
            ("--skip", 8, "-c", 8),
            ("--skip", 8, "--save-logits", self.folder / "out.npy"),
        ):
            self.run_eval(QWEN, *text, *flags, status=2)
            self.assert_says(flags[0])


if __name__ == "__main__":
    unittest.main()

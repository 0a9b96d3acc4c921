"""qwen-bench: what it runs and how it reports, but never how fast."""

import csv
import json
import shutil
import statistics
import unittest

from harness import LLAMA, QWEN, QWEN_GGUF, ToolCase


class Bench(ToolCase):
    def bench(self, flags, model=QWEN, **options):
        return self.run_tool("qwen-bench", "-m", model, "-t", 1, "-r", 1, *flags.split(), **options)

    def rows(self, flags, *names, **options):
        return [tuple(row[name] for name in names) for row in json.loads(self.bench(flags + " -o json", **options))]

    def test_lists_and_ranges(self):
        rows = self.rows("-p 1,2-8*2 -p 9-13+4 -n 0,3 -pg 5,2 -d 0,70", "n_prompt", "n_gen", "n_depth")
        tests = [(1, 0), (2, 0), (4, 0), (8, 0), (9, 0), (13, 0), (0, 3), (5, 2)]
        self.assertEqual(rows, [(*test, depth) for depth in (0, 70) for test in tests])

    def test_every_combination_of_settings(self):
        rows = self.rows(
            "-p 0 -n 1 -t 2 -b 8,16 -ngl 0", "model_filename", "n_batch", "n_threads", model=f"{QWEN},{LLAMA}"
        )
        self.assertEqual(rows, [(str(model), b, t) for model in (QWEN, LLAMA) for b in (8, 16) for t in (1, 2)])

    def test_the_cache_gives_exactly_the_depth(self):
        # The tool fails otherwise. 400 runs outnumber the vocabulary, so prompts must repeat their first token.
        self.assertEqual(len(self.rows("-p 1,3 -n 0 -d 0,5 -r 400", "n_depth")), 4)
        for depth in (1, 63, 64, 65, 128):
            self.assertEqual(len(self.rows(f"-p 1,62,64 -n 2 -pg 2,2 -d {depth} -r 3 --no-warmup", "n_depth")), 5)

    def test_figures_follow_from_the_samples(self):
        for row in json.loads(self.bench("-p 20 -n 4 -pg 3,2 -r 3 -o json")):
            rates = [1e9 * (row["n_prompt"] + row["n_gen"]) / sample for sample in row["samples_ns"]]
            self.assertEqual(len(rates), 3)
            for found, expected in (
                *zip(row["samples_ts"], rates, strict=True),
                (row["avg_ts"], statistics.mean(rates)),
                (row["stddev_ts"], statistics.stdev(rates)),
                (row["avg_ms"], statistics.mean(row["samples_ns"]) / 1e6),
            ):
                self.assertAlmostEqual(found, expected, places=5)

    def test_cache_types(self):
        names = ("type_k", "type_v", "gb_per_s", "avg_ms", "model_size")
        for flags, types, head_bytes in (("-ctk q8_0", ("q8_0", "f16"), 68 + 128), ("", ("f16", "f16"), 2 * 128)):
            ((*found, gb_per_s, ms, size),) = self.rows(f"-p 0 -n 1 -d 99 {flags}", *names)
            self.assertEqual(tuple(found), types)
            self.assertAlmostEqual(gb_per_s * ms * 1e6, size + 100 * 3 * 2 * head_bytes, delta=1)
        self.assertRegex(self.bench("-p 1 -n 0 -ctv q8_0"), r"(?s)type_k \| type_v .* f16 \| +q8_0 ")

    def test_the_work_of_one_decode_step(self):
        ((gb_per_s, gops, ms, size),) = self.rows("-p 0 -n 1 -d 99", "gb_per_s", "gops", "avg_ms", "model_size")
        weights = 3 * 64 * (256 + 128 + 128 + 256 + 3 * 96) + 344 * 64
        self.assertAlmostEqual(gops * ms * 1e6, 2 * (weights + 3 * 100 * 2 * 256), delta=1)
        self.assertAlmostEqual(gb_per_s * ms * 1e6, size + 3 * 100 * 2 * 128 * 2, delta=1)

    def test_a_step_reads_only_the_experts_that_its_rows_choose(self):
        model, expert = str(QWEN_GGUF.with_name("tiny-qwen3moe.gguf")), 3 * 32 * 64 * 2
        # Of 5 experts, one row chooses 3, and two choose 4.2 on average.
        for sequences, unread in ((1, 2), (2, 0.8)):
            (row,) = json.loads(self.bench(f"-p 0 -n 1 -np {sequences} --cpu-moe --profile -o json", model=model))
            weights, cache = row["model_size"] - 2 * unread * expert, sequences * 2 * 2 * 32 * 2
            self.assertAlmostEqual(row["gb_per_s"] * row["avg_ms"] * 1e6, weights + cache, delta=1)
            self.assertGreater(row["experts_ms"], 0)

    def test_a_hybrids_step_reads_its_states_and_less_cache(self):
        (row,) = json.loads(self.bench("-p 0 -n 1 -d 99 -o json", model=str(QWEN_GGUF.with_name("tiny-qwen35.gguf"))))
        attention, delta_net, states = 256 + 64 + 64 + 128, 320 + 192 + 6 + 6 + 192, 2 * 6 * 32 * 32
        weights = 64 * (2 * attention + 2 * delta_net + 4 * 3 * 32 + 344)
        cache = 2 * 100 * 2 * 64 * 2
        self.assertAlmostEqual(row["gops"] * row["avg_ns"], 2 * (weights + 2 * 100 * 2 * 128) + 7 * states, delta=1)
        self.assertAlmostEqual(row["gb_per_s"] * row["avg_ns"], row["model_size"] + cache + 4 * states, delta=1)

    def test_the_share_follows_from_the_ceilings(self):
        (row,) = json.loads(self.bench("-p 64 -n 0 -o json"))
        attention = 4 * 64 * 3 * 256 * 32.5  # it has a ceiling of its own
        products = row["gops"] - attention / row["avg_ns"]
        least = max(row["gb_per_s"] / row["ceiling_gb_per_s"], products / row["ceiling_gops"])
        self.assertGreaterEqual(row["ceiling_share"], least * 0.999)

    def test_a_prompt_finishes_the_last_layer_for_one_row(self):
        ((gops, ms),) = self.rows("-p 64 -n 0", "gops", "avg_ms")
        qkv, later = 64 * (256 + 128 + 128), 64 * (256 + 3 * 96)
        weights = 64 * (3 * qkv + 2 * later) + later + 344 * 64
        self.assertAlmostEqual(gops * ms * 1e6, 2 * weights + 4 * 64 * 3 * 256 * 32.5, delta=1)

    def test_the_profile_adds_up_to_a_run(self):
        busy = ("embedding", "qkv", "attention", "output", "gate_up", "down", "head", "sampling")
        for row in json.loads(self.bench("-p 20 -n 4 -d 70 -r 2 --profile -o json")):
            times = [row[f"{name}_ms"] for name in busy]
            self.assertGreater(min(times), 0)
            self.assertAlmostEqual(sum(times), row["avg_ms"], places=5)
            self.assertEqual(row["gpu_ms"], 0)
        self.assertRegex(self.bench("-p 4 -n 0 --profile"), r"of ceiling \| embedding \|")
        self.assertNotIn("embedding", self.bench("-p 4 -n 0"))

    def test_formats(self):
        flags = "-p 4 -n 2 -d 3 -o "
        header, _, prefill, decode = self.bench(flags + "md").splitlines()
        self.assertRegex(header, r"test \| +t/s \| +ms \| +GB/s \| +GOPS \|")
        self.assertIn("pp4 @ d3", prefill)
        self.assertIn("tg2 @ d3", decode)
        self.assertEqual([json.loads(line)["n_gen"] for line in self.bench(flags + "jsonl").splitlines()], [0, 2])
        model = str(shutil.copy(QWEN_GGUF, self.folder / '"模型".gguf'))
        table = csv.DictReader(self.bench(flags + "csv", model=model).splitlines())
        self.assertEqual([(row["model_filename"], row["n_prompt"]) for row in table], [(model, "4"), (model, "0")])

    def test_parallel_sequences_report_their_total(self):
        rows = json.loads(self.bench("-p 5 -n 3 -pg 2,2 -np 1,3,64 -o json"))
        tests = [(row["n_prompt"], row["n_gen"], row["n_parallel"]) for row in rows]
        self.assertEqual(tests, [(*test, count) for test in ((5, 0), (0, 3), (2, 2)) for count in (1, 3, 64)])
        for row, (prompt, generated, count) in zip(rows, tests, strict=True):
            self.assertAlmostEqual(row["avg_ts"] * row["avg_ms"] / 1e3, count * (prompt + generated))

    def test_parallel_sequences_keep_their_depth_and_decode_together(self):
        # The tool fails otherwise.
        for depth in (0, 1, 62, 63, 64, 65, 128):
            for test in ("-p 0 -n 2", "-p 1,63 -n 0 -pg 3,66"):
                self.bench(f"{test} -d {depth} -np 2,17 -b 17 -r 2")

    def test_parallel_sequences_share_the_weights_and_nothing_else(self):
        for flags, steps in (("-p 0 -n 2 -d 99", 2), ("-p 8 -n 0", 1), ("-p 8 -n 0 -b 16", 3), ("-p 8 -n 0 -b 8", 5)):
            rows = self.rows(f"{flags} -np 1,5", "gb_per_s", "gops", "avg_ms", "model_size")
            (one_bytes, one_work), (five_bytes, five_work) = [(gb * ms * 1e6, op * ms * 1e6) for gb, op, ms, _ in rows]
            size = rows[0][-1]
            cache = one_bytes - size * (2 if "-n 2" in flags else 1)
            self.assertAlmostEqual(five_bytes, steps * size + 5 * cache, delta=1)
            self.assertAlmostEqual(five_work, 5 * one_work, delta=1)

    def test_only_the_flag_adds_the_parallel_column(self):
        for form, column in (("md", r" np \| +test "), *((form, "n_parallel") for form in ("json", "jsonl", "csv"))):
            self.assertRegex(self.bench(f"-p 0 -n 1 -np 1,2 --profile -o {form}"), column)
            self.assertNotRegex(self.bench(f"-p 0 -n 1 -o {form}"), column)

    def test_non_finite_logits_are_a_failure(self):
        model = self.broken_model()
        for flags in ("-p 4 -n 0", "-p 0 -n 4", "-p 0 -n 4 -np 2"):
            self.assertEqual(self.bench(flags, model=model, status=1), "")
            self.assert_says("finite")

    def test_a_wrong_path_fails_before_any_timing(self):
        self.assertEqual(self.bench("-p 4 -n 0", model=f"{QWEN},{self.folder}/absent.gguf", status=1), "")
        self.assert_says("absent.gguf")

    def test_wrong_usage(self):
        for flags in (
            "-p 0 -n 0",
            "-p 1,",
            "-p -4",
            "-p 8-1",
            "-p 0-8*2",
            "-p 1-99999999",
            "-pg 4",
            "-r 0",
            "-o sql",
            "-c 64",
            "-np 0",
            "-np 257",
            "-np 16 -b 8",
            "-np 64 -p 200000000",
            "-c 64 -p 0 -n 63 -np 2",
        ):
            with self.subTest(flags):
                self.bench(flags, status=2)
                self.assert_says(flags.split()[0])


if __name__ == "__main__":
    unittest.main()

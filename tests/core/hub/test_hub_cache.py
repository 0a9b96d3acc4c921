"""Which files a name brings, where they go, and when the cache is enough."""

import fcntl
import json
import os
import unittest

from hub_case import FOLDER, GGUF, INDEX, WEIGHTS, HubCase, contents, index_of, named
from mock_hub import REPOSITORY


def sharded_folder(*shards):
    return {name: data for name, data in FOLDER.items() if name != "model.safetensors"} | {INDEX: index_of(shards)}


class Selection(HubCase):
    def test_a_folder_brings_only_what_a_model_needs(self):
        extras = named("README.md", "pytorch_model.bin", "onnx/config.json", "vocab.json", "merges.txt", GGUF)
        self.hub.files = extras | FOLDER
        self.assertEqual(contents(self.download()), FOLDER)

    def test_shards_are_those_that_the_index_names(self):
        shards = ["model-0001-of-0002.safetensors", "model-0002-of-0002.safetensors"]
        wanted = sharded_folder(*shards) | named(*shards, "vocab.json", "merges.txt", "chat_template.jinja")
        del wanted["tokenizer.json"]
        self.hub.files = wanted | named("consolidated.safetensors")
        self.assertEqual(contents(self.download()), wanted)

    def test_quant_names(self):
        cases = {
            "": "Qwen2.5-Q4_K_M.gguf",
            ":q4_k_m": "Qwen2.5-Q4_K_M.gguf",
            ":Q4_K": "qwen2.5-q4_k.gguf",
            ":Q4_0": "qwen2_5_q4_0.gguf",
            ":f16": "the.model.F16.gguf",
            ":BF16": "m-bf16.gguf",
            ":IQ4_XS": "模型 #1-IQ4_XS-imat.GGUF",
            ":UD-Q4_K_XL": "m-UD-Q4_K_XL.gguf",
            ":other.gguf": "other.gguf",
        }
        self.hub.files = named("config.json", "mmproj-f16.gguf", "mtp-IQ4_XS.gguf", "m-Q4_0_4_4.gguf", *cases.values())
        for quant, file in cases.items():
            with self.subTest(quant):
                self.assertEqual(self.download(REPOSITORY + quant).read_text(), file)
                self.assertNotIn("taking", self.messages)

    def test_a_gguf_in_a_subfolder_comes_with_its_shards(self):
        shards = named(*(f"Q8_0/model-0000{i}-of-00003.gguf" for i in (1, 2, 3)))
        self.hub.files |= shards
        path = self.download("org/model:q8_0")
        self.assertEqual(path.name, "model-00001-of-00003.gguf")
        self.assertEqual(contents(path.parent.parent), shards)

    def test_a_model_both_whole_and_split_comes_once(self):
        self.hub.files |= named("model-q4_k_m-00001-of-00002.gguf", "model-q4_k_m-00002-of-00002.gguf")
        self.assertEqual(contents(self.download().parent), {GGUF: WEIGHTS})

    def test_two_models_of_one_quant_are_both_named(self):
        self.hub.files |= named("another-model-q4_k_m.gguf")
        self.assertEqual(self.download().name, GGUF)
        self.assertIn("write org/model:another-model-q4_k_m", self.messages)
        self.assertEqual(self.download("org/model:another-model-q4_k_m").name, "another-model-q4_k_m.gguf")

    def test_the_only_gguf_needs_no_quant(self):
        self.hub.files = named("model-q8_0.gguf", "imatrix.gguf")
        self.assertEqual(self.download(), self.download(HF_HUB_OFFLINE="1"))

    def test_without_the_default_the_nearest_type_is_taken(self):
        cases = {"Q8_0": ["F16"], "Q5_K_M": ["Q2_K", "Q8_0"], "Q4_0": ["Q6_K"], "BF16": ["IQ2_XXS", "F32"]}
        cases |= {"MXFP4_MOE": ["Q8_0"], "IQ3_XXS": ["IQ2_M", "Q2_K"], "IQ2_XXS": ["IQ1_S", "TQ1_0"]}
        for nearest, others in cases.items():
            self.hub.files = named(*(f"m-{quant}.gguf" for quant in [nearest, *others]))
            path = self.download(HF_HOME=f"~/{nearest}")
            self.assertEqual(path.name, f"m-{nearest}.gguf")
            self.assertIn(f"no Q4_K_M file; taking the nearest, {nearest}", self.messages)
            self.assertEqual(self.download(HF_HOME=f"~/{nearest}", HF_HUB_OFFLINE="1"), path)
        self.assert_fails("not_found", "no Q4_K_M", "org/model:Q4_K_M")

    def test_what_is_not_there_is_explained(self):
        self.hub.files = named("m-q8_0.gguf", "m-fp16.gguf", "m-q5_0-00001-of-00002.gguf")
        self.assert_fails("not_found", "one of: FP16, Q5_0, Q8_0", "org/model:Q3_K")
        self.assert_fails("not_found", "m-q5_0-00002-of-00002.gguf", "org/model:Q5_0")
        self.assert_fails("not_found", "HF_TOKEN", "org/absent")
        self.hub.files = FOLDER
        self.assert_fails("not_found", "--quantize", "org/model:Q8_0")
        self.hub.files = named("config.json", "pytorch_model.bin")
        self.assert_fails("not_found", "model.safetensors")
        self.assertEqual(self.hub.transfers(), [])

    def test_malformed_names_reach_no_server(self):
        for name in ["", "model", "a/b/c", "../b", "a/..", "/b", "a/b:", "a/b?c", "a--b/c", "https://host/a/b"]:
            with self.subTest(name):
                self.assert_fails("invalid_argument", "ORG/NAME", name)
        self.assertEqual(self.hub.requests, [])


class Cache(HubCase):
    def test_the_layout_is_the_standard_one(self):
        path = self.download()
        self.assertEqual(path, self.folder / "snapshots" / self.hub.commit / GGUF)
        self.assertEqual(os.readlink(path), f"../../blobs/{self.blob.name}")
        self.assertEqual(contents(self.folder / "blobs"), {self.blob.name: WEIGHTS})
        self.assertEqual(contents(self.folder / "refs"), {"main": self.hub.commit.encode()})

    def test_variables_choose_the_folder_in_the_standard_order(self):
        variables = {}
        order = {"XDG_CACHE_HOME": "huggingface/hub", "HF_HOME": "hub", "HUGGINGFACE_HUB_CACHE": "", "HF_HUB_CACHE": ""}
        for name, below in order.items():
            variables[name] = f"~/{name}"
            self.assertEqual(self.download(**variables).parents[3], self.home / name / below)

    def test_a_cached_model_needs_no_network(self):
        self.hub.files |= named("config.json", "model.safetensors", "tokenizer.json")
        paths = [self.download(), self.download("org/model:Q4_K_M")]
        self.hub.requests.clear()
        self.assertEqual([self.download(), self.download("org/model:q4_k_m")], paths)
        self.assertEqual(self.hub.requests, [])

    def test_a_model_stays_cached_when_main_moves_on(self):
        first = self.download()
        self.hub.commit = "2" * 40
        self.hub.files |= named("model-q8_0.gguf")
        self.assertEqual(self.download("org/model:Q8_0").parent.name, self.hub.commit)
        self.assertEqual(self.download(HF_HUB_OFFLINE="1"), first)

    def test_offline_makes_no_request(self):
        self.assert_fails("network", "HF_HUB_OFFLINE", HF_HUB_OFFLINE="True")
        self.assertEqual(self.hub.requests, [])
        self.download(HF_HUB_OFFLINE="0")

    def test_pythons_cache_serves_as_it_is(self):
        snapshot = self.cache_as_python_does(FOLDER | {GGUF: b"gguf"})
        self.assertEqual(self.download(), snapshot)
        self.assertEqual(self.download("org/model:Q4_K_M"), snapshot / GGUF)
        self.assertEqual(self.hub.requests, [])

    def test_pythons_records_of_absent_files_are_believed(self):
        files = {name: data for name, data in FOLDER.items() if name != "generation_config.json"}
        self.cache_as_python_does(files)
        records = {
            f".no_exist/{self.hub.commit}/generation_config.json": "",
            f"trees/{self.hub.commit}.json": json.dumps({"format_version": 1, "files": dict.fromkeys(files, {})}),
        }
        for name, text in records.items():
            (self.folder / name).parent.mkdir(parents=True)
            (self.folder / name).write_text(text)
            self.download()
            (self.folder / name).unlink()
        self.assertEqual(self.hub.requests, [])

    def test_an_incomplete_snapshot_is_completed(self):
        self.hub.files = sharded_folder("a.safetensors", "b.safetensors") | named("a.safetensors", "b.safetensors")
        self.hub.files |= {"tokenizer_config.json": b"{}", "chat_template.jinja": b"template"}
        for missing in self.hub.files:
            with self.subTest(missing):
                self.folder = self.home / missing / self.folder.name
                self.cache_as_python_does({name: data for name, data in self.hub.files.items() if name != missing})
                self.assertEqual(contents(self.download(HF_HUB_CACHE=str(self.folder.parent))), self.hub.files)
        self.assertEqual(len(self.hub.transfers()), 2)

    def test_offline_a_snapshot_that_may_be_complete_serves_with_a_warning(self):
        files = {name: data for name, data in FOLDER.items() if name != "generation_config.json"}
        snapshot = self.cache_as_python_does(files)
        self.assertEqual(self.download(HF_HUB_OFFLINE="1"), snapshot)
        self.assertIn("generation_config.json", self.messages)

    def test_another_quant_is_no_stand_in_for_the_default(self):
        self.cache_as_python_does(named("model-q8_0.gguf"))
        self.assertEqual(self.download().name, GGUF)

    def test_a_deleted_blob_comes_back(self):
        self.download()
        self.blob.unlink()
        self.assertEqual(self.download().read_bytes(), WEIGHTS)

    def test_pythons_lock_is_respected(self):
        path = self.cache / ".locks" / self.folder.name / f"{self.blob.name}.lock"
        path.parent.mkdir(parents=True)
        with path.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.assert_fails("cancelled", "waiting", REPOSITORY, "1")
            process = self.start()
            self.assertIn("waiting", process.stderr.readline())
            self.cache_as_python_does({GGUF: WEIGHTS})
        self.finish(process)
        self.assertEqual(self.hub.transfers(), [])

    def test_processes_side_by_side_download_once(self):
        paths = {self.finish(process) for process in [self.start() for _ in range(4)]}
        self.assertEqual(len(paths), 1)
        self.assertEqual(self.blob.read_bytes(), WEIGHTS)
        self.assertEqual(len(self.hub.transfers()), 1)

    def test_a_cache_that_cannot_be_written_is_named(self):
        (self.home / "file").touch()
        self.assert_fails("io", "HF_HOME", HF_HOME=str(self.home / "file"))

    def test_names_from_the_server_stay_inside_the_cache(self):
        for name in ["../../../out-q4_k_m.gguf", f"{self.home}/out-q4_k_m.gguf", "a/../../out-q4_k_m.gguf"]:
            self.hub.files = named(name)
            self.assert_fails("not_found", "neither")
            self.hub.files |= sharded_folder(name)
            self.assert_fails("bad_file", "outside")
        self.hub.files = {GGUF: WEIGHTS}
        for header in ["X-Repo-Commit", "X-Linked-Etag"]:
            change = {header: "../../../out".ljust(40, "0"), "ETag": "none"}
            self.hub.tamper = lambda request, reply, change=change: reply.headers.update(change)
            self.assert_fails("network", "commit, checksum and size")
        self.assertEqual(list(self.home.rglob("out*")), [])


if __name__ == "__main__":
    unittest.main()

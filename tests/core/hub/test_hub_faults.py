"""A hub that sends too much, and memory that runs out during a download."""

import json
import subprocess
import unittest

from hub_case import GGUF, INDEX, PROGRAM, HubCase, index_of, is_listing, named


class Limits(HubCase):
    def test_too_many_shards_are_refused_before_any_is_asked_for(self):
        self.hub.files = named("model-00001-of-01025.gguf")
        self.assert_fails("bad_file", "1024 shards")
        self.hub.files = named("config.json") | {INDEX: index_of(f"{n}.safetensors" for n in range(1025))}
        self.assert_fails("bad_file", "1024 shards")
        self.assertFalse([request for request in self.hub.requests if request.path.endswith((".gguf", "tensors"))])

    def test_models_that_are_not_chosen_may_claim_any_number_of_shards(self):
        names = [GGUF, *(f"{n}-00001-of-99999.gguf" for n in range(2000))]
        self.tamper(is_listing, body=json.dumps([{"type": "file", "path": name} for name in names]).encode())
        self.assertEqual(self.download().name, GGUF)

    def test_json_is_bounded(self):
        self.hub.files = named("config.json") | {INDEX: b"[" * 65}
        self.assert_fails("bad_file", "64 levels")
        self.tamper(is_listing, body=b"[" * 65 + b"]" * 65)
        self.assert_fails("network", "other than a list of files")

    def test_too_many_files(self):
        self.tamper(is_listing, body=json.dumps([{"type": "file", "path": str(n)} for n in range(131_073)]).encode())
        self.assert_fails("network", "131072 files")


class AllocationFailure(HubCase):
    def run_case(self, name):
        environment = {"HF_HOME": self.home, "HF_HUB_CACHE": self.cache, "HF_ENDPOINT": self.hub.url}
        environment["HF_TOKEN"] = "hf_a_token_that_is_too_long_for_a_short_string"
        run = subprocess.run(
            [PROGRAM.with_name("hub_allocation_failure"), name], env=environment, capture_output=True, text=True
        )
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        self.assertIn("All tests passed", run.stdout)

    def test_download(self):
        self.hub.redirects = False
        self.hub.files = named("config.json", "a.safetensors") | {INDEX: index_of(["a.safetensors"])}
        self.run_case("download")

    def test_preview(self):
        def claim_a_large_file(_, reply):
            if "X-Linked-Size" in reply.headers:
                reply.headers["X-Linked-Size"] = 1 << 30

        self.hub.tamper = claim_a_large_file
        self.hub.files = named("config.json") | {"model.safetensors": bytes(1 << 20)}
        self.run_case("preview")


if __name__ == "__main__":
    unittest.main()

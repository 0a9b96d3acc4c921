"""A seed that is refused would leave the fuzzer outside the code that it is meant to reach."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import seeds

REPLAY = Path(os.environ["QWENRT_BUILD"]) / "tests/bin/fuzz-replay"


class Seeds(unittest.TestCase):
    def test_each_target_accepts_its_seeds_and_refuses_a_cut_one(self):
        with tempfile.TemporaryDirectory() as name:
            seeds.write_all(Path(name))
            for target in seeds.all_seeds():
                with self.subTest(target):
                    files = sorted(Path(name, target).iterdir())
                    environment = os.environ | {"QWENRT_FUZZ_TARGET": target}
                    whole = subprocess.run([REPLAY, *files], env=environment, capture_output=True, text=True)
                    if "built without xgrammar" in whole.stdout + whole.stderr:
                        self.skipTest("there is no xgrammar")
                    self.assertEqual((whole.returncode, whole.stdout), (0, ""), whole.stderr)
                    files[0].write_bytes(files[0].read_bytes()[:7])
                    cut = subprocess.run([REPLAY, files[0]], env=environment, capture_output=True)
                    self.assertEqual(cut.returncode, 1)


if __name__ == "__main__":
    unittest.main()

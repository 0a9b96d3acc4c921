"""benchmarks/compare.py, with scripts in place of the peers."""

import json
import subprocess
import sys
import unittest

from harness import BIN, DATA, QWEN_GGUF, TIMEOUT, ToolCase

SCRIPT = DATA.parents[1] / "benchmarks/compare.py"


class Compare(ToolCase):
    def engine(self, name, rates, usage="--n-depth"):
        """A program that records its flags, and reports the next of `rates`."""
        self.write("\n".join(map(str, rates)) + "\n", f"{name}.rates")
        lines = [
            "#!/bin/sh",
            f'[ "$1" = --help ] && echo {usage} && exit',
            f'echo {name} "$*" >> calls',
            f'echo "a log line [{{\\"avg_ts\\": $(sed -n "$(grep -c "^{name} " calls)p" {name}.rates)}}]"',
        ]
        path = self.write("\n".join(lines) + "\n", name)
        path.chmod(0o700)
        return path

    def compare(self, ours, *arguments, status=0):
        command = [sys.executable, SCRIPT, "-m", QWEN_GGUF, "-t", "1", "--ours", ours, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT
        )
        self.messages = done.stderr
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def test_runs_alternate_and_ratios_are_paired(self):
        ours, peer = self.engine("ours", [10, 40, 30]), self.engine("up", [5, 10, 60])
        table = self.compare(ours, "--peer", f"up={peer}", "--flags", "up=-fa 1", "--rounds", "3", "pp8")
        cells = [cell.strip() for cell in table.splitlines()[2].split("|")[1:-1]]
        self.assertEqual(cells, ["pp8", "30.00", "10.00", "2.00 (0.50-4.00)"])
        self.assertEqual([call.split()[0] for call in self.calls()], ["ours", "up", "up", "ours", "ours", "up"])
        self.assertEqual([call.endswith("-p 8 -n 0 -fa 1") for call in self.calls()[:2]], [False, True])

    def test_the_real_tool_beside_a_peer_without_depth(self):
        peer = self.engine("ik", [4], usage="-gp")
        output = self.compare(BIN / "qwen-bench", "--peer", f"ik={peer}", "--rounds", "1", "--json", "tg2@d9", "pp2@d9")
        decode, prefill = json.loads(output)
        self.assertEqual(decode["ratios"], {"ik": [decode["rates"]["qwenrt"][0] / 4]})
        self.assertEqual(prefill["ratios"], {})
        self.assertTrue(self.calls()[0].endswith("-p 0 -n 0 -gp 9,2"))

    def test_failures_name_the_engine(self):
        ours = self.engine("ours", [1, 1])
        for peer in (self.folder / "absent", self.engine("mute", ["nan"])):
            self.compare(ours, "--peer", f"peer={peer}", "tg1", status=1)
            self.assert_says(peer)


if __name__ == "__main__":
    unittest.main()

"""The bar that qwen-cli shows on a terminal while it reads a long prompt."""

import re
import signal
import unittest

from harness import HELLO, QWEN, ToolCase
from terminal import Terminal

ERASE = "\r\x1b[K"
BAR = re.compile(r"\r\x1b\[K\x1b\[\?7l\[#* *] +(\d+)%  (\d+) of (\d+) tokens  prefill\x1b\[\?7h")
FLAGS = ("-m", QWEN, "-t", 1, "--temp", 0, "--rope-scale", 64)
# A token for each letter. Attention over this many is tens of billions of operations, for one thread.
LONG = "z" * 8000


class PrefillBar(ToolCase):
    def after_the_bar(self, shown):
        """Checks the frames, and gives what follows their erasure."""
        frames = list(BAR.finditer(shown))
        self.assertTrue(frames, shown)
        counts = [tuple(map(int, frame.groups())) for frame in frames]
        self.assertEqual(counts, sorted(set(counts)))
        for percent, done, total in counts:
            self.assertLess(done, total)
            self.assertEqual(percent, done * 100 // total)
        self.assertEqual(shown[frames[0].start() : frames[-1].end()], "".join(frame[0] for frame in frames))
        rest = shown[frames[-1].end() :]
        self.assertTrue(rest.startswith(ERASE), rest)
        return rest.removeprefix(ERASE)

    def test_it_is_gone_before_the_answer_and_never_in_a_pipe(self):
        arguments = (*FLAGS, "-c", 8192, "-n", 2, "--ignore-eos", "--raw", "-p", LONG)
        answer = self.run_tool("qwen-cli", *arguments)
        self.assertNotRegex(self.messages, "[\r\x1b%]")
        rest = self.after_the_bar(Terminal(self, "qwen-cli", *arguments).finish())
        self.assertTrue(rest.replace("\r\n", "\n").startswith(answer), rest)

    def test_a_chat_shows_it_and_ctrl_c_erases_it(self):
        terminal = Terminal(self, "qwen-cli", *FLAGS, "-c", 131072, "--system", LONG * 15)
        terminal.wait_for_prompt()
        terminal.type("Hello\r")
        shown = terminal.read_until("prefill\x1b[?7h")
        terminal.process.send_signal(signal.SIGINT)
        self.assertIn("[stopped]", self.after_the_bar(shown + terminal.wait_for_prompt()))

    def test_a_short_prompt_shows_none(self):
        shown = Terminal(self, "qwen-cli", "-m", QWEN, "-t", 1, "--temp", 0, "-p", "Hello").finish()
        self.assertIn(HELLO, shown)
        self.assertNotIn("tokens  prefill", shown)


if __name__ == "__main__":
    unittest.main()

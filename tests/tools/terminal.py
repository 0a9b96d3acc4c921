"""A pseudo-terminal with a tool in its foreground."""

import fcntl
import os
import select
import struct
import termios

from harness import TIMEOUT


class Terminal:
    def __init__(self, case, tool, *arguments, **streams):
        self.case = case
        self.unread = b""
        self.master, slave = os.openpty()
        case.addCleanup(os.close, self.master)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.process = case.start(
            tool,
            *arguments,
            **({"stdin": slave, "stdout": slave, "stderr": slave} | streams),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(slave, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read_until(self, text):
        """All that appears up to and including `text`."""
        while text.encode() not in self.unread:
            more = self.read_some()
            self.case.assertTrue(more, f"{text!r} never came after {self.unread[-2000:]!r}")
            self.unread += more
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode()

    def wait_for_prompt(self):
        return self.read_until("\x1b[?2004h> ")

    def is_in_line_mode(self):
        return bool(termios.tcgetattr(self.master)[3] & termios.ICANON)

    def finish(self, status=0):
        while more := self.read_some():
            self.unread += more
        self.case.assertEqual(self.process.wait(TIMEOUT), status, self.unread[-2000:])
        return self.unread.decode()

    def read_some(self):
        try:
            return os.read(self.master, 65536) if select.select([self.master], [], [], TIMEOUT)[0] else b""
        except OSError:  # the tool has ended
            return b""

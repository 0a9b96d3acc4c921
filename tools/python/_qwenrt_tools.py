"""The commands that pip puts on the PATH. Each becomes the program of its name, which lies beside its libraries.

This is outside the package, whose imports would delay every start.
"""

import os
import sys


def run() -> None:
    program = os.path.join(os.path.dirname(__file__), "qwenrt/bin", os.path.basename(sys.argv[0]))
    os.execv(program, [program, *sys.argv[1:]])

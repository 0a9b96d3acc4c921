"""The commands that pip puts on the PATH. Each becomes the program of its name, which lies beside its libraries.

This is outside the package, whose imports would delay every start.
"""

import os
import sys


def run() -> None:
    name = os.path.basename(os.path.realpath(sys.argv[0]))  # a link may have any name
    program = os.path.join(os.path.dirname(__file__), "qwenrt/bin", name)
    os.execv(program, [program, *sys.argv[1:]])

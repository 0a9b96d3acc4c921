"""pip's build backend: scikit-build-core, after tools/build-xgrammar, since CMake itself fetches nothing."""

import os
import subprocess
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403  (the hooks that need no change)


def provide_xgrammar() -> None:
    """As for tools/dev, the variable names the folder, or leaves out structured output if set to nothing."""
    if folder := os.environ.get("QWENRT_XGRAMMAR", "build/xgrammar"):
        os.environ["QWENRT_XGRAMMAR"] = str(Path(folder).resolve())
        # With this variable pip hides all installed packages, and so itself, from which the script learns the index.
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run(["bash", "tools/build-xgrammar", folder], env=variables, check=True)


def build_wheel(*arguments: Any, **keywords: Any) -> str:
    provide_xgrammar()
    return str(build.build_wheel(*arguments, **keywords))


def build_editable(*arguments: Any, **keywords: Any) -> str:
    provide_xgrammar()
    return str(build.build_editable(*arguments, **keywords))

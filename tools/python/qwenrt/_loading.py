"""Finding, downloading and loading a model."""

import os
import re
from pathlib import Path
from typing import Any, Unpack

from . import _native
from ._llm import LLM
from ._options import LoadOptions, StrPath, check_names, named
from ._progress import ProgressCallback, reporting_bytes
from ._waiting import logger, run_stoppable

REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+(:.+|(?<!\.gguf)(?<!\.safetensors))", re.ASCII)


def load(model: StrPath, *, progress: bool | ProgressCallback = True, **options: Unpack[LoadOptions]) -> LLM:
    """Loads a model: a GGUF file or a Hugging Face folder, a repository "ORG/NAME[:QUANT]", or "ollama:NAME[:TAG]".

    A repository is downloaded into Hugging Face's cache, unless it is there. `progress` shows a bar in a terminal or a
    notebook; a function in its place gets a file's name, the bytes done and their total.
    `LoadOptions` lists the options.
    """
    check_names(options, LoadOptions)
    settings: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    settings.setdefault("cache_tokens", "auto")
    engine_options = named({"prefill_chunk": settings.pop("prefill_chunk", None)})
    _native.check_model_options(named(settings))  # before a long download
    path = locate(model, progress)
    if "draft_model" in settings:
        settings["draft_model"] = locate(settings["draft_model"], progress)
    with reporting_bytes(progress, "Loading") as report:
        llm = LLM(run_stoppable(lambda monitor: _native.load(path, named(settings), engine_options, monitor), report))
    logger.info("%s", llm.info.summary)
    return llm


def download(repository: str, *, progress: bool | ProgressCallback = True) -> Path:
    """The path of "ORG/NAME[:QUANT]" in Hugging Face's cache, after any download. An interrupted one is resumed."""
    with reporting_bytes(progress, "Downloading {}") as report:
        return run_stoppable(lambda monitor: _native.download(repository, monitor), report)


def locate(model: StrPath, progress: bool | ProgressCallback) -> Path:
    """What exists here comes first, and a mistyped file's name is not sent to the hub."""
    if isinstance(model, str) and REPOSITORY.fullmatch(model) and not os.path.exists(model):
        return download(model, progress=progress)
    return Path(model).expanduser()

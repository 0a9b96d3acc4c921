"""Runs Qwen models on the CPU and on NVIDIA GPUs.

import qwenrt

llm = qwenrt.load("HuggingFaceTB/SmolLM2-135M-Instruct")
print(llm.chat("Why is the sky blue?", max_tokens=64).text)
"""

from . import _native
from ._errors import (
    BadFileError,
    CancelledError,
    ChatTemplateError,
    ContextFullError,
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    NetworkError,
    NotFoundError,
    NumericalError,
    OutOfMemoryError,
    ParseError,
    UnsupportedError,
)
from ._llm import LLM, ModelInfo, Status
from ._loading import download, load
from ._options import ChatOptions, GenerateOptions, LoadOptions
from ._replies import Logprob, Piece, Reply, Timings, ToolCall, ToolCallPiece
from ._stream import Stream

__version__ = _native.version()
__all__ = [
    "BadFileError",
    "CancelledError",
    "ChatOptions",
    "ChatTemplateError",
    "ContextFullError",
    "DeviceError",
    "Error",
    "FileError",
    "GenerateOptions",
    "InvalidArgumentError",
    "LLM",
    "LoadOptions",
    "Logprob",
    "ModelInfo",
    "NetworkError",
    "NotFoundError",
    "NumericalError",
    "OutOfMemoryError",
    "ParseError",
    "Piece",
    "Reply",
    "Status",
    "Stream",
    "Timings",
    "ToolCall",
    "ToolCallPiece",
    "UnsupportedError",
    "download",
    "load",
]

# Tracebacks and help() then show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__

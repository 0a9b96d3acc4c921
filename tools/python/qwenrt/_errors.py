"""The library's error codes as exceptions. Each is also the built-in one that a caller would catch."""

import re


class Error(Exception):
    """The base of qwenrt's exceptions. The message names the cause and the remedy."""


class InvalidArgumentError(Error, ValueError):
    """An option or input is out of range or malformed."""


class NotFoundError(Error, FileNotFoundError):
    """A file, shard or repository does not exist."""


class FileError(Error, OSError):
    """The system refused a read or a write."""


class BadFileError(Error):
    """A file is damaged, cut short, or not what its name says."""


class UnsupportedError(Error):
    """A valid model or schema asks for something that qwenrt does not implement."""


class ChatTemplateError(Error):
    """The model's template is missing, or rejected the messages."""


class ContextFullError(Error, ValueError):
    """The prompt does not fit the context."""


class OutOfMemoryError(Error, MemoryError):
    """The model or the request does not fit the memory."""


class DeviceError(Error):
    """A GPU or instruction set that was asked for cannot be used."""


class NumericalError(Error, ArithmeticError):
    """The model produced non-finite logits or vectors."""


class NetworkError(Error, ConnectionError):
    """A download failed. The next one resumes it."""


class CancelledError(Error):
    """The model was closed before the work was done."""


class ParseError(Error, ValueError):
    """A reply holds no whole answer for its schema."""


# In the order of qwenrt::ErrorCode.
BY_CODE = (
    InvalidArgumentError,
    NotFoundError,
    FileError,
    BadFileError,
    UnsupportedError,
    ChatTemplateError,
    ContextFullError,
    OutOfMemoryError,
    DeviceError,
    NumericalError,
    NetworkError,
    CancelledError,
)

# The library's messages name the tools' flags.
KEYWORDS = {
    "-b": "batch",
    "-c": "context",
    "-ngl": "gpu_layers",
    "-ngld": "draft_gpu_layers",
    "-t": "threads",
    "--cache-tokens": "cache_tokens",
    "--chat-template-file": "chat_template_file",
    "--device": "device",
    "--lora": "lora",
    "--main-gpu": "main_gpu",
    "--n-cpu-moe": "cpu_expert_layers",
    "--parallel": "parallel",
    "--quantize": "quantize",
    "--rope-scale": "rope_factor",
    "--rope-scaling": "rope_scaling",
    "--tensor-split": "tensor_split",
}


def make_error(code: int, message: str) -> Error:
    """The message stays whole, since it may quote a path or a text that looks like a flag."""
    flags = dict.fromkeys(re.findall(r"(?<![^ (])-[a-z-]+", message))
    meanings = ", ".join(f"{flag} is {KEYWORDS[flag]}=" for flag in flags if flag in KEYWORDS)
    return BY_CODE[code](f"{message} (in qwenrt.load, {meanings})" if meanings else message)

"""The keyword arguments, and how they become the library's named options."""

import difflib
import inspect
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from . import _native

StrPath: TypeAlias = str | os.PathLike[str]
Layers: TypeAlias = int | Literal["auto", "all"]
Tool: TypeAlias = Mapping[str, Any] | Callable[..., Any]


class LoadOptions(TypedDict, total=False):
    """The options of `load`. One that is left out, or None, is chosen to suit the model and the machine."""

    context: int | None
    """Most tokens of one request. The default is the model's own, shrunk to fit memory."""
    cache_tokens: int | Literal["auto"] | None
    """Tokens in the KV cache, which all requests share."""
    parallel: int | None
    """Most requests that run at once; 16 by default."""
    batch: int | None
    prefill_chunk: int | None
    threads: int | None
    quantize: Literal["none", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"] | None
    """Converts float weights while loading."""
    key_cache: Literal["f16", "q8_0"] | None
    value_cache: Literal["f16", "q8_0"] | None
    device: Literal["auto", "cpu", "cuda"] | None
    gpu_layers: Layers | None
    cpu_expert_layers: Layers | None
    max_gpu_bytes: int | None
    main_gpu: int | None
    tensor_split: Sequence[float] | None
    draft_model: StrPath | None
    """A smaller model with the same vocabulary, named as for `load`."""
    draft_gpu_layers: Layers | None
    speculate: bool | None
    chat_template_file: StrPath | None
    """A Jinja template to use in place of the model's own."""
    lora: StrPath | Sequence[StrPath] | Mapping[Any, float] | None
    """Adapters to merge: a path, several, or a mapping from each path to its scale."""
    rope_scaling: Literal["none", "linear", "yarn"] | None
    rope_factor: float | None
    rope_base: float | None
    rope_original_context: int | None
    rope_attention_factor: float | None
    rope_beta_fast: float | None
    rope_beta_slow: float | None


class CacheOptions(TypedDict, total=False):
    cache_salt: str | None
    """Only requests with the same salt share the KV cache."""
    cache_prompt: bool | None


class GenerateOptions(CacheOptions, total=False):
    """The options of `LLM.generate`. One that is left out, or None, takes the model's recommendation."""

    max_tokens: int | None
    """Reasoning counts too. -1 lifts a model's own limit."""
    temperature: float | None
    """0 is greedy."""
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_last_tokens: int | None
    samplers: Sequence[Literal["penalties", "dry", "temperature", "top_k", "top_p", "min_p"]] | None
    """Another order. A step that is left out is off."""
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None
    """Report each token's log-probability, and those of this many likeliest tokens."""
    prompt_logprobs: bool | None
    reasoning_budget: int | None
    """Tokens of reasoning after which the model must answer."""
    split_reasoning: bool | None
    speculate: bool | None
    regex: str | None
    """Matches the whole answer."""
    grammar: str | None
    """A GBNF grammar for the answer."""


class ChatOptions(GenerateOptions, total=False):
    """The options of `LLM.chat` and its like."""

    system: str | None
    """A system message to put first."""
    think: bool | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    tools: Sequence[Tool] | None
    """OpenAI's descriptions, or with pydantic installed, functions with type hints and a docstring."""
    tool_choice: str | None
    """Either "auto", "none", "required", or the name of the one tool to call."""
    max_tool_calls: int | None
    continue_final_message: bool | None
    template_variables: Mapping[str, Any] | None


def check_names(options: Iterable[str], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            hint = "".join(
                f"; did you mean '{close}'?" for close in difflib.get_close_matches(name, known.__annotations__, 1)
            )
            raise TypeError(f"unexpected keyword argument '{name}'{hint}")


def to_json(value: Any) -> str:
    """pydantic's objects count as their fields, so OpenAI's client's messages serve as they are."""

    def fields_of(other: Any) -> Any:
        if isinstance(other, Mapping):
            return dict(other)
        if hasattr(other, "model_dump"):
            return other.model_dump(mode="json")
        raise TypeError(f"expected what JSON can hold, but got {type(other).__name__}")

    return checked_text(json.dumps(value, ensure_ascii=False, allow_nan=False, default=fields_of))


def checked_text(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, but got {type(text).__name__}")
    text.encode()  # names a lone surrogate, which UTF-8 cannot hold
    return text


def type_adapter(described: Any) -> Any:
    try:
        from pydantic import TypeAdapter
    except ImportError as error:
        raise ImportError(f"describing {described!r} needs pydantic 2: install it, or give JSON") from error
    return TypeAdapter(described)


def describe_tool(tool: Tool) -> Mapping[str, Any]:
    if isinstance(tool, Mapping):
        return tool if "function" in tool else {"type": "function", "function": tool}
    if not callable(tool):
        raise TypeError(f"a tool must be a dict or a function, but got {type(tool).__name__}")
    parameters = type_adapter(tool).json_schema()
    return describe_tool({"name": tool.__name__, "description": inspect.getdoc(tool) or "", "parameters": parameters})


def spell(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A keyword argument as options with plain values."""
    is_single = isinstance(value, str | os.PathLike)
    if name == "tools":
        yield from ((name, to_json(describe_tool(tool))) for tool in value)
    elif name == "template_variables":
        yield name, to_json(value)
    elif name == "logit_bias":
        yield from ((name, f"{token}={bias}") for token, bias in value.items())
    elif name == "lora" and isinstance(value, Mapping):
        for path, scale in value.items():
            yield from ((name, path), ("lora_scale", scale))
    elif name in ("stop", "samplers", "tensor_split", "lora") and not is_single:
        yield from ((name, item) for item in value)
    else:
        yield name, value


def to_bytes(name: str, value: Any) -> bytes:
    if name in ("lora", "chat_template_file", "draft_model"):
        return os.fsencode(os.path.expanduser(value))
    if name == "stop" and not isinstance(value, str):  # a token's id must not pass as its digits
        raise TypeError(f"stop takes texts, but got {type(value).__name__}")
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, str) or hasattr(value, "__float__"):
        return str(value).encode()
    raise TypeError(f"{name} cannot be {type(value).__name__}")


def named(options: Mapping[str, Any]) -> _native.NamedOptions:
    pairs = (pair for name, value in options.items() if value is not None for pair in spell(name, value))
    return _native.NamedOptions([(name, to_bytes(name, value)) for name, value in pairs])

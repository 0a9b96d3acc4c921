"""What requests return."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from . import _native
from ._errors import ParseError
from ._options import to_json, type_adapter

T = TypeVar("T")


class Logprob(NamedTuple):
    """A token's natural log-probability, before any sampling setting."""

    token: int
    logprob: float
    likeliest: list[tuple[int, float]]
    """Tokens and their log-probabilities, by falling probability."""


class Timings(NamedTuple):
    """Waiting counts towards the first token, and cached tokens towards no rate."""

    first_token_ms: float
    prefill_tokens_per_s: float
    decode_tokens_per_s: float


class ToolCall(NamedTuple):
    """A call that the model asks for. qwenrt never runs it."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolCallPiece:
    """A call's name, or more of the JSON of its arguments."""

    index: int
    name: str
    arguments: str


@dataclass(frozen=True)
class Piece:
    """More of the answer, of the reasoning, or of a tool call; the other two are empty."""

    text: str
    reasoning: str
    tool_call: ToolCallPiece | None
    logprobs: list[Logprob]


@dataclass(frozen=True)
class Reply(Generic[T]):
    """A finished request. As a string, it is its `text`."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: Literal["stop", "length", "cancelled"]
    stop_string: str | None = field(repr=False)
    """The one of `stop` that ended the answer."""
    tokens: list[int] = field(repr=False)
    """The generated ids, without the end token."""
    logprobs: list[Logprob] = field(repr=False)
    prompt_logprobs: list[Logprob] = field(repr=False)
    """From the prompt's second token on."""
    prompt_tokens: int = field(repr=False)
    cached_tokens: int = field(repr=False)
    reasoning_tokens: int = field(repr=False)
    timings: Timings = field(repr=False)
    _schema: Any = field(repr=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def parsed(self) -> T:
        """The answer as an instance of the `schema` class, or as plain data for a JSON schema.

        Raises ParseError if there was no schema, or if the answer was cut short or gave way to tool calls.
        """
        if self._schema is None:
            raise ParseError("the request had no schema")
        if self.tool_calls:
            raise ParseError("the model called a tool in place of answering; see tool_calls")
        if self.finish_reason != "stop" or self.stop_string:
            cause = {"length": "max_tokens or the context", "cancelled": "a cancellation", "stop": "a stop string"}
            raise ParseError(f"the answer was cut short by {cause[self.finish_reason]}: {self.text[-80:]!r}")
        parse: Callable[[str], T] = json.loads if is_json(self._schema) else type_adapter(self._schema).validate_json
        return parse(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to append to the conversation."""
        calls = [{"type": "function", "function": call._asdict()} for call in self.tool_calls]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {name: value for name, value in extras.items() if value}


def is_json(schema: Any) -> bool:
    return isinstance(schema, Mapping | str)


def schema_text(schema: Any) -> str | None:
    if schema is None or isinstance(schema, str):
        return schema
    return to_json(schema if is_json(schema) else type_adapter(schema).json_schema())


def make_piece(delta: _native.Delta) -> Piece:
    text, is_reasoning, scored, call = delta
    return Piece(
        text="" if is_reasoning else text,
        reasoning=text if is_reasoning else "",
        tool_call=ToolCallPiece(*call) if call else None,
        logprobs=[Logprob(*token) for token in scored],
    )


def make_reply(result: _native.Result, schema: Any) -> Reply[Any]:
    return Reply(
        text=result["text"],
        reasoning=result["reasoning"],
        tool_calls=[ToolCall(name, json.loads(arguments)) for name, arguments in result["tool_calls"]],
        finish_reason=result["finish_reason"],
        stop_string=result["stop_string"] or None,
        tokens=result["tokens"],
        logprobs=[Logprob(*token) for token in result["logprobs"]],
        prompt_logprobs=[Logprob(*token) for token in result["prompt_logprobs"]],
        prompt_tokens=result["prompt_tokens"],
        cached_tokens=result["cached_tokens"],
        reasoning_tokens=result["reasoning_tokens"],
        timings=Timings(*result["timings"]),
        _schema=schema,
    )

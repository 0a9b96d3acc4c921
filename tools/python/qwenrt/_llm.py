"""A loaded model, and what it can be asked."""

from __future__ import annotations

import asyncio
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias, TypeVar, Unpack

from . import _native
from ._errors import CancelledError
from ._options import CacheOptions, ChatOptions, GenerateOptions, check_names, checked_text, named, to_json
from ._progress import progress_bar
from ._replies import Reply, make_reply, schema_text
from ._stream import Stream
from ._waiting import as_completed, interruptible, next_update, result_in, run_stoppable

if TYPE_CHECKING:
    import numpy as np
    import typing_extensions
    from numpy.typing import NDArray

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")

Messages: TypeAlias = str | Sequence[Mapping[str, Any]]
Schema: TypeAlias = type[T] | Mapping[str, Any] | str | None


@dataclass(frozen=True)
class ModelInfo:
    """A model as it was loaded."""

    name: str
    architecture: str
    quantization: str
    purpose: Literal["generation", "embedding", "reranking"]
    parameters: int
    width: int
    """Of an embedding."""
    context: int
    """Most tokens of one request."""
    parallel: int
    """Most requests that run at once."""
    summary: str
    """One line that says what runs where."""


class Status(NamedTuple):
    """Counts of requests, as of the last step."""

    running: int
    waiting: int


class LLM:
    """A model and its KV cache, made by `load`. Threads and tasks may share it, and their requests run as one batch."""

    def __init__(self, engine: _native.Engine) -> None:
        if not isinstance(engine, _native.Engine):
            raise TypeError("use qwenrt.load to make an LLM")
        self._engine = engine
        self.info = ModelInfo(**engine.info())

    def __repr__(self) -> str:
        return f"<qwenrt.LLM {self.info.name}: {self.info.summary}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels the requests that remain, and frees the memory. Dropping the model and its streams does the same."""
        self._engine.close()

    def status(self) -> Status:
        """How many requests run, and how many wait for their turn."""
        return Status(*self._engine.count_requests())

    @interruptible
    def chat(self, messages: Messages, *, schema: Schema[T] = None, **options: Unpack[ChatOptions]) -> Reply[T]:
        """Answers a user's text, or a conversation of OpenAI-style messages.

        Pass the whole conversation each time: the part that is still cached is not computed again. With `schema`, a
        pydantic class or a JSON schema, the answer is JSON that meets it, and `Reply.parsed` holds its value.
        `ChatOptions` lists the options.
        """
        return self._start_chat(messages, schema, options, result_only=True).reply()

    async def achat(self, messages: Messages, *, schema: Schema[T] = None, **options: Unpack[ChatOptions]) -> Reply[T]:
        """`chat` for asyncio. Cancelling the task cancels the request."""
        stream = await asyncio.to_thread(self._start_chat, messages, schema, options, result_only=True)
        await anext(stream, None)
        return stream.reply()

    @interruptible
    def stream(self, messages: Messages, *, schema: Schema[T] = None, **options: Unpack[ChatOptions]) -> Stream[T]:
        """Starts `chat`, and returns its pieces as they come, for `for` or `async for`."""
        return self._start_chat(messages, schema, options, result_only=False)

    @interruptible
    def chat_many(
        self,
        conversations: Iterable[Messages],
        *,
        schema: Schema[T] = None,
        progress: bool = True,
        **options: Unpack[ChatOptions],
    ) -> list[Reply[T]]:
        """`chat` for each text or conversation, in batches. The replies come in the same order.

        All prompts are checked before any runs. `progress` shows a bar in a terminal or a notebook.
        """
        if isinstance(conversations, str):
            raise TypeError("chat_many takes a list of texts or conversations; use chat for one")
        prepared = self._prepare(schema, options, ChatOptions)
        prompts: list[_native.Prompt] = []
        for messages in conversations:
            try:
                prompts.append(self._chat_prompt(messages, options, prepared))
            except Exception as error:
                error.add_note(f"in conversation {len(prompts)}")
                raise
        requests = (self._engine.submit(prompt, prepared, True) for prompt in prompts)
        replies = {}
        # Twice what can run, so that a request is always waiting when another ends.
        results = as_completed(requests, 2 * self.info.parallel)
        with closing(results), progress_bar(progress, total=len(prompts), unit="reply") as bar:
            for index, result in results:
                replies[index] = make_reply(result, schema)
                bar.update()
        return [replies[index] for index in range(len(prompts))]

    @interruptible
    def generate(
        self, prompt: str | Sequence[int], *, schema: Schema[T] = None, **options: Unpack[GenerateOptions]
    ) -> Reply[T]:
        """Continues a text or token ids, with no template. Control tokens in the text, such as <|im_end|>, count."""
        return self._start_generation(prompt, schema, options, result_only=True).reply()

    @interruptible
    def stream_generate(
        self, prompt: str | Sequence[int], *, schema: Schema[T] = None, **options: Unpack[GenerateOptions]
    ) -> Stream[T]:
        """Starts `generate`, and returns its pieces as they come."""
        return self._start_generation(prompt, schema, options, result_only=False)

    @interruptible
    def embed(
        self,
        texts: str | Iterable[str],
        *,
        instruction: str | None = None,
        dimensions: int | None = None,
        **options: Unpack[CacheOptions],
    ) -> NDArray[np.float32]:
        """Vectors of length 1: [dimensions] for a text, or [texts, dimensions] for several.

        `instruction` makes each text a query for that task; the documents that are searched take none. `dimensions`
        keeps only so many leading values.
        """
        import numpy as np

        check_names(options, CacheOptions)
        batch = [checked_text(text) for text in ([texts] if isinstance(texts, str) else texts)]
        request = self._engine.embed(batch, named({"instruction": instruction, "dimensions": dimensions, **options}))
        values = np.frombuffer(whole_result(request)["vectors"], np.float32)
        return values if isinstance(texts, str) else values.reshape(len(batch), dimensions or self.info.width)

    @interruptible
    def rerank(
        self, query: str, documents: Iterable[str], *, instruction: str | None = None, **options: Unpack[CacheOptions]
    ) -> NDArray[np.float32]:
        """Each document's relevance to the query, from 0 to 1. `instruction` says what makes one relevant."""
        import numpy as np

        check_names(options, CacheOptions)
        if isinstance(documents, str):
            raise TypeError("rerank takes a list of documents")
        batch = [checked_text(document) for document in documents]
        request = self._engine.rerank(checked_text(query), batch, named({"instruction": instruction, **options}))
        return np.array(whole_result(request)["scores"], np.float32)

    def tokenize(self, text: str, *, parse_control: bool = False, add_bos: bool = False) -> list[int]:
        """Token ids. Without `parse_control`, a control token such as <|im_end|> stays text."""
        return self._engine.tokenize(checked_text(text), bool(parse_control), bool(add_bos))

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The text of token ids. Bytes that form no character become U+FFFD."""
        return self._engine.detokenize(token_ids(tokens))

    def _prepare(self, schema: Any, options: Mapping[str, Any], known: type) -> _native.RequestOptions:
        check_names(options, known)
        settings = named({**options, "system": None, "schema": schema_text(schema)})
        if schema is None and options.keys().isdisjoint(("regex", "grammar", "tools")):
            return self._engine.prepare(settings, _native.Monitor())
        # A grammar may take seconds to compile.
        return run_stoppable(lambda monitor: self._engine.prepare(settings, monitor))

    def _chat_prompt(
        self, messages: Messages, options: ChatOptions, prepared: _native.RequestOptions
    ) -> _native.Prompt:
        if isinstance(messages, Mapping):
            raise TypeError("expected a text or a list of messages, but got one message")
        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)
        if (system := options.get("system")) is not None:
            turns = [{"role": "system", "content": system}, *turns]
        return self._engine.chat_prompt(to_json({"messages": turns}), prepared)

    def _start_chat(self, messages: Messages, schema: Any, options: ChatOptions, *, result_only: bool) -> Stream[Any]:
        prepared = self._prepare(schema, options, ChatOptions)
        prompt = self._chat_prompt(messages, options, prepared)
        return Stream(self._engine, self._engine.submit(prompt, prepared, result_only), schema)

    def _start_generation(
        self, prompt: str | Sequence[int], schema: Any, options: GenerateOptions, *, result_only: bool
    ) -> Stream[Any]:
        prepared = self._prepare(schema, options, GenerateOptions)
        if isinstance(prompt, str):
            prompt = self.tokenize(prompt, parse_control=True, add_bos=True)
        tokens = self._engine.token_prompt(token_ids(prompt))
        return Stream(self._engine, self._engine.submit(tokens, prepared, result_only), schema)


def token_ids(tokens: Iterable[int]) -> list[int]:
    if isinstance(tokens, bytes | bytearray):
        raise TypeError("bytes are not token ids; decode them to a str")
    return list(map(operator.index, tokens))


def whole_result(request: _native.Request) -> _native.Result:
    """For a request of which a part is of no use."""
    result = result_in(next_update(request))
    if result["finish_reason"] == "cancelled":
        raise CancelledError("the model was closed before the request had ended")
    return result

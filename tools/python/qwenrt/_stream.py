"""A reply as it is written."""

from __future__ import annotations

from collections import deque
from typing import Any, Generic, Self, TypeVar

from . import _native
from ._replies import Piece, Reply, make_piece, make_reply
from ._waiting import next_update, next_update_async, result_in

T = TypeVar("T")


class Stream(Generic[T]):
    """Yields a reply's pieces to `for` or `async for`. Read it from one thread or task at a time.

    The request is cancelled when the stream is dropped, when its `with` block ends, and when Ctrl-C or a task's
    cancellation interrupts a wait for it.
    """

    def __init__(self, engine: _native.Engine, request: _native.Request, schema: Any) -> None:
        self._engine = engine  # which must not end before its request
        self._request = request
        self._schema = schema
        self._deltas: deque[_native.Delta] = deque()
        self._last: _native.Update | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        while not self._deltas and self._last is None:
            self._keep(next_update(self._request))
        return self._take_piece(StopIteration)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece:
        while not self._deltas and self._last is None:
            self._keep(await next_update_async(self._request))
        return self._take_piece(StopAsyncIteration)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        """Ends the request within a step, from any thread. The text so far can still be read."""
        self._request.cancel()

    def reply(self) -> Reply[T]:
        """The whole reply. Waits for it, unless the last piece has been read."""
        while self._last is None:
            self._keep(next_update(self._request))
        return make_reply(result_in(self._last), self._schema)

    def _keep(self, update: _native.Update) -> None:
        self._deltas += update["deltas"]
        if update["result"]:
            self._last = update

    def _take_piece(self, end: type[Exception]) -> Piece:
        if self._deltas:
            return make_piece(self._deltas.popleft())
        assert self._last is not None
        result_in(self._last)
        raise end

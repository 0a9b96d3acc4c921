"""Waiting for native work, without the GIL. Whatever ends a wait early, such as Ctrl-C, also ends the work."""

from __future__ import annotations

import asyncio
import functools
import logging
import select
import threading
import traceback
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
from itertools import islice
from typing import ParamSpec, TypeVar

from . import _native

T = TypeVar("T")
P = ParamSpec("P")

# A signal that another thread receives wakes no sleeper, so none sleeps longer than this.
TICK_MS = 50
LOG_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)
logger = logging.getLogger("qwenrt")


def interruptible(call: Callable[P, T]) -> Callable[P, T]:
    """Ctrl-C may come between a request's start and the wait for it. The traceback must not keep it running then."""

    @functools.wraps(call)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return call(*arguments, **keywords)
        except KeyboardInterrupt as interrupt:
            traceback.clear_frames(interrupt.__traceback__)
            raise

    return guarded


def run_stoppable(
    work: Callable[[_native.Monitor], T], on_progress: Callable[[str, int, int], None] | None = None
) -> T:
    """Runs a slow call on another thread, and passes on its progress and its log on this one."""
    monitor = _native.Monitor()
    outcome: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work(monitor))
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="qwenrt")
    try:
        thread.start()
        while True:
            is_done = bool(futures.wait([outcome], TICK_MS / 1000).done)
            for level, line in monitor.take_log():
                logger.log(LOG_LEVELS[level], "%s", line)
            if on_progress and (position := monitor.take_progress()):
                on_progress(*position)
            if is_done:
                return outcome.result()
    except BaseException:
        monitor.stop()
        if thread.is_alive():
            thread.join()
        raise


def await_ready(queue: _native.ReadyQueue) -> list[int]:
    """The ids of the requests that have updates; perhaps none."""
    poller = select.poll()
    poller.register(queue, select.POLLIN)
    poller.poll(TICK_MS)
    return queue.take()


def next_update(request: _native.Request) -> _native.Update:
    try:
        queue = _native.ReadyQueue()
        while (update := request.poll(queue)) is None:
            await_ready(queue)
        return update
    except BaseException:
        request.cancel()
        raise


def result_in(update: _native.Update) -> _native.Result:
    """Of a request's last update. Raises its error."""
    result = update["result"]
    assert result is not None
    if error := result["error"]:
        raise error
    return result


def as_completed(requests: Iterable[_native.Request], most: int) -> Generator[tuple[int, _native.Result], None, None]:
    """Draws requests whose only update is their result, `most` at a time, and yields each one's index and result."""
    queue = _native.ReadyQueue()
    unstarted = enumerate(requests)
    running: dict[int, tuple[int, _native.Request]] = {}
    try:
        while True:
            started = {request.id: (index, request) for index, request in islice(unstarted, most - len(running))}
            running |= started
            if not running:
                return
            for key in started or await_ready(queue):
                if key in running and (update := running[key][1].poll(queue)):
                    yield running.pop(key)[0], result_in(update)
    finally:
        for _, request in running.values():
            request.cancel()


class LoopWaiters:
    """The tasks of one event loop that wait for updates. However many they are, they share one file descriptor."""

    def __init__(self) -> None:
        self.queue = _native.ReadyQueue()
        self.events: dict[int, asyncio.Event] = {}

    def wake(self) -> None:
        for key in self.queue.take():
            if key in self.events:
                self.events[key].set()


waiters_by_loop: dict[asyncio.AbstractEventLoop, LoopWaiters] = {}


async def next_update_async(request: _native.Request) -> _native.Update:
    loop = asyncio.get_running_loop()
    if (waiters := waiters_by_loop.get(loop)) is None:
        waiters = waiters_by_loop[loop] = LoopWaiters()
        loop.add_reader(waiters.queue.fileno(), waiters.wake)
    if request.id in waiters.events:
        raise RuntimeError("another task is already reading this stream")
    ready = waiters.events[request.id] = asyncio.Event()
    try:
        await asyncio.sleep(0)  # a fast model must not starve the other tasks
        while (update := request.poll(waiters.queue)) is None:
            await ready.wait()
            ready.clear()
        return update
    except BaseException:
        request.cancel()
        raise
    finally:
        del waiters.events[request.id]
        if not waiters.events:
            loop.remove_reader(waiters_by_loop.pop(loop).queue.fileno())

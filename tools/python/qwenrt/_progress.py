"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from tqdm.auto import tqdm
from tqdm.std import TqdmDefaultWriteLock

ProgressCallback: TypeAlias = Callable[[str, int, int], None]


class Bar(tqdm):  # type: ignore[misc]
    """With the lock for threads alone. tqdm's other one would settle the start method of multiprocessing."""


Bar.set_lock(TqdmDefaultWriteLock.th_lock)


def progress_bar(shown: bool, **style: Any) -> Any:
    """Work that ends quickly shows none, and neither does a pipe or a log file."""
    return Bar(disable=None if shown else True, delay=0.5, **style)


@contextmanager
def reporting_bytes(progress: bool | ProgressCallback, label: str) -> Iterator[ProgressCallback]:
    """The caller's own callback, or one that draws a bar. In `label`, {} is the file's name."""
    if callable(progress):
        yield progress
        return
    with progress_bar(progress, unit="B", unit_scale=True, unit_divisor=1024, leave=False, miniters=0) as bar:

        def show(item: str, done: int, total: int) -> None:
            bar.set_description(label.format(item), refresh=False)
            bar.total = total
            bar.update(done - bar.n)

        yield show

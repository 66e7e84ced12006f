"""Work on other threads: the next item is read while the last one is worked on."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

T = TypeVar("T")

# Kept from file to file, since polars compiles its patterns anew on each thread. No job ever waits for one.
_THREADS = ThreadPoolExecutor(2**16, "ftran-beside")


class Beside:
    """Starts each job at once, on another thread. The `with` block ends when they all have."""

    def __init__(self) -> None:
        self._running: set[Future[Any]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait(self._running)

    def submit(self, job: Callable[..., T], *arguments: object) -> Future[T]:
        future = _THREADS.submit(job, *arguments)
        self._running = {future, *(one for one in self._running if not one.done())}
        return future


def read_ahead(
    items: Iterable[T], is_large: Callable[[T], bool] = lambda _: False
) -> Generator[T, None, None]:
    """The same items, none of which may be None. Close it before closing what they are read from.

    Nothing is read while a large one is worked on.
    """
    source = iter(items)
    with Beside() as reader:
        coming = reader.submit(next, source, None)
        while (item := coming.result()) is not None:
            if is_large(item):
                yield item
                del item
                coming = reader.submit(next, source, None)
            else:
                coming = reader.submit(next, source, None)
                yield item

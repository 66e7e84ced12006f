"""Work on other threads: the next item is read while the last one is worked on."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Kept from file to file, since polars compiles its patterns anew on each thread.
_IDLE: list[ThreadPoolExecutor] = []
# Or the garbage collector would end the thread of an abandoned reading, just before that hands it back.
_ALL: list[ThreadPoolExecutor] = []


class Beside:
    """Starts each job at once, on another thread. The `with` block ends when they all have.

    Jobs that follow one another share a thread: lxml crashes if a tree is built on two.
    """

    def __init__(self) -> None:
        self._last_jobs: dict[ThreadPoolExecutor, Future[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait(self._last_jobs.values())
        _IDLE.extend(self._last_jobs)

    def submit(self, job: Callable[..., T], *arguments: object) -> Future[T]:
        thread = next((one for one, last in self._last_jobs.items() if last.done()), None) or _idle_thread()
        future = self._last_jobs[thread] = thread.submit(job, *arguments)
        return future


def _idle_thread() -> ThreadPoolExecutor:
    try:
        return _IDLE.pop()
    except IndexError:
        _ALL.append(thread := ThreadPoolExecutor(1, "ftran-beside"))
        return thread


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


def map_ahead(
    work: Callable[[T], R], items: Iterable[T], is_large: Callable[[T], bool] = lambda _: False
) -> Generator[R, None, None]:
    """Like `map`, with the next item's work under way on one other thread. A large one is worked on alone.

    Only the caller's thread takes items, so this need not be closed before what they are read from.
    """
    thread = _idle_thread()
    source, jobs = iter(items), deque[Future[R]]()

    def results(but: int = 0) -> Iterator[R]:
        while len(jobs) > but:
            yield jobs.popleft().result()

    try:
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception:
                yield from results()  # A fault in an earlier item comes first.
                raise
            if alone := is_large(item):
                yield from results()
            jobs.append(thread.submit(work, item))
            del item
            yield from results(but=0 if alone else 1)
        yield from results()
    finally:
        # It does not wait for a job under way: the garbage collector may close it from within that job.
        _IDLE.append(thread)

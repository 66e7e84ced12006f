"""Lets the next item be read while the last one is worked on."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(
    items: Iterable[T], is_large: Callable[[T], bool] = lambda _: False
) -> Generator[T, None, None]:
    """The same items, none of which may be None. Close it before closing what they are read from.

    Nothing is read while a large one is worked on.
    """
    source = iter(items)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, source, None)
        while (item := coming.result()) is not None:
            if is_large(item):
                yield item
                del item
                coming = reader.submit(next, source, None)
            else:
                coming = reader.submit(next, source, None)
                yield item

"""Progress: a bar on a terminal, and a plain log line now and then elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ftran.safe_text import printable
from ftran.wording import counted

_SECONDS_BETWEEN_LINES = 10

log = logging.getLogger("ftran")


def progress(doing: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return (_bar if sys.stderr.isatty() else _lines)(doing, total)


@contextmanager
def _bar(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.completed:,.0f}" + (f" of {total:,}" if total else "") + " records"),
        bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(doing), total=total)
        yield lambda records: bar.advance(task, records)


@contextmanager
def _lines(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    done, last_line, lock = 0, time.monotonic(), threading.Lock()
    of_total = "" if total is None else f" of {total:,}"

    def count(records: int) -> None:
        nonlocal done, last_line
        with lock:
            done += records
            if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info("%s: %s%s records", doing, f"{done:,}", of_total)

    log.info("%s", doing if total is None else f"{doing}: {counted(total, 'record')}")
    yield count

"""How a service runs and ends: its signals, its word to the watchdog, and the wait for its threads."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from ftran.errors import Code, FtranError
from ftran.hosting.sd_notify import notify, watchdog_seconds

_ROUND_SECONDS = 0.1
_CHECK_SECONDS = 2

log = logging.getLogger("ftran")


def set_on_stop_signal(stopping: threading.Event) -> None:
    """Call it on the main thread, which must then never wait on the event: the handler needs its lock."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())


@contextmanager
def unless_out_of_reach() -> Iterator[None]:
    """A server that is out of reach will come back. A wrong password or schema needs a person."""
    try:
        yield
    except FtranError as error:
        if error.code is not Code.INTERRUPTED:
            raise


def watch(check: Callable[[], None], until: Callable[[], bool]) -> None:
    """Be ready, and call `check` as often as the watchdog wants to hear."""
    notify("READY=1")
    next_check = 0.0
    while not until():
        if time.monotonic() >= next_check:
            next_check = time.monotonic() + watchdog_seconds(_CHECK_SECONDS)
            check()
        time.sleep(_ROUND_SECONDS)
    notify("STOPPING=1")


def vouch(stuck: Collection[str], failing: Collection[str]) -> None:
    """A restart can cure a stuck thread. It cannot cure a server that is down."""
    if stuck:
        notify(f"STATUS=Stuck: {' '.join(stuck)}")
    else:
        notify(f"STATUS=Failing: {', '.join(failing)}" if failing else "STATUS=Running", "WATCHDOG=1")


def wait_for(ask_to_stop: Callable[[], Iterable[threading.Thread]], seconds: float) -> list[str]:
    """Returns the names of those that did not end. It asks again and again, since one may start another."""
    deadline = time.monotonic() + seconds
    while (busy := [one for one in ask_to_stop() if one.is_alive()]) and time.monotonic() < deadline:
        busy[0].join(_ROUND_SECONDS)
    return [one.name for one in busy]


def leave(busy: Collection[str]) -> None:
    """Does not return while threads are busy: Python would wait for them. Their units are rolled back."""
    if not busy:
        return log.info("Stopped.")
    log.warning("Stopped without waiting for %s. What was committed stays.", ", ".join(busy))
    sys.stdout.flush()
    os._exit(0)

"""What a process that runs unattended owes its host: signals, notices to systemd and JSON logs."""

import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from ftran.errors import Code, FtranError

_ROUND_SECONDS = 0.1
_CHECK_SECONDS = 2

log = logging.getLogger("ftran")

_BUILT_IN_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def notify(*states: str) -> None:
    """Tell systemd READY=1, WATCHDOG=1, STOPPING=1 or STATUS=. Elsewhere it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.settimeout(1)
            message = "\n".join(" ".join(state.splitlines()) for state in states)
            manager.sendto(message.encode(errors="replace"), _socket_name(address))


def watchdog_seconds(longest: float) -> float:
    """How long a process may wait between two WATCHDOG=1 notices, up to `longest`."""
    microseconds = int(os.environ.get("WATCHDOG_USEC") or 0)
    return min(longest, microseconds / 3e6) if microseconds else longest


def _socket_name(address: str) -> str:
    return f"\0{address[1:]}" if address.startswith("@") else address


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


def report_health(stuck: Collection[str], failing: Collection[str]) -> None:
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


class _JsonLines(logging.Formatter):
    """An object a line: time, level, message, and whatever the caller passed as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info and record.exc_info[0]:
            line["exception"] = record.exc_info[0].__name__  # Its words may quote a record.
        extra = {name: value for name, value in vars(record).items() if name not in _BUILT_IN_FIELDS}
        return json.dumps(extra | line, default=str)


def use_log_format(log_format: str) -> None:
    """Call it after the command's logging has started. With "json", libraries' warnings are JSON too."""
    if log_format == "json":
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(_JsonLines())
        for name in (None, "ftran"):
            logging.getLogger(name).handlers = [handler]
        logging.getLogger("ftran").propagate = False
        logging.captureWarnings(True)

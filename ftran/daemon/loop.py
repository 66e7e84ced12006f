"""One of the daemon's threads: a step that is repeated, and that outlives any fault."""

import itertools
import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from urllib.parse import quote

from ftran.config.home import Home
from ftran.engine.batch import Batch
from ftran.engine.context import Advance, Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.type_lock import type_lock
from ftran.errors import Code, FtranError
from ftran.store.budget import Budget, Share
from ftran.store.database import Connection
from ftran.store.files import File

_CRASHES_BEFORE_REST = 3

_HANG_UP_AFTER_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 60
_TRIES_IN_A_ROW = 20  # For a type lock: about a second's worth.
_LOCKS_ACCOUNTS_OUT = (Code.LOGIN_REFUSED, Code.HOST_KEY_REFUSED)

_budget_of_process = cache(Budget)

log = logging.getLogger("ftran")


class Loop(threading.Thread):
    def __init__(self, name: str, home: Home, actor: str, *, queues: bool = True) -> None:
        """One that `queues` shares the process's budget of connections with the others."""
        super().__init__(name=name, daemon=True)
        budget = _budget_of_process(home.daemon.max_connections)
        self._share = Share(budget, self._disconnect, self._wait_for_share) if queues else None
        self.home = home
        self.fault: FtranError | None = None
        self.labels: dict[str, str] = {}
        """Fields for each of its JSON log lines."""
        self._actor = actor
        self._faults = 0
        self._crash_guard = _CrashGuard(home, name)
        self._engine: Engine | None = None
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._last_progress: float | None = None

    def step(self) -> float:
        """Do what is due, and return the seconds until the next step."""
        raise NotImplementedError

    def after_fault(self, error: FtranError, pause: float) -> None:
        """Record a fault that `step` raised. It may fail too."""

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            self._engine = Engine(self.home, self._actor, self._progress, share=self._share)
        return self._engine

    @property
    def is_stalled(self) -> bool:
        since = self._last_progress
        return since is not None and time.monotonic() - since > self.home.daemon.stall_seconds

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            pause, has_failed = self._try_step()
            self._last_progress = None
            event = self._stopping if has_failed or self._stopping.is_set() else self._woken
            if not event.wait(min(pause, _HANG_UP_AFTER_SECONDS)) and pause > _HANG_UP_AFTER_SECONDS:
                self.hang_up()
                event.wait(pause - _HANG_UP_AFTER_SECONDS)
        self.hang_up()

    def hang_up(self) -> None:
        if self._share:
            self._share.give_back()
        engine, self._engine = self._engine, None
        if engine:
            with suppress(Exception):
                engine.__exit__()

    def beat(self, records: int = 0) -> None:
        """Show progress. It is called between units, which is where a batch stops."""
        self._last_progress = time.monotonic()
        if self._stopping.is_set():
            raise FtranError(Code.INTERRUPTED, "The daemon was stopped.", "It goes on at its next start.")

    @contextmanager
    def type_lock(self, request_type: str) -> Iterator[None]:
        """Waiting for another run is no stall of this one's."""
        self._last_progress = None
        tries = itertools.count(1)

        def reconnected() -> Connection:
            """The feeds of one busy type must not use up the budget while they wait."""
            if self._share and next(tries) % _TRIES_IN_A_ROW == 0:
                self._share.give_way()
            return self.engine.connection

        with type_lock(self.engine.connection, request_type, reconnected), self._crash_guard.counting():
            self.beat()
            yield

    def report(self, batch: Batch) -> None:
        for file in batch.files.values():
            if file.status != "PENDING":
                self.report_file(file)

    def report_file(self, file: File) -> None:
        outcome = file.error_code or ", ".join(f"{count:,} {name}" for name, count in file.counts.items())
        facts = {"file_id": file.file_id, "batch_id": file.batch_id, "status": file.status}
        level = logging.WARNING if file.error_code or file.failed else logging.INFO
        extra = self.labels | facts | file.counts | {"code": file.error_code}
        why = "".join(f" {words}" for words in (file.error_message, file.error_hint) if words)
        log.log(level, "%s: %s is %s: %s.%s", self.name, file, file.status, outcome, why, extra=extra)

    def note_fault(self, error: FtranError) -> float:
        """Logs it if it is new, and returns how long to back off."""
        if not self._stopping.is_set() and (self.fault is None or self.fault.code is not error.code):
            level = logging.WARNING if error.code is Code.INTERRUPTED else logging.ERROR
            hint = "It is tried again by itself." if error.code is Code.INTERRUPTED else error.hint
            facts = self.labels | {"code": error.code.value}
            log.log(level, "%s: %s: %s %s", self.name, error.code, error.message, hint, extra=facts)
        self.fault = error
        self._faults += 1
        return self.home.daemon.backoff_after(self._faults)

    def note_success(self) -> None:
        if self.fault:
            log.info("%s: the fault has passed.", self.name, extra=self.labels)
        self.fault, self._faults = None, 0

    def _try_step(self) -> tuple[float, bool]:
        try:
            with explaining(), self._share.at_work() if self._share else nullcontext():
                self.beat()
                return max(self.step(), 0), False
        except FtranError as error:
            fault = error
        except BaseException as error:  # Such as sys.exit() in a request type's module.
            message = f"A step ended with {type(error).__name__}."
            fault = FtranError(Code.SETUP_FAULT, message, "Check the request type's Python modules.")
        pause = self.note_fault(fault)
        if fault.code not in _LOCKS_ACCOUNTS_OUT:
            pause = min(pause, _LONGEST_PAUSE_SECONDS)
        self.hang_up()
        if not self._stopping.is_set():
            with suppress(FtranError), explaining():
                self.after_fault(fault, pause)
            self.hang_up()
        return pause, True

    def _disconnect(self) -> None:
        if self._engine:
            self._engine.disconnect()

    def _wait_for_share(self) -> None:
        """It is no stall of this one's."""
        was_watched = self._last_progress is not None
        self.beat()
        if not was_watched:
            self._last_progress = None

    @contextmanager
    def _progress(self, doing: str, total: int | None) -> Iterator[Advance]:
        self.beat()
        yield self.beat


def fault_of(batch: Batch) -> FtranError | None:
    """A file that is held for a decision is none."""
    return next((error for error in batch.errors if not error.code.is_hold), None)


class _CrashGuard:
    """Keeps a file that kills the daemon, as by a crash or by using up memory, from stopping every feed.

    It is a loop's mark in the home. Each try adds a byte, and only a try that dies leaves it there.
    """

    def __init__(self, home: Home, loop_name: str) -> None:
        self._home, self._loop_name = home, loop_name
        self._name = f"{quote(loop_name.replace(' ', '-'), safe='')}.at-work"
        # A loop that was only at work beside the one that crashed must not wake together with it.
        self._rest_seconds = home.daemon.max_retry_seconds * random.uniform(0.5, 1)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Call it with the type lock. Raises while the loop must rest."""
        mark = self._home.var() / self._name
        left = mark.stat() if mark.exists() else None
        if (
            left
            and left.st_size >= _CRASHES_BEFORE_REST
            and 0 <= time.time() - left.st_mtime < self._rest_seconds
        ):
            raise FtranError(
                Code.SETUP_FAULT,
                f"ftran died {left.st_size} times in a row while {self._loop_name} was at work. "
                "That now rests between tries, so that the other feeds can run.",
                "The system's log shows whether it crashed or ran out of memory, and `ftran files` which "
                f"file is PENDING. Remove the cause. To end the rest, delete {mark}.",
            )
        # A full disk must not stop the work that needs none of it, such as moving files off it.
        with suppress(OSError), mark.open("a") as tries:
            tries.write(".")
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

"""Work that needs the type lock, done beside the request so that the request never hangs."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.type_lock import file_lock, type_lock
from ftran.errors import Code, FtranError
from ftran.store.files import File

T = TypeVar("T")

WAIT_SECONDS = 2.0

log = logging.getLogger("ftran")

# Only one task of a type waits for the type lock at a time, so impatient clicks cannot use up connections.
_waiter_locks: dict[tuple[Path, str], threading.Lock] = {}
_at_work: set[tuple[Path, int]] = set()


class _NoFile(NamedTuple):
    request_type: str
    file_id: int = 0
    confidential: bool = False


def require_free(engine: Engine, request_type: str) -> None:
    """Raises BUSY if the type lock is not to be had soon. For work that takes that lock itself."""
    run(engine, _NoFile(request_type), lambda own: None)


def is_at_work(engine: Engine, file_id: int) -> bool:
    return (engine.home.path, file_id) in _at_work


def run(
    engine: Engine, file: File | _NoFile, work: Callable[[Engine], T], accepted: Future[None] | None = None
) -> T | None:
    """The work's result, or None if it has begun and goes on. Raises BUSY if it will never begin.

    Work that may yet be refused is waited for until it sets `accepted`, however long that takes.
    """
    waiter_lock = _waiter_locks.setdefault((engine.home.path, file.request_type), threading.Lock())
    if not waiter_lock.acquire(timeout=WAIT_SECONDS / 4):
        raise _busy(file)
    outcome: Future[T] = Future()
    arguments = (Engine(engine.home, engine.actor), file, work, waiter_lock, outcome)
    threading.Thread(
        target=_run_with_type_lock, args=arguments, name=f"file {file.file_id}", daemon=True
    ).start()
    try:
        return outcome.result(WAIT_SECONDS)
    except TimeoutError:
        if outcome.cancel():
            raise _busy(file) from None
    if accepted:
        awaited: list[Future[Any]] = [outcome, accepted]
        wait(awaited, return_when=FIRST_COMPLETED)
    return outcome.result() if outcome.done() else None


def _run_with_type_lock(
    engine: Engine,
    file: File | _NoFile,
    work: Callable[[Engine], T],
    waiter_lock: threading.Lock,
    outcome: Future[T],
) -> None:
    try:
        with explaining(confidential=file.confidential), engine, ExitStack() as held:
            try:
                connection = engine.connection
                held.enter_context(
                    file_lock(connection, file)
                    if isinstance(file, File)
                    else type_lock(connection, file.request_type)
                )
            finally:
                waiter_lock.release()
            if not outcome.set_running_or_notify_cancel():
                return
            _at_work.add((engine.home.path, file.file_id))
            held.callback(_at_work.discard, (engine.home.path, file.file_id))
            result = work(engine)
        outcome.set_result(result)
    except FtranError as error:
        log.warning(
            "What %s asked for file %s stopped. %s: %s", engine.actor, file.file_id, error.code, error
        )
        if not outcome.cancelled():
            outcome.set_exception(error)


def _busy(file: File | _NoFile) -> FtranError:
    message = f"Another run of {file.request_type} is at work. Nothing was changed."
    return FtranError(Code.BUSY, message, "Try again when it has ended.")

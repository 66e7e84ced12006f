"""Work that needs the type lock, done beside the request so that the request never hangs."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import psycopg

from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.type_lock import file_lock, type_lock
from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.files import File
from ftran.wording import storable

T = TypeVar("T")

WAIT_SECONDS = 2.0

TaskName = Literal["retry", "ignore", "continue", "cancel", "decline", "undo", "new reading"]

_SQL = queries.load(__package__, "background_tasks.sql")

log = logging.getLogger("ftran")

# Only one task of a type waits for the type lock at a time, so impatient clicks cannot use up connections.
_waiter_locks: dict[tuple[Path, str], threading.Lock] = {}
_at_work: set[tuple[Path, int]] = set()


@dataclass(frozen=True)
class FileTask:
    """An action that goes on, or that ended badly after its request was answered."""

    action: TaskName
    actor: str
    started_at: datetime
    is_running: bool
    error_code: str | None
    """With none, one that no longer runs was cut off, as by a restart."""
    error_message: str | None
    error_hint: str | None


class _NoFile(NamedTuple):
    request_type: str
    file_id: int = 0
    confidential: bool = False


def require_free(engine: Engine, request_type: str) -> None:
    """Raises BUSY if the type lock is not to be had soon. For work that takes that lock itself."""
    run_for_type(engine, request_type, lambda own: None)


def run_for_type(engine: Engine, request_type: str, work: Callable[[Engine], T]) -> T | None:
    return run(engine, _NoFile(request_type), work)


def last_task(engine: Engine, file_id: int) -> FileTask | None:
    which = {"file_id": file_id, "was_at_work": is_at_work(engine, file_id)}
    row = engine.connection.execute(_SQL["last"], which).fetchone()
    return FileTask(*row) if row else None


def is_at_work(engine: Engine, file_id: int = 0) -> bool:
    """In this portal. Without an id: on a feed."""
    return (engine.home.path, file_id) in _at_work


def run(
    engine: Engine,
    file: File | _NoFile,
    work: Callable[[Engine], T],
    accepted: Future[None] | None = None,
    *,
    action: TaskName | None = None,
) -> T | None:
    """The work's result, or None if it has begun and goes on. Raises BUSY if it will never begin.

    Work that may yet be refused is waited for until it sets `accepted`, however long that takes.
    With an `action`, `last_task` tells of what the caller did not stay to hear.
    """
    noted = work if action is None else partial(_noting, file, action, work)
    try:
        return _run(engine, file, noted, accepted)
    except FtranError as error:
        if action and error.code is not Code.BUSY:
            with suppress(psycopg.Error):
                engine.connection.execute(_SQL["forget_failed"], {"file_id": file.file_id})
        raise


def _noting(file: File | _NoFile, action: TaskName, work: Callable[[Engine], T], engine: Engine) -> T:
    connection, which = engine.connection, {"file_id": file.file_id}
    connection.execute(_SQL["begin"], which | {"action": action, "actor": engine.actor})
    try:
        with explaining(confidential=file.confidential):
            result = work(engine)
    except FtranError as error:
        why = {"code": error.code.value, "message": storable(error.message), "hint": storable(error.hint)}
        with suppress(psycopg.Error):
            connection.execute(_SQL["fail"], which | why)
        raise
    connection.execute(_SQL["forget"], which)
    return result


def _run(
    engine: Engine, file: File | _NoFile, work: Callable[[Engine], T], accepted: Future[None] | None
) -> T | None:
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

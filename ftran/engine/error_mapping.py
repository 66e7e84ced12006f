"""Whatever goes wrong around the engine, as an FtranError that is safe to log."""

import os
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from polars.exceptions import PanicException

from ftran.errors import NO_ROOM, Code, FtranError
from ftran.store.faults import explain

_RUN_AGAIN = "Run the same command again: it goes on from where this one stopped."


@contextmanager
def explaining(*, confidential: bool = False, but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """With `confidential`, the error is without anything that may quote the file. `but` passes as it is."""
    let_through: tuple[type[Exception], ...] = (BrokenPipeError, *but)
    try:
        yield
    except let_through:
        raise
    except (Exception, KeyboardInterrupt, PanicException) as raised:
        error = _explained(raised)
        if confidential:
            error.values = ""
        raise error from None


def _explained(raised: BaseException) -> FtranError:
    if isinstance(raised, FtranError):
        return raised
    if isinstance(raised, psycopg.Error):
        return explain(raised)
    if isinstance(raised, psycopg.Rollback):  # psycopg lets it out where the rollback itself has failed.
        return FtranError(Code.INTERRUPTED, "The connection to the database was lost.", _RUN_AGAIN)
    if isinstance(raised, KeyboardInterrupt):
        return FtranError(Code.INTERRUPTED, "The run was stopped by a signal.", _RUN_AGAIN)
    if isinstance(raised, OSError) and raised.strerror:
        where = f" ({raised.filename})" if raised.filename else ""
        if raised.errno in NO_ROOM:
            # Working files have no name, so the error cannot say which of the two it is.
            disk = "that disk" if where else f"the disks of the home's var/ and {tempfile.tempdir or '/tmp'}"
            message = f"A file could not be written: {raised.strerror}{where}."
            return FtranError(Code.INTERRUPTED, message, f"Free some space on {disk}. {_RUN_AGAIN}")
        return FtranError(Code.SETUP_FAULT, f"{raised.strerror}{where}.", f"Remove the cause. {_RUN_AGAIN}")
    if os.environ.get("FTRAN_DEBUG"):
        traceback.print_exception(raised)
    ours = [frame for frame in traceback.extract_tb(raised.__traceback__) if "/ftran/" in frame.filename]
    place = f"{Path(ours[-1].filename).name}, line {ours[-1].lineno}"
    return FtranError(
        Code.INTERNAL_ERROR,
        f"ftran met a fault of its own: {type(raised).__name__} in {place}.",
        "Please report it. FTRAN_DEBUG=1 prints the traceback, which may hold values.",
        str(raised),
    )

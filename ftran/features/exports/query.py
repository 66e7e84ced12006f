"""Runs an export's query, and gives the rows of its last statement as frames of text."""

import select
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, repeat, takewhile
from operator import itemgetter

import polars as pl
import psycopg
from psycopg import pq

from ftran.errors import Code, FtranError
from ftran.read_ahead import read_ahead
from ftran.services.script import checked_statements
from ftran.store.database import Connection
from ftran.store.faults import explain

_BLOCK_BYTES = 4 * 2**20
# Text hardly ever holds these two, so hardly anything needs quotes.
_DELIMITER, _QUOTE = "\x1f", "\x1e"
_COPY = f"COPY (\n{{}}\n) TO STDOUT (FORMAT csv, HEADER, DELIMITER '{_DELIMITER}', QUOTE '{_QUOTE}')"


@contextmanager
def rows_of(
    connection: Connection, name: str, query: str, before_last: Callable[[str], None]
) -> Iterator[tuple[list[str], Iterator[pl.DataFrame]]]:
    """The names of its columns, and its rows. Call it in a transaction, and take every frame."""
    *earlier, last = checked_statements(name, query)
    try:
        for statement in earlier:
            connection.execute(statement.encode(), prepare=False)
        before_last(last)
        with connection.cursor().copy(_COPY.format(last).encode()) as copy:
            names = bytes(copy.read())
            columns = _frame(names, has_header=False).row(0) if names.strip() else ()
            with closing(read_ahead(_frames(connection, names))) as frames:
                yield [column or "" for column in columns], frames
    except psycopg.Error as error:
        fault = explain(error)
        hint = fault.hint
        if fault.code is Code.SETUP_FAULT and error.sqlstate != "42501":
            hint = "Correct it. Its last statement gives the records: a SELECT, or an UPDATE with RETURNING."
        values = " ".join(filter(None, (error.diag.message_primary, error.diag.message_detail)))
        raise FtranError(
            fault.code, f"{name} failed. {fault.message}", hint, fault.values and values
        ) from None


def _frames(connection: Connection, names: bytes) -> Generator[pl.DataFrame, None, None]:
    # After the names, no value is taken for a byte-order mark or the start of a packed file.
    runs, size = [names], 0
    for run in chain(_received(connection), [None]):
        runs.append(run or b"")
        size += len(runs[-1])
        if size and (run is None or size > _BLOCK_BYTES):
            yield _frame(b"".join(runs), has_header=True)
            runs, size = [names], 0


def _frame(text: bytes, *, has_header: bool) -> pl.DataFrame:
    return pl.read_csv(
        text, has_header=has_header, separator=_DELIMITER, quote_char=_QUOTE, infer_schema=False
    ).rechunk()


def _received(connection: Connection) -> Iterator[bytes]:
    """Whole rows, as they come. psycopg's own reading runs Python for each, and is far slower."""
    link, waiting = connection.pgconn, select.poll()
    waiting.register(link.socket, select.POLLIN)
    failure = None
    while True:
        if link.is_busy():
            waiting.poll()
            link.consume_input()
        elif (result := link.get_result()) is None:
            break
        elif result.status == pq.ExecStatus.COPY_OUT:
            link.consume_input()
            if rows := b"".join(takewhile(bool, map(itemgetter(1), map(link.get_copy_data, repeat(1))))):
                yield rows
            else:
                # Its end gives no bytes either, and nothing may follow it.
                waiting.poll(10)
        elif result.status != pq.ExecStatus.COMMAND_OK:
            failure = psycopg.errors.error_from_result(result)
    if failure:
        raise failure

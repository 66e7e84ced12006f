"""A file of a named feed waits until the one with the number before its own has been applied."""

import re

from ftran.batch.engine import Engine
from ftran.batch.feeds.feed_state import SQL
from ftran.errors import Code, FtranError
from ftran.file_states import Step, take_step
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File

_COUNTER = re.compile(r"[0-9]{1,38}")
_BEGINS_WITH_A_DATE = re.compile(r"20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")


def require_no_gap(engine: Engine, file: File, batch_id: int | None) -> None:
    """Raises SEQUENCE_GAP, and leaves that with the file, as part of the batch."""
    if missing := _missing_before(engine, file):
        first, last = missing
        numbers = f"number {first} has" if first == last else f"numbers {first} to {last} have"
        # A header is content too.
        gap = "an earlier sequence number has" if file.confidential else f"sequence {numbers}"
        error = FtranError(
            Code.SEQUENCE_GAP,
            f"{file} is held, with the files after it: {gap} not been applied.",
            f"Have the sender drop what is missing, or let it pass with `ftran release {file.file_id}`. "
            f'If this sender skips numbers, set sequence_gaps = "allow" under [feeds.{file.feed_name}].',
        )
        take_step(engine.connection, file, Step.STOP, error, batch_id=batch_id)
        raise error


def release(engine: Engine, file_id: int) -> File:
    file = files.get(engine.connection, file_id)
    if file.status != "PENDING" or file.error_code != Code.SEQUENCE_GAP:
        raise FtranError(
            Code.WRONG_STATUS,
            f"{file} is not held by a gap in sequence numbers.",
            "`ftran status` names the file that holds a feed.",
        )
    return take_step(engine.connection, file, Step.RELEASE, released_by=engine.actor)


def released(connection: Connection, among: list[File]) -> set[int]:
    parameters = {"file_ids": [file.file_id for file in among]}
    return {file_id for (file_id,) in connection.execute(SQL["released"], parameters)} if among else set()


def _missing_before(engine: Engine, file: File) -> tuple[int, int] | None:
    feed, sequence = engine.home.feeds.get(file.feed_name or ""), file.sequence or ""
    is_new = file.status == "PENDING" and not file.start_tick and not file.corrects_file_id
    is_counted = _COUNTER.fullmatch(sequence) and not _BEGINS_WITH_A_DATE.match(sequence)
    if not (is_new and is_counted and feed and feed.sequence_gaps == "hold"):
        return None
    connection, number = engine.connection, int(sequence)
    line = {"request_type": file.request_type, "feed": file.feed}
    # A file that is taken with --allow-duplicate repeats its number.
    if connection.execute(
        SQL["follows_on"].format(since_restart=files.SINCE_RESTART),
        line | {"numbers": [str(number - 1), sequence]},
    ).rowcount:
        return None
    applied, before_all = connection.execute(
        SQL["highest_below"].format(since_restart=files.SINCE_RESTART), line | {"number": number}
    ).fetchall()[0]
    if before_all is None or released(connection, [file]):
        return None
    return int(before_all if applied is None else applied) + 1, number - 1

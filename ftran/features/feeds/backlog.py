"""Files that wait: behind a gap in their feed's sequence, or with no scheduled feed to return for them."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import groupby, takewhile
from typing import Any

from ftran.backoff import backoff
from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.state import Step, take_step
from ftran.errors import Code, FtranError
from ftran.features.feeds.status import SQL
from ftran.features.recovery.manifests import require_current
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File

_COUNTER = re.compile(r"[0-9]{1,38}")
_BEGINS_WITH_A_DATE = re.compile(r"20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")

_NO_ONES_DECISION = (None, Code.INTERRUPTED, Code.SETUP_FAULT, Code.FEED_BLOCKED)
_KEPT_OPTIONS = ("threads", "max_errors", "thread_pool")


def require_no_gap(engine: Engine, file: File, batch_id: int | None) -> None:
    """A file of a named feed waits until the one with the number before its own has been applied.

    Raises SEQUENCE_GAP, and leaves that with the file, as part of the batch.
    """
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
    require_current(engine)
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
    is_new = file.status == "PENDING" and not (file.start_tick or file.corrects_file_id or file.member_of)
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


def resumable_files(engine: Engine, started_at: datetime, request_type: str | None = None) -> list[File]:
    """The files that a daemon which started then may resume, each feed's in order."""
    scheduled = [name for name, feed in engine.home.feeds.items() if feed.is_scheduled]
    parameters = {"scheduled": scheduled, "request_type": request_type, "uploads": files.UPLOADS_FEED}
    lines = engine.connection.execute(SQL["unclosed_lines"], parameters).fetchall()
    return [
        file
        for code, feed in lines
        for file in takewhile(
            lambda one: _can_resume(one, started_at), files.unfinished(engine.connection, code, feed)
        )
        if not file.member_of
    ]


def _can_resume(file: File, started_at: datetime) -> bool:
    if file.status != "PENDING":
        return True
    # Whoever has just pressed Ctrl-C may want to cancel the file.
    is_from_a_command = file.origin or file.corrects_file_id
    if file.error_code == Code.INTERRUPTED and is_from_a_command and file.accepted_at > started_at:
        return False
    return file.error_code in _NO_ONES_DECISION and not lacks_its_place(file)


def lacks_its_place(file: File) -> bool:
    """Only a run of its folder can tell whether a lower number still lies there."""
    is_new = file.status == "PENDING" and not file.started_at and not file.corrects_file_id
    return bool(is_new and file.sequence and file.origin)


def last_parameters(engine: Engine, file: File) -> dict[str, Any]:
    row = engine.connection.execute(SQL["parameters"], {"batch_id": file.batch_id}).fetchone()
    return dict(row[0]) if row else {}


def last_options(engine: Engine, file: File) -> Options:
    return Options(
        **{name: value for name, value in last_parameters(engine, file).items() if name in _KEPT_OPTIONS}
    )


def resume_file(engine: Engine, file: File, given: Options | None = None) -> Batch:
    """Finish the file, by default under the limits that its last batch was given."""
    options = given or last_options(engine, file)

    def body(batch: Batch) -> None:
        require_no_gap(engine, file, batch.batch_id)
        batch.advance(engine, file, options)

    parameters = vars(options) | {"command": f"resume file {file.file_id}"}
    return as_batch(engine, file.request_type, parameters, body)


class DueRetries:
    """Finds the files whose waiting records are due for another try."""

    def __init__(self) -> None:
        self._is_upload_only: dict[str, bool] = {}

    def due(self, engine: Engine, request_type: str | None = None) -> dict[str, list[int]]:
        """File ids by request type, oldest first."""
        first = engine.home.daemon.retry_records_seconds
        longest = max(engine.home.daemon.max_retry_seconds, first)
        found: dict[str, list[int]] = {}
        rows = engine.connection.execute(SQL["waiting"], {"request_type": request_type}).fetchall()
        for code, file_id, version, retries, waited, has_retries, has_untried in rows:
            is_due = waited >= backoff(retries + 1, first, longest)
            # Records that are only held back go as soon as the ones before them have.
            is_next = is_due or (code in found and not has_retries)
            if is_next and not (has_untried and self._waits_to_be_asked(engine, file_id, version)):
                found.setdefault(code, []).append(file_id)
        return found

    def _waits_to_be_asked(self, engine: Engine, file_id: int, version: str) -> bool:
        if version not in self._is_upload_only:
            file = files.get(engine.connection, file_id)
            self._is_upload_only[version] = not files.request_type(engine.connection, file).process
        return self._is_upload_only[version]


def retry_records(engine: Engine, request_type: str, file_ids: list[int]) -> Iterator[Batch]:
    """Call it without letting go of the type lock since the files were found due."""

    def body(due: list[File], options: Options, batch: Batch) -> None:
        for file in due:
            # First, so that a try which kills the daemon is backed off too.
            engine.connection.execute(SQL["note_retry"], {"file_id": file.file_id})
            batch.advance(engine, file, options, retry=True)

    found = (files.get(engine.connection, file_id) for file_id in file_ids)
    for pool, due in groupby(found, partial(_pool_of, engine)):
        parameters = {"command": "process", "thread_pool": pool}
        batch = as_batch(
            engine, request_type, parameters, partial(body, list(due), Options(thread_pool=pool))
        )
        yield batch
        if batch.errors:
            return


def _pool_of(engine: Engine, file: File) -> str | None:
    """Only its workers may reach the service, and only they survive a record that crashes."""
    feed = engine.home.feeds.get(file.feed_name or "")
    return (feed and feed.thread_pool) or last_options(engine, file).thread_pool

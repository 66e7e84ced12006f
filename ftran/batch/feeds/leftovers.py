"""Work that no scheduled feed will come back for: files that a run left, and records that wait."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import groupby, takewhile

from ftran.backoff import backoff
from ftran.batch.engine import Engine, Options
from ftran.batch.feeds import sequence_gaps
from ftran.batch.feeds.feed_state import SQL
from ftran.batch.result import Batch, as_batch
from ftran.errors import Code
from ftran.store import files
from ftran.store.files import File

_NO_ONES_DECISION = (None, Code.INTERRUPTED, Code.SETUP_FAULT, Code.FEED_BLOCKED)
_KEPT_OPTIONS = ("threads", "max_errors", "thread_pool")


def unfinished(engine: Engine, started_at: datetime, request_type: str | None = None) -> list[File]:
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
    ]


def _can_resume(file: File, started_at: datetime) -> bool:
    if file.status != "PENDING":
        return True
    # Whoever has just pressed Ctrl-C may want to cancel the file.
    is_from_a_command = file.origin or file.corrects_file_id
    if file.error_code == Code.INTERRUPTED and is_from_a_command and file.accepted_at > started_at:
        return False
    # Only a run of its folder can tell whether a lower number still lies there.
    lacks_its_place = file.sequence and file.origin and not file.started_at and not file.corrects_file_id
    return file.error_code in _NO_ONES_DECISION and not lacks_its_place


def _last_options(engine: Engine, file: File) -> Options:
    row = engine.connection.execute(SQL["parameters"], {"batch_id": file.batch_id}).fetchone()
    return Options(
        **{name: value for name, value in (row[0] if row else {}).items() if name in _KEPT_OPTIONS}
    )


def resume(engine: Engine, file: File) -> Batch:
    """Finish the file under the limits that its last batch was given."""
    options = _last_options(engine, file)

    def body(batch: Batch) -> None:
        sequence_gaps.require_no_gap(engine, file, batch.batch_id)
        batch.advance(engine, file, options)

    parameters = vars(options) | {"command": f"resume file {file.file_id}"}
    return as_batch(engine, file.request_type, parameters, body)


class Retries:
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


def retry(engine: Engine, request_type: str, file_ids: list[int]) -> Iterator[Batch]:
    """Call it with the type's turn, in which the files were found due."""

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
    return (feed and feed.thread_pool) or _last_options(engine, file).thread_pool

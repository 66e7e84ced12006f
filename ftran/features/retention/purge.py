"""`ftran purge`: drops old records in short transactions. A file's own row stays, for duplicate checks."""

import logging
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import psycopg

from ftran.engine.context import Engine
from ftran.engine.type_lock import type_lock
from ftran.engine.work import planned_type
from ftran.errors import Code, FtranError
from ftran.features.duplicates import overlap, record_ids
from ftran.features.duplicates.files import takes_no_record_twice
from ftran.features.reconcile import figures
from ftran.features.search import index
from ftran.store import details, files, locks, queries
from ftran.store.database import Connection
from ftran.store.files import NOW, File

_SQL = queries.load(__package__, "purge.sql")

STEP_ROWS = 25_000
USUAL_DAYS = 90

_BY_RECORD = ("file_request_detail", "file_request_dtl_service", "file_request_audit")
_STEP_RANGES = 200

log = logging.getLogger("ftran")


@dataclass
class Purged:
    files: int = 0
    records: int = 0
    failed_records: int = 0
    events: int = 0
    batches: int = 0
    history: int = 0
    """Changed rows, and migrated events."""
    files_kept: int = 0
    """Old enough, but unfinished or still needed."""
    kept_for_failures: list[int] = field(default_factory=list)
    """Of those, the ones that have failed records, under `keep_failed`."""


def purge(
    engine: Engine, days: int | None, *, dry_run: bool = False, pace: Callable[[], None] = lambda: None
) -> Purged:
    """Without `days`, only history. `pace` is called before each step, and may raise.

    It can be stopped at any point, and the next one goes on from there.
    """
    connection, done = engine.connection, Purged()
    cutoff = connection.execute(_SQL["cutoff"], {"days": days}).fetchall()[0][0]
    rules: dict[str, Any] = {"cutoff": cutoff, "keep_failed": engine.home.retention.keep_failed}
    as_if_purged: list[int] = []
    if not dry_run:
        details.summarize(connection)
    for (file_id,) in connection.execute(_SQL["old_files"], rules).fetchall():
        pace()
        file = files.get(connection, file_id)
        if not _may_go(connection, file, rules) or not (dry_run or _mark(engine, file, rules, pace)):
            done.files_kept += 1
            if rules["keep_failed"] and file.failed and not file.undone_at:
                done.kept_for_failures.append(file_id)
            continue
        if dry_run:
            as_if_purged.append(file_id)
        else:
            _empty(connection, file, pace)
        done.files += 1
        done.records += file.total
        done.failed_records += file.failed
    if not dry_run:
        _summarize_anew(connection, pace)
    rules["as_if_purged"] = as_if_purged
    done.events = _drop_rows(connection, "outbox_event", "event_id", rules, dry_run=dry_run)
    done.batches = _drop_rows(connection, "batch_run", "batch_id", rules, dry_run=dry_run)
    if history_days := engine.home.retention.history_days:
        rules["cutoff"] = connection.execute(_SQL["cutoff"], {"days": history_days}).fetchall()[0][0]
        done.history = _drop_history(connection, rules, pace, dry_run=dry_run)
        done.history += _drop_rows(connection, "history_migrated", "ctid", rules, dry_run=dry_run)
    return done


def require_records(file: File) -> None:
    """For whatever reads or changes a file's records."""
    if file.purged_at:
        original = f", and the file is at {file.archived_to}" if file.archived_to else ""
        raise FtranError(
            Code.PURGED,
            f"The records of {file} were purged on {file.purged_at.astimezone():%Y-%m-%d}.",
            f"`ftran files` still has its counts{original}.",
        )


def require_correctable(connection: Connection, file: File) -> None:
    """For a file to be corrected, and for its correction: what their relatives applied must be known."""
    for other in (file, *files.relatives(connection, file)):
        if other.purged_at and (other.processed or other.file_id == file.file_id):
            raise FtranError(
                Code.PURGED,
                f"The records of {other} were purged, so a correction might apply some of them twice.",
                "Drop just the records that are still missing, as a new file under a new name.",
            )


def _may_go(connection: Connection, file: File, rules: dict[str, Any]) -> bool:
    if file.purged_at:
        return True
    # A correction skips what its relatives applied, so they are kept as long as any of them is.
    ids = [one.file_id for one in files.family(connection, file)]
    statement = _SQL["all_spent"].format(is_spent=_SQL["is_spent"])
    return bool(connection.execute(statement, rules | {"ids": ids}).fetchall()[0][0])


def _mark(engine: Engine, file: File, rules: dict[str, Any], pace: Callable[[], None]) -> bool:
    """Under the type lock, so that no command is reading the records or making them wait again."""
    if file.purged_at:
        return True
    connection = engine.connection

    def for_next_try() -> Connection:
        """Waiting for a long run is no stall, and the daemon can be stopped meanwhile."""
        pace()
        return connection

    with type_lock(connection, file.request_type, for_next_try), connection.transaction():
        if may_go := _may_go(connection, file, rules) and _keep_figures(engine, file):
            _remember(engine, files.get(connection, file.file_id))
            files.update(connection, file.file_id, purged_at=NOW)
    return may_go


def _keep_figures(engine: Engine, file: File) -> bool:
    """A fault of one request type's own code keeps its files, and holds up no other's purge."""
    try:
        figures.keep_through_purge(engine.connection, engine.home, file)
    except FtranError as error:
        log.warning("%s is kept, since its sums cannot be worked out. %s", file, error.message)
        return False
    return True


def _remember(engine: Engine, file: File) -> None:
    """What tells its records, should they come again, outlives them."""
    connection = engine.connection
    request_type = files.request_type(connection, file)
    record_ids.keep_through_purge(connection, file, posts=request_type.posts)
    if not request_type.sets and (due := overlap.unsampled(connection, file.request_type, file.file_id)):
        plan = planned_type(connection, engine.home, request_type)
        is_known = request_type.record_id or (plan and takes_no_record_twice(plan))
        overlap.sample(connection, due, index_all=not is_known)


def _empty(connection: Connection, file: File, pace: Callable[[], None]) -> None:
    groups = max((count for count, _ in (file.group_counts or {}).values()), default=0)
    windows = [(table, "record_no", file.total) for table in _BY_RECORD]
    for table, number, rows in [*windows, ("file_request_group", "group_no", groups)]:
        statement = _SQL["drop_window"].format(table=table, number=number)
        for first in range(1, rows + 1, STEP_ROWS):
            pace()
            window = {"file_id": file.file_id, "first": first, "last": first + STEP_ROWS - 1}
            connection.execute(statement, window, prepare=False)
    while connection.execute(_SQL["drop_block_of_lines"], {"file_id": file.file_id}).rowcount:
        pass
    connection.execute(_SQL["drop_ties_and_digests"], {"file_id": file.file_id})
    index.drop(connection, file.file_id)
    files.update(connection, file.file_id, emptied_at=NOW)


def _summarize_anew(connection: Connection, pace: Callable[[], None]) -> None:
    """Or the block-range indexes would send ever more look-ups to pages whose rows are long gone."""
    with suppress(*locks.IN_THE_WAY, psycopg.errors.InsufficientPrivilege):
        while True:
            with connection.transaction():
                # Long enough for autovacuum to leave. No run waits for this lock.
                connection.execute("SET LOCAL lock_timeout = '3s'")
                if not (taken := connection.execute(_SQL["take_ranges"], {"most": _STEP_RANGES}).fetchall()):
                    return
                for table, pages in taken:
                    ranges = {"index": f"ftran.{table}_ranges", "pages": pages}
                    connection.execute(_SQL["summarize_anew"], ranges)
            pace()


def _drop_history(
    connection: Connection, rules: dict[str, Any], pace: Callable[[], None], *, dry_run: bool
) -> int:
    """A change set goes whole, with as many others as make a step."""
    total = after = 0
    while old := connection.execute(_SQL["history_change_set"], rules | {"after": after}).fetchall():
        pace()
        sums = list(accumulate(count for _, count in old))
        ids = [change_set_id for change_set_id, _ in old[: max(bisect(sums, STEP_ROWS), 1)]]
        if not dry_run:
            connection.execute(_SQL["drop_change_sets"], {"ids": ids}, prepare=False)
        total, after = total + sums[len(ids) - 1], ids[-1]
    return total


def _drop_rows(connection: Connection, table: str, key: str, rules: dict[str, Any], *, dry_run: bool) -> int:
    if dry_run:
        return int(connection.execute(f"SELECT count(*) FROM ({_SQL[table]}) AS old", rules).fetchall()[0][0])
    statement = f"DELETE FROM ftran.{table} WHERE {key} = ANY(ARRAY({_SQL[table]} LIMIT {STEP_ROWS}))"
    total = 0
    while dropped := connection.execute(statement, rules).rowcount:
        total += dropped
    return total

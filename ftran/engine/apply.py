"""The one loop that applies units: for a run, a worker, an atomic file and a dry run alike."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

import polars as pl
import psycopg

from ftran.engine import changing_lookups, outcomes
from ftran.engine.state import Step, take_step
from ftran.engine.work import Work, waiting_keys
from ftran.errors import Code, FtranError, RecordCode
from ftran.features.duplicates.deduplicate import deduplicate
from ftran.features.duplicates.record_ids import RecordIdApplier, still_failing
from ftran.features.snapshots import snapshot
from ftran.read_ahead import read_ahead
from ftran.records import failures, request
from ftran.records.columns import LINE, RECORD_NO
from ftran.records.validation import Checked
from ftran.services import lookups, refusal
from ftran.services.stages import Applied, Waiting
from ftran.store import error_groups, files, locks, units
from ftran.store.database import Connection
from ftran.store.error_groups import ErrorGroup
from ftran.store.units import Unit

_ATTEMPTS = 5
_READER_PATIENCE = "500ms"
_CONFLICTS = (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure)

_AfterUnit = Callable[[int], None]
"""Gets each unit's count of records, and minus their sum where the file starts over. It may raise."""


@dataclass(frozen=True)
class PreparedUnit:
    """Checked and ready. That needs no transaction, so it is done while the unit before is applied."""

    records: pl.DataFrame
    checked: Checked
    are_dependent: bool | None = None


class Commit(Enum):
    EACH = auto()
    """Each unit is a transaction."""
    ALL = auto()
    """The file is one transaction, which a failed record rolls back."""
    NONE = auto()
    """A dry run, in a transaction that its caller rolls back."""
    IF_PASSED = auto()
    """A dry run that also gives each record its row, so that its caller may commit it instead."""

    @property
    def is_trial(self) -> bool:
        return self in (Commit.NONE, Commit.IF_PASSED)


@dataclass
class LoopResult:
    records: int = 0
    """In the units that are through."""
    is_over_limit: bool = False
    refused: pl.DataFrame | None = None
    """Why an atomic file is rolled back, as far as its services gave the cause."""
    errors: list[ErrorGroup] = field(default_factory=list)
    """Of a dry run, whose rows nobody can read afterwards."""
    left: Counter[int] = field(default_factory=Counter)
    """By service, the rows that stayed as they were."""

    @property
    def must_stop(self) -> bool:
        return self.is_over_limit or self.refused is not None


class RolledBackError(FtranError):
    """A file must be rolled back, and with it the rest of its engine's one transaction."""

    def __init__(self, work: Work, refused: pl.DataFrame) -> None:
        super().__init__(Code.ROLLED_BACK, f"Records of {work.file} failed.", "Have it corrected.")
        self.work, self.refused = work, refused


class UnitLoop:
    """For one connection, whose session it changes. Close it when the file's units are done."""

    def __init__(
        self,
        work: Work,
        connection: Connection,
        commit: Commit,
        *,
        waiting: Waiting | None = None,
        error_limit: int | None = None,
        stop: threading.Event | None = None,
        only_checks: bool = False,
    ) -> None:
        """For `Commit.EACH`, give the keys that are `waiting`. A file's lanes share those, and `stop`: no
        unit starts once it is set, and the loop that passes the limit of errors sets it.

        With `only_checks`, valid records get their rows and go on waiting.
        """
        self.connection, self.result = connection, LoopResult()
        self._work, self._commit, self._error_limit = work, commit, error_limit
        self._stop = stop or threading.Event()
        self._applier = None
        if not only_checks:
            waiting = waiting or Waiting(work.plan.order.key)
            self._applier = RecordIdApplier(work, connection, waiting, dry_run=commit.is_trial)

    def close(self) -> None:
        if self._applier:
            self._applier.close()

    def run(
        self, reader: Connection | None, after_unit: _AfterUnit, lane: list[Unit] | None = None
    ) -> LoopResult:
        """One lane, or else all the file's units. Through `reader`, the next is prepared meanwhile."""
        # Deferred constraints may span an atomic file. Only if one fails at its end is each set checked.
        check_deferred = not self._work.request_type.atomic
        for attempts_left in reversed(range(_ATTEMPTS + 1)):
            try:
                self._attempt_file(reader, after_unit, lane, check_deferred=check_deferred)
                break
            except psycopg.Error as error:
                if refusal.blames_a_record(error) and not check_deferred and attempts_left:
                    check_deferred = True
                elif not (self._commit is Commit.ALL and str(error.sqlstate)[:2] == "40" and attempts_left):
                    raise
                after_unit(-self.result.records)
        return self.result

    def apply(self, unit: Unit, ready: PreparedUnit | None) -> None:
        """A unit that is gone is done. After a stop, it is left as it is."""
        if self._stop.is_set():
            return
        if self._commit is not Commit.EACH:
            self._apply_unit(unit, ready)
            return
        # A deadlock is no record's error: the unit runs again, with the file's other lanes held off.
        for attempt in range(_ATTEMPTS - 1):
            with suppress(*_CONFLICTS):
                return self._commit_unit(unit, ready, alone=attempt > 0)
        self._commit_unit(unit, ready, alone=True)

    def _attempt_file(
        self,
        reader: Connection | None,
        after_unit: _AfterUnit,
        lane: list[Unit] | None,
        *,
        check_deferred: bool,
    ) -> None:
        self.result = LoopResult()
        with (
            self._file_transaction(check_deferred=check_deferred),
            closing(
                prefetched(
                    self._work,
                    reader,
                    self._work.units() if lane is None else lane,
                    holds_locks=self._commit is not Commit.EACH,
                )
            ) as coming,
        ):
            for unit, ready in coming:
                self.apply(unit, ready)
                if self.result.must_stop or self._stop.is_set():
                    return
                self.result.records += unit.record_count
                after_unit(unit.record_count)

    @contextmanager
    def _file_transaction(self, *, check_deferred: bool) -> Iterator[None]:
        if self._commit is Commit.EACH:
            yield
            return
        work, connection = self._work, self.connection
        with connection.transaction() as transaction:
            deduplicate(work)
            if self._applier:
                # Only now, since a whole correction has just ended what waited in its file.
                self._applier.waiting = waiting_keys(work)
                self._applier.begin(check_deferred=check_deferred)
            yield
            if self.result.must_stop:
                raise psycopg.Rollback(transaction)
            snapshot.end_missing(work)
            if self._commit.is_trial or work.engine.is_pinned:  # No commit will check them.
                refusal.execute_unlogged(
                    connection, "SET CONSTRAINTS ALL IMMEDIATE", confidential=work.file.confidential
                )
                connection.execute("SET CONSTRAINTS ALL DEFERRED")

    def _commit_unit(self, unit: Unit, ready: PreparedUnit | None, *, alone: bool) -> None:
        work, connection = self._work, self.connection
        with connection.transaction() as transaction:
            locks.lock_for_transaction(connection, f"units {unit.file_id}", shared=not alone)
            errors = self._apply_unit(unit, ready)
            # What an endpoint has taken cannot be taken back, so it must stay on record.
            if is_rolled_back := self.result.is_over_limit and not work.request_type.posts:
                raise psycopg.Rollback(transaction)
        if is_rolled_back:
            # The unit that passes the limit applies nothing, but its errors are kept to show why.
            with connection.transaction():
                outcomes.set_aside(connection, work, unit, still_failing(connection, work.file, errors))
        if self.result.is_over_limit:
            self._stop.set()

    def _apply_unit(self, unit: Unit, ahead: PreparedUnit | None) -> pl.DataFrame:
        """Take it, apply its services and write its records' rows. Returns its errors."""
        work, result, is_dry = self._work, self.result, self._commit is Commit.NONE
        if (ready := take_unit(work, self.connection, unit, ahead)) is None:
            return failures.NONE
        applied = Applied(failures.NONE)
        if self._applier:
            if self._commit is Commit.EACH:
                self._applier.begin()
            valid, applied = self._apply_valid(self._applier, ready)
            if work.plan.lookups and not is_dry:
                took_effect = failures.without(valid, applied.failed)
                ready = replace(ready, records=lookups.noted(ready.records, took_effect, work.request_type))
        failed = failures.joined([ready.checked.failed, applied.failed])
        errors = outcomes.errors_among(failed) if failed.height else failed
        if self._commit.is_trial and errors.height:
            placed = errors.join(ready.records.select(RECORD_NO, LINE), RECORD_NO)
            result.errors = error_groups.combined(
                [*result.errors, *error_groups.of_frame(placed, pl.col(LINE))]
            )
        if work.request_type.atomic and errors.height and self._commit is not Commit.EACH:
            result.refused = outcomes.errors_among(applied.failed)
            return errors
        if self._commit is Commit.ALL:
            _require_none_waits(work, failed)
        others = "PROCESSED" if self._applier else outcomes.WAIT
        count = outcomes.settle(
            self.connection, work, ready.records, failed, others, applied.tally, is_dry=is_dry
        )
        result.is_over_limit = self._error_limit is not None and count > self._error_limit
        result.left += applied.left
        return errors

    def _apply_valid(self, applier: RecordIdApplier, ready: PreparedUnit) -> tuple[pl.DataFrame, Applied]:
        """Also returns the fields with which they were tried."""
        work, connection, valid = self._work, self.connection, ready.checked.valid
        if not work.plan.changing or valid.is_empty():
            return valid, applier.apply(valid, are_dependent=ready.are_dependent)
        return changing_lookups.apply_in_order(
            connection,
            work.plan,
            applier,
            failures.among(ready.records, valid),
            lambda part: work.check(connection, part, is_their_turn=True),
            lambda part: work.validator.looked_up(
                part, partial(lookups.look_up, connection, work.plan.lookups)
            ),
        )


def apply_atomically(work: Work) -> None:
    """If a record fails, the file ends as ROLLED_BACK."""
    reader = None if work.engine.is_pinned else work.engine.connection
    progress = work.engine.progress(f"Applying {work.file.file_name}", work.file.pending)
    with work.applying_engine() as engine:
        work = replace(work, engine=engine)
        with closing(UnitLoop(work, engine.connection, Commit.ALL)) as loop, progress as count:
            refused = loop.run(reader, count).refused
        if refused is not None:
            roll_back(work, refused)


def roll_back(work: Work, refused: pl.DataFrame) -> None:
    """Fail every record: each with its own causes, where its fields or the services gave it any."""
    if work.engine.is_pinned:
        raise RolledBackError(work, refused)
    connection, at_fault = work.engine.connection, 0
    with (
        work.engine.clone() as reader,
        connection.transaction(),
        closing(prefetched(work, reader.connection, work.units(), holds_locks=True)) as coming,
    ):
        for unit, ahead in coming:
            if (ready := take_unit(work, connection, unit, ahead)) is None:
                continue
            records = ready.records
            own = failures.joined(
                [outcomes.errors_among(ready.checked.failed), failures.among(refused, records)]
            )
            at_fault += own[RECORD_NO].n_unique()
            message = "was rolled back, since another record of its file failed"
            rest = failures.of(failures.without(records, own), RecordCode.ROLLED_BACK, message)
            outcomes.settle(connection, work, records, failures.joined([own, rest]), "ERROR")
        error = FtranError(
            Code.ROLLED_BACK,
            f"{at_fault:,} of its records failed, and its request type is atomic. Nothing was applied.",
            f"`ftran records {work.file.file_id}` shows why. Have the file corrected and dropped again. "
            "The same name is fine.",
        )
        take_step(connection, work.file, Step.ROLL_BACK, error)


def _require_none_waits(work: Work, failed: pl.DataFrame) -> None:
    if (waiting := failed.filter(pl.col("code").is_in(outcomes.WAITS))).is_empty():
        return
    is_transient = waiting["code"][0] == RecordCode.PASSING_FAULT
    raise FtranError(
        Code.INTERRUPTED if is_transient else Code.FEED_BLOCKED,
        f"Record {waiting[RECORD_NO][0]} of {work.file} {waiting['message'][0]}. Nothing was applied.",
        "Run the same command again."
        if is_transient
        else "Run `ftran process` first, then the same command again.",
    )


def prefetched(
    work: Work, reader: Connection | None, queue: list[Unit], *, holds_locks: bool = False
) -> Generator[tuple[Unit, PreparedUnit | None], None, None]:
    """`reader` must not be the connection that applies them. Without one, none is read ahead.

    If the caller `holds_locks` meanwhile, an ALTER TABLE may wait for it, and the reader behind that.
    PostgreSQL cannot see that the caller waits for the reader, so the reader gives up.
    """
    if reader is None or len(queue) == 1 or work.has_huge_records:
        yield from ((unit, None) for unit in queue)
        return

    def ahead(unit: Unit) -> tuple[Unit, PreparedUnit | None]:
        if (records := work.read(reader, unit)) is None:
            return unit, None
        # Building the rows' text is as much work as checking them.
        return unit, _prepared(work, reader, request.with_request(records, work.layout))

    if not holds_locks:
        yield from read_ahead(map(ahead, queue))
        return
    rest = iter(queue)
    reader.execute(f"SET lock_timeout = '{_READER_PATIENCE}'")
    try:
        with suppress(psycopg.errors.LockNotAvailable), closing(read_ahead(map(ahead, queue))) as coming:
            for prepared in coming:
                next(rest)
                yield prepared
    finally:
        with suppress(psycopg.OperationalError):
            reader.execute("RESET lock_timeout")
    yield from ((unit, None) for unit in rest)


def take_unit(
    work: Work, connection: Connection, unit: Unit, ready: PreparedUnit | None
) -> PreparedUnit | None:
    """Remove the unit, in the transaction that settles its records. None where another has done so."""
    # A unit only ever loses records, so one that has as many as were read is the same.
    if ready and units.remove_if_whole(connection, unit, ready.records.height):
        return ready
    records = work.take(connection, unit)
    return None if records is None else _prepared(work, connection, records)


def _prepared(work: Work, connection: Connection, records: pl.DataFrame) -> PreparedUnit:
    return PreparedUnit(records, work.judged(connection, records))


# `max_errors`: the point at which a file stops, and stays PENDING.


def too_many_errors(work: Work, limit: int) -> FtranError:
    file = files.get(work.engine.connection, work.file.file_id)
    give_up = f"`ftran cancel {file.file_id}`" if file.status == "PENDING" else "`ftran mark`"
    count = f"has {file.failed:,} failed records, and the limit is {limit:,}"
    if file.failed <= limit:
        count = (
            f"would have more than {limit:,} failed records, with those that reuse the id of one that waits"
        )
    return FtranError(
        Code.TOO_MANY_ERRORS,
        f"{file} {count}. {file.processed:,} records were applied, and {file.pending:,} wait.",
        f"See why with `ftran records {file.file_id} --status ERROR`. Then run again with a higher "
        f"--max-errors to apply the rest, or give them up with {give_up}.",
    )


def count_field_errors_first(work: Work, limit: int) -> None:
    """Raise, before anything more is applied, if the errors that the fields show are already too many."""
    connection = work.engine.connection
    file = files.get(connection, work.file.file_id)
    if file.failed + file.pending <= limit:
        return
    errors, faulty = file.failed, []
    with work.engine.progress(f"Checking {file.file_name}", file.pending) as count:
        for unit in work.units():
            records = work.read(connection, unit)
            if records is not None and (
                found := work.check(connection, records).failed[RECORD_NO].n_unique()
            ):
                errors += found
                faulty.append(unit)
            count(unit.record_count)
    if errors <= limit:
        return
    for unit in faulty:
        with connection.transaction():
            if (records := work.read(connection, unit)) is not None:
                outcomes.set_aside(connection, work, unit, work.check(connection, records).failed)
    raise too_many_errors(work, limit)

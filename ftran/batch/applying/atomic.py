"""Applies all of a file's units in one transaction, or none."""

from contextlib import closing
from dataclasses import replace

import polars as pl
import psycopg

from ftran.batch.applying import outcomes, snapshot
from ftran.batch.applying.other_files import waiting_keys
from ftran.batch.applying.ready import Ready, made_ready, take
from ftran.batch.applying.repeats import OnceApplier
from ftran.batch.applying.screen import screen
from ftran.batch.applying.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.file_states import Step
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.services import refusal
from ftran.services.applier import Applier
from ftran.store import files
from ftran.store.database import Connection

_ATTEMPTS = 5


class _RefusedError(Exception):
    def __init__(self, failed: pl.DataFrame) -> None:
        self.failed = failed


def apply_atomically(work: Work) -> None:
    """If a record fails, the file ends as ROLLED_BACK."""
    reader = work.engine.connection
    with work.twin_engine() as engine:
        work = replace(work, engine=engine)
        with closing(OnceApplier(work, engine.connection, waiting_keys(work))) as applier:
            try:
                _apply_until_through(work, applier, reader)
            except _RefusedError as refused:
                roll_back(work, refused.failed)


def _apply_until_through(work: Work, applier: Applier, reader: Connection) -> None:
    # Deferred constraints may span the file. Only if one fails at its end is each set checked, to find where.
    check_deferred = False
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return _apply(work, applier, reader, check_deferred=check_deferred)
        except psycopg.Error as error:
            if refusal.blames_a_record(error) and not check_deferred:
                check_deferred = True
            elif not (str(error.sqlstate).startswith("40") and attempts_left):
                raise
    return _apply(work, applier, reader, check_deferred=check_deferred)


def _apply(work: Work, applier: Applier, reader: Connection, *, check_deferred: bool) -> None:
    connection = work.engine.connection
    progress = work.engine.progress(f"Applying {work.file.file_name}", work.file.pending)
    with connection.transaction(), progress as count:
        screen(work)
        applier.begin(check_deferred=check_deferred)
        with closing(made_ready(work, reader, work.units())) as coming:
            for unit, ahead in coming:
                if ready := take(work, connection, unit, ahead):
                    _apply_unit(work, applier, ready)
                count(unit.record_count)
        snapshot.end_missing(work)


def _apply_unit(work: Work, applier: Applier, ready: Ready) -> None:
    applied = applier.apply(ready.checked.valid)
    failed = failures.joined([ready.checked.failed, applied.failed])
    if outcomes.errors_among(failed).height:
        raise _RefusedError(outcomes.errors_among(applied.failed))
    if (waiting := failed.filter(pl.col("code").is_in(outcomes.WAITS))).height:
        raise _must_wait(work, waiting)
    outcomes.settle(work.engine.connection, work, ready.records, failed, "PROCESSED", applied.tally)


def _must_wait(work: Work, waiting: pl.DataFrame) -> FtranError:
    passing = waiting["code"][0] == RecordCode.PASSING_FAULT
    return FtranError(
        Code.INTERRUPTED if passing else Code.FEED_BLOCKED,
        f"Record {waiting[RECORD_NO][0]} of {work.file} {waiting['message'][0]}. Nothing was applied.",
        "Run the same command again."
        if passing
        else "Run `ftran process` first, then the same command again.",
    )


def roll_back(work: Work, refused: pl.DataFrame) -> None:
    """Fail every record: each with its own causes, where its fields or the services gave it any."""
    connection, at_fault = work.engine.connection, 0
    with (
        work.engine.twin() as reader,
        connection.transaction(),
        closing(made_ready(work, reader.connection, work.units())) as coming,
    ):
        for unit, ahead in coming:
            if (ready := take(work, connection, unit, ahead)) is None:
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
        files.take_step(connection, work.file, Step.ROLL_BACK, error)

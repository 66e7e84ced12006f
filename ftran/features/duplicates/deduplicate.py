"""Before any of a file is applied: skips its duplicate records, and ends those that it replaces."""

from contextlib import ExitStack

import polars as pl

from ftran.engine import outcomes
from ftran.engine.outcomes import ignore_the_rest, replace_outstanding
from ftran.engine.state import Step, take_step
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.records import children, failures
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.store import files, frames, queries
from ftran.store.files import NOW

_SQL = queries.load(__package__, "deduplicate.sql")


def deduplicate(work: Work) -> None:
    """Skip duplicates, and take over from the records that it replaces: all of that, or none."""
    file, connection = work.file, work.engine.connection
    with ExitStack() as together:
        if not file.screened_at and (work.request_type.skip_duplicates or file.corrects_file_id):
            together.enter_context(connection.transaction())
            if work.request_type.skip_duplicates:
                _skip_duplicates(work)
            if file.kind == "whole":
                _take_over(work)
            files.update(connection, file.file_id, screened_at=NOW)
        replace_outstanding(work)


def _skip_duplicates(work: Work) -> None:
    """Set aside the valid records that repeat others. The database compares, so memory stays flat."""
    request_type = work.plan.request_type
    compared = [field for field in request_type.fields if field.compare and not field.lookup]
    compared += [request_type.field(child.name) for child in request_type.children]
    fields = [request_type.field(name) for name in request_type.duplicate_key] or compared
    connection, key = work.engine.connection, Key(fields)
    connection.execute(_SQL["create"])
    listed = work.units()
    for unit in listed:
        records = work.read(connection, unit)
        if records is not None and (valid := work.check(connection, records).valid).height:
            valid = children.compared_values(valid, request_type.children)
            seen = valid.select(unit_no=unit.unit_no, record_no=RECORD_NO, key=key.exact(valid))
            frames.copy_into(connection, "ftran_seen", seen)
    connection.execute(_SQL["duplicates"])
    for unit in listed:
        schema = {RECORD_NO: pl.Int64, "why": pl.String}
        found = frames.fetch(connection, _SQL["of_unit"], {"unit_no": unit.unit_no}, schema)
        outcomes.set_aside(
            connection, work, unit, failures.of(found, RecordCode.DUPLICATE_RECORD, pl.col("why"))
        )
    connection.execute(_SQL["drop"])


def _take_over(work: Work) -> None:
    """Nothing goes on waiting in a file that has come again whole."""
    connection = work.engine.connection
    for old in files.relatives(connection, work.file):
        is_queued = old.corrects_file_id and not old.start_tick
        if old.pending and not is_queued:
            ignore_the_rest(Work.of(work.engine, old))
            if old.status == "PENDING":
                message = f"It was given up for its correction, {work.file}."
                why = FtranError(Code.CANCELLED, message, "Nothing more is needed.")
                take_step(connection, old, Step.CANCEL, why)

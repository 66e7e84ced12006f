"""Sets aside, as SKIPPED, valid records that repeat others. The database compares, so memory stays flat."""

import polars as pl

from ftran.batch.applying import outcomes
from ftran.batch.applying.work import Work
from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.store import frames, queries

_SQL = queries.load(__package__, "skips.sql")


def skip_duplicates(work: Work) -> None:
    request_type = work.plan.request_type
    compared = [field for field in request_type.fields if field.compare]
    fields = [request_type.field(name) for name in request_type.duplicate_key] or compared
    connection, key = work.engine.connection, Key(fields)
    connection.execute(_SQL["create"])
    listed = work.units()
    for unit in listed:
        records = work.read(connection, unit)
        if records is not None and (valid := work.check(connection, records).valid).height:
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

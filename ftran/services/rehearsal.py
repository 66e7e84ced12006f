"""Has the database look over a request type's SQL, with no records, and keeps nothing."""

import re
from dataclasses import replace

import msgspec
import polars as pl

from ftran.records.columns import POSITION, RECORD_NO
from ftran.records.functions import load_function
from ftran.services import staging, tangles
from ftran.services.plan import Plan
from ftran.services.sql_stage import SqlStage
from ftran.services.statements import split
from ftran.store.database import Connection

_CAN_BE_PLANNED = re.compile(r"(?:select|insert|update|delete|merge|with)\b", re.IGNORECASE)


def rehearse(connection: Connection, plan: Plan) -> None:
    request_type = msgspec.structs.replace(plan.request_type, service_logs=False)
    if not request_type.services:
        return
    no_record = pl.DataFrame({POSITION: [1]})
    with connection.transaction(force_rollback=True):
        connection.execute(
            "SET LOCAL ftran.file_id = 0; SET LOCAL ftran.service = 0; SET LOCAL lock_timeout = '5s'"
        )
        staging.create(connection, request_type, plan.zoned)
        stage = SqlStage(replace(plan, request_type=request_type), range(1, len(request_type.services) + 1))
        stage.prepare(connection)
        stage.apply(connection, no_record, [], check_deferred=False)
        if tangles.query_of(request_type):
            fields = {field.name: pl.String for field in request_type.fields}
            tangles.named(connection, plan, pl.DataFrame(schema={RECORD_NO: pl.Int64, **fields}))
        for name in plan.demands.references:
            plan.references[name].unknown(connection, pl.Series([], dtype=pl.String))
        connection.execute("SET LOCAL ftran.first = 1; SET LOCAL ftran.last = 1")
        for service in request_type.services:
            staging.taken_by(connection, no_record, service.when)
            if service.function:
                load_function(service.function)
            for statement in split(request_type.source.files[service.file]) if service.file else ():
                if not _CAN_BE_PLANNED.match(statement):
                    break  # What follows may need what this one makes.
                connection.execute(f"EXPLAIN {statement}")

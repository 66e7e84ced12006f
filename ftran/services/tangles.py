"""A script's `tangled` query: it names the records whose fate may depend on records of other keys."""

import re

import polars as pl

from ftran.config.request_type import RequestType
from ftran.records.columns import RECORD_NO
from ftran.services import script, staging
from ftran.services.plan import Plan
from ftran.services.refusal import FAULTS
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "tangles.sql")


def query_of(request_type: RequestType) -> str | None:
    """The name of its file."""
    return next((service.tangled for service in request_type.services if service.tangled), None)


def split(connection: Connection, plan: Plan, valid: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The loose records, and the tangled ones: those that the query names, and all of their keys."""
    if valid.is_empty():
        return valid, valid
    numbers = named(connection, plan, valid)
    keys = valid.select(plan.order.key.hash()).to_series()
    is_tangled = keys.is_in(keys.filter(valid[RECORD_NO].is_in(numbers.implode())).implode())
    return valid.filter(~is_tangled), valid.filter(is_tangled)


def named(connection: Connection, plan: Plan, valid: pl.DataFrame) -> pl.Series:
    """The record numbers that the query returns. It is sent only the fields that it mentions."""
    file = str(query_of(plan.request_type))
    text = plan.request_type.source.files[file]
    *preparations, query = script.parts(file, text)
    words = {*re.findall(r"\w+", text.lower())}
    used = [name for name in valid.columns if name.lower() in words]
    with connection.transaction(force_rollback=True):
        staging.load_plainly(connection, valid.select(RECORD_NO, *used))
        connection.execute(_SQL["function"])
        ((numbers,),) = connection.execute(_SQL["call"], [preparations, query, [*FAULTS]], prepare=False)
    return pl.Series(numbers, dtype=valid[RECORD_NO].dtype)

"""Two cases that need less work: a plain insert is a COPY, and one key's many updates are one."""

import polars as pl
import psycopg

from ftran.config.type_spec import child_of
from ftran.records import children
from ftran.records.columns import CLEARED, RECORD_NO
from ftran.records.values import aliased
from ftran.services import constraints, refusal
from ftran.services.plan import Plan
from ftran.services.target import Target
from ftran.store import frames
from ftran.store.database import Connection

_ALIKE = {("integer", "decimal"), ("timestamp", "timestamptz"), ("text", None)}

_WORTHWHILE_REPEATS = 20


def targets_for_copy(plan: Plan) -> list[Target]:
    """The targets, if COPY would do just what their INSERTs do: one for the records, any for children."""
    request_type, targets = plan.request_type, list(plan.targets.values())
    if len(targets) < len(request_type.services) or request_type.service_logs:
        return []
    if len(targets) > 1 and (plan.order.apart or sum(not one.service.each for one in targets) > 1):
        return []
    return targets if all(_takes_copy(target, plan) for target in targets) else []


def _takes_copy(target: Target, plan: Plan) -> bool:
    request_type = plan.request_type
    if target.looks_up or target.service.when or plan.late_references or plan.order.singly:
        return False
    if plan.changing or any(constraints.open_keys(target, plan)):
        return False
    if not target.table.takes_copy or target.table.has_triggers:
        return False
    # COPY reads money by the server's locale, and cuts an interval down to its column's units.
    if any(one.money or one.drops_small_units for column in target.fields for one in column.scalars):
        return False
    pairs = {(request_type.field(name).type, column.capacity.type) for column, name in target.fields.items()}
    return all(pair in _ALIKE or pair[0] == pair[1] for pair in pairs)


def silence_server_log(connection: Connection) -> bool:
    """A refused COPY is logged with its row. Returns whether the server will now keep quiet about it."""
    if connection.execute("SHOW log_min_messages").fetchall()[0][0] in ("log", "fatal", "panic"):
        return True
    if connection.info.parameter_status("is_superuser") != "on":
        return False
    connection.execute("SET log_min_messages = log")
    return True


def try_copy(
    connection: Connection, targets: list[Target], valid: pl.DataFrame, *, check_deferred: bool
) -> str | int:
    """How many rows the tables took, or the SQLSTATE with which one refused, and all stayed as they were."""
    inserted = 0
    try:
        with connection.transaction():
            for target in targets:
                rows, own = valid, (name for name in target.fields.values() if not child_of(name))
                rows = children.exploded(rows, target.service.each, *own) if target.service.each else rows
                rows = pl.DataFrame({column.name: rows[name] for column, name in target.fields.items()})
                frames.copy_into(connection, target.table.sql, rows)
                inserted += rows.height
            if check_deferred:
                connection.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
    except psycopg.Error as error:
        if refusal.may_blame_a_value(error):
            return str(error.sqlstate)
        raise
    return inserted


def target_to_collapse(plan: Plan) -> Target | None:
    """The target, if only what one key's many updates come to need be written.

    PostgreSQL slows with each version of a row that one transaction makes. Skipping versions is sound only
    where nothing could notice them: no trigger, and no rule that one of them could break.
    """
    request_type, target = plan.request_type, plan.targets.get(1)
    if target is None or len(request_type.services) > 1 or request_type.service_logs or plan.late_references:
        return None
    table, updated = target.table, {column.name for column in target.updated}
    if (
        not updated
        or request_type.children
        or target.service.when
        or target.stamp
        or table.has_triggers
        or not table.takes_copy
        or plan.order.spans_keys
    ):
        return None
    if any(column.compares_loosely or column.checked for column in target.fields):
        return None
    if table.derives:
        return None
    if any(not index.plain or (index.unique and updated & {*index.columns}) for index in table.indexes):
        return None
    return None if any(updated & {*constraint.columns} for constraint in table.constraints) else target


def collapsed(valid: pl.DataFrame, target: Target, plan: Plan) -> pl.DataFrame | None:
    """The first record of each row, which may insert it, then one that stands for all the later ones."""
    key = plan.order.apart[-1]
    if set(key.names) != set(target.match_fields):
        return None
    if valid.height < valid.select(key.hash().n_unique()).item() + _WORTHWHILE_REPEATS:
        return None
    matchable = pl.all_horizontal(pl.col(key.names).is_not_null())
    marked = valid.with_columns(key.exact(valid).alias("#row"))
    later = marked.select(matchable & ~pl.col("#row").is_first_distinct()).to_series()
    last = {name: pl.col(name).last() for name in valid.columns}
    if target.service.blank == "keep":
        names = [target.fields[column] for column in target.updated]
        cleared = {
            name: pl.col(CLEARED).str.contains(f",{name},", literal=True).fill_null(False) for name in names
        }
        said = {name: pl.col(name).is_not_null() | cleared[name] for name in names}
        last |= {name: pl.col(name).filter(said[name]).last() for name in names}
        marks = [pl.when(cleared[name].any()).then(pl.lit(f",{name},")) for name in names]
        last[CLEARED] = pl.concat_str(marks, ignore_nulls=True)
    rest = marked.filter(later).group_by("#row").agg(aliased(last)).select(valid.columns)
    return pl.concat([valid.filter(~later), rest]).sort(RECORD_NO)

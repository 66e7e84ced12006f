"""The short way for a request type whose one service is a plain insert: COPY into its table."""

import polars as pl
import psycopg

from ftran.services import forward_keys, refusal
from ftran.services.plan import Plan
from ftran.services.target import Target
from ftran.store import frames
from ftran.store.database import Connection

_ALIKE = {("integer", "decimal"), ("timestamp", "timestamptz"), ("text", None)}


def target_for_copy(plan: Plan) -> Target | None:
    """The target, if COPY would do just what the service's INSERT does."""
    request_type, target = plan.request_type, plan.targets.get(1)
    if target is None or len(request_type.services) > 1 or request_type.service_logs:
        return None
    if target.looks_up or target.service.when or plan.late_references or plan.order.singly:
        return None
    if any(forward_keys.open_keys(target, plan)):
        return None
    if not target.table.takes_copy or target.table.has_triggers:
        return None
    # COPY reads money by the server's locale, and cuts an interval down to its column's units.
    if any(one.money or one.drops_small_units for column in target.fields for one in column.scalars):
        return None
    pairs = {(request_type.field(name).type, column.capacity.type) for column, name in target.fields.items()}
    return target if all(pair in _ALIKE or pair[0] == pair[1] for pair in pairs) else None


def silence_server_log(connection: Connection) -> bool:
    """A refused COPY is logged with its row. Returns whether the server will now keep quiet about it."""
    if connection.execute("SHOW log_min_messages").fetchall()[0][0] in ("log", "fatal", "panic"):
        return True
    if connection.info.parameter_status("is_superuser") != "on":
        return False
    connection.execute("SET log_min_messages = log")
    return True


def try_copy(
    connection: Connection, target: Target, valid: pl.DataFrame, *, check_deferred: bool
) -> str | None:
    """The SQLSTATE with which the table refused the records, and stayed as it was. None if it took all."""
    try:
        with connection.transaction():
            rows = valid.select(pl.col(name).alias(column.name) for column, name in target.fields.items())
            frames.copy_into(connection, target.table.sql, rows)
            if check_deferred:
                connection.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
    except psycopg.Error as error:
        if refusal.may_blame_a_value(error):
            return error.sqlstate
        raise
    return None

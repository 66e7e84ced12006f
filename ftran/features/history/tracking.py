"""Brings the database into line with ftran.toml: the history triggers, and who subscribes to them."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import psycopg
from psycopg import errors

from ftran.config.home import Home
from ftran.config.settings import Section
from ftran.config.toml import nearest
from ftran.errors import Code, FtranError
from ftran.store import catalog, locks, queries
from ftran.store.database import Connection
from ftran.store.faults import explain
from ftran.store.frames import quote_name

_SQL = queries.load(__package__, "tracking.sql")
_TRIGGERS = {
    "ftran_history_insert": ("AFTER INSERT", "REFERENCING NEW TABLE AS new_rows"),
    "ftran_history_update": ("AFTER UPDATE", "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows"),
    "ftran_history_delete": ("AFTER DELETE", "REFERENCING OLD TABLE AS old_rows"),
    "ftran_history_truncate": ("BEFORE TRUNCATE", ""),
}

log = logging.getLogger("ftran")


class _Step(NamedTuple):
    report: str
    statement: str
    parameters: list[Any] | None = None
    lack: str | None = None
    """What history misses until the step is taken."""
    table: str | None = None
    """The one that it alters."""


def track(connection: Connection, home: Home) -> list[str]:
    """Make the tracking and the subscribers agree with ftran.toml, all or nothing. Returns what it did."""

    def attempt() -> list[str]:
        locks.lock_for_transaction(connection, "history tracking")
        steps = _steps(connection, home)
        locks.lock_out_writers(connection, [*dict.fromkeys(step.table for step in steps if step.table)])
        for step in steps:
            connection.execute(step.statement, step.parameters)
        return [*dict.fromkeys(step.report for step in steps), *_register_subscribers(connection, home)]

    try:
        return locks.giving_way(connection, attempt, keep=True)
    except psycopg.Error as error:
        fault = explain(error)
        hint = fault.hint
        if isinstance(error, errors.InsufficientPrivilege):
            hint = "Run `ftran db migrate` as a role that owns both the tracked tables and the schema ftran."
        raise FtranError(fault.code, f"History could not be set up. {fault.message}", hint) from None


def describe(connection: Connection, home: Home) -> str:
    """How the tracking stands; raises if a configured table is not tracked. Changes nothing."""
    if connection.execute("SELECT to_regproc('ftran.keep_history')").fetchone() == (None,):
        lacks = ["no table is tracked yet"]
    else:
        lacks = [step.lack for step in _steps(connection, home) if step.lack]
    if lacks:
        raise FtranError(
            Code.SETUP_FAULT,
            f"History is not being kept as ftran.toml says: {'; '.join(dict.fromkeys(lacks))}.",
            "Run `ftran db migrate`.",
        )
    return f"tracking every section of {', '.join(home.entities)}"


def _steps(connection: Connection, home: Home) -> list[_Step]:
    kept = {row[:2]: row[2:] for row in connection.execute(_SQL["sections"])}
    steps, tables = [], []
    for entity, definition in home.entities.items():
        for name, section in definition.sections.items():
            place = _locate(connection, f"entities.{entity}.sections.{name}", section)
            tables.append(place[0])
            if kept.pop((entity, name), None) != place:
                report = f"The section {name} of {entity} is {section.table}, by {section.code}."
                lack = f"{section.table} is not yet the section {name} of {entity}"
                steps.append(_Step(report, _SQL["keep_section"], [entity, name, *place], lack))
    for entity, name in kept:
        report = f"{name} is no longer a section of {entity}. Its history stays."
        steps.append(_Step(report, _SQL["end_section"], [entity, name]))
    return [*steps, *_trigger_steps(connection, tables)]


def _trigger_steps(connection: Connection, tables: list[int]) -> Iterator[_Step]:
    enabled = {(table, name): on for table, name, on in connection.execute(_SQL["triggers"])}
    for (table,) in sorted(connection.execute(_SQL["with_partitions"], {"tables": tables})):
        for name in _TRIGGERS:
            if not enabled.pop((table, name), False):
                report, lack = f"Started tracking {table}.", f"{table} is not tracked"
                yield _Step(report, _creating(name, table), lack=lack, table=table)
    for table, name in enabled:
        yield _Step(f"Stopped tracking {table}.", f"DROP TRIGGER {quote_name(name)} ON {table}", table=table)


def _creating(trigger: str, table: str) -> str:
    event, rows = _TRIGGERS[trigger]
    return _SQL["create_trigger"].format(name=trigger, event=event, table=table, rows=rows)


def track_new_partitions(connection: Connection) -> None:
    """One that is being written to, or that is another role's, stays for next time or for `db migrate`."""
    for (table,) in connection.execute(_SQL["new_partitions"]).fetchall():
        try:
            with connection.transaction():
                connection.execute(f"LOCK ONLY {table} IN SHARE ROW EXCLUSIVE MODE NOWAIT")
                for name in _TRIGGERS:
                    connection.execute(_creating(name, table))
        except (*locks.IN_THE_WAY, errors.InsufficientPrivilege, errors.UndefinedTable):
            continue
        log.info("Started tracking the new partition %s.", table)


def _locate(connection: Connection, where: str, section: Section) -> tuple[int, str, int]:
    """The table's oid, and its code column's name and number."""

    def refusal(problem: str, hint: str) -> FtranError:
        return FtranError(Code.SETUP_FAULT, f"ftran.toml: {where}: {section.table} {problem}.", hint)

    try:
        table = catalog.find(connection, section.table)
    except (errors.InvalidName, errors.SyntaxError, errors.FeatureNotSupported):
        raise refusal("is not a table's name", "Write it as in SQL: schema.table.") from None
    if table is None:
        raise refusal("does not exist", "Create the table or correct its name, then run `ftran db migrate`.")
    ((is_users, inherits, readable),) = connection.execute(_SQL["trackable"], [table.oid])
    if not is_users:
        raise refusal("is not a table of yours", "Name a table outside the schema ftran, and not a view.")
    if inherits:
        hint = "Writes through its relatives would be missed. For a partition, name the partitioned table."
        raise refusal("is a partition, or takes part in inheritance", hint)
    if not readable:
        raise refusal("cannot be read by the owner of the schema ftran", f"Grant it SELECT on {table.name}.")
    if (column := table.find(section.code)) is None:
        raise refusal(f"has no column {section.code}", "Set `code` to the column with the entity's code.")
    return table.oid, column.name, column.number


# Subscribers: ftran.toml says which entities each wants, and the database keeps that for workers.


def registered_subscribers(connection: Connection) -> dict[str, set[str]]:
    return {name: set(entities) for name, entities in connection.execute(_SQL["registered"])}


def tell_workers(connection: Connection, home: Home) -> None:
    """Of the subscribers and entities that ftran.toml has gained, so that none misses a worker's changes."""
    for name, subscriber in home.subscribers.items():
        connection.execute(_SQL["widen"], [name, list(subscriber.entities)])


def _register_subscribers(connection: Connection, home: Home) -> list[str]:
    """Make the database agree with ftran.toml, once the tables are tracked. Returns what it did."""
    kept, reports = registered_subscribers(connection), []
    for name, subscriber in home.subscribers.items():
        _check_names(connection, home, name)
        if kept.pop(name, None) != set(subscriber.entities):
            connection.execute(_SQL["keep"], [name, list(subscriber.entities)])
            reports.append(f"The subscriber {name} gets the changes of {', '.join(subscriber.entities)}.")
    for name in kept:
        connection.execute(_SQL["end"], [name])
        reports.append(f"{name} is no longer a subscriber. What waits for it stays in `ftran outbox`.")
    return reports


def require_registered(connection: Connection, home: Home, name: str) -> None:
    is_made = connection.execute("SELECT to_regclass('ftran.subscriber')").fetchone() != (None,)
    if not is_made or registered_subscribers(connection).get(name) != set(home.subscribers[name].entities):
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database does not know the subscriber {name} as ftran.toml has it.",
            "Run `ftran db migrate`.",
        )
    _check_names(connection, home, name)


def _check_names(connection: Connection, home: Home, name: str) -> None:
    subscriber = home.subscribers[name]
    columns = [column for (column,) in connection.execute(_SQL["columns"], [list(subscriber.entities)])]
    for key, given, known, what in (
        ("entities", subscriber.entities, list(home.entities), "an entity"),
        ("withhold", subscriber.withhold, columns, "a column of its entities"),
    ):
        for one in given:
            if one not in known:
                message = f"ftran.toml: subscribers.{name}.{key}: {one} is not {what}."
                raise FtranError(Code.INVALID_CONFIG, message, nearest(one, known))

"""What is proved before records are written: the session is ftran's own, and the tables are as planned."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from ftran.config.home import Home
from ftran.config.type_spec import unqualified
from ftran.errors import Code, FtranError
from ftran.services.plan import Plan
from ftran.store import catalog, queries
from ftran.store.catalog import Table
from ftran.store.database import Connection, shared_session
from ftran.store.frames import quote_text

_SQL = queries.load(__package__, "table_checks.sql")


class TableAlteredError(FtranError):
    """The records that are left need a new plan."""

    def __init__(self, table: Table) -> None:
        super().__init__(
            Code.INTERRUPTED,
            f"The table {table.name} was altered while records were being applied to it.",
            "Run the same command again: it checks the rest against the table as it is now.",
        )


class UnitChecks:
    def __init__(self, connection: Connection, plan: Plan) -> None:
        self._connection = connection
        self._token = uuid.uuid4().hex
        self._tables = {target.table.sql: target.table for target in plan.targets.values()}
        # Preparing a statement takes its locks. Unlike LOCK, it needs no right on the whole table.
        locks = (
            f"PREPARE ftran_lock AS {'SELECT' if table.is_view else 'DELETE'} FROM {name};"
            " DEALLOCATE ftran_lock"
            for name, table in self._tables.items()
        )
        facts = ["current_setting('ftran.session', true)", *map(catalog.version_sql, self._tables)]
        self._statements = "; ".join([*locks, f"SELECT {', '.join(facts)}"])

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """What is made in the session meanwhile is marked as ours, in the same transaction."""
        with self._connection.transaction():
            self._connection.execute(f"SET ftran.session = {quote_text(self._token)}")
            yield

    def begin(self, settings: str) -> None:
        """The tables stay as they are until the transaction ends. `settings` is SQL that shares the trip."""
        cursor = self._connection.execute(f"{settings}; {self._statements}", prepare=False)
        while cursor.nextset():
            pass
        ((token, *versions),) = cursor.fetchall()
        if token != self._token:
            raise shared_session()
        for (name, planned), version in zip(self._tables.items(), versions, strict=True):
            if version != planned.version:
                self._tables[name] = now = catalog.table(self._connection, name)
                if not now.is_shaped_like(planned):
                    raise TableAlteredError(planned)


def remember_fields(connection: Connection, plan: Plan) -> None:
    """Note which fields reach a table, before records are applied. Raises for one that has lost its column.

    A field that goes by its name must not quietly stop when its column is gone.
    """
    known, written = _known(connection, plan), _written(plan)
    _refuse_lost(plan, known - written)
    if known != written:
        about = {"request_type": plan.request_type.code}
        for statement, pairs in (("forget", known - written), ("add", written - known)):
            rows = [about | {"table": table, "field": field} for table, field in sorted(pairs)]
            connection.cursor().executemany(_SQL[statement], rows)


def remember_earlier_fields(connection: Connection, home: Home) -> None:
    """For types that ran before fields were remembered. A broken one is left for `check` to report."""
    for (code,) in connection.execute(_SQL["types_unknown"]).fetchall():
        with suppress(FtranError, psycopg.ProgrammingError):
            given = [
                name for feed in home.feeds.values() if feed.request_type == code for name in feed.values
            ]
            remember_fields(connection, Plan.make(connection, home.request_type(code).for_feed(given)))


def require_no_lost_column(connection: Connection, plan: Plan) -> None:
    """Changes nothing, and needs no schema."""
    if connection.execute(_SQL["is_kept"]).fetchall()[0][0]:
        _refuse_lost(plan, _known(connection, plan) - _written(plan))


def unstored_fields(plan: Plan) -> list[str]:
    """The fields that no service writes or names, and from which no other field is made."""
    request_type = plan.request_type
    services, fields = request_type.services, request_type.every_field
    if not services or any(service.kind in ("python", "http") for service in services):
        return []
    sql = " ".join([*request_type.source.files.values(), *(service.when or "" for service in services)])
    if re.search(r"(?i)(select|distinct|[.,])\s*\*", sql):
        return []
    named = {*re.findall(r"\w+", sql.lower())}
    used = {name for target in plan.targets.values() for name in target.fields.values()}
    used |= {one.field.name for lookup in plan.lookups for one in lookup.match}
    return [
        field.name
        for field in fields
        if field.name not in used
        and unqualified(field.name).lower() not in named
        and not any(other.expr_names(field.name) for other in fields if other is not field)
    ]


def _written(plan: Plan) -> set[tuple[str, str]]:
    targets = (target for target in plan.targets.values() if target.written)
    return {(target.table.sql, name) for target in targets for name in target.fields.values()}


def _known(connection: Connection, plan: Plan) -> set[tuple[str, str]]:
    fields = list(plan.request_type.value_names)
    return set(connection.execute(_SQL["known"], {"request_type": plan.request_type.code, "fields": fields}))


def _refuse_lost(plan: Plan, no_longer_written: set[tuple[str, str]]) -> None:
    for target in plan.targets.values():
        lost = sorted(field for table, field in no_longer_written if table == target.table.sql)
        if lost and target.written and not target.service.columns:
            raise FtranError(
                Code.SETUP_FAULT,
                f"Service {target.number} ({target.service.label}) used to write {', '.join(lost)}, but "
                f"{target.table.name} no longer has a column of that name.",
                "Put the column back. Or list what the service writes now, as columns = "
                '{ column = "field", … }, and leave out a field that is no longer to be stored.',
            )

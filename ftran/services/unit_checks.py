"""What each unit proves before it writes: its session is its own, and its tables are as planned."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from ftran.errors import Code, FtranError
from ftran.services.plan import Plan
from ftran.store import catalog
from ftran.store.catalog import Table
from ftran.store.database import Connection
from ftran.store.frames import quote_text
from ftran.store.pooler import shared_session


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

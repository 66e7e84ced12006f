"""The table batch_run."""

from typing import Any

from psycopg.types.json import Jsonb

from ftran.store import queries
from ftran.store.database import Connection
from ftran.wording import storable

_SQL = queries.load(__package__, "batches.sql")


def start(connection: Connection, request_type: str, parameters: dict[str, Any], actor: str) -> int:
    given = {name: storable(value) if isinstance(value, str) else value for name, value in parameters.items()}
    values = {"request_type": storable(request_type), "parameters": Jsonb(given), "actor": actor}
    return int(connection.execute(_SQL["start"], values).fetchall()[0][0])


def enter_feed(connection: Connection, batch_id: int, request_type: str, feed: str) -> bool:
    """Call it under the type lock. Returns whether the feed's last batch died or was interrupted."""
    values = {"batch_id": batch_id, "request_type": request_type, "feed": feed}
    return bool(connection.execute(_SQL["enter_feed"], values).fetchall()[0][0])


def end(connection: Connection, batch_id: int, status: str, code: str | None, message: str | None) -> None:
    message = message and storable(message)
    connection.execute(
        _SQL["end"], {"batch_id": batch_id, "status": status, "code": code, "message": message}
    )

"""The table action_log: who did what.

The gate writes a row for every request that may change something, and for every download, with the
route's name and its path's parameters. Code that knows more adds it with `note`.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from psycopg.types.json import Jsonb

from ftran.store import queries
from ftran.store.database import Connection
from ftran.wording import storable

_SQL = queries.load(__package__, "access.sql")
_MAX_FACT_LENGTH = 300

facts_of_request: ContextVar[dict[str, Any]] = ContextVar("facts_of_request")


def note(**facts: object) -> None:
    """Add to the present request's row, such as `note(file_id=7, to="RETRY")`. Never a record's values."""
    facts_of_request.get({}).update(facts)


def add(
    connection: Connection,
    actor: str,
    action: str,
    facts: Mapping[str, Any],
    *,
    token_id: int | None = None,
    address: str | None = None,
    status: int | None = None,
) -> int:
    row = {
        "actor": actor,
        "action": action,
        "token_id": token_id,
        "address": _kept(address),
        "status": status,
    }
    return int(connection.execute(_SQL["add_action"], row | {"facts": _json(facts)}).fetchall()[0][0])


def end(connection: Connection, action_id: int, facts: Mapping[str, Any], status: int) -> None:
    connection.execute(_SQL["end_action"], {"action_id": action_id, "facts": _json(facts), "status": status})


def _json(facts: Mapping[str, Any]) -> Jsonb:
    return Jsonb({name: _kept(value) for name, value in facts.items()})


def _kept(value: object) -> object:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, list | tuple):
        return [_kept(item) for item in value]
    return storable(str(value)[:_MAX_FACT_LENGTH])

"""The table file_hold, and a file's way into and out of the status HELD."""

from typing import Any

from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from ftran.errors import Code, FtranError
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "holds.sql")


def hold(connection: Connection, file: File, why: FtranError, preview: dict[str, Any]) -> int:
    """Returns the hold's id."""
    facts = {"message": why.message, "hint": why.hint, "preview": Jsonb(preview)}
    return _changed(connection, "hold", file, facts)


def decide(connection: Connection, file: File, decision: str, actor: str) -> File:
    """The file is PENDING again, or COMPLETE if it had ended as upload only."""
    _changed(connection, "decide", file, {"decision": decision, "actor": actor})
    return files.get(connection, file.file_id)


def _changed(connection: Connection, statement: str, file: File, facts: dict[str, Any]) -> int:
    row = connection.execute(_SQL[statement], facts | {"file_id": file.file_id, "status": file.status})
    if not (found := row.fetchone()):
        hint = "Run the same command again."
        raise FtranError(Code.INTERRUPTED, f"Another run is at work on {file}.", hint)
    return int(found[0])


def of_file(connection: Connection, file_id: int) -> list[dict[str, Any]]:
    return connection.cursor(row_factory=dict_row).execute(_SQL["of_file"], {"file_id": file_id}).fetchall()


def held_file(connection: Connection, request_type: str) -> File | None:
    row = connection.execute(_SQL["held_file"], {"request_type": request_type}).fetchone()
    return files.get(connection, row[0]) if row else None


def stopped_snapshot(connection: Connection, file: File) -> File | None:
    """Another file of its type that is partly applied, and has yet to end its missing rows."""
    row = connection.execute(_SQL["stopped_snapshot"], vars(file)).fetchone()
    return files.get(connection, row[0]) if row else None


def usual_count(connection: Connection, file: File) -> int | None:
    row = connection.execute(_SQL["usual_count"], vars(file)).fetchone()
    return row[0] if row else None


def looks_like_rejects(connection: Connection, file: File) -> bool:
    return bool(connection.execute(_SQL["looks_like_rejects"], vars(file)).rowcount)

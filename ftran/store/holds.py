"""The table file_hold, and a file's way into and out of the status HELD."""

from typing import Any

from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from ftran.errors import FtranError
from ftran.file_states import Step, take_step
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "holds.sql")


def hold(connection: Connection, file: File, why: FtranError, preview: dict[str, Any]) -> tuple[File, int]:
    """Call it in a transaction. Also returns the hold's id."""
    file = take_step(connection, file, Step.HOLD, why)
    facts = {"file_id": file.file_id, "reason": why.code.value, "preview": Jsonb(preview)}
    return file, connection.execute(_SQL["hold"], facts).fetchall()[0][0]


def decide(
    connection: Connection,
    file: File,
    decision: str,
    actor: str,
    choice: str | None = None,
    *,
    in_background: bool = False,
) -> None:
    """Call it in the transaction of the step that takes the file out of HELD."""
    facts = {"decision": decision, "actor": actor, "choice": choice, "in_background": in_background}
    connection.execute(_SQL["decide"], facts | {"file_id": file.file_id})


def approved_for_background(connection: Connection) -> dict[str, int]:
    """For each request type, the first file whose approver left it to be applied."""
    return dict(connection.execute(_SQL["for_background"], {"uploads": files.UPLOADS_FEED}).fetchall())


def of_file(connection: Connection, file_id: int) -> list[dict[str, Any]]:
    return connection.cursor(row_factory=dict_row).execute(_SQL["of_file"], {"file_id": file_id}).fetchall()


def held_file(connection: Connection, request_type: str, feed: str | None) -> File | None:
    """One that holds this feed up: its own, or any that a guard holds."""
    row = connection.execute(_SQL["held_file"], {"request_type": request_type, "feed": feed}).fetchone()
    return files.get(connection, row[0]) if row else None


def usual_count(connection: Connection, file: File) -> int | None:
    row = connection.execute(_SQL["usual_count"], vars(file)).fetchone()
    return row[0] if row else None

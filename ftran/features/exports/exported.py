"""The files that exports have made: their rows, and their bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any

import polars as pl
from psycopg.rows import class_row

from ftran.store import frames, queries
from ftran.store.database import Connection
from ftran.wording import storable

SQL = queries.load(__package__, "exports.sql")

CHUNK_BYTES = 4 * 2**20


@dataclass(frozen=True)
class ExportFile:
    export_id: int
    token: str
    """Unlike its id, the same after a restore."""
    export: str
    sequence: int
    layout: str
    path: str
    file_name: str
    file_id: int | None
    """The file that it answers."""
    answered_type: str | None
    answered_name: str | None
    made_at: datetime
    actor: str
    records: int
    size_bytes: int
    sha256: str
    encrypted: bool
    signed: bool
    checksum: bool
    event_id: str | None
    """None once it is purged."""
    delivery_id: int | None
    state: str
    """Its delivery's: waiting, flagged, sent or dismissed."""
    last_error: str | None
    sent_at: datetime | None
    hidden: list[dict[str, str]]
    renaming_in: str | None

    def __str__(self) -> str:
        return f"{self.file_name} (export {self.export}, number {self.sequence})"

    def as_json(self) -> dict[str, Any]:
        own = ("token", "event_id", "hidden", "renaming_in", "answered_type", "answered_name")
        times = {"made_at": self.made_at.isoformat(), "sent_at": self.sent_at and self.sent_at.isoformat()}
        return {name: value for name, value in vars(self).items() if name not in own} | times


@dataclass(frozen=True)
class ExportState:
    last_sequence: int = 0
    scheduled_until: datetime | None = None
    doubt: str | None = None
    fault_code: str | None = None
    fault_message: str | None = None
    fault_hint: str | None = None


def state_of(connection: Connection, export: str) -> ExportState:
    return ExportState(*connection.execute(SQL["state"], [export]).fetchone() or ())


def where(connection: Connection, condition: str, *parameters: object) -> list[ExportFile]:
    """`condition` names a statement."""
    cursor = connection.cursor(row_factory=class_row(ExportFile))
    return cursor.execute(f"{SQL['files']} {SQL[condition]}", parameters).fetchall()


def search(
    connection: Connection,
    *,
    export: str | None = None,
    name: str | None = None,
    request_type: str | None = None,
    allowed: Sequence[str] | None = None,
    file_id: int | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
    below: int | None = None,
    limit: int | None = None,
) -> list[ExportFile]:
    """Newest first. `allowed` are request types: for an acknowledgement its file's, else the layout."""
    texts = {"export": export, "name": name, "request_type": request_type}
    wanted: dict[str, Any] = {key: text and storable(text) for key, text in texts.items()}
    wanted |= {"allowed": allowed, "file_id": file_id, "since": since, "before": before}
    cursor = connection.cursor(row_factory=class_row(ExportFile))
    query = f"{SQL['files']} {SQL['search']}"
    return cursor.execute(query, wanted | {"below": below, "limit": limit}, prepare=False).fetchall()


def packed(chunk: bytes) -> memoryview:
    """It is compressed, since the database writes each byte twice."""
    return frames.pack(pl.DataFrame({"bytes": [chunk]}))


def chunks(connection: Connection, file: ExportFile) -> Iterator[bytes]:
    for chunk_no in count():
        if not (row := connection.execute(SQL["chunk"], [file.event_id, chunk_no], binary=True).fetchone()):
            return
        yield frames.unpack(row[0]).item()

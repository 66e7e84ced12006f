"""What the journal keeps of an export, so that after a restore no row or number is sent twice."""

from typing import Literal

import msgspec
from msgspec import Struct

from ftran.engine.context import Engine
from ftran.features.recovery import manifests
from ftran.features.recovery.journal import JournalEntry, archive_path, owner_of


class ExportNote(Struct, kw_only=True):
    step: Literal["made", "renaming", "dismissed", "renumbered"]
    export: str
    sequence: int
    file_name: str = ""
    token: str = ""
    order: msgspec.Raw = msgspec.Raw(b"null")
    records: int = 0
    digest: int = 0
    has_marked: bool = False
    hidden: list[dict[str, str]] = []
    place: str | None = None

    @classmethod
    def of(cls, entry: JournalEntry) -> "ExportNote | None":
        return None if entry.export is None else msgspec.json.decode(entry.export, type=cls)

    @property
    def id(self) -> str:
        """In `ftran recover`."""
        return f"{self.export}#{self.sequence}"


def enqueue(engine: Engine, note: ExportNote) -> None:
    """Call it in the transaction of what it notes."""
    entry = JournalEntry(export=msgspec.json.encode(note))
    manifests.enqueue(engine, owner_of(engine), archive_path(engine.home.master), entry)

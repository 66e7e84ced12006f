"""A manifest: how one file and each of its records stood at one place in the order."""

from typing import Any

import msgspec
from msgspec import Struct

from ftran.config.type_source import TypeSource
from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "manifests.sql")

Numbers = str
"""Records' numbers, as PostgreSQL writes an int4multirange."""

ACCEPTED_WITH = (
    *("file_id", "request_type", "file_name", "plain_name", "size_bytes", "sha256", "version", "accepted_at"),
    *("actor", "feed", "feed_name", "feed_values", "origin", "origin_stamp", "error_log_path"),
    *("encrypted", "decrypted", "confidential", "uploaded", "ticket", "email", "merge_seconds"),
    *("allow_duplicate", "is_empty", "corrects_file_id", "grew_from", "kind"),
)
STANDING = (
    *("state", "status", "error_code", "error_message", "error_hint", "services_version", "confidential"),
    *("kind", "start_tick", "first_applied_tick", "last_applied_tick", "end_tick", "restarts_sequence"),
    *("started_at", "screened_at", "first_applied_at", "last_applied_at", "ended_at", "cut_record"),
    *("rejects_written_at", "released_by", "retries", "retried_at"),
)
_COLUMNS = [*ACCEPTED_WITH, *STANDING, "total", "processed", "merged_into", "undone_by", "undo_conflicts"]
_IN_CLEAR = ("file_id", "request_type", "feed", "feed_name", "file_name", "kind", "corrects_file_id")


class Manifest(Struct):
    file: dict[str, Any]
    """Columns of file_request."""
    was_read: bool
    """A file that was refused has no records."""
    applied: Numbers
    in_units: Numbers
    others: list[dict[str, Any]]
    """The records with rows that did not take effect, in groups that stand alike."""
    snapshot: str | None
    """Whether the rows that it lacks are "due" to be ended, or "ended"."""
    ties: msgspec.Raw
    retries: msgspec.Raw
    holds: msgspec.Raw
    ingest_keys: msgspec.Raw

    @property
    def file_id(self) -> int:
        return int(self.file["file_id"])

    def __str__(self) -> str:
        return f"{self.file['file_name']} (file {self.file_id})"

    def in_clear(self) -> dict[str, Any]:
        """What anyone who can read the archive may know: no value, no hash of one, and no person."""
        shown = {name: self.file[name] for name in (*_IN_CLEAR, "start_tick", "state", "total", "processed")}
        groups = [{name: one[name] for name in ("status", "code", "records")} for one in self.others]
        return shown | {"not_applied": groups, "waiting": self.in_units}


class JournalEntry(Struct, kw_only=True):
    """What a journal holds under one number."""

    token: str = ""
    place: int = 0
    manifest: Manifest | None = None
    versions: list[TypeSource] = []
    """Those of the file's request type that no earlier entry of the journal has."""
    has_original: bool = False
    given_up: dict[str, int] = {}
    """What a recovery went on without, and from which place."""


def describe(connection: Connection, file_id: int, *, with_keys: bool = False) -> Manifest:
    facts = {"file_id": file_id, "columns": _COLUMNS, "with_keys": with_keys}
    ((text,),) = connection.execute(SQL["describe"], facts)
    return msgspec.json.decode(text, type=Manifest)

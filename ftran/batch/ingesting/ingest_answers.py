"""The answer for each posted record, from its row. So a repeat is told how the record stands now."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import msgspec

from ftran.secrecy.causes import Quoting, of_records
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "ingest.sql")


class RecordRef(NamedTuple):
    file_id: int
    record_no: int


class Answer(msgspec.Struct, omit_defaults=True):
    status: Literal["PROCESSED", "SKIPPED", "ERROR", "RETRY", "PENDING"]
    file_id: int
    record_no: int
    error_field: str | None = None
    error_message: str | None = None


def answers(
    connection: Connection, places: Sequence[RecordRef], quoting: Callable[[], Quoting], *, has_keys: bool
) -> list[Answer]:
    """`quoting` is asked only if a record has a cause."""
    ids = list({place.file_id for place in places})
    rows = connection.execute(_SQL["outcomes"], {"ids": ids}).fetchall()
    found = {row[:2]: row[2:5] for row in rows}
    if failed := [row for row in rows if row[5]]:
        for row, causes in zip(failed, of_records([row[5] for row in failed], quoting()), strict=True):
            found[row[:2]] = (*row[2:4], "; ".join(cause["sentence"] for cause in causes))
    is_undone = any(found[file_id, 0][0] == "UNDONE" for file_id in ids)
    left = (
        {row[:2]: row[2] for row in connection.execute(_SQL["left_by_undo"], {"ids": ids})}
        if is_undone
        else {}
    )

    def answer(place: RecordRef) -> Answer:
        file_status, stopped_by, cause = found[place.file_id, 0]
        is_open = file_status in ("PENDING", "HELD")
        usual = "PENDING" if is_open else "PROCESSED"
        status, field, message = found.get(place) or (usual, None, None)
        in_part = left.get((place.file_id, 0), left.get(place)) if status == "PROCESSED" else None
        if in_part:
            return Answer(
                "ERROR", *place, None, f"{cause} A part of it may still apply, so do not post it again."
            )
        if file_status == "UNDONE" and status not in ("ERROR", "SKIPPED") and in_part is None:
            # Not applied anew: a sender's late repeat must not reverse the operator's decision.
            return Answer("ERROR", *place, None, f"{cause} To apply it again, post it under a new key.")
        if status in ("PROCESSED", "SKIPPED", "ERROR"):
            return Answer(status, *place, field, message)
        if status == "IGNORE":
            return Answer("ERROR", *place, field, message or "An operator gave it up.")
        # RETRYLIMITEXCEED too: an operator may yet apply it, so its sender must not send it anew.
        why = f", but its file has stopped: {stopped_by}" if is_open and stopped_by else ""
        message = message or f"It is stored and waits to be applied{why}."
        # Without a key, a sender who tried again would have it applied twice.
        return Answer("RETRY" if has_keys else "PENDING", *place, field, message)

    return [answer(place) for place in places]

"""The files that no undo can take back."""

from dataclasses import replace

from ftran.batch.purge import require_records
from ftran.errors import Code, FtranError
from ftran.history.undo_tables import BY_OTHER_MEANS, cannot_undo
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "undo.sql")
_OUTSIDE = {"http": "called outside the database", "python": "may have called outside the database"}


def require_undoable(connection: Connection, file: File) -> None:
    if file.undone_at:
        raise FtranError(
            Code.UNDONE,
            f"{file} was already undone, by {file.undone_by} on {file.undone_at.astimezone():%Y-%m-%d}.",
            "Nothing more is needed.",
        )
    if not file.closed_at:
        hint = f"Run its feed again to finish it, or give it up with `ftran cancel {file.file_id}`."
        raise cannot_undo(file, "it has not finished", hint)
    require_records(file)
    if not (file.processed or file.rows_changed or file.rows_deleted):
        raise cannot_undo(file, "none of its records was applied", "`ftran files` lists the others.")
    for version in dict.fromkeys((file.version, file.services_version)):
        for service in files.request_type(connection, replace(file, services_version=version)).services:
            if service.kind in _OUTSIDE:
                raise cannot_undo(file, f"its service `{service.label}` {_OUTSIDE[service.kind]}")
    if untracked := connection.execute(_SQL["not_scratch"], [file.untracked_writes]).fetchall():
        causes = [
            f"{name}, which {'was tracked only later' if is_tracked else 'is not tracked'}"
            for name, is_tracked in untracked
        ]
        hint = (
            f"{BY_OTHER_MEANS} If a table need never be put back, say so and undo again: "
            f"COMMENT ON TABLE {untracked[0][0]} IS 'ftran: scratch'."
        )
        raise cannot_undo(file, f"it wrote to {', and to '.join(causes)}", hint)

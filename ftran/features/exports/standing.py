"""How each export stands, for `ftran status` and the portal, and what `ftran check` tries."""

import io
from dataclasses import dataclass
from datetime import UTC, datetime

from ftran.config.home import Home
from ftran.config.settings import Export
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.exports import exported
from ftran.features.exports.definition import Definition, require_not_taken_back
from ftran.features.exports.export import in_doubt, not_delivered
from ftran.features.exports.exported import SQL, ExportFile
from ftran.features.exports.sending import is_to_be_made
from ftran.features.feeds.status import Problem
from ftran.outbox import deliveries
from ftran.services.script import checked_statements
from ftran.store.database import Connection

_MOST_NAMED = 20


@dataclass(frozen=True)
class ExportStatus:
    name: str
    layout: str
    after: str | None
    state: str
    """ok, or by its first problem: failing, held or stopped."""
    problems: list[Problem]
    last_file: ExportFile | None
    next_due: datetime | None
    waiting_files: int
    """Due or made, and not yet delivered."""


def statuses(connection: Connection, home: Home, daemons: int) -> list[ExportStatus]:
    return [_status(connection, *item, daemons) for item in home.exports.items()]


def next_time(name: str, settings: Export, after: datetime) -> datetime | None:
    if settings.cron is None:
        return None
    from ftran.features.feeds.cron import Cron  # It imports APScheduler.

    cron = Cron.of(name, settings, "exports")
    return cron.next_after(after) if cron else None


def _status(connection: Connection, name: str, settings: Export, daemons: int) -> ExportStatus:
    state, problems = exported.state_of(connection, name), list[Problem]()
    owed = connection.execute(SQL["owed"], {"export": name, "file_id": None}).fetchall()
    undelivered = exported.where(connection, "undelivered", deliveries.export_channel(name))
    if state.doubt:
        problems.append(_problem(in_doubt(name, state)))
    elif state.fault_code:
        problems.append(Problem(state.fault_code, str(state.fault_message), str(state.fault_hint)))
    failed = [Problem(code, message, hint, file_id) for file_id, code, message, hint in owed if code]
    problems += [] if state.doubt else failed[:_MOST_NAMED]
    for file in undelivered[:1]:
        if file.state == "flagged" or file.last_error not in (None, deliveries.NOT_ENDED):
            problems.append(_problem(not_delivered(file)))
    if settings.cron is not None and not daemons:
        problems.append(
            Problem("NO_DAEMON", "It has a schedule, but no daemon runs.", "Start `ftran daemon`.")
        )
    words: dict[str, str] = {Code.NEEDS_CHOICE: "held", "NO_DAEMON": "stopped"}
    return ExportStatus(
        name,
        settings.layout,
        settings.after,
        words.get(problems[0].code, "failing") if problems else "ok",
        problems,
        next(iter(exported.where(connection, "latest", name)), None),
        next_time(name, settings, datetime.now(UTC)) if daemons else None,
        len(owed) + len(undelivered),
    )


def _problem(error: FtranError) -> Problem:
    return Problem(error.code, error.message, error.hint)


def check(engine: Engine, name: str, *, offline: bool = False) -> str:
    """All but the query, which may take long and lock rows: a preview tries that."""
    definition, now = Definition.of(engine.home, name), datetime.now(UTC)
    settings, file_name = definition.settings, definition.file_name(1, now, None)
    layout = definition.layout(file_name)
    checked_statements(settings.query, definition.query)
    require_not_taken_back(engine, definition, file_name)
    notes = [
        f"{layout.code} to {settings.path}",
        *([f"after each file of {settings.after}"] if settings.after else []),
    ]
    if due := next_time(name, settings, now):
        notes.append(f"next run {due.astimezone(settings.zone):%a %Y-%m-%d %H:%M %Z}")
    if not offline:
        folder = engine.locations.folder(settings.path)
        if is_to_be_made(folder) or not folder.exists():  # In a bucket, an empty one does not.
            folder.can_make(Code.INVALID_PATH)
        else:
            folder.require_not_read_only(Code.INVALID_CONFIG)
            folder.can_remove(Code.INVALID_PATH)
    if (settings.encrypt_to or settings.sign_with) and not offline:
        from ftran.intake import pgp

        pgp.seal(file_name, io.BytesIO(b"sample"), len, settings, engine.home.settings(layout), engine.home)
        notes.append(
            " and ".join(["encrypts"] * bool(settings.encrypt_to) + ["signs"] * bool(settings.sign_with))
        )
    return "; ".join([*notes, f"`ftran export {name} --preview` tries its query"])

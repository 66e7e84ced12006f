"""`ftran export`, a cron time and a file's end all make their file here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec
import psycopg

from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.features.exports import exported, making, notes, sending
from ftran.features.exports.definition import Definition
from ftran.features.exports.exported import SQL, ExportFile
from ftran.features.exports.making import ExportOrder, Written
from ftran.features.exports.notes import ExportNote
from ftran.features.recovery.manifests import queue_due, require_current, write_queued
from ftran.outbox import deliverer, deliveries
from ftran.outbox.events import raise_alert
from ftran.secrecy.columns import Secrecy
from ftran.store import files, locks
from ftran.store.files import File
from ftran.wording import storable


def export(
    engine: Engine, name: str, answered: File | None = None, *, cron_time: datetime | None = None
) -> ExportFile | None:
    """None if it is empty and skipped, or if that file or that time has had its turn."""
    engine.home.export(name)
    with _locked(engine, name):
        owner = require_current(engine)
        if not _is_due(engine, name, answered, cron_time):
            return None
        # A recovery must have applied what the query is about to see.
        queue_due(engine, owner, only_started=answered is None)
        try:
            # In a session of its own, so that no setting or temporary table of the query's outlasts it.
            with _explaining(engine, name, answered), engine.clone() as own, own.connection.transaction():
                made = _make(own, name, answered)
                _note_done(own, name, answered, cron_time)
        except FtranError as error:
            with suppress(psycopg.Error):
                _note_fault(engine, name, answered, error)
            raise
    write_queued(engine, owner)
    return made


@contextmanager
def preview(engine: Engine, name: str, answered: File | None = None) -> Iterator[tuple[ExportOrder, Written]]:
    """The next file, before any encryption. All that its query did is rolled back."""
    connection = engine.connection
    with (
        _locked(engine, name),
        connection.transaction(force_rollback=True),
        _explaining(engine, name, answered),
    ):
        order = ExportOrder.next_of(engine, Definition.of(engine.home, name), answered)
        # Or its row would meet that of the real acknowledgement.
        connection.execute(SQL["forget_answer"], {"export": name, "file_id": order.file_id})
        with making.writing(engine, order) as written:
            yield order, written


def export_now(engine: Engine, name: str, file_id: int | None) -> tuple[list[ExportFile], list[FtranError]]:
    """Make what is due, and deliver all that waits. Returns those files, and what went wrong."""
    connection, channel = engine.connection, deliveries.export_channel(name)
    require_current(engine)
    waiting = exported.where(connection, "undelivered", channel)
    results: Sequence[ExportFile | FtranError | None]
    try:
        results = (
            acknowledge(engine, name, file_id) if engine.home.export(name).after else [export(engine, name)]
        )
    except FtranError as error:
        if error.code is Code.INTERRUPTED:
            raise
        results = [error]
    errors = [one for one in results if isinstance(one, FtranError)]
    tokens = [one.token for one in (*waiting, *results) if isinstance(one, ExportFile)]
    deliverer.deliver_now(connection, engine.home, channel, sending.send)
    made = [file for token in tokens for file in exported.where(connection, "by_token", token)]
    errors += [not_delivered(file) for file in made if file.state in deliveries.UNDELIVERED][:1]
    return made, errors


def not_delivered(file: ExportFile) -> FtranError:
    hint = "Its rows are marked and the file is kept. The daemon tries again, or `ftran outbox --deliver`."
    if file.state == "flagged":
        hint = f"Remove the cause, then: ftran outbox --send-again {file.delivery_id}"
    return FtranError(Code.NOT_DELIVERED, f"{file} is not delivered. {file.last_error or ''}".rstrip(), hint)


def renumber(engine: Engine, name: str, next_sequence: int) -> None:
    """It also says that a person has seen to any doubt that a recovery left."""
    connection = engine.connection
    engine.home.export(name)
    with _locked(engine, name):
        owner = require_current(engine)
        if next_sequence <= (last := exported.state_of(connection, name).last_sequence):
            message = f"The export {name} has used the numbers up to {last}."
            raise FtranError(Code.WRONG_STATUS, message, f"Give {last + 1} or more.")
        with connection.transaction():
            connection.execute(SQL["set_next"], {"export": name, "next": next_sequence})
            connection.execute(SQL["fault_passed"], [name])
            notes.enqueue(engine, ExportNote(step="renumbered", export=name, sequence=next_sequence))
    write_queued(engine, owner)


def acknowledge(engine: Engine, name: str, file_id: int | None = None) -> list[ExportFile | FtranError]:
    """Make those that are due, or that of one file. One that fails stays due, and holds back no other."""
    results: list[ExportFile | FtranError] = []
    for owed, *_ in engine.connection.execute(SQL["owed"], {"export": name, "file_id": file_id}).fetchall():
        try:
            results += filter(None, [export(engine, name, files.get(engine.connection, owed))])
        except FtranError as error:
            if error.code in (Code.INTERRUPTED, Code.DATABASE_BEHIND):
                raise
            results.append(error)
    return results


def skip_answer(engine: Engine, name: str, file_id: int) -> None:
    """Give up an acknowledgement that cannot be made."""
    which = {"export": name, "file_id": file_id}
    with _locked(engine, name):
        if not engine.connection.execute(SQL["owed"], which).rowcount:
            message = f"No {name} is due for file {file_id}."
            raise FtranError(Code.WRONG_STATUS, message, "`ftran status` shows those that are.")
        engine.connection.execute(SQL["settle"], which)


@contextmanager
def _locked(engine: Engine, name: str) -> Iterator[None]:
    with locks.exclusive(engine.connection, f"the export {name}"):
        yield


def _is_due(engine: Engine, name: str, answered: File | None, cron_time: datetime | None) -> bool:
    if answered:
        return bool(
            engine.connection.execute(SQL["owed"], {"export": name, "file_id": answered.file_id}).rowcount
        )
    until = exported.state_of(engine.connection, name).scheduled_until
    return not (cron_time and until and cron_time <= until)


def _make(engine: Engine, name: str, answered: File | None) -> ExportFile | None:
    connection, definition = engine.connection, Definition.of(engine.home, name)
    if (state := exported.state_of(connection, name)).doubt:
        raise in_doubt(name, state)
    order = ExportOrder.next_of(engine, definition, answered)
    with connection.transaction() as attempt, making.writing(engine, order) as written:
        if not written.records and definition.settings.when_empty == "error":
            raise FtranError(
                Code.CANNOT_EXPORT, "Its query gave no records.", "Find out why, or change if_empty."
            )
        if not written.records and definition.settings.when_empty == "skip":
            raise psycopg.Rollback(attempt)
        made = making.keep(engine, order, written)
        note = ExportNote(
            step="made",
            export=name,
            sequence=order.sequence,
            file_name=order.file_name,
            token=order.token,
            order=msgspec.Raw(msgspec.json.encode(order)),
            records=written.records,
            digest=written.digest,
            has_marked=written.has_marked,
        )
        notes.enqueue(engine, note)
        return made
    return None


def in_doubt(name: str, state: exported.ExportState) -> FtranError:
    return FtranError(
        Code.NEEDS_CHOICE,
        str(state.doubt),
        "Ask the partner what came, and mark those rows as the query would have. "
        f"Then: ftran export {name} --next-sequence {state.last_sequence + 1}",
    )


def _note_done(engine: Engine, name: str, answered: File | None, cron_time: datetime | None) -> None:
    connection = engine.connection
    connection.execute(SQL["fault_passed"], [name])
    if answered:
        connection.execute(SQL["settle"], {"export": name, "file_id": answered.file_id})
    if cron_time:
        connection.execute(SQL["note_scheduled"], [name, max(cron_time, datetime.now(UTC))])


@contextmanager
def _explaining(engine: Engine, name: str, answered: File | None) -> Iterator[None]:
    """A query can read any table, so a value is quoted only in a home that has no secrets at all."""
    secrecy, settings = Secrecy(engine.connection, engine.home), engine.home.export(name)
    has_secrets = bool(settings.encrypt_to or secrecy.encrypted_types) or secrecy.has_sensitive
    try:
        with explaining(confidential=has_secrets):
            yield
    except FtranError as error:
        what = f"The export {name}" + (f" for {answered}" if answered else "")
        message = f"{what} was not made, and nothing was marked. {error.message}"
        if error.code is Code.INTERRUPTED:  # Its commit may have been under way.
            message = f"{what} was interrupted. {error.message}"
        raise FtranError(error.code, message, error.hint, error.values) from None


def _note_fault(engine: Engine, name: str, answered: File | None, error: FtranError) -> None:
    """For `ftran status`, and one alert however often it is tried."""
    connection = engine.connection
    why = {
        "export": name,
        "code": error.code.value,
        "message": storable(error.message),
        "hint": storable(error.hint),
    }
    file_id = answered.file_id if answered else None
    with connection.transaction():
        if answered:
            connection.execute(SQL["note_fault_of_file"], why | {"file_id": file_id})
            key = f"export {name} of file {file_id}"
        else:
            ((since,),) = connection.execute(SQL["note_fault"], why)
            key = f"export {name} since {since.timestamp()}"
        if error.code is not Code.INTERRUPTED:
            subject = f"Export {name} is failing: {error.code}"
            raise_alert(connection, engine.home, key, "export_failed", subject, why, file_id=file_id)

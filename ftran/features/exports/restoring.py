"""Brings exports to where the journal says that they stood. Any step can be killed and repeated.

A query that marked rows is run again at its place in the order, and must give the records that it gave then.
"""

import msgspec
from psycopg.types.json import Jsonb

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.exports import exported, making
from ftran.features.exports.exported import SQL, ExportFile
from ftran.features.exports.making import ExportOrder
from ftran.features.exports.notes import ExportNote
from ftran.outbox import deliveries
from ftran.wording import counted


def replay(engine: Engine, note: ExportNote) -> None:
    if note.step == "renumbered":
        engine.connection.execute(SQL["set_next"], {"export": note.export, "next": note.sequence})
    elif file := _held(engine, note):
        with engine.connection.transaction():
            _catch_up(engine, note, file)
    elif note.step == "made":
        with engine.clone() as own, own.connection.transaction():
            _make_again(own, note)


def do_without(engine: Engine, note: ExportNote) -> None:
    """Its number is never used again. Its rows are not sent again before a person has seen to them."""
    connection = engine.connection
    with connection.transaction():
        if note.step == "renumbered" or _held(engine, note):
            replay(engine, note)
        elif note.step == "made":
            order = msgspec.json.decode(note.order, type=ExportOrder)
            connection.execute(SQL["settle"], {"export": note.export, "file_id": order.file_id})
            doubt = f"The rows of {note.file_name} (number {note.sequence}) lost their marks in a restore."
            _doubt(engine, note.export, note.sequence, doubt if note.has_marked else None)


def doubt_all(engine: Engine) -> None:
    """A part of the journal that is lost may have told of any export."""
    doubt = (
        "A recovery went on without a part of the journal, so rows and numbers may have been sent already."
    )
    for name in engine.home.exports:
        _doubt(engine, name, 0, doubt)
        for file in exported.where(engine.connection, "undelivered", deliveries.export_channel(name)):
            deliveries.flag(engine.connection, int(file.delivery_id or 0), f"{doubt} Ask the partner.")


def _doubt(engine: Engine, name: str, sequence: int, doubt: str | None) -> None:
    engine.connection.execute(SQL["note_doubt"], {"export": name, "sequence": sequence, "doubt": doubt})


def _held(engine: Engine, note: ExportNote) -> ExportFile | None:
    return next(iter(exported.where(engine.connection, "by_token", note.token)), None)


def _make_again(engine: Engine, note: ExportNote) -> None:
    order = msgspec.json.decode(note.order, type=ExportOrder)
    with making.writing(engine, order, is_replay=True) as written:
        if note.has_marked and (written.records, written.digest) != (note.records, note.digest):
            raise FtranError(
                Code.WRONG_STATUS,
                f"Its query marked {counted(note.records, 'record')} as sent, and now gives "
                f"{'others' if written.records == note.records else f'{written.records:,}'}.",
                "Put back the rows that your own programs wrote after the dump.",
            )
        making.keep(engine, order, written)
    engine.connection.execute(SQL["settle"], {"export": note.export, "file_id": order.file_id})
    if order.definition.settings.cron:
        engine.connection.execute(SQL["note_scheduled"], [note.export, order.made_at])


def _catch_up(engine: Engine, note: ExportNote, file: ExportFile) -> None:
    """Its next try then looks for the hidden name, as after a kill."""
    connection, is_undelivered = engine.connection, file.state in deliveries.UNDELIVERED
    if note.step == "dismissed" and is_undelivered:
        deliveries.dismiss(connection, [int(file.delivery_id or 0)], engine.actor)
    elif note.step == "renaming" and len(note.hidden) >= len(file.hidden):
        if file.state == "dismissed" and file.delivery_id:
            is_undelivered = bool(deliveries.send_again(connection, [file.delivery_id], engine.actor))
        facts = {
            "token": note.token,
            "hidden": Jsonb(note.hidden),
            "place": note.place if is_undelivered else None,
        }
        connection.execute(SQL["note_renaming"], facts)
        connection.execute(SQL["wait_again"], [file.delivery_id])

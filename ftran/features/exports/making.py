"""Makes one file of an export. The query's work, the number and the bytes commit together, or none does."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from ftran.config import toml
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.exports import exported, query
from ftran.features.exports.definition import Definition, require_not_taken_back
from ftran.features.exports.exported import SQL, ExportFile
from ftran.features.exports.marking import MarkCheck
from ftran.formats.composing import Composition
from ftran.intake.names import values_in
from ftran.outbox import events
from ftran.outbox.deliveries import EXPORT, export_channel
from ftran.read_ahead import read_ahead
from ftran.secrecy.causes import limit_to_sender
from ftran.store.files import File


class ExportOrder(Struct, frozen=True):
    """Which file is to be made."""

    definition: Definition
    token: str
    sequence: int
    file_name: str
    made_at: datetime
    file_id: int | None
    actor: str

    @classmethod
    def next_of(cls, engine: Engine, definition: Definition, answered: File | None) -> "ExportOrder":
        """Call it with the export's lock."""
        sequence = exported.state_of(engine.connection, definition.name).last_sequence + 1
        now = datetime.now(UTC)
        name = definition.file_name(sequence, now, answered)
        require_not_taken_back(engine, definition, name)
        file_id = answered.file_id if answered else None
        return cls(definition, str(uuid.uuid4()), sequence, name, now, file_id, engine.actor)


class Written(NamedTuple):
    plain: BinaryIO
    """A file without a name."""
    records: int
    digest: int
    has_marked: bool
    """Whether the query may have changed anything."""


@contextmanager
def writing(engine: Engine, order: ExportOrder, *, is_replay: bool = False) -> Iterator[Written]:
    """Run the query and write its rows. Call it in a transaction."""
    connection, definition = engine.connection, order.definition
    settings, layout = definition.settings, definition.layout(order.file_name)
    if (of_name := values_in(order.file_name, layout.file)) is None:
        message = f"{order.file_name} does not match the name_pattern of {layout.code}."
        raise FtranError(Code.INVALID_CONFIG, message, "Change the export's file_name.")
    row = {name: getattr(order, name) for name in ExportOrder.__struct_fields__ if name != "definition"}
    row |= {name: getattr(settings, name) for name in ("layout", "path", "checksum", "timezone")}
    row |= {
        "export": definition.name,
        "encrypted": bool(settings.encrypt_to),
        "signed": bool(settings.sign_with),
    }
    connection.execute(SQL["add"], row)
    limit_to_sender(connection, engine.home, order.file_id)
    marks = MarkCheck(connection, definition)
    with TemporaryFile(dir=engine.home.var()) as plain:
        with (
            query.rows_of(connection, settings.query, definition.query, marks.study) as (columns, frames),
            toml.naming(f"{layout.file_name}, as the layout of {definition.name}"),
        ):
            composition = Composition(layout, columns, order.sequence, of_name)
            composition.write(plain, marks.watched(frames), engine.home.var())
        ((has_marked,),) = connection.execute(SQL["has_written"])
        # A replay must give the file that was sent, and nobody can amend the query that the journal keeps.
        if has_marked and not is_replay:
            marks.require_all_sent(composition.records)
        plain.seek(0)
        yield Written(plain, composition.records, composition.digest, has_marked)


def keep(engine: Engine, order: ExportOrder, written: Written) -> ExportFile:
    """Put it into the outbox, as it will be delivered: of an encrypted one, the plaintext stays out."""
    connection, name = engine.connection, order.definition.name
    key, route = f"export {order.token}", events.Route(export_channel(name), ordered=True)
    facts = {"export": name, "token": order.token, "file_name": order.file_name}
    events.add(connection, key, EXPORT, f"Export {order.file_name}", facts, [route], order.file_id)
    filled = {"key": key, "token": order.token, "records": written.records, "size_bytes": 0, "sha256": None}
    ((event_id,),) = connection.execute(SQL["filled"], filled)
    digest = hashlib.sha256()
    with _sealed(engine, order, written.plain) as stream:

        def blocks() -> Iterator[memoryview]:
            while chunk := stream.read(exported.CHUNK_BYTES):
                digest.update(chunk)
                yield exported.packed(chunk)

        with closing(read_ahead(blocks())) as ready:
            for chunk_no, block in enumerate(ready):
                connection.execute(SQL["add_chunk"], [event_id, chunk_no, block])
        connection.execute(
            SQL["filled"], filled | {"size_bytes": stream.tell(), "sha256": digest.hexdigest()}
        )
    return exported.where(connection, "by_token", order.token)[0]


@contextmanager
def _sealed(engine: Engine, order: ExportOrder, plain: BinaryIO) -> Iterator[BinaryIO]:
    settings = order.definition.settings
    if not (settings.encrypt_to or settings.sign_with):
        yield plain
        return
    from ftran.intake import pgp  # A plain export need not wait for python-gnupg to load.

    keys = engine.home.settings(order.definition.layout(order.file_name))
    with TemporaryFile(dir=engine.home.var()) as sealed:
        pgp.seal(order.file_name, plain, sealed.write, settings, keys, engine.home)
        sealed.seek(0)
        yield sealed

"""Refuses a file that has the name, the sequence number or just the records of one that was taken."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO

import msgspec
import polars as pl

from ftran.batch.duplicates.hashing import SQL, Hasher
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.reading import Reading
from ftran.records.columns import RECORD_NO
from ftran.records.fingerprint import Fingerprint
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.records.values import comparable
from ftran.reports import stored
from ftran.store import details, files, locks
from ftran.store.database import Connection
from ftran.store.files import File


def refuse_duplicate(connection: Connection, file: File, typed: RequestType, others: Collection[str]) -> None:
    """`others` are the hashes of its records as earlier versions of its request type read them."""
    # Uploads are accepted without the type's turn, and two at once must still see each other.
    locks.lock_for_transaction(connection, f"accept {typed.code}")
    if found := original(connection, file, typed, others):
        earlier, shared = found
        what = {"name": "name", "sequence": "sequence number", "content": "records"}[shared]
        raise FtranError(
            Code.DUPLICATE_FILE,
            f"It has the same {what} as {earlier}, which was taken. Nothing was applied.",
            f'If this sender\'s files may share their {what}, take "{shared}" out of duplicate_file_by. '
            f"To take it all the same, drop it again and add --allow-duplicate. "
            f"To mend file {earlier.file_id}, use `ftran correct`.",
        )


def original(
    connection: Connection, file: File, typed: RequestType, others: Collection[str] = ()
) -> tuple[File, str] | None:
    """A file that this one repeats, and which of `duplicate_file_by` they share."""
    for shared in ("content", "name", "sequence"):
        if shared not in typed.duplicate_file_by:
            continue
        hashes = (
            [file.records_sha256, *others, *_fingerprint(connection, file, typed)]
            if shared == "content"
            else []
        )
        clauses = SQL["taken"].format(alike=SQL[f"same_{shared}"].format(since_restart=files.SINCE_RESTART))
        for earlier in files.where(connection, clauses, **vars(file), hashes=hashes):
            if shared != "content" or _is_headed_alike(file, earlier, typed):
                return earlier, shared
    return None


def digest_as_before(
    connection: Connection, file: File, stream: BinaryIO, typed: RequestType, max_file_bytes: int
) -> list[str]:
    """Read it again under the type's other recent sets of fields, so that an edit hides no repeat."""
    hashes: list[str | None] = []
    for earlier in files.where(connection, SQL["of_other_fields"], **vars(file)):
        if earlier.feed_values.keys() != file.feed_values.keys():
            continue
        types = dict(pair.split(":") for pair in str(earlier.compared_by).split(",") if pair)
        before = files.request_type(connection, earlier)
        fields = tuple(msgspec.structs.replace(f, type=types.get(f.name, f.type)) for f in before.fields)
        overrides = {"max_file_bytes": max_file_bytes}
        before = msgspec.structs.replace(before, fields=fields, validator=None, overrides=overrides)
        if typed.file.format in before.file.formats:
            before = before.in_format(typed.file.format)
        stream.seek(0)
        # What that version cannot read is no file of its time.
        with suppress(FtranError), connection.transaction():
            reading, hasher = (
                Reading(stream, before, file.feed_values),
                Hasher(connection, file.file_id, before),
            )
            for records, _ in reading:
                if records.height:
                    hasher.add(records, Transform(before, reading.layout, reading.constants))
            hashes.append(hasher.finish())
    return [one for one in hashes if one]


def _fingerprint(connection: Connection, file: File, typed: RequestType) -> Iterator[str]:
    """A file that was purged before there were digests has only that to be known by."""
    if connection.execute(SQL["any_undigested"], vars(file)).rowcount:
        fingerprint, layout = Fingerprint(typed), Layout.stored(file.layout)
        for records in stored.everywhere(connection, file, details.STATUSES):
            fingerprint.add(records, layout)
        yield fingerprint.sha256


def _is_headed_alike(file: File, earlier: File, typed: RequestType) -> bool:
    names = {field.name for field in typed.heading_fields} & earlier.constants.keys()
    fields = tuple(msgspec.structs.replace(typed.field(name), expr=None) for name in sorted(names))
    plain = msgspec.structs.replace(typed, fields=fields, transform=None, whole=False)

    def heading(constants: Mapping[str, str | None]) -> list[str | None]:
        parsed = Transform(plain, Layout(), constants).values(pl.DataFrame({RECORD_NO: [1]}))
        values = (
            comparable(pl.lit(parsed[f.name].value), f).fill_null(pl.lit(parsed[f.name].text)) for f in fields
        )
        return [pl.select(value).item() for value in values]

    return file.feed_values == earlier.feed_values and heading(file.constants) == heading(earlier.constants)

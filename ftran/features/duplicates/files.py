"""Hashes a file's records, and refuses a file that repeats one which was taken."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

import msgspec
import polars as pl

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.engine.type_check import checked_for_all_feeds
from ftran.engine.work import typed_by
from ftran.errors import Code, FaultKind, FtranError
from ftran.features.duplicates import hash_index
from ftran.formats.reading import Reading
from ftran.records import digests
from ftran.records.columns import RECORD_NO, Layout
from ftran.records.digests import DIGEST, ID, Fingerprint
from ftran.records.transform import Transform
from ftran.records.values import comparable
from ftran.reports import stored
from ftran.services.plan import Plan
from ftran.store import details, files, locks, queries, seals
from ftran.store.database import Connection
from ftran.store.files import File

SQL = queries.load(__package__, "files.sql")

_DIGESTS_IN_A_BLOCK = 2**18
_IDS_IN_A_BLOCK = 2**16  # One id that is found again has its whole block read.


def refuse_duplicate(connection: Connection, file: File, typed: RequestType, others: Collection[str]) -> None:
    """If it has the name, the sequence number, the file_key or just the records of a file that was taken.

    `others` are the hashes of its records as earlier versions of its request type read them.
    """
    # Uploads are accepted without the type lock, and two at once must still see each other.
    locks.lock_for_transaction(connection, f"accept {typed.code}")
    if found := original(connection, file, typed, others):
        earlier, shared = found
        if shared == "key":
            raise FtranError(
                Code.DUPLICATE_FILE,
                f"It has the same {' and '.join(typed.file_key)} as {earlier}, which was taken. "
                "Nothing was applied.",
                "Ask the sender for a file with a new one. To take it all the same, drop it again and add "
                f"--allow-duplicate. To fix file {earlier.file_id}, use `ftran correct`.",
            )
        what = {"name": "name", "sequence": "sequence number", "content": "records"}[shared]
        raise FtranError(
            Code.DUPLICATE_FILE,
            f"It has the same {what} as {earlier}, which was taken. Nothing was applied.",
            f'If this sender\'s files may share their {what}, take "{shared}" out of duplicate_file_by. '
            f"To take it all the same, drop it again and add --allow-duplicate. "
            f"To fix file {earlier.file_id}, use `ftran correct`.",
        ).about(FaultKind.REPEATS, what=what, job=earlier.file_id)


def original(
    connection: Connection, file: File, typed: RequestType, others: Collection[str] = ()
) -> tuple[File, str] | None:
    """A file that this one repeats, and what they share: one of `duplicate_file_by`, or the key."""
    compared = {*typed.duplicate_file_by, *["key"] * bool(file.file_key)}
    keys = seals.keyring_of(connection).all()
    for shared in ("content", "name", "sequence", "key"):
        if shared not in compared or (shared == "sequence" and file.sequence is None):
            continue
        hashes = (
            [file.records_sha256, *others, *_fingerprint(connection, file, typed)]
            if shared == "content"
            else []
        )
        clauses = SQL["taken"].format(alike=SQL[f"same_{shared}"].format(since_restart=files.SINCE_RESTART))
        stored_as = {"hashes": seals.forms(keys, hashes), "sha256s": seals.forms(keys, [file.sha256])}
        for earlier in files.where(connection, clauses, **vars(file), **stored_as, keys=[k.id for k in keys]):
            if shared != "content" or _is_headed_alike(file, earlier, typed):
                return earlier, shared
    return None


class Hasher:
    """Stores the digests of a file's records, their ids, or both: as it is read, or later from those kept."""

    def __init__(
        self,
        connection: Connection,
        file_id: int,
        request_type: RequestType,
        id_fields: Sequence[Field] = (),
        *,
        keeps_digests: bool = True,
    ) -> None:
        self._connection, self._file_id = connection, file_id
        self._fields, self._id_fields = request_type.compared_fields, id_fields
        self.field_names = {field.name for field in (*self._fields, *id_fields)}
        self._keeps_digests = keeps_digests
        self.compared_by = digests.basis([*self._fields, *request_type.compared_child_fields])
        self._held: list[pl.DataFrame] = []
        self._blocks = self._count = self._sum = 0

    def add(self, records: pl.DataFrame, transform: Transform) -> None:
        parsed = transform.values(records, self.field_names)
        hashes = digests.of_ids(records, parsed, self._id_fields) if self._id_fields else records[[RECORD_NO]]
        self._held.append(hashes.hstack([digests.of_records(records, parsed, self._fields)]))
        if sum(part.height for part in self._held) >= _DIGESTS_IN_A_BLOCK:
            self._store()

    def finish(self) -> str | None:
        """The file's `records_sha256`. Files without records have none."""
        if self._held:
            self._store()
        return digests.of_file(self.compared_by, self._count, self._sum) if self._count else None

    def _store(self) -> None:
        hashes = pl.concat(self._held).cast({RECORD_NO: pl.Int32})
        self._held = []
        self._count += hashes.height
        self._sum += int(hashes[DIGEST].cast(pl.Int128).sum())
        if self._keeps_digests:
            block = hashes[[RECORD_NO, DIGEST]]
            hash_index.add_digests(self._connection, self._file_id, self.compared_by, self._blocks, block)
            self._blocks += 1
        for block in hashes.drop_nulls(ID).iter_slices(_IDS_IN_A_BLOCK) if self._id_fields else ():
            hash_index.add_ids(self._connection, self._file_id, block)


def kept_records(
    connection: Connection, file: File, request_type: RequestType
) -> Iterator[tuple[pl.DataFrame, Transform]]:
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    return ((records, transform) for records in stored.everywhere(connection, file, details.STATUSES))


def digest_older_files(connection: Connection, typed: RequestType) -> None:
    """Those from before there were digests. `typed` is the request type of a plan."""
    for file in files.where(connection, SQL["undigested"], request_type=typed.code):
        request_type = typed_by(files.request_type(connection, file), typed)
        with connection.transaction():
            if not connection.execute(SQL["claim_undigested"], [file.file_id]).rowcount:
                continue
            hasher = Hasher(connection, file.file_id, request_type)
            for records, transform in kept_records(connection, file, request_type):
                hasher.add(records, transform)
            files.update(
                connection, file.file_id, records_sha256=hasher.finish(), compared_by=hasher.compared_by
            )


def digest_all_older_files(connection: Connection, home: Home) -> None:
    """At an upgrade, so that no run has to. A broken request type is left for its own run to report."""
    for (code,) in connection.execute(SQL["types_undigested"]).fetchall():
        with suppress(FtranError):
            plan = Plan.make(connection, checked_for_all_feeds(home, home.request_type(code)))
            digest_older_files(connection, plan.request_type)


def digest_as_before(
    connection: Connection, file: File, stream: BinaryIO, typed: RequestType, max_file_bytes: int
) -> list[str]:
    """Read it again under the type's other recent sets of fields, so that an edit hides no repeat."""
    hashes: list[str | None] = []
    for earlier in files.where(connection, SQL["of_other_fields"], **vars(file)):
        if earlier.feed_values.keys() != file.feed_values.keys():
            continue
        types = dict(pair.split(":") for pair in str(earlier.compared_by).split(",") if pair)
        before = files.request_type(connection, earlier).amended("type", types)
        overrides = {"max_file_bytes": max_file_bytes}
        before = msgspec.structs.replace(before, validator=None, overrides=overrides)
        if typed.file.format in before.file.formats:
            before = before.in_format(typed.file.format)
        stream.seek(0)
        # What that version cannot read is no file of its time.
        with suppress(FtranError), connection.transaction():
            of_name = {name: file.constants.get(name) for name in before.file.name_value_names}
            reading = Reading(stream, before, {**file.feed_values, **of_name})
            hasher = Hasher(connection, file.file_id, before)
            for records, _ in reading:
                if records.height:
                    hasher.add(records, Transform(before, reading.layout, reading.constants))
            hashes.append(hasher.finish())
    return [one for one in hashes if one]


def _fingerprint(connection: Connection, file: File, typed: RequestType) -> Iterator[str]:
    """A file that was purged before there were digests has only that to be known by."""
    if connection.execute(
        SQL["any_undigested"], {"request_type": file.request_type, "total": file.total}
    ).rowcount:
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

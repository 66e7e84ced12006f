"""Hashes a file's records, and refuses a file that repeats one which was taken."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product
from operator import attrgetter
from typing import BinaryIO

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.errors import Code, FaultKind, FtranError
from ftran.features.duplicates import hash_index
from ftran.formats.reading import Reading
from ftran.records import digests
from ftran.records.columns import RECORD_NO, Layout, cell
from ftran.records.digests import DIGEST, ID, Fingerprint
from ftran.records.transform import BlockTransform, Transform
from ftran.records.values import comparable
from ftran.reports import stored
from ftran.services.plan import Plan
from ftran.store import details, files, locks, queries, seals
from ftran.store.database import Connection
from ftran.store.files import File

SQL = queries.load(__package__, "files.sql")

_WRAPPED = (".", "^[0-9]+$", "^0[0-9]")
_FEW_COLUMNS = 12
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
    layout = Layout.stored(file.layout)
    for records in stored.everywhere(connection, file, details.STATUSES):
        yield records, BlockTransform(request_type, layout, file.constants)


def digest_as_before(
    connection: Connection, file: File, stream: BinaryIO, typed: RequestType, max_file_bytes: int
) -> list[str]:
    """Hash it under the type's other sets of fields too, so that an edit hides no repeat."""
    hashes: list[str | None] = []
    of_subsets: list[Hasher] = []
    for earlier in _of_other_fields(connection, file, typed):
        if earlier.feed_values.keys() != file.feed_values.keys():
            continue
        types = dict(pair.split(":") for pair in str(earlier.compared_by).split(",") if pair)
        before = files.request_type(connection, earlier).amended("type", types)
        if typed.file.format in before.file.formats:
            before = before.in_format(typed.file.format)
        hasher = Hasher(connection, file.file_id, before)
        if _has_only_gained_fields(before, typed):
            of_subsets.append(hasher)
            continue
        # What that version cannot read is no file of its time.
        with suppress(FtranError), connection.transaction():
            hash_stream(stream, file, before, hasher, max_file_bytes)
            hashes.append(hasher.finish())
    for records, transform in kept_records(connection, file, typed) if of_subsets else ():
        for hasher in of_subsets:
            hasher.add(records, transform)
    return [one for one in (*hashes, *map(Hasher.finish, of_subsets)) if one]


def _has_only_gained_fields(before: RequestType, now: RequestType) -> bool:
    """Then today's values serve for both, and the file need not be read again."""
    reading = attrgetter("file", "children", "transform")
    return reading(before) == reading(now) and all(f in now.compared_fields for f in before.compared_fields)


def _of_other_fields(connection: Connection, file: File, typed: RequestType) -> list[File]:
    """The latest file of each. Where a repeat would do no harm, only those of the last hundred files."""
    found = files.where(connection, SQL["of_other_fields"], **vars(file))
    if not found:
        return []
    is_harmless = typed.sets or (typed.record_id and not purged_without_ids(connection, file, typed))
    with suppress(FtranError), connection.transaction():
        is_harmless = is_harmless or takes_no_record_twice(Plan.make(connection, typed))
    recent = {file_id for (file_id,) in connection.execute(SQL["last_hundred"], [typed.code])}
    return [one for one in found if one.file_id in recent or not is_harmless]


def hash_stream(
    stream: BinaryIO, file: File, request_type: RequestType, hasher: Hasher, max_file_bytes: int
) -> Layout:
    """Read a file's bytes once more, under any version of its request type."""
    overrides = {"max_file_bytes": max_file_bytes}
    request_type = msgspec.structs.replace(request_type, validator=None, overrides=overrides)
    of_name = {name: file.constants.get(name) for name in request_type.file.name_value_names}
    stream.seek(0)
    reading = Reading(stream, request_type, {**file.feed_values, **of_name})
    for records, _ in reading:
        if records.height:
            hasher.add(records, Transform(request_type, reading.layout, reading.constants))
    return reading.layout


def takes_no_record_twice(plan: Plan) -> bool:
    """Whether the type is a lone insert, whose table has a unique key of compared fields."""
    target, typed = plan.targets.get(1), plan.request_type
    if len(typed.services) != 1 or not target or target.service.kind != "insert" or target.table.has_triggers:
        return False
    compared = {field.name: field for field in (*typed.compared_fields, *typed.compared_child_fields)}
    filled = {
        column.name
        for column, name in target.fields.items()
        if name in compared and (column.not_null or compared[name].required)
    }
    return any(one.unique and one.on_columns and {*one.columns} <= filled for one in target.table.indexes)


def purged_without_ids(connection: Connection, file: File, typed: RequestType) -> set[int]:
    """The files that were purged before the type had this `record_id`. `typed` is that of a plan."""
    facts = vars(file) | {"ids_by": digests.basis(typed.id_fields), "days": typed.record_id_days}
    return {file_id for (file_id,) in connection.execute(SQL["purged_without_ids"], facts)}


def _fingerprint(connection: Connection, file: File, typed: RequestType) -> Iterator[str]:
    """A file that was purged before there were digests, and has left the archive, has only that."""
    if not connection.execute(SQL["any_undigested"], vars(file)).rowcount:
        return
    layout = Layout.stored(file.layout)
    ways = [[], *_wrappings(layout)]
    fingerprints = [Fingerprint(typed) for _ in ways]
    for records in stored.everywhere(connection, file, details.STATUSES):
        for fingerprint, wrapped in zip(fingerprints, ways, strict=True):
            fingerprint.add(records.with_columns(wrapped), layout)
    yield from (fingerprint.sha256 for fingerprint in fingerprints)


def _wrappings(layout: Layout) -> Iterator[list[pl.Expr]]:
    """The ways in which exports write ="007" for Excel. The first release hashed such a cell whole."""
    columns = [cell(index) for index in range(len(layout.columns))] if "delimiter" in layout.dialect else []
    few = (
        some for size in (1, 2)[: 1 + (len(columns) <= _FEW_COLUMNS)] for some in combinations(columns, size)
    )
    for pattern, names in product(_WRAPPED, [*few, columns] if columns else ()):
        yield [
            pl.when(text.str.contains(pattern)).then(pl.format('="{}"', text)).otherwise(text).alias(name)
            for name in names
            for text in [pl.col(name)]
        ]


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

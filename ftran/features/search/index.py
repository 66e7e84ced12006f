"""The index behind `find`: a hash of each id and key, written while a file is read.

A block's entries are sorted, and cut into pages by their hashes' first bits. So a search reads one page of
each block, and a run adds a few thousand rows for a million records. A hit only says where to look.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import polars as pl
import psycopg

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.engine.context import Advance, Engine
from ftran.engine.work import as_accepted, planned_type, with_types
from ftran.errors import Code, FtranError
from ftran.records import digests
from ftran.records.columns import RECORD_NO, Layout
from ftran.records.transform import Transform
from ftran.records.values import Parsed, comparable
from ftran.reports import stored
from ftran.services.plan import Plan
from ftran.store import details, files, frames, locks, queries
from ftran.store.database import Connection
from ftran.store.files import File

SQL = queries.load(__package__, "search.sql")

_ENTRIES_IN_A_BLOCK = 2**18
_MOST_BITS = 10
_FEWEST_IN_A_PAGE = 32
_LAST_PAGE = 2 ** (_MOST_BITS + 1) - 1
_HALF = 2**32


def fields_of(request_type: RequestType, plan: Plan | None) -> list[Field]:
    """Its id and its key. A part that is the same throughout a file would find the whole file."""
    typed = plan.request_type if plan else request_type
    key = plan.order.key.names if plan else request_type.key or ()
    own = {field.name: field for field in typed.fields}
    fields = [own[name] for name in (*typed.record_id, *key) if name in own]
    # A value that is looked up is not known yet, so what it is looked up by stands for it.
    while looked_up := next((one for one in fields if one.lookup), None):
        fields.remove(looked_up)
        fields += [own[name] for name in looked_up.lookup.match.values()] if looked_up.lookup else []
    constant = {*typed.file_value_names, *typed.feed_value_names}
    return list({one.name: one for one in [f for f in fields if f.name not in constant] or fields}.values())


def _chosen_by(request_type: RequestType) -> str:
    matched = [(service.table, service.match) for service in request_type.services if service.built_in]
    return json.dumps([request_type.record_id, matched if request_type.key is None else request_type.key])


def searched_text(parsed: Parsed, field: Field) -> pl.Expr:
    """What is not of the field's type counts as it was written."""
    value = comparable(pl.lit(parsed.value), field)
    return value if parsed.problem is None else value.fill_null(pl.lit(parsed.text))


def _hash(text: pl.Expr) -> pl.Expr:
    return digests.of_text(text, "search") // _HALF


class Indexer:
    """Takes a file's records in any order. Call it in a transaction."""

    def __init__(
        self, connection: Connection, file_id: int, fields: Sequence[Field], chosen_for: RequestType
    ) -> None:
        self._connection, self._fields = connection, fields
        self._facts = {
            "file_id": file_id,
            "fields": digests.basis(fields),
            "chosen_by": _chosen_by(chosen_for),
        }
        self._held = pl.Series(dtype=pl.UInt64)

    def add(self, records: pl.DataFrame, transform: Transform) -> None:
        if not self._fields:
            return
        parsed = transform.values(records, [field.name for field in self._fields])
        for field in self._fields:
            entry = _hash(searched_text(parsed[field.name], field)) * _HALF + pl.col(RECORD_NO).cast(
                pl.UInt64
            )
            self._held.append(records.select(entry).to_series().drop_nulls())
        if self._held.len() >= _ENTRIES_IN_A_BLOCK:
            self.finish()

    def finish(self) -> None:
        entries, self._held = self._held.sort(), self._held.clear()
        bits = min(max(entries.len() // _FEWEST_IN_A_PAGE, 1).bit_length() - 1, _MOST_BITS)
        later_pages = pl.Series([page << (64 - bits) for page in range(1, 2**bits)], dtype=pl.UInt64)
        ends = [*(entries.search_sorted(later_pages, "left") if bits else ()), entries.len()]
        sizes = [end - start for start, end in zip([0, *ends], ends, strict=False)]
        pages = {"pages": range(2**bits, 2 ** (bits + 1)), "sizes": sizes, "ends": ends}
        lists = {name: "{" + ",".join(map(str, numbers)) + "}" for name, numbers in pages.items()}
        self._connection.execute(SQL["add"], self._facts | lists | {"entries": frames.as_bytes(entries)})


def drop(connection: Connection, file_id: int) -> None:
    connection.execute(SQL["drop"], {"file_id": file_id, "last_page": _LAST_PAGE})


def forget(connection: Connection, file_id: int, records: Sequence[int]) -> None:
    """For an erasure, in its transaction: a short code is soon guessed from its hash."""
    locks.lock_for_transaction(connection, f"index {file_id}")
    numbers = pl.Series(records, dtype=pl.UInt64).implode()
    with connection.cursor("ftran_pages", binary=True) as cursor:
        for place, page in cursor.execute(SQL["pages"], {"file_id": file_id, "last_page": _LAST_PAGE}):
            entries = frames.from_bytes(page, pl.UInt64)
            if (is_gone := (entries % _HALF).is_in(numbers)).any():
                connection.execute(SQL["set_page"], [frames.as_bytes(entries.filter(~is_gone)), place])


def look_up(connection: Connection, texts: Iterable[str]) -> dict[int, pl.Series]:
    """By file, the sorted numbers of the records that may have one of the texts."""
    found: dict[int, pl.Series] = {}
    for hashed in pl.DataFrame({"text": list(texts)}).select(_hash(pl.col("text"))).to_series().unique():
        pages = [2**bits + (hashed >> (32 - bits)) for bits in range(_MOST_BITS + 1)]
        facts = {"pages": pages, "hash": hashed.to_bytes(4, "little")}
        for file_id, page in connection.execute(SQL["look_up"], facts, binary=True, prepare=False):
            entries = frames.from_bytes(page, pl.UInt64)
            numbers = (entries.filter(entries // _HALF == hashed) % _HALF).cast(pl.Int64)
            found[file_id] = pl.concat([found.get(file_id, numbers.clear()), numbers]).unique().sort()
    return {file_id: numbers for file_id, numbers in found.items() if numbers.len()}


@dataclass(frozen=True)
class Scope:
    """Which files are searched."""

    request_types: Collection[str] | None = None
    since: datetime | None = None
    before: datetime | None = None

    @property
    def parameters(self) -> dict[str, object]:
        return vars(self) | {"request_types": None if self.request_types is None else [*self.request_types]}


@dataclass(frozen=True)
class FileSet:
    """Files of one request type, and the fields that are their id and key."""

    request_type: str
    file_ids: pl.Series
    fields: list[Field]
    stale_for: RequestType | None
    """Unless they are indexed by these fields: the request type that asks for them."""


def kept_files(connection: Connection, home: Home, scope: Scope) -> Iterator[FileSet]:
    """A file is not indexed if it is older than the index, or its type's id or key has changed since."""
    for code, basis, chosen_by, listed in connection.execute(SQL["kept"], scope.parameters).fetchall():
        ids = details.as_numbers(listed)
        current = files.current_type(connection, home, code)
        if chosen_by == _chosen_by(current) or (basis and code not in home.request_type_codes()):
            yield FileSet(code, ids, digests.fields_in(basis), None)
        else:
            # Its former key stays: where a field was renamed, the file has no other.
            fields = (*digests.fields_in(basis), *fields_of(current, planned_type(connection, home, current)))
            yield FileSet(code, ids, list({one.name: one for one in fields}.values()), current)


def reading(connection: Connection, file: File, fields: Sequence[Field]) -> tuple[RequestType, list[Field]]:
    """The file's request type with these fields typed as they are here, and those of them that it has."""
    request_type = with_types(as_accepted(connection, file), fields)
    names = {field.name for field in fields}
    return request_type, [field for field in request_type.every_field if field.name in names]


def catch_up(engine: Engine, scope: Scope | None = None) -> None:
    """Index the files that are not, each in a transaction of its own."""
    connection = engine.connection
    for group in list(kept_files(connection, engine.home, scope or Scope())):
        if not (group.stale_for and group.fields):
            continue
        with engine.progress(f"Indexing the files of {group.request_type}", None) as count:
            for file_id in group.file_ids:
                with _unless_in_the_way(), stored.snapshot(connection):
                    if locks.try_lock_for_transaction(connection, f"index {file_id}"):
                        _index(
                            connection, files.get(connection, file_id), group.fields, group.stale_for, count
                        )


@contextmanager
def _unless_in_the_way() -> Iterator[None]:
    """A file that stays unindexed is read whole by a search, which reports a fault of its type's own code."""
    try:
        yield
    except (psycopg.errors.SerializationFailure, psycopg.errors.ReadOnlySqlTransaction):
        pass
    except FtranError as error:
        if error.code is Code.INTERRUPTED:
            raise


def _index(
    connection: Connection, file: File, wanted: list[Field], current: RequestType, count: Advance
) -> None:
    request_type, fields = reading(connection, file, wanted)
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    drop(connection, file.file_id)
    details.read_by_index(connection)
    indexer = Indexer(connection, file.file_id, fields, current)
    for records in stored.everywhere(connection, file, details.STATUSES) if fields else ():
        indexer.add(records, transform)
        count(records.height)
    indexer.finish()

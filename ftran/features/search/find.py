"""`ftran find`: each record whose id, key or other field is a value, in any file and status."""

import json
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
import polars as pl

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.toml import nearest
from ftran.config.type_spec import Field, FileFormat, child_of, unqualified
from ftran.errors import Code, FtranError
from ftran.features.duplicates import hash_index
from ftran.features.duplicates.hash_index import TARGET
from ftran.features.duplicates.record_ids import PURGED_FATE
from ftran.features.erase import erased
from ftran.features.search import index
from ftran.features.search.index import SQL, Scope
from ftran.records import digests
from ftran.records.children import OWNER
from ftran.records.columns import FAULT, LINE, RECORD_NO, STATUS, Layout
from ftran.records.transform import Transform
from ftran.records.values import Parsed, comparable, parse, plain
from ftran.reports import stored
from ftran.secrecy.causes import EVERYTHING, Cause, Quoting, of_records
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import counted, storable


@dataclass(frozen=True)
class FoundRecord:
    file_id: int
    record_no: int
    status: str
    cause: str | None
    field: str
    """The one that has the value."""
    line: int | None
    corrected_by: int | None
    undone: bool
    """It was PROCESSED, and its file's undo took it back."""
    purged: bool
    """Only its id is remembered."""
    is_tried: bool
    """If not, it has only its place in its file's queue."""
    request_type: str
    file_name: str
    accepted_at: datetime


class Needle:
    """A value that is looked for. As a number, 007 is 7 and 1.50 is 1.5."""

    def __init__(self, value: str) -> None:
        self.text = storable(value).strip()
        self._known: dict[str, str] = {}

    def spellings(self, field: Field, request_types: Iterable[RequestType]) -> list[str]:
        """As it was typed, as ftran reads it, and as these versions of a type read it from their sender."""
        if field.type == "text":
            return [self.text]
        of_senders = (
            self._read(msgspec.structs.replace(one, type=field.type), version.file)
            for version in request_types
            for one in version.every_field
            if one.name == field.name and one.type in (field.type, "text")
        )
        return list({self.text, self._read(plain(field), FileFormat()), *of_senders})

    def _read(self, field: Field, file: FileFormat) -> str:
        if (key := repr((field, file))) not in self._known:
            typed = parse(pl.Series([self.text]), field, file).value
            self._known[key] = pl.select(comparable(pl.lit(typed), field)).item() or self.text
        return self._known[key]

    def tests(
        self, records: pl.DataFrame, transform: Transform, fields: Sequence[Field]
    ) -> dict[str, pl.Expr]:
        """For each field, which records have it there. A record has what any of its children has."""
        parsed = transform.values(records, [one.name for one in fields if not child_of(one.name)])
        kinds = {kind: transform.children(records, kind) for one in fields if (kind := child_of(one.name))}
        tests, own = {}, transform.request_type
        for field in fields:
            if kind := child_of(field.name):
                rows, of_children = kinds[kind]
                owners = rows.filter(self._is_in(of_children[unqualified(field.name)], field, own))[OWNER]
                tests[field.name] = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(owners.implode())
            else:
                tests[field.name] = self._is_in(parsed[field.name], field, own)
        return tests

    def _is_in(self, parsed: Parsed, field: Field, request_type: RequestType) -> pl.Expr:
        is_equal = index.searched_text(parsed, field).is_in(self.spellings(field, [request_type]))
        return (is_equal | (pl.lit(parsed.text) == self.text)).fill_null(False)

    @property
    def as_stored(self) -> str:
        """As it stands in the JSON of a record's cells."""
        return json.dumps(self.text, ensure_ascii=False)[1:-1]

    def shows_in_cells(self, request_type: RequestType, layout: Layout, fields: Sequence[Field]) -> bool:
        """Whether a record that has it in one of the fields is sure to have it, so spelled, in a cell."""
        return not request_type.transform and all(
            one.type == "text"
            and (child_of(one.name) or one.name) in layout.places
            and not (one.expr or one.lookup)
            and one.default is None
            for one in fields
        )


@dataclass(frozen=True)
class Finder:
    connection: Connection
    home: Home
    quoting: Callable[[str], Quoting] = lambda code: EVERYTHING
    """What its reader may see of a request type. A sensitive field is never looked at."""
    before_reading: Callable[[], None] = lambda: None
    """Called before each stretch of records. It may raise."""
    worded: Callable[[File, pl.Series], list[list[Cause]]] | None = None
    """Records' causes in its reader's words, from their `errors`."""

    def find(self, value: str, scope: Scope, field: str | None = None) -> Generator[FoundRecord, None, None]:
        """The newest file first. By a field that is no id or key, every record in the scope is read."""
        if not (needle := Needle(value)).text:
            raise FtranError(Code.INVALID_REQUEST, "There is nothing to look for.", "Give a value.")
        for file_id, (fields, near) in sorted(self._places(needle, scope, field).items(), reverse=True):
            self.before_reading()
            with stored.snapshot(self.connection):
                details.read_by_index(self.connection)
                yield from self._in_file(files.get(self.connection, file_id), needle, fields, near)
        yield from self._among_purged(needle, scope, field)

    def blind_spots(self, scope: Scope, field: str | None = None) -> list[str]:
        """Sentences on the records that a search does not see, so that finding nothing misleads nobody."""
        groups = () if field else index.kept_files(self.connection, self.home, scope)
        codes = ", ".join(sorted({group.request_type for group in groups if not group.fields}))
        ((purged,),) = self.connection.execute(SQL["purged_files"], scope.parameters)
        notes = []
        if codes:
            notes.append(f"Records of {codes} have no id or key, so only a search by a field finds them.")
        if purged:
            files_gone = f"The records of {counted(purged, 'file')} were purged."
            notes.append(f"{files_gone} There, only a record_id of one field is found.")
        return notes

    def _places(
        self, needle: Needle, scope: Scope, name: str | None
    ) -> dict[int, tuple[list[Field], pl.Series | None]]:
        """By file: the fields to look at, and the records, unless all must be read."""
        places: dict[int, tuple[list[Field], pl.Series | None]] = {}
        groups = list(index.kept_files(self.connection, self.home, scope))
        indexed = {(group.request_type, one.name, one.type): one for group in groups for one in group.fields}
        texts = {text for (code, *_), one in indexed.items() for text in self._spellings(needle, code, one)}
        hits = index.look_up(self.connection, texts) if texts else {}
        known = {one.name for group in groups for one in group.fields}
        for group in groups:
            fields = [one for one in group.fields if name in (None, one.name)]
            is_indexed = bool(fields) and not group.stale_for
            if name and not fields:
                names = files.field_names(self.connection, self.home, group.request_type)
                fields, known = [Field(name=name)] if name in names else [], known | names
            hidden = self.quoting(group.request_type).sensitive_fields
            if not (fields := [one for one in fields if one.name not in hidden]):
                continue
            ids = group.file_ids.filter(group.file_ids.is_in(list(hits))) if is_indexed else group.file_ids
            places |= {file_id: (fields, hits[file_id] if is_indexed else None) for file_id in ids}
        if name and groups and name not in known:
            message = f"None of those files has a field {name}."
            raise FtranError(Code.INVALID_REQUEST, message, nearest(name, sorted(known)))
        return places

    def _spellings(self, needle: Needle, code: str, field: Field) -> list[str]:
        return needle.spellings(field, () if field.type == "text" else files.versions(self.connection, code))

    def _in_file(
        self, file: File, needle: Needle, wanted: list[Field], near: pl.Series | None
    ) -> Iterator[FoundRecord]:
        request_type, fields = index.reading(self.connection, file, wanted)
        quoting, layout = self.quoting(file.request_type), Layout.stored(file.layout)
        if file.purged_at or not fields or (quoting.sensitive_fields and request_type.whole):
            return
        transform = Transform(request_type, layout, file.constants)
        text = needle.as_stored if needle.shows_in_cells(request_type, layout, fields) else None
        for records in stored.everywhere(
            self.connection, file, details.STATUSES, near=near, containing=text, pace=self.before_reading
        ):
            if quoting.sensitive_fields:
                # In a malformed record a secret may have slipped into any column.
                records = records.filter(pl.col(FAULT).is_null())
            if records.is_empty():
                continue
            tests = needle.tests(records, transform, fields)
            which = pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in tests.items())
            found = records.with_columns(field=which).drop_nulls("field")
            rows = found.select(RECORD_NO, STATUS, "field", LINE, "corrected_by").rows()
            left = self._left_by_undo(file)
            errors = found["errors"]
            shown = self.worded(file, errors) if self.worded else of_records(errors, quoting)
            for (number, status, *rest), causes in zip(rows, shown, strict=True):
                cause = "; ".join(one["sentence"] for one in causes) or None
                yield _found(file, number, status, cause, *rest, left=left)

    def _among_purged(self, needle: Needle, scope: Scope, name: str | None) -> Iterator[FoundRecord]:
        """A `record_id` of one field is remembered, with the record that was applied under it."""
        connection = self.connection
        for code, basis in connection.execute(SQL["purged_ids"], scope.parameters).fetchall():
            (field,) = digests.fields_in(basis)
            if name not in (None, field.name) or field.name in self.quoting(code).sensitive_fields:
                continue
            texts = pl.DataFrame({"text": self._spellings(needle, code, field)})
            ids = texts.select(digests.of_text(pl.col("text"), digests.ID)).to_series()
            blocks = {"blocks": hash_index.find(connection, f"id {code}", ids)[TARGET].to_list()}
            for block_id, file_id in connection.execute(SQL["purged_blocks"], scope.parameters | blocks):
                file, block = files.get(connection, file_id), hash_index.id_block(connection, block_id)
                for row in block.filter(pl.col(digests.ID).is_in(ids.implode())).iter_rows(named=True):
                    if erased.ticket_of(connection, file, row[RECORD_NO]):
                        continue
                    status = "IGNORE" if row.get(PURGED_FATE) else "PROCESSED"
                    yield _found(
                        file, row[RECORD_NO], status, None, field.name, left=self._left_by_undo(file)
                    )

    def _left_by_undo(self, file: File) -> set[int]:
        rows = self.connection.execute(SQL["left_by_undo"], [file.file_id]) if file.undo_conflicts else ()
        return {number for (number,) in rows}


def _found(
    file: File,
    number: int,
    status: str,
    cause: str | None,
    field: str,
    line: int | None = None,
    corrected_by: int | None = None,
    *,
    left: Collection[int],
) -> FoundRecord:
    undone = status == "PROCESSED" and bool(file.undone_at) and number not in left
    is_tried = status not in details.WAITING or cause is not None
    of_file = (bool(file.purged_at), is_tried, file.request_type, file.file_name, file.accepted_at)
    return FoundRecord(file.file_id, number, status, cause, field, line, corrected_by, undone, *of_file)

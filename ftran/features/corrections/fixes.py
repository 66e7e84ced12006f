"""A person's fixes to a file's outstanding rows, and the file of rejects that they make.

That file goes the way of any correction, with each row tied to its record by its line.
"""

import hashlib
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, BinaryIO, Literal, get_args

import msgspec
import polars as pl
from psycopg.types.json import Jsonb

from ftran.config.request_type import RequestType
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError, RecordCode
from ftran.features.corrections.child_cells import ChildCells, is_a_childs
from ftran.features.corrections.origin import Correction
from ftran.formats import pieces
from ftran.formats.reading import Block
from ftran.formats.rewriting import write_subset
from ftran.formats.xlsx.cells import Unfit, decode_row, encode_row, put_cell
from ftran.records import failures
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, ORIGINAL_ROW, RECORD_NO, TEXT, Layout, cell
from ftran.reports import rejects, stored
from ftran.store import details, files, frames, locks, queries
from ftran.store.files import File

_SQL = queries.load(__package__, "fixes.sql")

MAX_ROWS = 50_000
MAX_COLUMNS = 400

RowState = Literal["failed", "unchecked", "ready", "left_out", "sent"]
ROW_STATES: tuple[RowState, ...] = get_args(RowState)

Changes = Mapping[int, Mapping[int, str]]
"""New texts, by record and by the cell's number, as `child_cells` has it."""

_PASSED = "[]"
_RECORDS = {RECORD_NO: pl.Int64, LINE: pl.Int64, "errors": pl.String}
_FIXES = {
    RECORD_NO: pl.Int64,
    "cells": pl.String,
    "is_left_out": pl.Boolean,
    "is_checked": pl.Boolean,
    "last_errors": pl.String,
}


def can_be_fixed(request_type: RequestType, file: File) -> bool:
    """Whether its records are rows of cells."""
    is_table = request_type.file.tabular and file.layout is not None and file.feed != files.POSTS_FEED
    return is_table and 0 < len(request_type.located_fields) <= MAX_COLUMNS


class Fixes:
    """Those of the engine's actor, to one file. Nobody else sees or sends them."""

    def __init__(self, engine: Engine, file: File) -> None:
        self._engine, self._connection, self.file = engine, engine.connection, file
        self.request_type = files.request_type(self._connection, file)
        self.layout = Layout.stored(file.layout)
        self.children = ChildCells(self.request_type, self.layout)
        self._statuses = rejects.given_up(self.request_type)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second click or tab waits here, and then sees what the first has done."""
        with locks.exclusive(
            self._connection, f"the fixes of {self._engine.actor} to file {self.file.file_id}"
        ):
            self._forget()
            yield

    @cached_property
    def rows(self) -> pl.DataFrame:
        """For each outstanding record: its `state`, `cells`, `errors`, `bad_fields` and `sent_as`."""
        # First, since a correction that ends meanwhile has replaced its records by then.
        unended = [one.file_id for one in files.relatives(self._connection, self.file) if not one.ended_at]
        sent = dict(self._run("sent", corrections=unended).fetchall()) if unended else {}
        wanted = self._own | {"statuses": list(self._statuses), "limit": MAX_ROWS + 1}
        rows = frames.fetch(self._connection, _SQL["outstanding"], wanted, _RECORDS)
        if rows.height > MAX_ROWS:
            message = f"Job {self.file.file_id} has over {MAX_ROWS:,} failed rows, too many to fix on a page."
            raise FtranError(Code.INVALID_REQUEST, message, "Put them right in the file, and send that.")
        fixes = frames.fetch(self._connection, _SQL["fixes"], self._own, _FIXES)
        rows = rows.join(fixes, RECORD_NO, how="left", maintain_order="left").with_columns(
            pl.col("cells").fill_null("{}"), errors=pl.coalesce("last_errors", "errors")
        )
        causes, is_checked = failures.from_json(pl.col("errors")), pl.col("is_checked").fill_null(False)
        rows = rows.with_columns(
            sent_as=pl.col(RECORD_NO).replace_strict(sent, default=None, return_dtype=pl.Int64),
            causes=causes.list.eval(
                pl.element().filter(pl.element().struct["code"] != RecordCode.ROLLED_BACK.value)
            ),
        )
        has_causes = pl.col("causes").list.len().fill_null(0) > 0
        state = (
            pl.when(pl.col("sent_as").is_not_null())
            .then(pl.lit("sent"))
            .when(pl.col("is_left_out"))
            .then(pl.lit("left_out"))
            .when(has_causes & (is_checked | (pl.col("cells") == "{}")))
            .then(pl.lit("failed"))
            .when(is_checked)
            .then(pl.lit("ready"))
            .otherwise(pl.lit("unchecked"))
        )
        bad_fields = pl.col("causes").list.eval(pl.element().struct["field"])
        return rows.with_columns(state=state, bad_fields=bad_fields).drop("causes")

    def numbers(self, *states: RowState) -> pl.Series:
        return self.rows.filter(pl.col("state").is_in(states))[RECORD_NO]

    @property
    def counts(self) -> dict[RowState, int]:
        return {state: len(self.numbers(state)) for state in ROW_STATES}

    def changes_of(self, numbers: pl.Series) -> dict[int, dict[int, str]]:
        changed = self.rows.filter(pl.col(RECORD_NO).is_in(numbers.implode()), pl.col("cells") != "{}")
        return {
            record_no: {int(index): text for index, text in json.loads(cells).items()}
            for record_no, cells in changed.select(RECORD_NO, "cells").rows()
        }

    def as_they_came(self, numbers: pl.Series) -> Iterator[pl.DataFrame]:
        for records in stored.in_rows(self._connection, self.file, self._statuses, near=numbers.sort()):
            if (chosen := records.filter(pl.col(RECORD_NO).is_in(numbers.implode()))).height:
                yield chosen

    def fixed(self, records: pl.DataFrame) -> pl.DataFrame:
        """Records as they came, with their changes."""
        if not (changes := self.changes_of(records[RECORD_NO])):
            return records
        rows = records.filter(pl.col(RECORD_NO).is_in(list(changes))).to_dicts()
        for row in rows:
            self._put(row, changes[row[RECORD_NO]])
        changed = pl.DataFrame(rows, records.schema)
        return pl.concat([failures.without(records, changed), changed]).sort(RECORD_NO)

    def _put(self, row: dict[str, Any], texts: Mapping[int, str]) -> None:
        if any(map(is_a_childs, texts)):
            self.children.put(row, texts)
            texts = {index: text for index, text in texts.items() if not is_a_childs(index)}
        if not texts and row[TEXT] is not None:
            return
        row |= {cell(index): text for index, text in texts.items()}
        if row[TEXT] is not None and self.request_type.file.format == "xlsx":
            written = decode_row(row[TEXT])
            for index, text in texts.items():
                put_cell(written, index, text)
            # An error cell that was not typed over must fail again.
            read = {place.cell for place in self.layout.places.values()}
            if any(isinstance(value, Unfit) and index in read for index, value in enumerate(written)):
                row[TEXT] = encode_row(written)
                return
        row |= dict.fromkeys((TEXT, FAULT, FAULT_FIELD))

    # Call those below while it is `locked`.

    def change(self, changes: Changes) -> None:
        """Each record's changes take the place of all that it had."""
        if changes:
            self._run("change", rows=Jsonb(changes))
            self._forget()

    def leave_out(self, rows: Mapping[int, bool]) -> None:
        if rows:
            self._run("leave_out", rows=Jsonb(rows))
            self._forget()

    def discard(self) -> None:
        self._run("discard")

    def note_check(self, numbers: pl.Series, errors: Mapping[int, str]) -> None:
        """`errors` is by the place among `numbers`, from 1, as `errors_in` gives it."""
        found = [errors.get(place, _PASSED) for place in range(1, len(numbers) + 1)]
        self._run("note_check", records=numbers.to_list(), errors=found)
        self._forget()

    def note_sent(self, numbers: pl.Series) -> None:
        self._run("note_sent", records=numbers.to_list())

    @property
    def fingerprint(self) -> str:
        """Of the rows that are ready: what a person agrees to send."""
        ready = self.rows.filter(state="ready").select(RECORD_NO, "cells")
        return hashlib.sha256(ready.write_csv().encode()).hexdigest()

    @contextmanager
    def as_file(self, numbers: pl.Series) -> Iterator[tuple[str, BinaryIO, Correction]]:
        """These rows as rejects in the file's own format: a name, the content, and what it corrects."""
        layout = self.layout
        if self.request_type.file.format != "xlsx":
            # The mark overrides the type's encoding, which may lack a letter that was typed.
            dialect = layout.dialect | {"encoding": "utf-8", "bom": "yes", "newline": "\n"}
            layout = msgspec.structs.replace(layout, dialect=dialect)
        # The file may itself be an error workbook, whose rows point to an earlier one.
        pointer = [pl.col(LINE).cast(pl.String).alias(cell(index)) for index in self._pointer_cells]

        of_lines: dict[int, dict[int, str]] = defaultdict(dict)
        for record_no, texts in self.changes_of(numbers).items():
            self._require_writable(record_no, texts.values())
            for number in filter(is_a_childs, texts):
                line, column = divmod(number, pieces.MAX_COLUMNS)
                of_lines[line][column] = texts[number]

        def blocks() -> Iterator[Block]:
            records = (self.fixed(some).with_columns(pointer) for some in self.as_they_came(numbers))
            for block in rejects.among_other_lines(self._connection, self.file, records):
                yield (
                    block._replace(lines=self.children.put_in_lines(block.lines, of_lines))
                    if of_lines
                    else block
                )

        lines = self.rows.filter(pl.col(RECORD_NO).is_in(numbers.implode()))[LINE]
        said = Correction(self.file.file_id, "rejects", written_after=0, lines=tuple(lines))
        with tempfile.TemporaryFile(dir=self._engine.home.var()) as stream:
            write_subset(stream, blocks, self.request_type, layout, self.file.constants)
            yield rejects.name_for(self._connection, self.file), stream, said

    def _require_writable(self, record_no: int, texts: Iterable[str]) -> None:
        """In a file without quotes, a delimiter would move the cells after it into other columns."""
        file, delimiter = self.request_type.file, self.layout.dialect.get("delimiter")
        if not delimiter or file.quote_mark or file.escape:
            return
        if any(mark in text for text in texts for mark in (delimiter, "\r", "\n")):
            line = self.rows.filter(pl.col(RECORD_NO) == record_no)[LINE][0]
            message = f'Row {line} has "{delimiter}" or a line end in a cell, which this type cannot take.'
            raise FtranError(Code.INVALID_UPLOAD, message, "Take it out, and check the rows again.")

    @property
    def _pointer_cells(self) -> list[int]:
        read = {place.cell for place in self.layout.places.values()}
        return [at for at, name in enumerate(self.layout.columns) if name == ORIGINAL_ROW and at not in read]

    @property
    def _own(self) -> dict[str, Any]:
        return {"file_id": self.file.file_id, "actor": self._engine.actor}

    def _run(self, name: str, **more: Any) -> Any:
        return self._connection.execute(_SQL[name], self._own | more, prepare=False)

    def _forget(self) -> None:
        vars(self).pop("rows", None)


def errors_in(engine: Engine, tried: File) -> dict[int, str]:
    """The `errors` of the records that fail in a dry run."""
    failed = (details.read_errors(engine.connection, tried.file_id, one) for one in stored.windows(tried))
    return {number: errors for rows in failed for number, errors in rows.select("record_no", "errors").rows()}

"""What the grid of failed rows shows one user: its columns, a page of rows, and their marks and masks."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from ftran.config.type_spec import Field
from ftran.engine.context import Engine
from ftran.engine.work import Work
from ftran.errors import FtranError, RecordCode
from ftran.features.corrections.child_cells import ChildLine, cell_number
from ftran.features.corrections.fixes import ROW_STATES, Fixes, RowState
from ftran.portal.access.users import User
from ftran.portal.operations.masking import Masking
from ftran.records import failures
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, RECORD_NO, TEXT, cell
from ftran.reports import field_words
from ftran.reports.reasons import Reasons, heading_of, words_of
from ftran.secrecy.causes import Cause
from ftran.services.staging import Reference
from ftran.wording import ANY_CHILD_PLACE, counted

_PAGE_ROWS = 50
_PAGE_FIELDS = 900  # A form may have a thousand.
_CHILDREN_SHOWN = 10
_MAX_CHOICES = 500
_MAX_LINE_SHOWN = 1000
_NOT_SEEN_IN_A_CELL = (RecordCode.SERVICE_REFUSED, RecordCode.DATABASE_REFUSED, RecordCode.NO_MATCH)


@dataclass(frozen=True)
class GridColumn:
    index: int
    """That of its cell."""
    heading: str
    field_names: list[str]
    is_required: bool
    is_masked: bool
    rules: str
    choices: list[str]
    failing: int
    """In how many rows."""


@dataclass(frozen=True)
class GridCell:
    number: int
    column: GridColumn
    text: str | None
    """None where it is masked."""
    was: str | None
    """What it came with, where it is changed and not masked."""
    is_changed: bool
    problems: list[str]


@dataclass(frozen=True)
class GridChild:
    kind: str
    line: int
    cells: list[GridCell]


@dataclass(frozen=True)
class GridRow:
    record_no: int
    line: int
    state: RowState
    cells: list[GridCell]
    children: list[GridChild]
    problems: list[str]
    """Those that are no one cell's."""
    notes: list[str]
    is_locked: bool
    sent_as: int | None


@dataclass(frozen=True)
class Grid:
    columns: list[GridColumn]
    child_columns: dict[str, list[GridColumn]]
    rows: list[GridRow]
    counts: dict[RowState, int]
    changed: int
    first: int
    """The place of its first row among the `matching`, from 1."""
    matching: int
    earlier: int | None
    """The `after` of the page before, if there is one."""
    later: int | None
    fingerprint: str
    is_atomic: bool

    @property
    def may_send(self) -> bool:
        return may_send(self.counts, is_atomic=self.is_atomic)


class GridViewer:
    def __init__(self, user: User, engine: Engine, fixes: Fixes) -> None:
        file = fixes.file
        self._engine, self._file, self._fixes, self._masking = engine, file, fixes, Masking(user, engine)
        self._type = self._fixes.request_type
        self._wording = Reasons(engine.connection, file.file_id, self._type)
        self._hidden = self._masking.quoting(file).sensitive_fields
        self.fields: dict[int, list[Field]] = {}
        for field in self._type.located_fields:
            if place := self._fixes.layout.places.get(field.name):
                self.fields.setdefault(place.cell, []).append(field)
        self.has_secrets = bool(self._hidden) or self._type.has_sensitive_fields
        self._child_columns: dict[str, list[GridColumn]] = {}

    def grid(
        self, state: str = "", column: int | None = None, after: int = 0, *, most: int = _PAGE_ROWS
    ) -> Grid:
        """The rows in one state, or failing in one column, that follow a record."""
        every = self._fixes.rows
        failing = Counter(every.filter(state="failed")["bad_fields"].explode().drop_nulls())
        columns = [self._column(index, its, failing) for index, its in sorted(self.fields.items())]
        self._child_columns = {
            kind: [self._column(index, its, failing) for index, its in sorted(fields.items())]
            for kind, fields in self._fixes.children.fields.items()
        }
        inputs = len(columns) + 2 + _CHILDREN_SHOWN * max(map(len, self._child_columns.values()), default=0)
        matching = every.filter(state=state) if state in ROW_STATES else every
        if column in self.fields:
            is_bad = (pl.col("bad_fields").list.contains(field.name) for field in self.fields[column])
            matching = matching.filter(pl.any_horizontal(is_bad))
        size, numbers = max(1, min(most, _PAGE_FIELDS // inputs)), matching[RECORD_NO]
        start = int((numbers <= min(max(after, 0), self._file.total)).sum())
        start = start if start < len(numbers) else max(start - size, 0)
        return Grid(
            columns,
            self._child_columns,
            self._rows(matching[start : start + size], columns),
            self._fixes.counts,
            every.filter(pl.col("cells") != "{}", pl.col("state") != "sent").height,
            start + 1,
            len(numbers),
            None if not start else numbers[start - size - 1] if start > size else 0,
            numbers[start + size - 1] if start + size < len(numbers) else None,
            self._fixes.fingerprint,
            self._type.atomic,
        )

    def is_masked(self, fields: list[Field]) -> bool:
        """For a cell that these read."""
        return any(field.sensitive or field.name in self._hidden for field in fields)

    def texts_of(self, record: Mapping[str, Any], *, with_children: bool) -> dict[int, str | None]:
        """The cells that may be typed over, by number. A masked one is None."""
        found = {
            at: None if self.is_masked(its) else record[cell(at)] or "" for at, its in self.fields.items()
        }
        for child in self._fixes.children.of(record) if with_children else ():
            for at, its in self._fixes.children.fields[child.kind].items():
                found[cell_number(child.line, at)] = None if self.is_masked(its) else child.texts[at]
        return found

    def _column(self, index: int, fields: list[Field], failing: Mapping[str, int]) -> GridColumn:
        field, names = fields[0], [one.name for one in fields]
        rules = (field.description, field_words.allowed_in_words(field, self._type))
        return GridColumn(
            index,
            heading_of(field),
            names,
            field_words.is_required(field),
            self.is_masked(fields),
            " ".join(filter(None, rules)),
            field_words.choices_of(field) or ([] if self.is_masked(fields) else self._known_values(field)),
            sum(failing.get(name, 0) for name in names),
        )

    def _known_values(self, field: Field) -> list[str]:
        """Those that its `references` allows, if they are few and the user may see that table."""
        with suppress(FtranError):
            reference = Reference.of(self._engine.connection, field) if field.references else None
            if reference and not self._masking.hides(reference.table.name, reference.column.name):
                return reference.values(self._engine.connection, _MAX_CHOICES)
        return []

    def _rows(self, shown: pl.DataFrame, columns: list[GridColumn]) -> list[GridRow]:
        if shown.is_empty():
            return []
        came = pl.concat([*self._fixes.as_they_came(shown[RECORD_NO])] or [pl.DataFrame({RECORD_NO: []})])
        # An operator may have retried one just now.
        if (shown := failures.among(shown, came)).is_empty():
            return []
        fixed, changes = self._fixes.fixed(came), self._fixes.changes_of(shown[RECORD_NO])
        at_once = self._field_errors(failures.among(fixed, shown.filter(state="unchecked")))
        stored_causes = self._masking.causes(self._file, shown["errors"])
        new_causes = self._masking.causes(self._file, [at_once.get(number) for number in shown[RECORD_NO]])
        parts = zip(shown.to_dicts(), came.to_dicts(), stored_causes, new_causes, strict=True)
        return [self._row(*part, columns, changes.get(part[0][RECORD_NO], {})) for part in parts]

    def _field_errors(self, records: pl.DataFrame) -> dict[int, str]:
        """What a row's own cells show is told at once. The rest needs a check."""
        with suppress(FtranError):
            if records.height:
                failed = Work.of(self._engine, self._file).check(self._engine.connection, records).failed
                return dict(failures.by_record(failed).select(RECORD_NO, "errors").rows())
        return {}

    def _row(
        self,
        standing: dict[str, Any],
        came: dict[str, Any],
        earlier: list[Cause],
        new: list[Cause],
        columns: list[GridColumn],
        changes: Mapping[int, str],
    ) -> GridRow:
        state, notes = standing["state"], []
        causes = {"failed": earlier, "left_out": [] if changes else earlier, "unchecked": new}.get(state, [])
        causes = [cause for cause in causes if cause["code"] != RecordCode.ROLLED_BACK]
        if state == "unchecked" and not new:
            notes = [
                f"Before: {self._wording.sentence(c)}" for c in earlier if c["code"] in _NOT_SEEN_IN_A_CELL
            ]
        is_hidden = self.is_hidden(came)
        if is_hidden:
            notes.append("It may have a hidden value in any cell, so put it right in the file.")
        elif came[FAULT] and not came[FAULT_FIELD] and self._type.file.format != "xlsx":
            line = str(came[TEXT])[:_MAX_LINE_SHOWN]
            notes.append(
                f"Check every cell: once you change one, the row is as you see it here. It was: {line}"
            )

        lines = self._fixes.children.of(came)
        shown = _worth_showing(lines, causes, changes)
        if len(lines) > len(shown):
            notes.append(f"It has {counted(len(lines) - len(shown), 'more line')}, sent unchanged with it.")
        texts, unplaced = self.texts_of(came, with_children=True), list(causes)

        def one(column: GridColumn, line: int | None = None) -> GridCell:
            number = cell_number(line or 0, column.index)
            own = [c for c in causes if c["field"] in column.field_names and _child_line(c) == line]
            unplaced[:] = [cause for cause in unplaced if cause not in own]
            problems = [re.sub(ANY_CHILD_PLACE, "", words_of(cause)) for cause in own]
            was, is_changed = None if is_hidden else texts[number], number in changes
            text = None if was is None else changes.get(number, was)
            return GridCell(number, column, text, was if is_changed else None, is_changed, problems)

        cells = list(map(one, columns))
        children = [
            GridChild(
                child.kind,
                child.line,
                [one(column, child.line) for column in self._child_columns[child.kind]],
            )
            for child in shown
        ]
        return GridRow(
            *(came[RECORD_NO], came[LINE], state, cells, children),
            problems=list(map(self._wording.sentence, unplaced)),
            notes=notes,
            is_locked=is_hidden or state == "sent",
            sent_as=standing["sent_as"],
        )

    def is_hidden(self, record: Mapping[str, Any]) -> bool:
        """In a malformed record a secret may have slipped into any column."""
        return self.has_secrets and bool(record[FAULT])


def may_send(counts: Mapping[RowState, int], *, is_atomic: bool) -> bool:
    return bool(counts["ready"]) and not (counts["unchecked"] or (is_atomic and counts["failed"]))


def _child_line(cause: Cause) -> int | None:
    place = re.search(ANY_CHILD_PLACE, cause["message"])
    return int(re.findall("[0-9]+", place[0])[-1]) if place else None


def _worth_showing(
    lines: list[ChildLine], causes: list[Cause], changes: Mapping[int, str]
) -> list[ChildLine]:
    """Those that fail come first, then those that were changed."""
    failing = set(map(_child_line, causes))

    def rank(child: ChildLine) -> tuple[bool, bool]:
        return child.line not in failing, all(
            cell_number(child.line, at) not in changes for at in child.texts
        )

    return sorted(sorted(lines, key=rank)[:_CHILDREN_SHOWN], key=lambda child: child.line)

"""The grid in which a file's failed rows are fixed: what it shows, and typing, checking and sending."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from ftran.config.request_type import column_name
from ftran.config.type_spec import Field
from ftran.engine.context import Engine
from ftran.engine.run import Source
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.features.corrections import fixes
from ftran.features.corrections.fixes import ROW_STATES, Changes, Fixes, RowState
from ftran.features.corrections.origin import require_fit
from ftran.features.dry_run.preview import Preview
from ftran.features.uploads import uploads
from ftran.intake.arrival import Arrival
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import previews
from ftran.portal.operations.masking import Masking
from ftran.records import failures
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, RECORD_NO, TEXT, cell
from ftran.reports import template
from ftran.reports.reasons import Reasons, words_of
from ftran.secrecy.causes import Cause
from ftran.services.staging import Reference
from ftran.wording import storable

_PAGE_ROWS = 50
_PAGE_FIELDS = 900  # A form may have a thousand.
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
    text: str | None
    """None where it is masked."""
    was: str | None
    """What it came with, where it is changed and not masked."""
    is_changed: bool
    problems: list[str]


@dataclass(frozen=True)
class GridRow:
    record_no: int
    line: int
    state: RowState
    cells: list[GridCell]
    problems: list[str]
    """Those that are no one cell's."""
    notes: list[str]
    is_locked: bool
    sent_as: int | None


@dataclass(frozen=True)
class Grid:
    columns: list[GridColumn]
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
        return _may_send(self.counts, is_atomic=self.is_atomic)


class GridSession:
    """One user's work on one file's rows, during one request."""

    def __init__(self, user: User, engine: Engine, file_id: int) -> None:
        file = users.file_for(engine, user, file_id, "uploader")
        if not users.may_fix(engine, user, file):
            raise FtranError(
                Code.INVALID_REQUEST,
                f"The rows of job {file_id} cannot be fixed on a page.",
                "That is for a job that has ended, and came as a workbook or CSV without a signature.",
            )
        require_fit(engine.connection, file)
        self._user, self._engine, self._file = user, engine, file
        self._fixes, self._masking = Fixes(engine, file), Masking(user, engine)
        self._type = self._fixes.request_type
        self._wording = Reasons(engine.connection, file_id, self._type)
        hidden = self._masking.quoting(file).sensitive_fields
        self._fields: dict[int, list[Field]] = {}
        for field in self._type.located_fields:
            if place := self._fixes.layout.places.get(field.name):
                self._fields.setdefault(place.cell, []).append(field)
        self._has_secrets = bool(hidden) or self._type.has_sensitive_fields
        self._masked = {
            at for at, its in self._fields.items() if any(f.sensitive or f.name in hidden for f in its)
        }

    def grid(
        self, state: str = "", column: int | None = None, after: int = 0, *, most: int = _PAGE_ROWS
    ) -> Grid:
        """The rows in one state, or failing in one column, that follow a record."""
        every = self._fixes.rows
        failing = Counter(every.filter(state="failed")["bad_fields"].explode().drop_nulls())
        columns = [self._column(index, failing) for index in sorted(self._fields)]
        matching = every.filter(state=state) if state in ROW_STATES else every
        if column in self._fields:
            is_bad = (pl.col("bad_fields").list.contains(field.name) for field in self._fields[column])
            matching = matching.filter(pl.any_horizontal(is_bad))
        size, numbers = max(1, min(most, _PAGE_FIELDS // (len(columns) + 2))), matching[RECORD_NO]
        start = int((numbers <= min(max(after, 0), self._file.total)).sum())
        start = start if start < len(numbers) else max(start - size, 0)
        return Grid(
            columns,
            self._rows(matching[start : start + size], columns),
            self._counts(),
            every.filter(pl.col("cells") != "{}", pl.col("state") != "sent").height,
            start + 1,
            len(numbers),
            None if not start else numbers[start - size - 1] if start > size else 0,
            numbers[start + size - 1] if start + size < len(numbers) else None,
            self._fixes.fingerprint,
            self._type.atomic,
        )

    def _counts(self) -> dict[RowState, int]:
        return {state: len(self._fixes.numbers(state)) for state in ROW_STATES}

    def _column(self, index: int, failing: Mapping[str, int]) -> GridColumn:
        fields = self._fields[index]
        field, names = fields[0], [one.name for one in fields]
        rules = (field.description, template.allowed_in_words(field, self._type))
        return GridColumn(
            index,
            column_name(field),
            names,
            template.is_required(field),
            index in self._masked,
            " ".join(filter(None, rules)),
            template.choices_of(field) or ([] if index in self._masked else self._known_values(field)),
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
        parts = zip(
            shown.to_dicts(), came.to_dicts(), fixed.to_dicts(), stored_causes, new_causes, strict=True
        )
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
        fixed: dict[str, Any],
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
        is_hidden = self._is_hidden(came)
        if is_hidden:
            notes.append("It may have a hidden value in any cell, so put it right in the file.")
        elif came[FAULT] and not came[FAULT_FIELD] and self._type.file.format != "xlsx":
            line = str(came[TEXT])[:_MAX_LINE_SHOWN]
            notes.append(
                f"Check every cell: once you change one, the row is as you see it here. It was: {line}"
            )

        def one(column: GridColumn) -> GridCell:
            problems = [words_of(cause) for cause in causes if cause["field"] in column.field_names]
            name, is_changed = cell(column.index), column.index in changes
            if column.is_masked or is_hidden:
                return GridCell(None, None, is_changed, problems)
            return GridCell(
                fixed[name] or "", (came[name] or "") if is_changed else None, is_changed, problems
            )

        placed = {name for column in columns for name in column.field_names}
        problems = [self._wording.sentence(cause) for cause in causes if cause["field"] not in placed]
        return GridRow(
            *(came[RECORD_NO], came[LINE], state, list(map(one, columns)), problems, notes),
            is_locked=is_hidden or state == "sent",
            sent_as=standing["sent_as"],
        )

    def _is_hidden(self, record: Mapping[str, Any]) -> bool:
        """In a malformed record a secret may have slipped into any column."""
        return self._has_secrets and bool(record[FAULT])

    @contextmanager
    def saving(self, typed: Changes, left_out: Mapping[int, bool]) -> Iterator[None]:
        """Keeps what a form has changed, whatever then becomes of the action. Those below need it."""
        with self._fixes.locked():
            is_open = set(self._fixes.numbers("failed", "unchecked", "ready", "left_out"))
            self._type_over({number: texts for number, texts in typed.items() if number in is_open})
            self._fixes.leave_out({number: out for number, out in left_out.items() if number in is_open})
            yield

    def _type_over(self, typed: Changes) -> None:
        numbers = pl.Series(list(typed), dtype=pl.Int64)
        before, changes = self._fixes.changes_of(numbers), {}
        for came in (row for records in self._fixes.as_they_came(numbers) for row in records.to_dicts()):
            number = came[RECORD_NO]
            texts = before.get(number, {}) | {at: storable(text) for at, text in typed[number].items()}
            # Whether a masked cell was typed as it is must not show. An error cell may look like its fix.
            texts = {
                at: text
                for at, text in texts.items()
                if at in self._fields
                and (at in self._masked or came[FAULT] or text != (came[cell(at)] or ""))
            }
            if texts != before.get(number, {}) and not self._is_hidden(came):
                changes[number] = texts
        self._fixes.change(changes)

    def replace(self, column: int | None, old: str, new: str) -> int:
        """In every row whose cell is `old`, spaces around it aside. Returns how many."""
        if column not in self._fields or column in self._masked:
            hint = "Choose a column whose values are shown."
            raise FtranError(Code.INVALID_REQUEST, "Nothing can be replaced in that column.", hint)
        is_old = pl.col(cell(column)).fill_null("").str.strip_chars() == old.strip()
        # The cells of a malformed line may be shifted, so a person must see it.
        is_sound = pl.col(FAULT).is_null() | (pl.col(FAULT_FIELD).is_not_null() & (not self._has_secrets))
        frames = self._fixes.as_they_came(self._fixes.numbers("failed", "unchecked", "ready"))
        found = [n for some in frames for n in self._fixes.fixed(some).filter(is_old, is_sound)[RECORD_NO]]
        self._type_over({number: {column: new} for number in found})
        actions.note(column=column, rows=len(found))
        return len(found)

    def discard(self) -> None:
        self._fixes.discard()

    def check(self) -> Preview | None:
        """Try the rows as a correction would apply them, and keep each one's result. None without rows."""
        if (numbers := self._fixes.numbers("failed", "unchecked", "ready")).is_empty():
            return None
        source = Source(self._file.request_type, "", feed_values=self._file.feed_values)
        with self._fixes.as_file(numbers) as (name, stream, said):
            arrival = Arrival.of_stream(name, stream)
            preview, errors = previews.tried(self._user, self._engine, source, arrival, fixes.errors_in, said)
        if not preview.total:
            raise FtranError(
                Code(str(preview.error_code)), preview.error_message or "", preview.error_hint or ""
            )
        self._fixes.note_check(numbers, errors)
        return preview

    def send(self, fingerprint: str) -> int | None:
        """The rows that are ready, as an upload. Returns its job, or None if they are not those agreed to."""
        if fingerprint != self._fixes.fingerprint or not _may_send(
            self._counts(), is_atomic=self._type.atomic
        ):
            return None
        numbers, old = self._fixes.numbers("ready"), self._file
        email = self._user.email if self._engine.home.mail else None
        with self._fixes.as_file(numbers) as (name, stream, said):
            new = uploads.upload(
                self._engine, stream, name, old.request_type, old.ticket, email=email, said=said
            )
        self._fixes.note_sent(numbers)
        actions.note(correction=new.file_id, rows=len(numbers))
        return new.file_id


def _may_send(counts: Mapping[RowState, int], *, is_atomic: bool) -> bool:
    return bool(counts["ready"]) and not (counts["unchecked"] or (is_atomic and counts["failed"]))

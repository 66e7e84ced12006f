"""Turns rows of cells, from a delimited file or a sheet, into pieces.

    table = TableReader(request_type, dialect)
    yield from table.pieces(frames)  # then table.layout

The frames hold the file's rows in order; empty rows may be left out. Their columns:

- LINE, and TEXT: the row as the format's writer wants it back. It is kept for rows that are no
  record and for records with a FAULT, and set to null for the others.
- cell(0), cell(1) and so on, as text, with no gap. Frames may differ in how many they have.
- FAULT and FAULT_FIELD, if the reader found any.
- WIDTH, in a delimited file: how many cells the row was written with. With it, a record with too few
  cells or with extra filled ones fails. Without it, cells outside the layout are dropped.
- IGNORED, if the reader applies skip_lines and ignore_lines itself. Without it, ignore_lines is
  matched against the cells joined by commas.

Any other column is passed through. Empty rows are dropped, unless they are skipped or ignored.
"""

import logging
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, takewhile

import polars as pl
import polars.selectors as cs
from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Field, Locator
from ftran.errors import FaultKind
from ftran.formats.end_lines import missing, with_end_lines
from ftran.formats.pieces import FILLER, MAX_COLUMNS, TAG, located, refuse_unknown_tags, unreadable
from ftran.formats.structure import no_header
from ftran.formats.text import ignored
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, Layout, Place, cell, size_of, where, without

SUMMARY_WORDS = (
    "(?:(?:opening|closing|beginning|starting|ending|previous|new|net|grand|overall) |sub-?)?"
    "(?:totals?|balance|sum|summe|totaal|totale|solde|(?:anfangs|end|begin|eind)?saldo)"
    "|(?:brought|carried) forward"
)
ROW_OF_TOTALS = "The line is a row of totals: leave it out, or have it declared as a footer."
_TOTAL = r"(?i)\A\s*(?:grand |sub-?)?totals?:?\s*\z"

log = logging.getLogger("ftran")

WIDTH = "#width"
IGNORED = "#ignored"
CELLS = cs.matches(r"^#[0-9]+$")

MAX_CELLS = 2_000_000
"""In one frame, so that a few wide rows among many short ones cannot fill the memory."""

SAMPLE_ROWS = 100
_MAX_HELD_BYTES = 64 * 2**20
_MAX_HELD_ROWS = 100_000  # A few records may have that many children.
_BEGINS_BLANK = "#begins_blank"
_NO_TEXT = pl.lit(None, pl.String)
_IS_RECORD = pl.col(TAG).is_null()
_KEPT_TEXT = pl.when(~_IS_RECORD | pl.col(FAULT).is_not_null()).then(TEXT).alias(TEXT)


class Row(Struct, frozen=True):
    line: int
    cells: list[str]
    """Trimmed, up to the last filled one."""
    width: int | None
    """How many cells it was written with; None in a sheet."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def check(request_type: RequestType) -> None:
    """Raise a Mistake for a locator that cannot be a column."""
    sources = [field.locator for field in request_type.located_fields if field.source is not None]
    for locator in chain(sources, *(line.locators for line in request_type.tagged)):
        if isinstance(locator, str) and not request_type.file.column_names:
            raise Mistake(
                f"{locator} is a column's name, but column_names is false.",
                "Give the column's number, from 1 and without quotes.",
            )
        if isinstance(locator, int) and locator > MAX_COLUMNS:
            raise Mistake(
                f"column {locator} is past the limit of {MAX_COLUMNS:,} columns.",
                "Give the column's number, from 1.",
            )


class TableReader:
    def __init__(self, request_type: RequestType, dialect: dict[str, str]) -> None:
        self._type = request_type
        self._names_line = 0
        self._child_widths: dict[str, int] = {}
        self.layout = Layout(dialect=dialect)

    def pieces(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        tagged = iter(with_end_lines(map(self._tagged, frames), self._type))
        held: deque[pl.DataFrame] = deque()
        sample: list[Row] = []
        lacking, held_bytes = self._type.header, 0
        for frame in tagged:
            self._refuse_names_as_end_line(frame)
            lacking = None if lacking and (frame[TAG] == lacking.tag).any() else lacking
            sample += rows_of(where(frame, frame[TAG].is_null()).head(SAMPLE_ROWS - len(sample)))
            if not sample and not self._locates_by_name():
                yield self._finished(frame)
                continue
            held.append(frame)
            held_bytes += size_of(frame)
            is_full = held_bytes > _MAX_HELD_BYTES or sum(map(len, held)) > _MAX_HELD_ROWS
            if len(sample) == SAMPLE_ROWS or (sample and is_full):
                break
            if held_bytes > _MAX_HELD_BYTES:
                raise unreadable("The file's column names are not near its start.", "Check the tags.")
        if lacking:  # Said first, since a header with a wrong tag would pass for a stray record.
            raise no_header(lacking)
        self._settle(sample)
        sample.clear()
        for frame in chain((held.popleft() for _ in range(len(held))), tagged):
            for part in frame.iter_slices(MAX_CELLS // max(1, len(self.layout.columns))):
                yield self._finished(part)

    def _refuse_names_as_end_line(self, frame: pl.DataFrame) -> None:
        sought = named_fields(self._type) if self._type.file.column_names else []
        for control in (one for one in self._type.file_controls if sought and not one.has_tag):
            for row in rows_of(frame.filter(pl.col(TAG) == control.tag)):
                if 2 * names_among(row.cells, sought) > len(sought):
                    raise missing(control, self._type, row.line, "has the column names")

    def _locates_by_name(self) -> bool:
        return any(isinstance(locator, str) for line in self._type.tagged for locator in line.locators)

    def _tagged(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = _with_columns(frame, [cell(0)])
        first, tags = pl.col(cell(0)).str.strip_chars(), self._type.written_tags
        is_given = IGNORED in frame.columns
        is_ignored = IGNORED if is_given else ignored(self._type.file, as_ignore_lines_sees_it())
        filler = pl.when(is_ignored).then(pl.lit(FILLER))
        frame = frame.with_columns(
            *_absent(frame, [FAULT, FAULT_FIELD]),
            (filler.when(first.is_in(tags)).then(first) if tags else filler).alias(TAG),
            is_blank(pl.col(cell(0))).alias(_BEGINS_BLANK),
        )
        empty, frame = where(frame, frame[_BEGINS_BLANK]), without(frame, IGNORED, _BEGINS_BLANK)
        for name in _cells_in(frame):
            if empty.is_empty():
                return frame
            empty = empty.filter(is_blank(pl.col(name)))
        lines = empty.filter(_IS_RECORD & pl.col(FAULT).is_null())[LINE]
        return frame.filter(~pl.col(LINE).is_in(lines.implode()))

    def _settle(self, sample: list[Row]) -> None:
        """Fix the layout, from the first rows that are neither tagged nor ignored."""
        names: list[str] = []
        if self._type.file.column_names and sample:
            row = _find_names(sample, self._type)
            self._names_line, names = row.line, row.cells
            places = _places_by_name(row, self._type)
        else:
            places = _places_by_position(sample, self._type)
        width = max([len(names), *(place.cell + 1 for place in places.values())])
        if not names and all(field.source for field in self._type.located_fields):
            width = max(width, _usual_width(sample))
        if width > MAX_COLUMNS:
            raise unreadable(
                f"The file has {width:,} columns; the limit is {MAX_COLUMNS:,}.", "Have unused ones left out."
            )
        self.layout = Layout((*names, *[""] * (width - len(names))), places, self.layout.dialect)

    def _finished(self, frame: pl.DataFrame) -> pl.DataFrame:
        cells = [cell(index) for index in range(len(self.layout.columns))]
        present = _cells_in(frame)
        frame = _with_columns(frame, cells)
        if frame.height and frame[LINE][0] <= self._names_line:
            above = _IS_RECORD & (pl.col(LINE) <= self._names_line)
            frame = frame.with_columns(pl.when(above).then(pl.lit(FILLER)).otherwise(TAG).alias(TAG))
        if record_tag := self._type.file.record_tag:
            refuse_unknown_tags(frame, pl.col(cell(0)).str.strip_chars().eq_missing(record_tag), self._type)
        extra = present[len(cells) :]
        faults = self._faults(frame, extra) if cells else []
        faults = [pl.when(_IS_RECORD).then(fault) for fault in faults]
        if faults := [*faults, *self._faults_of_children(frame, present)]:
            frame = frame.with_columns(pl.coalesce(FAULT, *faults))
        return without(frame.with_columns(_KEPT_TEXT, **self._located(present)), WIDTH, *extra)

    def _faults(self, frame: pl.DataFrame, extra: tuple[str, ...]) -> list[pl.Expr]:
        return [
            *(_wrong_width(frame[WIDTH], extra, len(self.layout.columns)) if WIDTH in frame.columns else []),
            *_repeated_names(frame, self.layout),
            *_row_of_totals(frame, self.layout, self._type),
        ]

    def _faults_of_children(self, frame: pl.DataFrame, present: tuple[str, ...]) -> Iterator[pl.Expr]:
        """A child's line is as wide as its fields need, or as the first lines of its kind mostly are."""
        for child in self._type.children if WIDTH in frame.columns else ():
            is_child = frame[TAG].eq_missing(child.tag)
            if not is_child.any():
                continue
            if child.name not in self._child_widths:
                columns = (column_of(at, self.layout.columns) or 0 for at in child.line.locators)
                usual = _usual_width(list(rows_of(frame[is_child.arg_true().head(SAMPLE_ROWS)])))
                self._child_widths[child.name] = max(usual, 1 + max(columns, default=0))
            wanted = self._child_widths[child.name]
            for fault in _wrong_width(frame[WIDTH], present[wanted:], wanted, f"A line of {child.name}"):
                yield pl.when(is_child).then(fault)

    def _located(self, present: tuple[str, ...]) -> dict[str, pl.Expr]:
        found = {}
        for locator in chain(*(line.locators for line in self._type.tagged)):
            index = column_of(locator, self.layout.columns)
            if index is None and self._names_line:
                raise unreadable(
                    f"The file has no column {locator}, which a header, footer, addendum or child reads.",
                    "Check the name, or give the cell's number.",
                )
            absent = index is None or index >= len(present)
            found[located(locator)] = _NO_TEXT if absent else pl.when(~_IS_RECORD).then(cell(index or 0))
        return found


def rows_of(frame: pl.DataFrame) -> Iterator[Row]:
    widths = frame[WIDTH].to_list() if WIDTH in frame.columns else [None] * frame.height
    for line, width, texts in zip(
        frame[LINE], widths, frame[list(_cells_in(frame))].iter_rows(), strict=True
    ):
        cells = [(text or "").strip() for text in texts]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        yield Row(line, cells, width)


def as_ignore_lines_sees_it() -> pl.Expr:
    """A row of a sheet."""
    return pl.concat_str(CELLS.fill_null(""), separator=",").str.strip_chars_end(",")


def is_blank(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().fill_null("") == ""


def _cells_in(frame: pl.DataFrame) -> tuple[str, ...]:
    return tuple(takewhile({*frame.columns}.__contains__, map(cell, count())))


def _absent(frame: pl.DataFrame, names: list[str]) -> list[pl.Expr]:
    present = set(frame.columns)
    return [_NO_TEXT.alias(name) for name in names if name not in present]


def _with_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame.with_columns(absent) if (absent := _absent(frame, names)) else frame


def _usual_width(sample: list[Row]) -> int:
    """The last column that is filled in any row of the most common length; the shorter, if two tie."""
    counts = Counter(row.width or 0 for row in sample)
    usual = min(counts, key=lambda width: (-counts[width], width), default=0)
    return max((len(row.cells) for row in sample if (row.width or 0) == usual), default=0)


# The row that names the columns, and each field's column.


def column_of(locator: Locator, columns: Sequence[str]) -> int | None:
    """The index of the column that a number or a name means; None if no column has the name."""
    if isinstance(locator, int):
        return locator - 1
    wanted = simplified(locator)
    found = [index for index, name in enumerate(columns) if name == locator.strip()] or [
        index for index, name in enumerate(columns) if name and simplified(name) == wanted
    ]
    if len(found) > 1:
        raise unreadable(
            f"The file has the column {locator} twice, as columns {found[0] + 1} and {found[1] + 1}.",
            "Have one of them renamed, or give the column's number as the field's `source`.",
        ).about(FaultKind.COLUMN_TWICE, column=locator, first=found[0] + 1, second=found[1] + 1)
    return found[0] if found else None


def _column_of_field(field: Field, columns: Sequence[str]) -> int | None:
    found = sorted({index for name in field.locators if (index := column_of(name, columns)) is not None})
    if len(found) > 1:
        raise unreadable(
            f"The file has two columns for {field.name}, which goes by {_either(field)}: "
            f"columns {found[0] + 1} and {found[1] + 1}.",
            "Have one of them left out, or take its name out of the field's `source`.",
        ).about(FaultKind.COLUMN_TWICE, column=_either(field), first=found[0] + 1, second=found[1] + 1)
    return found[0] if found else None


def _either(field: Field) -> str:
    return " or ".join(map(str, field.locators))


def named_fields(request_type: RequestType) -> list[Field]:
    """Those that ask for their column by name."""
    return [field for field in request_type.located_fields if isinstance(field.locator, str)]


def names_among(cells: Sequence[str], fields: list[Field]) -> int:
    """How many of the fields have a name among the cells."""
    present = {simplified(text) for text in cells}
    return sum(any(simplified(str(name)) in present for name in field.locators) for field in fields)


def _find_names(rows: list[Row], request_type: RequestType) -> Row:
    """The first row with the most of the names sought. It is an error if a row above it may be a record."""
    sought = named_fields(request_type)
    best = next((row for row in rows if names_among(row.cells, sought) == len(sought)), None)
    best = best or max(rows, key=lambda row: names_among(row.cells, sought))
    if not names_among(best.cells, sought):
        wide = [row for row in rows if row.filled > 1]
        best = wide[0] if len(wide) * 2 >= len(rows) else rows[0]
    places = _places_by_name(best, request_type)
    if not names_among(best.cells, sought):
        _check_is_no_record(best, places, request_type)
    titles = rows[: rows.index(best)]
    for title in titles:
        if _may_be_record(title, best, places, request_type):
            raise unreadable(
                f"Line {title.line} of the file is above the column names (line {best.line}), "
                "but looks like a record.",
                f"Have the column names put first. If it is a title, set skip_lines = {titles[-1].line} "
                "under [file], or match it with ignore_lines.",
            ).about(FaultKind.ROW_ABOVE_NAMES, line=title.line)
    if titles:
        log.warning(
            "Read the lines above the column names (line %d) as a title. skip_lines says so in advance.",
            best.line,
        )
    return best


def _places_by_name(names: Row, request_type: RequestType) -> dict[str, Place]:
    places, absent = {}, []
    for field in request_type.located_fields:
        index = _column_of_field(field, names.cells)
        if index is not None and index < max(len(names.cells), names.width or index + 1):
            places[field.name] = Place(index)
        elif not request_type.may_be_absent(field):
            absent.append(field)
    # A file with none of the columns is of another kind, though each is optional.
    if lacked := [_either(field) for field in absent if not (field.optional and places)]:
        raise unreadable(
            f"The file has no column {', '.join(lacked)} among the column names on line {names.line}.",
            "Add or rename the columns, and send the file again. If the file is right, check each field's "
            "`source`, and `delimiter`, `sheet`, `encoding` and `column_names` under [file].",
            f"That line has: {', '.join(names.cells)[:300]!r}.",
        ).about(FaultKind.MISSING_COLUMNS, columns=", ".join(lacked), line=names.line)
    return places


def _places_by_position(sample: list[Row], request_type: RequestType) -> dict[str, Place]:
    widest = max((row.width or MAX_COLUMNS for row in sample), default=MAX_COLUMNS)
    places = {}
    for index, field in enumerate(request_type.located_fields):
        column = field.source - 1 if isinstance(field.source, int) else index
        if column < widest or not field.optional:
            places[field.name] = Place(column)
    return places


def simplified(name: str) -> str:
    return re.sub(r"[\s_\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def _cells_of_fields(row: Row, places: dict[str, Place]) -> dict[str, str]:
    return {name: "".join(row.cells[place.cell : place.cell + 1]) for name, place in places.items()}


def _may_be_record(row: Row, names: Row, places: dict[str, Place], request_type: RequestType) -> bool:
    if request_type.file.record_tag:
        return row.cells[0] == request_type.file.record_tag
    if row.width is not None and row.width < len(names.cells):
        return False
    if row.filled == 1 and len(names.cells) > 1:
        return not any(map(str.isalpha, "".join(row.cells)))
    values = _cells_of_fields(row, places)
    required = [text for name, text in values.items() if request_type.field(name).required]
    return row.filled * 2 > len(names.cells) or (bool(required) and all(required))


def _check_is_no_record(names: Row, places: dict[str, Place], request_type: RequestType) -> None:
    """With no name to look for, a file that lacks the row would lose its first record."""
    for name, text in _cells_of_fields(names, places).items():
        if request_type.field(name).type != "text" and re.fullmatch(r"[-+0-9.,/: T]*[0-9]-?", text):
            raise unreadable(
                f"Line {names.line} of the file should name the columns, but has a value for {name}.",
                "For files without column names, set column_names = false under [file].",
            )


# Why a row, though it stands among the records, cannot be taken as one.


def _wrong_width(
    widths: pl.Series, extra_cells: tuple[str, ...], wanted: int, what: str = "The record"
) -> list[pl.Expr]:
    width = pl.col(widths.name)
    if not extra_cells and not (widths < wanted).any():
        return []
    overflows = pl.any_horizontal(False, *(~is_blank(pl.col(name)) for name in extra_cells))
    cells = pl.when(width == 1).then(pl.lit("1 cell")).otherwise(pl.format("{} cells", width))
    return [pl.when((width < wanted) | overflows).then(pl.format(f"{what} has {{}}, not {wanted}.", cells))]


def _repeated_names(rows: pl.DataFrame, layout: Layout) -> list[pl.Expr]:
    names = [(cell(index), name) for index, name in enumerate(layout.columns) if name]
    if len(names) < 2 or not rows[names[0][0]].str.contains(names[0][1], literal=True).any():
        return []
    # Where two files were joined, the second one's byte-order mark comes before its names.
    same = (pl.col(column).str.strip_chars(" \t\ufeff") == name for column, name in names)
    return [pl.when(*same).then(pl.lit("The line repeats the column names."))]


def _row_of_totals(rows: pl.DataFrame, layout: Layout, request_type: RequestType) -> list[pl.Expr]:
    """A spreadsheet's last line would pay its sum a second time. It has a label, numbers and nothing else."""
    numbers: list[int] = []
    others: list[int] = []
    for name, place in layout.places.items():
        if place.cell:
            is_number = request_type.field(name).type in ("integer", "decimal")
            (numbers if is_number else others).append(place.cell)
    empty = [pl.col(cell(index)).fill_null("") == "" for index in others]
    if not numbers or not empty or (rows[cell(others[0])] != "").all(ignore_nulls=False):
        return []
    is_sum = pl.when(
        pl.col(cell(0)).str.contains(_TOTAL),
        *empty,
        ~pl.all_horizontal(is_blank(pl.col(cell(index))) for index in numbers),
    )
    return [is_sum.then(pl.lit(ROW_OF_TOTALS))]

"""The shape of a delimited file or a sheet: its title, header, column names and footer."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, pairwise, zip_longest
from typing import BinaryIO

import polars as pl

from ftran.config.settings import Settings
from ftran.config.type_spec import Locator
from ftran.drafting.shape import FOOTER_WORDS, HEADER_WORDS, SampleColumn, Shape, Tagged, no_records
from ftran.errors import FtranError
from ftran.formats.delimited.format import SEP_LINE
from ftran.formats.delimited.rows import Grammar, row_frames
from ftran.formats.pieces import BLOCK_BYTES
from ftran.formats.table import CELLS, IGNORED, SAMPLE_ROWS, Row, column_of, is_blank, rows_of
from ftran.formats.text import line_frames
from ftran.formats.xlsx import format
from ftran.formats.xlsx.cells import filled_cells
from ftran.formats.xlsx.workbook import Workbook
from ftran.records.columns import LINE

# A record may start with one of these too, so it is a tag only where the rest of the file bears that out.
_SHORT_HEADER = "h|hd|fh|0|00|01"
_SHORT_FOOTER = "t|tr|ft|f|z|end|9|99"
_VALUE = re.compile(r"[-+(]?[0-9][-0-9.,/:+TZ )]*|\S+@\S+\.\S+")
_NO_VALUE = re.compile(r"(?i)[-?.]+|#?n/?a|nan|nil|null|none|tb[acd]|unknown|\\N")
_YEAR = re.compile("(?:19|20)[0-9]{2}")


@dataclass
class _Extent:
    """For each column of a sheet, the last row in which it holds anything, and anything but a number."""

    filled: dict[int, int] = field(default_factory=dict)
    with_text: dict[int, int] = field(default_factory=dict)


def describe_table(stream: BinaryIO, shape: Shape, head: str) -> None:
    sep_lines = int(bool(SEP_LINE.fullmatch(re.split("[\r\n]", head)[0])))
    extent = _Extent()
    is_sheet = shape.file["format"] == "xlsx"
    rows = _ends(_sheet(stream, shape, extent) if is_sheet else _delimited(stream, shape, sep_lines))
    if not rows:
        raise no_records()
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (width > 1, widths[width], width))
    titles = 0
    while titles < len(rows) - 1 and _is_title(rows[titles], rows[titles + 1 :], usual):
        titles += 1
    if titles:
        shape.file["skip_lines"] = rows[titles - 1].line - sep_lines
    rows = _without_controls(rows[titles:], shape, usual)
    if not rows:
        raise no_records()

    labels, rows = _labels(rows, shape, sep_lines)
    names = rows[0].cells if labels else []
    records = rows[1:] if names else rows
    above = rows[0].line - (not names)
    filled = {index for row in records for index, text in enumerate(row.cells) if text}
    filled |= {index for index, line in extent.filled.items() if line > above}
    width = _width(rows, labels, filled)
    first = 0
    if not names:
        shape.file["column_names"] = False
        shape.notes.append("No row names the columns, so the fields are numbered. Give them better names.")
        if (shape.header or shape.footer) and width > 1 and (tag := _record_tag(records)):
            shape.file["record_tag"], first = tag, 1
    for index in range(first, width):
        native = is_sheet and extent.with_text.get(index, 0) <= above
        source = _source(index, _at(names, index), names)
        shape.columns.append(SampleColumn(_at(labels, index), source, native))
    if is_sheet and (apart := [index for index in filled if index >= width]):
        shape.notes.append(
            f"Not read: cells to the right of the table, the first in column {min(apart) + 1}. "
            "A field can take such a column by its number."
        )
    if records and records[-1].filled == 1 and width > 2 and not shape.footer:
        shape.notes.append(
            f"Line {records[-1].line}, the last, has one value only. If it is no record, "
            "match it with ignore_lines under [file]."
        )


def _at(cells: list[str], index: int) -> str:
    return "".join(cells[index : index + 1])


def _labels(rows: list[Row], shape: Shape, sep_lines: int) -> tuple[list[str], list[Row]]:
    """What the columns are called, if anything; and the rows, from the one that a run takes for the names."""
    top, *below = rows
    if not is_names(top, below):
        return [], rows
    if below and _may_be_record(top, below):
        shape.notes.append(
            f"Line {top.line} is taken for the column names, though it is much like the records. If it "
            "is a record, set column_names = false under [file], and give each `source` as a number."
        )
    if len(below) < 2 or not _heads_values(below[0], below[1:]):
        return top.cells, rows
    pairs = list(zip_longest(top.cells, below[0].cells, fillvalue=""))
    # A name that spans columns leaves gaps beside it, with a name under each.
    spans = any(left and not upper and lower for (left, _), (upper, lower) in pairwise(pairs))
    if shape.header or not spans:
        shape.notes.append(
            f"Line {below[0].line} has words where later lines have numbers or dates, but is read as a "
            "record. If it holds names or units, match it with ignore_lines under [file], and add the types."
        )
        return top.cells, rows
    shape.file["skip_lines"] = top.line - sep_lines
    shape.notes.append(
        f"Lines {top.line} and {below[0].line} are both taken for column names. A run reads only the second, "
        "so a field whose `source` is a number needs its column to stay in place."
    )
    labels, spanning = [], ""
    for upper, lower in pairs:
        spanning = upper or spanning
        labels.append(f"{spanning} {lower}" if lower else upper)
    return labels, below


def _may_be_record(top: Row, below: list[Row]) -> bool:
    """Unless it has a word above a number or date, and no cell that is like one below it."""
    others = [row for row in below if row.cells != top.cells]
    pairs = {pair for row in others for pair in zip(top.cells, row.cells, strict=False) if all(pair)}
    return any(
        _masked(name) == _masked(text) and not _YEAR.fullmatch(name) for name, text in pairs
    ) or not any(_VALUE.fullmatch(text) and not _NO_VALUE.fullmatch(name) for name, text in pairs)


def _heads_values(row: Row, below: list[Row]) -> bool:
    """Whether it has only words, and one of them above nothing but numbers or dates."""
    columns = (
        {_at(other.cells, index) for other in below} - {""} for index, text in enumerate(row.cells) if text
    )
    return not any(map(_VALUE.fullmatch, row.cells)) and any(
        texts and all(map(_VALUE.fullmatch, texts)) for texts in columns
    )


def _width(rows: list[Row], labels: list[str], filled: set[int]) -> int:
    """The columns that get a field. One that is empty in the sample may be filled in the next file."""
    written = Counter(row.width for row in rows if row.width)
    if not labels:
        return max([max(filled, default=0) + 1, *(width for width, _ in written.most_common(1))])
    if rows[0].width:
        # A run fails a record with a filled cell after these, so nothing is lost in silence.
        return max([len(labels), *(index + 1 for index in filled if index < rows[0].width)])
    return next(index for index in count(len(labels)) if index not in filled)


def _delimited(stream: BinaryIO, shape: Shape, sep_lines: int) -> Iterator[pl.DataFrame]:
    lines = line_frames(stream, shape.file.get("encoding", "utf-8"), BLOCK_BYTES)
    frames = (frame.filter(pl.col(LINE) > sep_lines).with_columns(**{IGNORED: False}) for frame in lines)
    return row_frames(frames, Grammar(shape.file["delimiter"], '"'))


def _sheet(stream: BinaryIO, shape: Shape, extent: _Extent) -> Iterator[pl.DataFrame]:
    limit = Settings().max_file_bytes
    workbook = Workbook(stream, limit)
    sheets = workbook.visible_sheets
    filled = (sheet for sheet in sheets if next(filled_cells(workbook, sheet), None) is not None)
    sheet = next(filled, None) or workbook.sheet(None)
    if len(sheets) > 1:
        shape.file["sheet"] = sheet.number
        shape.notes.append(f"The workbook has {len(sheets)} sheets. Only sheet {sheet.number} is read.")
    for cells in format.bounded(filled_cells(workbook, sheet), limit):
        texts = cells.filter(pl.col("number").is_null())
        for last_rows, of in (extent.filled, cells), (extent.with_text, texts):
            last_rows.update(of.group_by("column").agg(pl.col("line").max()).rows())
        yield format.as_rows(cells)


def _ends(frames: Iterator[pl.DataFrame]) -> list[Row]:
    """The first rows that hold anything, and the last one."""
    rows: list[Row] = []
    for frame in frames:
        frame = frame.filter(~pl.all_horizontal(is_blank(CELLS)))
        room = max(0, SAMPLE_ROWS - len(rows))
        for part in (frame[:room], frame[room:].tail(1)):
            for row in rows_of(part):
                rows[SAMPLE_ROWS:] = [row]
    return rows


def _starts(row: Row, words: str) -> bool:
    return bool(re.fullmatch(words, row.cells[0], re.IGNORECASE))


def _is_title(row: Row, below: list[Row], usual: int) -> bool:
    """A row is passed over only above column names, so that a sparse record is never taken for a title."""
    if _starts(row, f"{HEADER_WORDS}|{_SHORT_HEADER}") or usual == 1:
        return False
    if row.filled > max(1, usual // 2) or (row.filled > 1 and row.width == below[-1].width and row.width):
        return False
    for index, wide in enumerate(below):
        if _starts(wide, HEADER_WORDS):
            return True
        if wide.filled > max(1, usual // 2):
            return is_names(wide, below[index + 1 :])
    return False


def _without_controls(rows: list[Row], shape: Shape, usual: int) -> list[Row]:
    first, last, tags = rows[0], rows[-1], Counter(row.cells[0] for row in rows)
    opens = tags[first.cells[0]] == 1 and _starts(first, f"{HEADER_WORDS}|{_SHORT_HEADER}")
    closes = tags[last.cells[0]] == 1 and _starts(last, f"{FOOTER_WORDS}|{_SHORT_FOOTER}")
    tagged_records = len(rows) > 3 and bool(_record_tag(rows[2:-1]))

    def stands_out(row: Row, words: str) -> bool:
        if _starts(row, words):
            return (opens and closes) or tagged_records or len(row.cells) != usual
        return tagged_records or (opens and closes and row.cells[0].isalpha() and len(row.cells) != usual)

    if opens and stands_out(first, HEADER_WORDS):
        shape.header, rows = _tagged(first), rows[1:]
    sums = _starts(last, "(?:grand )?totals?:?") and all(map(_VALUE.fullmatch, filter(None, last.cells[1:])))
    if rows and ((closes and stands_out(last, FOOTER_WORDS)) or (sums and tags[last.cells[0]] == 1)):
        shape.footer, rows = _tagged(last), rows[:-1]
    return rows


def _tagged(row: Row) -> Tagged:
    return Tagged(row.cells[0], {number: text for number, text in enumerate(row.cells[1:], 2) if text})


def _record_tag(rows: list[Row]) -> str | None:
    tags = {row.cells[0] for row in rows}
    known = len(tags) == 1 and _starts(rows[0], "d|dt|dtl|det|detail|data|r|rec|0?[1256]|[125]0")
    return tags.pop() if known else None


def is_names(row: Row, below: list[Row]) -> bool:
    """Names are not numbers or dates, years side by side apart, and are unlike the values below them."""
    years = len({text for text in row.cells if _YEAR.fullmatch(text)}) > 1
    alike = 0
    for index, text in enumerate(row.cells):
        if text and not (years and _YEAR.fullmatch(text)):
            if _VALUE.fullmatch(text):
                return False
            others = {_masked(_at(other.cells, index)) for other in below}
            alike += _masked(text) in others
    # Where all are alike and the same, two files were joined.
    return alike * 2 < row.filled or (row.filled > 1 and any(other.cells == row.cells for other in below))


def _masked(text: str) -> str:
    return re.sub("[0-9]+", "9", text)


def _source(index: int, label: str, names: list[str]) -> Locator:
    with suppress(FtranError):  # The name is there twice.
        if label and column_of(label, names) == index:
            return label
    return index + 1

"""What a sample shows of its format and layout, and reading it with that layout as a run would."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO

import polars as pl

from ftran.config.request_type import RequestType, TypeSource
from ftran.config.type_spec import Child, Control, Field, FileFormat, Locator
from ftran.drafting.summary_rows import SummaryRows
from ftran.errors import FtranError
from ftran.formats.delimited.format import SEP_LINE
from ftran.formats.pieces import MAX_COLUMNS, unreadable
from ftran.formats.reading import Reading
from ftran.formats.table import SAMPLE_ROWS
from ftran.formats.text import head_of
from ftran.formats.xml.document import encoding_of
from ftran.records.columns import FAULT, LINE, size_of
from ftran.records.transform import Transform

HEADER_WORDS = r"hdr|header|(?:file|group|grp)[-_ ]?(?:hdr|header)"
FOOTER_WORDS = r"trl|tlr|trlr|ftr|eof|(?:file[-_ ]?)?(?:trailer|footer)"

_USUAL_DELIMITERS = "\t|;,"  # Where two fit alike, the comma is the likeliest to be part of a value.
_RARE_DELIMITER = r"""[^\w\s"'.,/@+()$%&\0-]|[\x1c-\x1f]"""
_LONGEST_DELIMITER = 8
_STAND_IN = "\ue000"
_DELIMITED_EXTENSIONS = (".csv", ".psv", ".tsv")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FIXED_WIDTH = (
    'write its request type by hand, with format = "fixed" under [file] and positions such as '
    'source = "11-20" for each field. request_types/NACHA.toml is an example.'
)

_FIRST_CELLS = 400_000
_FIRST_BYTES = 16 * 2**20
_MAX_PATTERNS = 200
_MAX_CHARACTERS = 200  # No number or date is as long.


@dataclass(frozen=True)
class SampleColumn:
    label: str
    """What the sample calls it; empty if nothing."""
    source: Locator
    native: bool = False
    """The format itself says that it holds numbers, so their marks are in no doubt."""
    join: str | None = None
    """For a value that a child repeats."""


@dataclass(frozen=True)
class Tagged:
    """A header or a footer, and the text at each of its places."""

    tag: str
    texts: dict[Locator, str]


@dataclass
class Shape:
    file: dict[str, Any]
    """The keys of [file]."""
    columns: list[SampleColumn] = field(default_factory=list)
    children: dict[str, list[SampleColumn]] = field(default_factory=dict)
    """The columns of what repeats inside a record, by its source."""
    header: Tagged | None = None
    footer: Tagged | None = None
    notes: list[str] = field(default_factory=list)
    """What the user has to know or decide. They hold names, never values."""

    def request_type(self) -> RequestType:
        """One that reads every column as text, into a field named after its place."""
        fields, kinds = _fields(self.columns), enumerate(self.children.items())
        return RequestType(
            file=FileFormat(**self.file),
            header=Control(tag=self.header.tag) if self.header else None,
            footer=Control(tag=self.footer.tag) if self.footer else None,
            fields=fields,
            children=tuple(Child(name=f"k{n}", source=at, fields=_fields(own)) for n, (at, own) in kinds),
            source=TypeSource("", "", {}),
            overrides={},
            whole=not fields,
        )

    def reading(self, stream: BinaryIO) -> Reading:
        stream.seek(0)
        return Reading(stream, self.request_type(), {})


def _fields(columns: list[SampleColumn]) -> tuple[Field, ...]:
    return tuple(Field(name=f"c{n}", source=one.source, join=one.join) for n, one in enumerate(columns))


def no_records() -> FtranError:
    return unreadable("The sample has no records to draft from.", "Give a file with a few typical records.")


def none_readable(cause: str) -> FtranError:
    """The sample has records, but none that a draft could read."""
    return unreadable(
        f"No record of the sample can be read. {cause}",
        "Have the file corrected, or write its request type by hand. "
        "`ftran init` puts examples in a new home's request_types/.",
    )


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise unreadable(
            f"The sample has values in more than {MAX_COLUMNS:,} places, the limit for columns.",
            "Write the request type by hand, with a [[fields]] table for each value that you need. "
            "`ftran init` puts examples in a new home's request_types/.",
        )


def sniff(stream: BinaryIO, extension: str, encoding: str) -> tuple[Shape, str]:
    """From how the sample starts: a shape with only its [file] keys, and the first characters."""
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    if start in _WORKBOOKS:
        return Shape({"format": "xlsx"}), ""
    try:
        head = head_of(stream, encoding_of(stream, encoding))
    except FtranError as error:
        hint = "Name the sender's encoding, as in --encoding cp1252. If it is encrypted, decrypt it first."
        message = error.message.replace(", the encoding that `encoding` names", "")
        raise unreadable(message, f"{hint} If it is fixed width, {_FIXED_WIDTH}") from None
    if not head.strip():
        raise no_records()
    if head.startswith("-----BEGIN PGP"):
        raise unreadable("The sample is encrypted.", "Decrypt it with gpg, and draft from the plain file.")
    file = {} if encoding == "utf-8" else {"encoding": encoding}
    delimited = extension in _DELIMITED_EXTENSIONS
    if not delimited and re.match(r"\s*<[^\W\d]|\s*<[?!]", head):
        return Shape({"format": "xml", **file}), head
    if not delimited and re.match(r'\s*(?:\{\s*["}]|\[\s*[\[\]{"0-9-])', head):
        return Shape({"format": "json", **file}), head
    delimiter = _delimiter(head)
    if not delimiter and (not delimited or re.search(r"\S {3,}\S", head)):
        raise unreadable(
            "The sample has no delimiter, and is not JSON, XML or xlsx. If it is fixed width, "
            "a sample cannot show where its fields begin and end.",
            f"For fixed width, {_FIXED_WIDTH} For a single column, name the sample NAME.csv.",
        )
    kind = "psv" if delimiter == "|" else "csv"
    return Shape({"format": kind, "delimiter": delimiter or ",", **file}), head


def _delimiter(head: str) -> str | None:
    lines = [line + "\n" for line in re.split(r"\r\n?|\n", head) if line.strip()]
    if stated := SEP_LINE.fullmatch(lines[0].rstrip("\n")):
        return stated[1]
    rare = dict.fromkeys(re.findall(_RARE_DELIMITER, lines[0]))
    for marks, share in ((_USUAL_DELIMITERS, 0.5), (rare, 0.9)):
        fits = {mark: _fit(lines, mark, share) for mark in marks}
        if any(fits.values()):
            mark = max(fits, key=fits.__getitem__)
            return _lengthened(lines[:SAMPLE_ROWS], mark, fits[mark])
    return None


def _lengthened(lines: list[str], mark: str, fit: int) -> str:
    """The run of signs, such as ~|~, in which the mark stands, if in most lines it stands nowhere else."""
    runs: Counter[str] = Counter(
        run for line in lines for run in re.findall(f"(?:{_RARE_DELIMITER}|,)+", line) if mark in run
    )
    for run, _ in runs.most_common(3):
        parted = [line.replace(run, _STAND_IN) for line in lines]
        is_whole = 2 * sum(mark not in line for line in parted) > len(lines)
        # Doubled, these are far more often columns that the sample leaves empty.
        needed = fit + (set(run) <= {",", ";"})
        if 1 < len(run) <= _LONGEST_DELIMITER and is_whole and _fit(parted, _STAND_IN, 0.5) >= needed:
            return run
    return mark


def _fit(lines: list[str], mark: str, share: float) -> int:
    """How many rows it splits into the same number of cells; 0 unless it splits that share of the rows."""
    widths: list[int] = []
    with suppress(csv.Error):  # This is only a look: the reader proper reports what is wrong.
        for row in islice(csv.reader(lines, delimiter=mark, skipinitialspace=True), SAMPLE_ROWS):
            widths.append(len(row))
    split = Counter(width for width in widths if width > 1)
    return max(split.values()) if split and split.total() >= share * len(widths) else 0


@dataclass
class Evidence:
    """The values that types are tried on: all those of the first records, then one of each new pattern."""

    first: pl.DataFrame
    """The first records, with a column for each of the shape's."""
    values: list[pl.Series]
    """For each column, distinct values without nulls."""
    filled: list[bool]
    total: int
    malformed: int
    first_malformed: int | None
    """Its line."""
    summary_lines: list[int]
    """Some of those that look like balances or totals."""


def text_frames(stream: BinaryIO, shape: Shape, source: str | None = None) -> Iterator[pl.DataFrame]:
    """The records, or their children at that source: LINE, FAULT, and each column's trimmed text."""
    reading, request_type = shape.reading(stream), shape.request_type()
    for records in (block.records for block in reading if block.records.height):
        transform = Transform(request_type, reading.layout, {})
        if source is None:
            rows, parsed = records.select(LINE, FAULT), transform.values(records)
        else:
            rows, parsed = transform.children(records, f"k{list(shape.children).index(source)}")
            rows = rows.select(LINE, pl.lit(None, pl.String).alias(FAULT))
        yield rows.hstack([one.text.alias(name) for name, one in parsed.items()])


def gather(stream: BinaryIO, shape: Shape, source: str | None = None) -> Evidence:
    parts: list[pl.DataFrame] = []
    later = [pl.Series(dtype=pl.String) for _ in (shape.children[source] if source else shape.columns)]
    filled = [True] * len(later)
    room, size, total, malformed, first_malformed = max(100, _FIRST_CELLS // len(later)), 0, 0, 0, None
    summaries, cause = SummaryRows(), ""
    for frame in text_frames(stream, shape, source):
        faulty = frame.drop_nulls(FAULT)
        if faulty.height and not malformed:
            first_malformed, cause = faulty.select(LINE, FAULT).row(0)
        total, malformed = total + frame.height, malformed + faulty.height
        frame = frame.filter(pl.col(FAULT).is_null()).drop(FAULT)
        if FileFormat(**shape.file).tabular:
            summaries.add(frame)
        frame = frame.drop(LINE)
        kept = frame[: room if size < _FIRST_BYTES else 0]
        if kept.height:
            parts.append(kept)
            room, size = room - kept.height, size + size_of(frame)
        for index, texts in enumerate(frame):
            filled[index] &= not texts.has_nulls()
            if kept.height < frame.height and len(later[index]) < _MAX_PATTERNS:
                later[index] = _one_of_each_pattern(pl.concat([later[index], _distinct(texts)]))
    if source and not parts:
        parts = [pl.DataFrame([texts.alias(f"c{n}") for n, texts in enumerate(later)])]
    if not parts:
        raise none_readable(f"Line {first_malformed}: {cause}") if total else no_records()
    first = pl.concat(parts)
    values = [_distinct(pl.concat([texts, more])) for texts, more in zip(first, later, strict=True)]
    return Evidence(first, values, filled, total, malformed, first_malformed, summaries.lines())


def _distinct(texts: pl.Series) -> pl.Series:
    return texts.drop_nulls().str.head(_MAX_CHARACTERS).unique(maintain_order=True)


def _one_of_each_pattern(texts: pl.Series) -> pl.Series:
    """007 has another pattern than 123, so that a code late in the sample still keeps its column text."""
    patterns = texts.str.contains("^[-+]?0").cast(pl.String) + texts.str.replace_all("[0-9]", "9")
    # Through a list, so that the few that are kept do not hold on to their whole block.
    return pl.Series(texts.filter(patterns.is_first_distinct())[:_MAX_PATTERNS].to_list(), dtype=pl.String)

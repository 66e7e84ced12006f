"""The engine's one way into a file: its records in blocks, with every check of its structure."""

import importlib
import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import BinaryIO, NamedTuple, cast

import polars as pl

from ftran.config import toml
from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import SEQUENCE
from ftran.errors import Code, FaultKind, FtranError
from ftran.formats.attached import keeping_records_whole
from ftran.formats.controls import (
    Tallies,
    check_figures,
    condition_names,
    figures_of,
    included,
    needed_to_restate,
)
from ftran.formats.end_lines import LookAlikes
from ftran.formats.groups import GroupRows, Keep
from ftran.formats.pieces import (
    MAX_INHERITED_BYTES,
    TAG,
    Format,
    children_in,
    located,
    too_long_to_inherit,
    unreadable,
)
from ftran.formats.structure import (
    Inheritance,
    Level,
    StructureCheck,
    with_inherited,
)
from ftran.records.columns import FAULT, LINE, RECORD_NO, RECORD_SCHEMA, TEXT, Layout, cell, where
from ftran.records.transform import CRASHES, Transform, crashed, load_function

_MODULES = {
    "csv": "delimited.format",
    "psv": "delimited.format",
    "fixed": "fixed.format",
    "json": "json.format",
    "python": "python.format",
    "xml": "xml.format",
    "xlsx": "xlsx.format",
    "bai2": "bank.bai2",
    "mt940": "bank.mt940",
}

AFTER = "after"
"""How many records precede a line."""

Stated = dict[str, str | None]

_IS_RECORD = pl.col(TAG).is_null()
_MAX_BLOCK_BYTES = 24 * 2**20


class Block(NamedTuple):
    """A stretch of a file. Either frame may be empty."""

    records: pl.DataFrame
    """RECORD_SCHEMA's columns, then the cells."""
    lines: pl.DataFrame
    """The other pieces: AFTER, LINE, TAG and TEXT, and the columns that are `needed_to_restate` them."""


class Reading:
    """Iterate it once. Only when that ends without an error has the file passed its checks.

    `layout` is final at the first block with records. `constants` has the values that the feed and the name
    give, and those of the header and the footer as they are met. The other attributes are final at the end.
    """

    def __init__(
        self,
        stream: BinaryIO,
        request_type: RequestType,
        given: Mapping[str, str | None],
        keep_groups: Keep | None = None,
    ) -> None:
        self._stream, self._type = stream, request_type
        self._groups = GroupRows(request_type, keep_groups) if keep_groups and request_type.groups else None
        self._texts: dict[str, str] = {}
        """The header and the footer as they were written, by tag."""
        self.layout = with_inherited(Layout(), request_type)
        self.constants: Stated = dict(given)
        self.total = 0
        self.sequence: str | None = None
        self.header: Stated | None = None
        self.footer: Stated | None = None
        self.totals: dict[str, Decimal] = {}
        self._sequence_is_in = "name"
        if SEQUENCE in request_type.file.name_value_names:
            self._take_sequence(given.get(SEQUENCE), "name")

    def __iter__(self) -> Iterator[Block]:
        reader = format_of(self._type).reader(self._stream, self._type)
        order, inheritance, tallies = StructureCheck(self._type), Inheritance(self._type), Tallies(self._type)
        look_alikes, kept = LookAlikes(self._type), needed_to_restate(self._type)
        for pieces in keeping_records_whole(reader, self._type):
            if pieces.is_empty():
                continue
            self.layout = with_inherited(reader.layout, self._type)
            cells = [cell(index) for index in range(len(self.layout.columns))]
            pieces = self._completed(pieces, cells)
            if self._type.tagged or self._type.children:
                order.check(pieces)
                self._take_controls(pieces)
                pieces = inheritance.give(pieces, self.layout)
                self._check(tallies.add(pieces, self.layout, self.constants))
                look_alikes.add(pieces)
                if self._groups:
                    self._groups.add(pieces)
            # Values that records share make a block far larger than its part of the file.
            parts = 1 + int(pieces.estimated_size()) // _MAX_BLOCK_BYTES
            for part in pieces.iter_slices(math.ceil(pieces.height / parts)):
                is_record = part[TAG].is_null()
                records = where(part[[*RECORD_SCHEMA, *cells]], is_record)
                lines = where(part[[RECORD_NO, LINE, TAG, TEXT, *kept]], ~is_record)
                lines.columns = [AFTER, *lines.columns[1:]]
                self.total += records.height
                yield Block(records, lines)
        self.layout = with_inherited(reader.layout, self._type)
        order.finish()
        self._check(tallies.finish())
        if look_alikes.controls:
            look_alikes.finish(Transform(self._type, self.layout, self.constants))
        if self._groups:
            self._groups.finish(self.total)
        if self._type.validator:
            self._validate(self._type.validator)

    def _completed(self, pieces: pl.DataFrame, cells: list[str]) -> pl.DataFrame:
        """A reader may leave out the columns that no piece of a frame has."""
        places = [located(locator) for line in self._type.tagged for locator in line.locators]
        places += [children_in(child.name) for child in self._type.children]
        absent = {*cells, *places} - set(pieces.columns)
        return pieces.with_columns(
            (_IS_RECORD.cum_sum().cast(pl.Int64) + self.total).alias(RECORD_NO),
            *(pl.lit(None, pl.String).alias(name) for name in absent),
        )

    def _take_controls(self, pieces: pl.DataFrame) -> None:
        tags = [control.tag for control in self._type.controls]
        controls = pieces.filter(pl.col(TAG).is_in(tags)) if tags else pieces.clear()
        for tag, line, fault in controls.drop_nulls(FAULT).select(TAG, LINE, FAULT).iter_rows():
            raise unreadable(
                f"Line {line} of the file ({tag}) cannot be read. {fault}", "Ask the sender to correct it."
            )
        for control in self._type.controls:
            for name, locator in control.values.items():
                too_long = pl.col(located(locator)).str.len_bytes() > MAX_INHERITED_BYTES
                for line in controls.filter(pl.col(TAG) == control.tag, too_long)[LINE]:
                    raise too_long_to_inherit(f"{name}, on line {line} of the file ({control.tag}),")
        for control in self._type.file_controls:
            for row in controls.filter(pl.col(TAG) == control.tag).iter_rows(named=True):
                stated = {name: _text_at(row, located(at)) for name, at in control.stated.items()}
                self._texts[control.tag] = row[TEXT]
                self.constants |= {name: stated[name] for name in control.values}
                if control is self._type.header:
                    self.header = stated
                else:
                    self.footer = stated
                if control.sequence:
                    part = "header" if control is self._type.header else "footer"
                    self._take_sequence(_text_at(row, located(control.sequence)), part)

    def _take_sequence(self, text: str | None, part: str) -> None:
        sequence = as_sequence(text)
        if self.sequence and sequence and sequence != self.sequence:
            raise unreadable(
                f"The file's {self._sequence_is_in} and {part} give different sequence numbers.",
                "They may be of two files. Ask the sender to check the export.",
                f"They are {self.sequence[:60]} and {sequence[:60]}.",
            )
        if not self.sequence:
            self.sequence, self._sequence_is_in = sequence, part

    def _check(self, ended: Iterable[tuple[Level, pl.DataFrame]]) -> None:
        for level, groups in ended:
            check_figures(level, groups, self._type)
            if level.depth == 0:
                sums = [figure for figure in figures_of(level) if figure.total]
                self.totals = {figure.name: Decimal(groups[figure.found].item() or 0) for figure in sums}

    def _text_of(self, tag: str) -> str:
        """A format whose TEXT is not as it was written has a way to show it."""
        shown = getattr(format_of(self._type), "shown", None)
        return str(shown(self._texts[tag], self.layout)) if shown else self._texts[tag]

    def _validate(self, name: str) -> None:
        validator = load_function(name)
        header, footer = (
            {"text": self._text_of(control.tag), **(stated or {})} if control else None
            for control, stated in ((self._type.header, self.header), (self._type.footer, self.footer))
        )
        try:
            refusal = validator(header, footer, self.totals)
        except ValueError as error:
            refusal = str(error) or "It gave no reason."
        except CRASHES as error:
            raise crashed(name, error) from error
        if refusal and isinstance(refusal, str):
            raise FtranError(
                Code.VALIDATOR_REFUSED,
                f"The validator {name} refused the file.",
                "Have the file corrected and dropped again.",
                refusal,
            ).about(FaultKind.OWN_CHECK)
        if refusal not in (None, ""):
            # True and False could each be meant either way.
            raise FtranError(
                Code.SETUP_FAULT,
                f"{name} returned a {type(refusal).__name__}.",
                "Return None to take the file, or a message to refuse it.",
            )


def _text_at(row: Stated, column: str) -> str | None:
    return (row[column] or "").strip() or None


def as_sequence(text: str | None) -> str | None:
    return text.lstrip("0") or "0" if text and text.isascii() and text.isdigit() else text


def format_of(request_type: RequestType) -> Format:
    """The module that handles the request type's format."""
    # Imported only now, so that a CSV run does not wait for lxml to load.
    return cast(Format, importlib.import_module(f"ftran.formats.{_MODULES[request_type.file.format]}"))


def check(request_type: RequestType) -> None:
    """Raise INVALID_CONFIG for what no file could satisfy. The request type has had `for_feed`."""
    if request_type.members:
        return
    with toml.naming(request_type.file_name):
        _check_ignore_lines(request_type.file.ignore_lines)
        _check_controls(request_type)
        for each in map(request_type.in_format, request_type.file.formats):
            format_of(each).check(each)


def _check_ignore_lines(pattern: str | None) -> None:
    try:
        pl.Series([""]).str.contains(pattern or "")
    except pl.exceptions.PolarsError:
        raise Mistake(
            f"file.ignore_lines, '{pattern}', is not a valid pattern.",
            "Write a regular expression without look-around or back-references, in 'single quotes'.",
        ) from None


def _check_controls(request_type: RequestType) -> None:
    tags = [line.tag for line in request_type.tagged]
    for control in request_type.controls:
        counted = {"count_of": control.count_of} | {
            f"counts.{name}.of": one.of for name, one in control.counts.items()
        }
        for key, tag in ((key, tag) for key, of_key in counted.items() for tag in of_key):
            if tag not in tags and tag != request_type.file.record_tag:
                raise Mistake(f"{key} names {tag}, which is no line's tag.", nearest(tag, tags))
        for name, total in control.sums.items():
            _check_condition(f"total {name}", total.when, request_type)
        for name, count in control.counts.items():
            _check_condition(f"count {name}", count.when, request_type)
    for group in request_type.groups:
        if group.footer and group.footer.values:
            raise Mistake(
                f"the footer of group {group.name} has values, which no record can take.",
                "Take them from the group's header. To keep them with the group alone, list them as `notes`.",
            )
    given = [*request_type.inherited_names, *request_type.file_value_names]
    for name in given:
        if given.count(name) > 1:
            raise Mistake(f"two `values` tables give {name}.", "Give each value its own name.")


def _check_condition(name: str, when: str | None, request_type: RequestType) -> None:
    # A footer's values come after the records that the total has to choose from.
    too_late = request_type.footer.values if request_type.footer else {}
    values = {field.name: pl.Series([None], dtype=pl.String) for field in request_type.fields}
    try:
        for used in condition_names(when):
            if used not in values or used in too_late:
                hint = nearest(used, values.keys() - too_late.keys())
                raise Mistake(f"the `when` of {name} names {used}, which no record has.", hint)
        if when and included(when, values, request_type).dtype != pl.Boolean:
            raise Mistake(f"the `when` of {name} is no condition.", "Compare a field with a value.")
    except pl.exceptions.PolarsError as error:
        raise Mistake(
            f"the `when` of {name} does not work: {str(error).splitlines()[0]}",
            "It is polars SQL over the typed fields, such as code IN ('27', '37').",
        ) from None

"""Writes rows of values as a new file of a request type, with its groups, counts and totals."""

import importlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO, cast

import polars as pl
from msgspec.structs import replace

from ftran.config.bank_formats import STRUCTURES
from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Control, Field
from ftran.formats.composers import Composer, NestingComposer, Part, Spot, Spots, refuse_unencodable
from ftran.formats.controls import SCOPE, Tallies, field_of, figures_of
from ftran.formats.given_children import kind_of
from ftran.formats.given_values import GivenValues
from ftran.formats.pieces import FILLER, TAG
from ftran.formats.reading import format_of
from ftran.formats.structure import Level, Scopes, levels_of
from ftran.read_ahead import read_ahead
from ftran.records import children, digests
from ftran.records.columns import LINE, RECORD_NO, TEXT
from ftran.records.spelling import spell
from ftran.store.frames import pack, unpack

_TAG = pl.col(TAG)
_BEGINS = "#begins"
"""The depth of the outermost group that a record is the first of; else null."""
_SEQUENCE = "#sequence"
_WRITTEN_FORMATS = ("csv", "psv", "fixed", "json", "xml", "xlsx")


class Composition:
    """One file, of a layout that can be written. Raises a Mistake for columns that do not suit it."""

    def __init__(
        self,
        request_type: RequestType,
        columns: Collection[str],
        sequence: int,
        constants: Mapping[str, str | None],
    ) -> None:
        """`constants` are the values that the file's name gives."""
        request_type = _with_notes_as_values(request_type)
        self._type, self._sequence, self._levels = request_type, sequence, levels_of(request_type)
        self._values = GivenValues(request_type, columns, constants)
        spots = self._values.spots
        for level in self._levels:
            for control in level.controls:
                spots[control.tag] = [*self._figure_spots(level, control), *spots[control.tag]]
        self._composer = _composer_of(request_type, spots)
        self._spots: Spots = self._values.settle(self._composer)
        for child in (child for child in request_type.children if child.source):
            self._spots[None].append(Spot(kind_of(child), str(child.source), Field(name=child.name), True))
        self._around = [self._composer.around(level) for level in self._levels]
        self._last: pl.DataFrame | None = None
        self._figures: dict[int, list[pl.DataFrame]] = {level.depth: [] for level in self._levels}
        self._lines = 0
        self.records = 0
        self.digest = 0
        """The same for the same records, in any order."""

    def write(self, stream: BinaryIO, frames: Iterable[pl.DataFrame], scratch: Path) -> None:
        """The frames hold the columns as text. Pieces wait in `scratch`, in a file without a name."""
        with ExitStack() as stack:
            pieces = self._pieces(stack.enter_context(closing(read_ahead(self._values.checked(frames)))))
            # A header can state what only the records below it show.
            if any(map(figures_of, self._levels)):
                pieces = _spooled(self._tallied(pieces), stack.enter_context(TemporaryFile(dir=scratch)))
            finished = itertools.chain(self._finished(pieces), self._padding())
            format_of(self._type).write(stream, finished, self._type, self._composer.layout)

    def _figure_spots(self, level: Level, control: Control) -> list[Spot]:
        usage = control.usage.get("sequence", "display")
        sequence = Field(name="sequence", type="integer", usage=usage)
        spots = [Spot(_SEQUENCE, control.sequence, sequence)] if control.sequence else []
        for figure in (figure for figure in figures_of(level) if figure.control is control):
            spots.append(Spot(figure.found, figure.rule.source, field_of(figure, self._type)))
            if figure.total and figure.total.sign:
                spots.append(Spot(figure.column("sign"), figure.total.sign, Field(name=figure.name)))
            if figure.total and figure.total.opening:
                raise Mistake(
                    f"the total {figure.name} has an opening value, which an export does not work out.",
                    "Have the query give both balances, as `values`.",
                )
        return spots

    def _pieces(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """With their cells. Headers and footers have no TEXT yet."""
        top = None
        for records in frames:
            if top is None:
                top = self._values.of_file(records)
                yield from self._parts(top, self._around[0][0])
            if self._values.has_records:
                self.records += records.height
                records = self._with_nested(records)
                yield self._with_groups(records.with_columns(self._composed(None, records)))
        assert top is not None
        for _, ending in reversed(self._around[1:]) if self._last is not None else ():
            yield from self._parts(cast(pl.DataFrame, self._last), ending)
        yield from self._parts(top, self._around[0][1])

    def _with_nested(self, records: pl.DataFrame) -> pl.DataFrame:
        composer = cast(NestingComposer, self._composer)
        for child, rows in self._values.children_of(records, nested=True):
            texts = composer.nested(child, self._spots[kind_of(child)], rows)
            lists = children.lists(texts, rows[children.OWNER], records.height)
            records = records.with_columns(composer.joined(lists).alias(kind_of(child)))
        return records

    def _parts(self, rows: pl.DataFrame, parts: list[Part]) -> Iterator[pl.DataFrame]:
        for part in parts:
            tag, text = (FILLER, part) if isinstance(part, str) else (part.tag, None)
            yield rows.with_columns(pl.lit(tag).alias(TAG), pl.lit(text, pl.String).alias(TEXT))

    def _with_groups(self, records: pl.DataFrame) -> pl.DataFrame:
        """And with what is attached to each record."""
        records = records.with_columns(pl.lit(None, pl.String).alias(TAG))
        self._add_to_digest(records[TEXT])
        before: list[pl.DataFrame] = []
        if self._type.groups:
            # A footer has the values of the record above it, and stands before the next group's first.
            above = pl.concat([records.clear(1) if self._last is None else self._last, records.head(-1)])
            self._last = records.tail(1)
            records = records.with_columns(self._beginnings(above))
            firsts = records.drop_nulls(_BEGINS)
            lasts = above.with_columns(records[RECORD_NO], records[_BEGINS]).drop_nulls(_BEGINS)
            for level in reversed(self._levels[1:]):
                ending = lasts.filter(pl.col(_BEGINS) <= level.depth, pl.col(RECORD_NO) > 1)
                before += self._parts(ending, self._around[level.depth][1])
            for level in self._levels[1:]:
                before += self._parts(
                    firsts.filter(pl.col(_BEGINS) <= level.depth), self._around[level.depth][0]
                )
        after = []
        for tag, rows in self._values.attached(records):
            after.append(rows.select(RECORD_NO, pl.lit(tag).alias(TAG), self._composed(tag, rows)))
            self._add_to_digest(after[-1][TEXT])
        if not before and not after:
            return records
        return pl.concat([*before, records, *after], how="diagonal").sort(RECORD_NO, maintain_order=True)

    def _beginnings(self, above: pl.DataFrame) -> pl.Expr:
        """A group begins wherever a value of its header, or of one around it, changes."""
        begins = [pl.when(pl.col(RECORD_NO) == 1).then(1)]
        for depth, group in enumerate(self._type.groups, 1):
            for column in map(self._values.column, group.header.values):
                begins.append(pl.when(pl.col(column).ne_missing(above[column])).then(depth))
        return pl.coalesce(begins).alias(_BEGINS)

    def _add_to_digest(self, texts: pl.Series) -> None:
        self.digest = (self.digest + digests.of_texts(texts)) % 2**64

    def _composed(self, tag: str | None, rows: pl.DataFrame) -> pl.Series:
        spots = self._spots[tag]
        refuse_unencodable(rows, spots, self._type.file.encoding)
        return self._composer.texts(tag, spots, rows).alias(TEXT)

    def _tallied(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Of the cells, only those that headers and footers need go on."""
        tallies = Tallies(self._type)
        stated = {self._values.column(name) for control in self._type.controls for name in control.values}
        for pieces in frames:
            numbered = pieces.with_columns(pl.col(RECORD_NO).alias(LINE))
            for level, groups in tallies.add(numbered, self._values.layout, {}):
                self._figures[level.depth].append(groups)
            yield pieces.select(RECORD_NO, TAG, TEXT, *(pl.when(_TAG != FILLER).then(one) for one in stated))
        for level, groups in tallies.finish():
            self._figures[level.depth].append(groups)

    def _finished(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        scopes, figures = Scopes(self._type), None
        for pieces in frames:
            if figures is None:
                figures = {level.depth: self._spelled_figures(level) for level in self._levels}
            self._lines += pieces.height
            texts = pieces[TEXT]
            if texts.has_nulls():
                waiting = scopes.number(pieces).with_row_index().filter(pl.col(TEXT).is_null())
                for level in self._levels:
                    for control in level.controls:
                        if (rows := waiting.filter(_TAG.eq(control.tag))).height:
                            stated = self._stating(rows, level, figures[level.depth])
                            texts = texts.clone().scatter(rows["index"], self._composed(control.tag, stated))
            filler = pl.when(_TAG.eq(FILLER)).then(pl.lit(self._composer.filler_tag, pl.String))
            yield pieces.select(filler.alias(TAG), texts)

    def _spelled_figures(self, level: Level) -> pl.DataFrame | None:
        if not self._figures[level.depth]:
            return None
        groups = pl.concat(self._figures[level.depth])
        found = []
        for figure in figures_of(level):
            values = groups[figure.found]
            if figure.total and figure.total.sign:
                signs = values.str.starts_with("-").replace_strict([False, True], figure.total.signs)
                found.append(signs.alias(figure.column("sign")))
                values = values.str.strip_prefix("-")
            spelled = spell(values, field_of(figure, self._type), self._type.file)
            found.append(values if spelled is None else spelled)
        return groups.select(pl.col(SCOPE).alias(level.scope), *found)

    def _stating(self, rows: pl.DataFrame, level: Level, figures: pl.DataFrame | None) -> pl.DataFrame:
        rows = rows.with_columns(pl.lit(str(self._sequence)).alias(_SEQUENCE))
        if level.depth:
            # The record that a group's footer stands before is the next group's.
            is_footer = _TAG.eq(level.footer.tag) if level.footer else pl.lit(False)
            rows = rows.with_columns(pl.when(~is_footer).then(RECORD_NO))
        return rows if figures is None else rows.join(figures, level.scope, "left", maintain_order="left")

    def _padding(self) -> Iterator[pl.DataFrame]:
        file = self._type.file
        if missing := -self._lines % (file.block_lines or 1):
            line = file.padding * (file.record_length or 1)
            yield pl.DataFrame({TAG: FILLER, TEXT: [line] * missing})


def require_writable_layout(request_type: RequestType) -> None:
    if request_type.file.format not in _WRITTEN_FORMATS:
        raise Mistake(
            f"the format {request_type.file.format} is read, but not written.",
            f"Give the export a layout in one of: {', '.join(_WRITTEN_FORMATS)}.",
        )
    if request_type.whole or request_type.transform:
        raise Mistake(
            "a layout that is written needs fields, and no `transform`.",
            "Give the export a request type of its own, with [[fields]].",
        )


def _composer_of(request_type: RequestType, spots: Spots) -> Composer:
    """It lies beside the format's reader and writer, which need not load it."""
    if request_type.file.format in (*STRUCTURES, "python"):
        raise Mistake(
            f"its format, {request_type.file.format}, is one that ftran reads and cannot export.",
            "Give the export a delimited, fixed-width, JSON, XML or xlsx layout.",
        )
    name = format_of(request_type).__package__
    composer: Composer = importlib.import_module(f"{name}.composer").composer(request_type, spots)
    return composer


def _with_notes_as_values(request_type: RequestType) -> RequestType:
    """So that a query can give them. A group's footer can only repeat a value of a header."""
    headers = [request_type.header, *(group.header for group in request_type.groups)]
    given = {name for one in (*headers, request_type.footer) if one for name in one.notes | one.values}

    def changed(control: Control) -> Control:
        values = {name: at for name, at in (control.notes | control.values).items() if name in given}
        return replace(control, values=values, notes={})

    header, footer = (one and changed(one) for one in (request_type.header, request_type.footer))
    groups = tuple(
        replace(group, header=changed(group.header), footer=group.footer and changed(group.footer))
        for group in request_type.groups
    )
    spec = replace(request_type, header=header, footer=footer, groups=groups)
    named = dict.fromkeys(name for control in spec.controls for name in control.values)
    known = {field.name for field in spec.fields}
    return replace(spec, fields=(*spec.fields, *(Field(name=name) for name in named if name not in known)))


def _spooled(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """The same frames, of which the first comes only when the last has been made."""
    sizes = [file.write(pack(frame)) for frame in frames]
    file.seek(0)
    for size in sizes:
        yield unpack(file.read(size))

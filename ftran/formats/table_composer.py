"""New rows of a delimited file or a sheet: which column each value goes in."""

import itertools
from collections.abc import Collection, Sequence

import polars as pl

from ftran.config.request_type import RequestType, column_name
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import Field
from ftran.formats.composers import Part, Spot, Spots, as_lines, refuse, written_tag
from ftran.formats.structure import Level
from ftran.formats.table import CELLS, column_of, is_blank, simplified
from ftran.records.columns import RECORD_NO, Layout, cell


class TableComposer:
    """A format's own class says how a row of cells becomes its TEXT."""

    filler_tag: str | None = None

    def __init__(self, request_type: RequestType, spots: Spots, dialect: dict[str, str]) -> None:
        self._type, file = request_type, request_type.file
        places = _places(request_type, spots[None])
        self._places = {(spot.column, spot.locator): places[spot.column] for spot in spots[None]}
        names = [""] * (max(self._places.values(), default=0) + 1)
        for spot in reversed(spots[None] if file.column_names else ()):
            names[self._place(spot)] = column_name(request_type.field(spot.field.name))
        self.layout = Layout(tuple(names), dialect=dialect)
        for tag, of_kind in spots.items():
            for spot in of_kind if tag else ():
                if (index := column_of(spot.locator, names)) is None:
                    hint = nearest(str(spot.locator), filter(None, names))
                    raise Mistake(f"{tag} has a value in {spot.locator}, which is no field's column.", hint)
                self._places[spot.column, spot.locator] = index

    def row(self, cells: pl.DataFrame, spots: Sequence[Spot]) -> pl.Series:
        """The frame has RECORD_NO too. The spots are those of the cells."""
        raise NotImplementedError

    def around(self, level: Level) -> tuple[list[Part], list[Part]]:
        opening, closing = as_lines(level, self._type.file, empty=self._filler([""]))
        has_names = self._type.file.column_names and not level.depth
        return [*opening, *([self._filler(self.layout.columns)] if has_names else [])], closing

    def shared(self, spot: Spot, given: Collection[Spot]) -> pl.Expr | None:
        place = self._place(spot)
        is_of_record = spot.field.name in (field.name for field in self._type.located_fields)
        if not place and is_of_record and self._type.file.record_tag:
            return pl.lit(self._type.file.record_tag)
        return next((other.text for other in given if self._place(other) == place), None)

    def texts(self, tag: str | None, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        texts = {self._place(spot): spot.text for spot in spots}
        if first := written_tag(tag, self._type):
            if 0 in texts:
                raise Mistake(
                    f"{first} has a value in column 1, where its tag stands.", "Count from the tag."
                )
            texts[0] = pl.lit(first)
        width = max(texts, default=0) + 1 if tag else len(self.layout.columns)
        nothing = pl.lit(None, pl.String)
        cells = values.select(RECORD_NO, *(texts.get(at, nothing).alias(cell(at)) for at in range(width)))
        moved = [spot._replace(column=cell(self._place(spot))) for spot in spots]
        if not first:
            self._require_records(cells, moved)
        return self.row(cells, moved)

    def _place(self, spot: Spot) -> int:
        return self._places[spot.column, spot.locator]

    def _require_records(self, cells: pl.DataFrame, spots: Sequence[Spot]) -> None:
        first = next((spot for spot in spots if spot.column == cell(0)), None)
        if first and (tags := self._type.written_tags):
            is_tag = first.text.str.strip_chars().is_in(tags)
            refuse(cells, is_tag, "would be read as the tag of another kind of line", first)
        if (blank := cells.filter(is_blank(pl.col(cell(0))))).height:
            refuse(blank, pl.all_horizontal(is_blank(CELLS)), "would be empty, and so no record")

    def _filler(self, texts: Sequence[str]) -> str:
        cells = {cell(index): [text] for index, text in enumerate(texts)}
        spots = [Spot(column, column, Field(name="a column's name")) for column in cells]
        return str(self.row(pl.DataFrame({RECORD_NO: [None], **cells}), spots).item())


def _places(request_type: RequestType, spots: Sequence[Spot]) -> dict[str, int]:
    """Columns that go by their names take the free places, in the order of the fields."""
    file, places = request_type.file, dict[str, int]()
    for index, spot in enumerate(spots):
        if isinstance(spot.locator, int) or not file.column_names:
            places[spot.column] = spot.locator - 1 if isinstance(spot.locator, int) else index
    taken = set(places.values())
    free = (index for index in itertools.count(bool(file.record_tag)) if index not in taken)
    named: dict[str, int] = {}
    for spot in (spot for spot in spots if spot.column not in places):
        if (name := simplified(str(spot.locator))) not in named:
            named[name] = next(free)
        places[spot.column] = named[name]
    return places

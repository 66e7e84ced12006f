"""From a query's columns to the cells of a new file: spelled as their fields read them, and checked alike."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Addendum, Child, Control, Field
from ftran.formats.composers import Composer, Spot, Spots, refuse, require_no_slip, spelled, unfit
from ftran.formats.given_children import GivenChildren
from ftran.records.columns import FAULT, FAULT_FIELD, RECORD_NO, Layout, Place, cell
from ftran.records.validation import NO_REQUIREMENTS, Validator

_NOTHING = pl.lit(None, pl.String)


class GivenValues:
    """A cell for each field. Call `settle` before `checked`."""

    def __init__(
        self, request_type: RequestType, columns: Collection[str], constants: Mapping[str, str | None]
    ) -> None:
        self._type, self._constants = request_type, constants
        names = [*(field.name for field in request_type.fields), *(one.name for one in request_type.children)]
        self.layout = Layout(tuple(names), {name: Place(index) for index, name in enumerate(names)})
        self.spots: Spots = {None: [self._spot(f, f.locator) for f in request_type.located_fields]}
        lines: list[Control | Addendum] = [*request_type.controls, *request_type.addenda]
        for line in lines:
            self.spots[line.tag] = [self._spot(request_type.field(n), at) for n, at in line.values.items()]
        self._cell_spots = {spot.column: spot for spots in self.spots.values() for spot in spots}
        self._children = [GivenChildren(request_type, child) for child in request_type.children]
        self.spots |= {one.kind: one.spots for one in self._children}
        if not columns:
            raise Mistake("the query gives no columns.", "Have it give one for each field.")
        by_name = {column.lower(): column for column in columns}
        if len(by_name) < len(columns):
            raise Mistake("the query gives two columns of one name.", "Name each after its field, with AS.")
        written = [spot.field.name for spot in self._cell_spots.values()]
        written += [child.name for child in request_type.children]
        self._given = {name: by_name[name.lower()] for name in written if name.lower() in by_name}
        self._unused = [column for column in columns if column not in self._given.values()]
        self._shared: list[pl.Expr] = []
        self._validator = Validator(request_type, self.layout, {}, NO_REQUIREMENTS)
        self._first: pl.DataFrame | None = None
        self.has_records = True

    def column(self, name: str) -> str:
        return cell(self.layout.places[name].cell)

    def _spot(self, field: Field, locator: int | str) -> Spot:
        return Spot.of(self.column(field.name), locator, field)

    def settle(self, composer: Composer) -> Spots:
        """The spots to write: without those whose place another fills, as one of 4-12 fills 4-11."""
        written: Spots = {one.kind: one.settle(composer) for one in self._children}
        for child in (child for child in self._type.children if child.name not in self._given):
            require_no_slip(Field(name=child.name, required=bool(child.min)), self._unused)
        for tag, spots in ((tag, spots) for tag, spots in self.spots.items() if tag not in written):
            filled = [one for one in spots if not self._is_absent(one)]
            written[tag] = []
            for spot in spots:
                shared = composer.shared(spot, [one for one in filled if one is not spot])
                if shared is not None and spot in filled:
                    raise Mistake(
                        f"{spot.field.name} has a value, but another field or a tag fills its place.",
                        "Have the query give only the wider of the two.",
                    )
                if shared is not None:
                    self._shared.append(shared.alias(spot.column))
                    continue
                if self._has_no_column(spot):
                    require_no_slip(spot.field, self._unused)
                written[tag].append(spot)
        return written

    def _is_absent(self, spot: Spot) -> bool:
        return self._has_no_column(spot) and spot.field.default is None

    def _has_no_column(self, spot: Spot) -> bool:
        """A count or a total needs none."""
        return spot.column in self._cell_spots and spot.field.name not in self._given

    def checked(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """RECORD_NO and the cells. Without `has_records`, there is one row, for the header and the footer."""
        frames, count = (frame for frame in frames if frame.height), 0
        start = list(itertools.islice(frames, 2))
        if not start:
            self.has_records = False
            start = [pl.DataFrame({column: [None] for column in self._given.values()} or {"": [None]})]
        elif len(start) == 1 == start[0].height and self._type.file_controls:
            own = (self._given.get(field.name) for field in self._type.located_fields)
            self.has_records = any(start[0][column][0] for column in own if column)
        for frame in itertools.chain(start, frames):
            numbers = pl.int_range(count + 1, count + frame.height + 1, eager=True).alias(RECORD_NO)
            count += frame.height
            yield self._checked(frame.with_columns(numbers if self.has_records else numbers.clear(1)))

    def of_file(self, records: pl.DataFrame) -> pl.DataFrame:
        """A row for the file's header and footer."""
        return records.head(1).with_columns(pl.lit(None, pl.Int64).alias(RECORD_NO))

    def attached(self, records: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
        """The tag and the rows of each kind of piece that follows a record."""
        for addendum in self._type.addenda:
            yield addendum.tag, records.filter(f"#has {addendum.tag}")
        yield from ((str(child.tag), rows) for child, rows in self.children_of(records, nested=False))

    def children_of(self, records: pl.DataFrame, *, nested: bool) -> Iterator[tuple[Child, pl.DataFrame]]:
        for one in (one for one in self._children if nested != bool(one.child.tag)):
            yield one.child, one.unpacked(records, self.column(one.child.name))

    def _checked(self, frame: pl.DataFrame) -> pl.DataFrame:
        given = {name: pl.col(column).cast(pl.String) for name, column in self._given.items()}
        given |= {name: pl.lit(text, pl.String) for name, text in self._constants.items()}
        rows = frame.select(
            RECORD_NO,
            *(given.get(name, _NOTHING).alias(self.column(name)) for name in self.layout.columns),
            *(
                pl.any_horizontal(False, *(given[name] != "" for name in one.values if name in given))
                .fill_null(False)
                .alias(f"#has {one.tag}")
                for one in self._type.addenda
            ),
        )
        rows = rows.with_columns(spelled(rows, spot, self._type.file) for spot in self._cell_spots.values())
        rows = rows.with_columns(one.packed(rows, self.column(one.child.name)) for one in self._children)
        rows = rows.with_columns(self._shared)
        self._require_valid(rows)
        self._first = rows.head(1) if self._first is None else self._first
        for control in self._type.file_controls:
            for spot in (spot for spot in self.spots[control.tag] if spot.column in rows):
                differs = spot.text.ne_missing(pl.lit(self._first[spot.column][0], pl.String))
                refuse(rows, differs, "is not as in record 1, though the file has one place for it", spot)
        return rows

    def _require_valid(self, rows: pl.DataFrame) -> None:
        """What the layout would refuse to read is not written."""
        records = rows.with_columns(_NOTHING.alias(FAULT), _NOTHING.alias(FAULT_FIELD))
        failed = self._validator.check(records, lambda _, values: values.clear(), None).failed
        if not self.has_records:
            failed = failed.filter(pl.col("field").is_in(self._type.file_value_names))
        for cause in failed.sort(RECORD_NO, maintain_order=True).head(1).iter_rows(named=True):
            raise unfit(cause[RECORD_NO], f"{cause['field']} {cause['message']}", cause["value"])

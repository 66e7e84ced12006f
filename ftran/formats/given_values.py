"""From a query's columns to the cells of a new file: spelled as their fields read them, and checked alike."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import Field, FileFormat
from ftran.formats.composers import Composer, Spot, Spots, refuse, unfit
from ftran.records.columns import FAULT, FAULT_FIELD, RECORD_NO, Layout, Place, cell
from ftran.records.spelling import spell
from ftran.records.validation import NO_REQUIREMENTS, Validator
from ftran.records.values import comparable, configured, parse, plain, trimmed

_AS_THE_DATABASE_WRITES = FileFormat(decimal_mark=".")
_NOTHING = pl.lit(None, pl.String)


class GivenValues:
    """A cell for each field. Call `settle` before `checked`."""

    def __init__(
        self, request_type: RequestType, columns: Collection[str], constants: Mapping[str, str | None]
    ) -> None:
        self._type, self._constants = request_type, constants
        names = [field.name for field in request_type.fields]
        self.layout = Layout(tuple(names), {name: Place(index) for index, name in enumerate(names)})
        self.spots: Spots = {None: [self._spot(f, f.locator) for f in request_type.located_fields]}
        for line in request_type.tagged:
            self.spots[line.tag] = [self._spot(request_type.field(n), at) for n, at in line.values.items()]
        by_name = {column.lower(): column for column in columns}
        if len(by_name) < len(columns):
            raise Mistake("the query gives two columns of one name.", "Name each after its field, with AS.")
        written = [spot.field.name for spots in self.spots.values() for spot in spots]
        self._given = {name: by_name[name.lower()] for name in written if name.lower() in by_name}
        self._unused = [column for column in columns if column not in self._given.values()]
        self._shared: list[pl.Expr] = []
        self._validator = Validator(request_type, self.layout, {}, NO_REQUIREMENTS)
        self._first: pl.DataFrame | None = None
        self.has_records = True

    def column(self, name: str) -> str:
        return cell(self.layout.places[name].cell)

    def _spot(self, field: Field, locator: int | str) -> Spot:
        # An `expr` cannot be turned round, so the query gives the text that it starts from.
        return Spot(self.column(field.name), locator, Field(name=field.name) if field.expr else field)

    def settle(self, composer: Composer) -> Spots:
        """The spots to write: without those whose place another fills, as one of 4-12 fills 4-11."""
        written: Spots = {}
        for tag, spots in self.spots.items():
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
                if spot not in filled:
                    self._require_no_slip(spot.field)
                written[tag].append(spot)
        return written

    def _is_absent(self, spot: Spot) -> bool:
        is_figure = spot.column not in map(self.column, self.layout.columns)
        return not is_figure and spot.field.name not in self._given and spot.field.default is None

    def _require_no_slip(self, field: Field) -> None:
        """A field may be left out, or a column left over. Both at once are likely a name that is wrong."""
        if self._unused or field.required:
            others = f" It has {', '.join(self._unused)}, which no field takes." * bool(self._unused)
            guess = f"{nearest(field.name, self._unused)} " if self._unused else ""
            raise Mistake(
                f"the query gives no column {field.name}.{others}",
                f"{guess}Name each column after its field, as in NULL AS {field.name}.",
            )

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
        spots = {spot.column: spot for spots in self.spots.values() for spot in spots if spot.column in rows}
        rows = rows.with_columns(self._spelled(rows, spot) for spot in spots.values())
        rows = rows.with_columns(self._shared)
        self._require_valid(rows)
        self._first = rows.head(1) if self._first is None else self._first
        for control in self._type.file_controls:
            for spot in (spot for spot in self.spots[control.tag] if spot.column in rows):
                differs = spot.text.ne_missing(pl.lit(self._first[spot.column][0], pl.String))
                refuse(rows, differs, "is not as in record 1, though the file has one place for it", spot)
        return rows

    def _spelled(self, rows: pl.DataFrame, spot: Spot) -> pl.Series:
        field, file, values = spot.field, self._type.file, rows[spot.column]
        if field.type != "text":
            parsed = parse(rows.select(trimmed(spot.text)).to_series(), plain(field), _AS_THE_DATABASE_WRITES)
            for problem in () if parsed.problem is None else parsed.problem.drop_nulls():
                refuse(rows, pl.lit(parsed.problem).is_not_null(), problem, spot)
            values = parsed.value.alias(spot.column)
        if field.default is not None:
            values = values.replace("", None).fill_null(configured(field.default, field, "default"))
        if (texts := spell(values, field, file)) is not None:
            read = pl.lit(parse(texts, field, file).value)
            differs = comparable(read, field).ne_missing(comparable(pl.lit(values), field))
            how = f"the format {field.format}" if field.format else "the decimal places of its field"
            refuse(rows, differs, f"would lose something in {how}", spot)
            values = texts
        if nulls := field.nulls_in(file):
            refuse(rows, values.str.strip_chars().is_in(nulls), "is one of the null_values", spot)
        return values

    def _require_valid(self, rows: pl.DataFrame) -> None:
        """What the layout would refuse to read is not written."""
        records = rows.with_columns(_NOTHING.alias(FAULT), _NOTHING.alias(FAULT_FIELD))
        failed = self._validator.check(records, lambda _, values: values.clear(), None).failed
        if not self.has_records:
            failed = failed.filter(pl.col("field").is_in(self._type.file_value_names))
        for cause in failed.sort(RECORD_NO, maintain_order=True).head(1).iter_rows(named=True):
            raise unfit(cause[RECORD_NO], f"{cause['field']} {cause['message']}", cause["value"])

"""A record's children, from the JSON array of objects that a query gives under their name."""

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Child, qualified, unqualified
from ftran.formats.composers import Composer, Spot, require_no_slip, spelled
from ftran.records import children
from ftran.records.children import OWNER
from ftran.records.columns import LINE, RECORD_NO, cell

# Read as a number, an amount would pass through a float.
_SINGLE_VALUE = r'"((?:[^"\\]|\\.)*)"|(-?[0-9][-+0-9.eE]*|true|false)'
_MEMBER = r'("(?:[^"\\]|\\.)*"\s*:\s*)(?:"(?:[^"\\]|\\.)*"|null)'


def kind_of(child: Child) -> str:
    """Its key among the Spots."""
    return child.tag or f"#{child.name}"


class GivenChildren:
    def __init__(self, request_type: RequestType, child: Child) -> None:
        self.child, self.kind, self._file = child, kind_of(child), request_type.file
        fields = (request_type.field(qualified(child.name, field.name)) for field in child.located_fields)
        self.spots = [Spot.of(f"#child {field.name}", field.locator, field) for field in fields]
        self._shared: list[pl.Expr] = []

    def settle(self, composer: Composer) -> list[Spot]:
        """The spots to write: without those whose place another fills."""
        written = list(self.spots)
        for spot in reversed(self.spots):
            if (shared := composer.shared(spot, [one for one in written if one is not spot])) is not None:
                self._shared.insert(0, shared.alias(spot.column))
                written.remove(spot)
        return written

    def packed(self, records: pl.DataFrame, column: str) -> pl.Series:
        """As a reader would have them in that cell."""
        rows = self._rows(records.select(RECORD_NO, arrays=column))
        rows = rows.with_columns(spelled(rows, spot, self._file) for spot in self.spots)
        for shared in self._shared:
            rows = rows.with_columns(shared)
        cells = rows.select(OWNER, pl.col(RECORD_NO).alias(LINE), *(spot.text for spot in self.spots))
        return children.packed(cells, records.height).alias(column)

    def unpacked(self, records: pl.DataFrame, column: str) -> pl.DataFrame:
        """OWNER, RECORD_NO and the spots' columns."""
        cells = (pl.col(cell(at)).replace("", None).alias(spot.column) for at, spot in enumerate(self.spots))
        return children.unpacked(records[column], len(self.spots)).select(
            OWNER, pl.col(LINE).alias(RECORD_NO), *cells
        )

    def _rows(self, records: pl.DataFrame) -> pl.DataFrame:
        """One without any value, as a LEFT JOIN gives, is no child."""
        arrays = records["arrays"].str.replace_all(_SINGLE_VALUE, '"${1}${2}"').replace("", None)
        keys = self._keys(arrays)
        by_name = {key.lower(): key for key in keys}
        given = [(spot, by_name.pop(unqualified(spot.field.name).lower(), None)) for spot in self.spots]
        for spot in (spot for spot, key in given if keys and not key):
            require_no_slip(spot.field, list(by_name.values()))
        shape = pl.List(pl.Struct(dict.fromkeys(keys or ["none"], pl.String)))
        rows = records.with_columns(arrays.str.json_decode(shape)).with_row_index(OWNER)
        values = (
            (pl.col("arrays").struct.field(key) if key else pl.lit(None, pl.String)).alias(spot.column)
            for spot, key in given
        )
        rows = rows.explode("arrays", empty_as_null=False).select(OWNER, RECORD_NO, *values)
        return rows.filter(pl.any_horizontal(False, *(spot.text != "" for spot in self.spots)))

    def _keys(self, arrays: pl.Series) -> list[str]:
        """Without their values, the arrays are of few shapes, and only those are parsed here."""
        shapes = arrays.str.replace_all(_MEMBER, "${1}null").drop_nulls().unique()
        try:
            parsed = (
                msgspec.json.decode(shape, type=list[dict[str, None] | None] | None) for shape in shapes
            )
            return sorted({key for array in parsed for one in array or () for key in one or ()})
        except msgspec.MsgspecError:
            raise Mistake(
                f"the query's column {self.child.name} is not a JSON array of objects with single values.",
                "Give it as json_agg(row ORDER BY ...), with a column in the row for each field.",
            ) from None

"""Fails a sheet's row of typed totals. Taken for a record, it would pay everything again."""

import polars as pl

from ftran.formats.pieces import TAG
from ftran.formats.table import ROW_OF_TOTALS, SUMMARY_WORDS
from ftran.records.columns import FAULT, Layout, cell

_HALF_A_CENT = 0.005


class TypedTotals:
    """A record may equal the sum of those above it by chance, so it must also look unlike them."""

    def __init__(self) -> None:
        self._records = 0
        self._sums: dict[str, float] = {}
        self._filled: dict[str, int] = {}

    def with_faults(self, pieces: pl.DataFrame, layout: Layout) -> pl.DataFrame:
        read = [cell(index) for index in sorted({place.cell for place in layout.places.values()})]
        rows = pieces[TAG].is_null().arg_true()
        if not read or rows.is_empty():
            return pieces
        texts = pieces.select(cell(index) for index in range(len(layout.columns)))[rows]
        filled = texts.select(pl.col(read).fill_null("") != "")
        numbers = texts.select(pl.col(read).cast(pl.Float64, strict=False).fill_nan(None))
        adds_up = pl.DataFrame([self._adds_up(one) for one in numbers if one.null_count() < one.len()])
        if adds_up.width and (may_be := adds_up.select(pl.any_horizontal(pl.all())).to_series()).any():
            above = pl.int_range(texts.height, eager=True) + self._records
            lacks = [
                ~one & (one.cum_sum() + self._filled.get(one.name, 0) == above)
                for one in filled.iter_columns()
            ]
            words = pl.sum_horizontal(filled[name] & numbers[name].is_null() for name in read)
            is_sparse = pl.any_horizontal(lacks)
            is_label = _has(f"^\\s*(?:{SUMMARY_WORDS}):?\\s*$")
            stands_out = (
                is_label
                | (_has(f"\\b(?:{SUMMARY_WORDS})\\b") & (above > 1))
                | (is_sparse & (words <= 1) & (words + 1 < above))
            )
            # One column alone may add up by chance, as the ids 1, 2 and 3 do.
            all_add_up = pl.all_horizontal(one.fill_null(True) for one in adds_up)
            is_total = (stands_out & all_add_up) | (is_label & is_sparse)
            totals = rows.filter(texts.select((is_total & may_be).fill_null(False)).to_series())
            faults = pieces[FAULT].clear(pieces.height).scatter(totals, ROW_OF_TOTALS)
            pieces = pieces.with_columns(pl.coalesce(FAULT, faults))
        self._records += texts.height
        self._filled = {one.name: self._filled.get(one.name, 0) + int(one.sum()) for one in filled}
        return pieces

    def _adds_up(self, numbers: pl.Series) -> pl.Series:
        """Null where the cell has no number, or 0."""
        sums = numbers.fill_null(0).cum_sum() + self._sums.get(numbers.name, 0)
        self._sums[numbers.name] = sums[-1]
        numbers = numbers.set(numbers == 0, None)
        gap = (sums - 2 * numbers).abs()
        return (gap < _HALF_A_CENT + numbers.abs() * 1e-12) & (gap < numbers.abs() / 100)


def _has(label: str) -> pl.Expr:
    return pl.any_horizontal(pl.all().str.contains(f"(?i){label}"))

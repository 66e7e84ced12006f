"""Finds the balances and totals that a report has among its records."""

import polars as pl

from ftran.formats.table import SUMMARY_WORDS
from ftran.records.columns import LINE

MAX_NAMED = 20

_KIND = ("filled", "labelled", "only_label")


class SummaryRows:
    """Keeps the first few lines of each kind of row, since only the whole sample shows which are sparse."""

    def __init__(self) -> None:
        self._rows: list[pl.DataFrame] = []

    def add(self, frame: pl.DataFrame) -> None:
        """`frame` has LINE, and each column's trimmed text."""
        cells = pl.exclude(LINE)
        rows = frame.select(
            LINE,
            filled=pl.sum_horizontal(cells.is_not_null()),
            labelled=pl.any_horizontal(cells.str.contains(f"(?i)^(?:{SUMMARY_WORDS})[ :]| totals?:?$")),
            only_label=pl.any_horizontal(cells.str.contains(f"(?i)^(?:{SUMMARY_WORDS}):?$")),
        ).fill_null(False)
        rows = pl.concat([*self._rows, rows])
        self._rows = [rows.filter(pl.int_range(pl.len()).over(_KIND) <= MAX_NAMED)]

    def lines(self) -> list[int]:
        """Those with such a label, and any half-empty ones that are as sparse as one of those."""
        if not self._rows:
            return []
        filled = pl.col("filled")
        marked = pl.col("only_label") | (pl.col("labelled") & (filled < filled.max()))
        alike = marked.any().over("filled") & (filled * 2 <= filled.max())
        return self._rows[0].filter(marked | alike)[LINE].to_list()

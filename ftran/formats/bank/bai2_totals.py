"""BAI2's control totals and counts, and what an account's balances and summaries say of its details."""

import logging

import polars as pl

from ftran.errors import Code, FtranError
from ftran.formats.bank.bai2_records import DIRECTION, UNITS, field, number
from ftran.formats.bank.statement import IS_ENTRY, RESEND, Above, uncheckable
from ftran.formats.pieces import FILLER, TAG
from ftran.records.columns import LINE, TEXT
from ftran.wording import counted

log = logging.getLogger("ftran")

_TRAILERS = {
    "49": ("03", "account", None),
    "98": ("02", "group", ("03", "accounts")),
    "99": ("01", "file", ("02", "groups")),
}
"""For each, the record that begins what it ends, the name of that, and the records that it counts apart."""
_TAG = pl.col(TAG)


def _figures(trailer: str) -> list[str]:
    """What it states, in order."""
    parts = _TRAILERS[trailer][2]
    return ["control total", *([f"number of {parts[1]}"] if parts else []), "number of records"]


class ControlTotals:
    """Takes a file's frames of pieces in order, with their UNITS."""

    def __init__(self) -> None:
        self._above = Above()

    def check(self, pieces: pl.DataFrame) -> None:
        for line in pieces.filter(pl.col(UNITS).is_null())[LINE]:
            raise uncheckable(line, "an amount")
        pieces = self._with_figures(pieces, pl.col(TEXT).str.count_matches("\n88,", literal=True) + 1)
        trailers = pieces.filter(_TAG.is_in(list(_TRAILERS))).with_row_index()
        wrong = []
        for trailer in _TRAILERS if trailers.height else ():
            for place, figure in enumerate(_figures(trailer), 1):
                found = pl.col(f"{trailer} {figure}")
                differs = trailers.filter(_TAG.eq(trailer), number(field(place)).ne_missing(found))
                for row, *facts in differs.select("index", LINE, found, field(place)).head(1).iter_rows():
                    # A count comes first: a lost record explains a wrong total.
                    wrong.append((row, -place, _mismatch(trailer, figure, *facts)))
        if wrong:
            raise min(wrong)[2]

    def restated(self, pieces: pl.DataFrame) -> pl.Series:
        """The pieces' TEXT, in which each trailer is one record that has the figures of these pieces."""
        continued = pl.when(~_TAG.is_in(list(_TRAILERS)).fill_null(False)).then(TEXT)
        pieces = self._with_figures(
            pieces, continued.str.count_matches("\n88,", literal=True).fill_null(0) + 1
        )
        text = pl.col(TEXT)
        for trailer in _TRAILERS:
            figures = (pl.col(f"{trailer} {figure}").cast(pl.String) for figure in _figures(trailer))
            stated = pl.concat_str(pl.lit(trailer), *figures, separator=",") + "/"
            text = pl.when(_TAG.eq(trailer)).then(stated).otherwise(text)
        return pieces.select(text).to_series()

    def _with_figures(self, pieces: pl.DataFrame, records: pl.Expr) -> pl.DataFrame:
        pieces = pieces.with_columns(
            pl.when(_TAG.ne_missing(FILLER)).then(records.cast(pl.Int64)).alias("#records")
        )
        for trailer, (header, _, parts) in _TRAILERS.items():
            amounts = [
                pl.col(UNITS),
                *([_TAG.eq(parts[0]).cast(pl.Int64)] if parts else []),
                pl.col("#records"),
            ]
            names = (f"{trailer} {figure}" for figure in _figures(trailer))
            pieces = self._above.with_sums(pieces, _TAG.eq(header), **dict(zip(names, amounts, strict=True)))
        return pieces


def _mismatch(trailer: str, figure: str, line: int, found: int, stated: str | None) -> FtranError:
    is_total = figure == "control total"
    trailer_gives = f"but its trailer ({trailer}, line {line}) gives {'another' if stated else 'none'}."
    says = f"It says {stated[:60]}" if stated else "It is blank"
    return FtranError(
        Code.TOTAL_MISMATCH if is_total else Code.COUNT_MISMATCH,
        f"The amounts of the {_TRAILERS[trailer][1]} add up to one control total, {trailer_gives}"
        if is_total
        else f"The {figure} in the {_TRAILERS[trailer][1]} is {found}, {trailer_gives}",
        RESEND,
        f"{says}; they add up to {found}." if is_total else f"{says}.",
    )


class SummaryCheck:
    """The format lets a bank report only some details. Item counts that match them show that it gave all."""

    def __init__(self) -> None:
        self._above = Above()
        self._unexplained, self._first_line = 0, 0

    def check(self, pieces: pl.DataFrame) -> None:
        is_credit, is_debit = (IS_ENTRY & (pl.col(DIRECTION) == way) for way in (1, -1))
        accounts = self._above.with_sums(
            pieces,
            _TAG.eq("03"),
            credits=pl.when(is_credit).then(UNITS),
            debits=pl.when(is_debit).then(UNITS),
            details=(is_credit | is_debit).cast(pl.Int64),
        ).filter(_TAG.eq("49"), pl.col("details") > 0)
        credits, debits = pl.col("#credits").fill_null(0), pl.col("#debits").fill_null(0)
        items = pl.col("#credit_count").fill_null(0) + pl.col("#debit_count").fill_null(0)
        is_counted = pl.all_horizontal(
            (pl.coalesce(f"#{way}s", f"{way}s") == 0) | pl.col(f"#{way}_count").is_not_null()
            for way in ("credit", "debit")
        )
        is_whole = is_counted & (items == pl.col("details"))
        change = pl.col("#closing") - pl.col("#opening")
        # Some banks give the next day's opening balance, which is the closing one.
        is_off = (change != 0) & (change != pl.col("credits") - pl.col("debits"))
        for what, differs in (
            ("its total credits and debits", (credits != pl.col("credits")) | (debits != pl.col("debits"))),
            ("the difference between its opening and closing balances", is_off),
        ):
            for line in accounts.filter(is_whole, differs)[LINE]:
                raise FtranError(
                    Code.TOTAL_MISMATCH,
                    f"The details of the account that ends on line {line} of the file do not add up "
                    f"to {what}.",
                    RESEND,
                )
        lines = accounts.filter(is_off, change != credits - debits)[LINE]
        self._unexplained += len(lines)
        self._first_line = self._first_line or (lines[0] if len(lines) else 0)

    def finish(self) -> None:
        if self._unexplained:
            log.warning(
                "The details of %s do not lead from the opening to the closing balance, so the file does not "
                "have all of them. The first such account ends on line %d.",
                counted(self._unexplained, "account"),
                self._first_line,
            )

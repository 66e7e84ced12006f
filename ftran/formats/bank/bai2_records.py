"""The fields of BAI2's records, as named values."""

import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from ftran.formats.bank.statement import Above, decimals_of, iso_date
from ftran.formats.pieces import TAG
from ftran.records.columns import FAULT

BODY = "#body"
"""A logical record's text, without its slashes and its 88s."""
UNITS = "#units"
"""What a record adds to the control totals, in its currency's smallest unit. Null if that cannot be read."""
DIRECTION = "#direction"
"""1 for a credit, -1 for a debit, and null for a detail that is neither."""

DETAIL_NAMES = (
    "code",
    "amount",
    "funds_type",
    "availability",
    "value_date",
    "bank_reference",
    "customer_reference",
    "text",
)
STATED = {
    "#opening": ("010", 1),
    "#closing": ("015", 1),
    "#credits": ("100", 1),
    "#credit_count": ("100", 2),
    "#debits": ("400", 1),
    "#debit_count": ("400", 2),
}
"""Columns for what an account record says: under which type code, and its amount (1) or item count (2)."""

_NUMBER = "^[-+]?[0-9]{1,30}$"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_MORE_FIELDS = {"": 0, "Z": 0, "0": 0, "1": 0, "2": 0, "V": 2, "S": 3}
"""How many follow each funds type. After D comes a count, and then so many pairs."""
_NON_MONETARY = 890
_FIELDS, _TAG = pl.col("#fields"), pl.col(TAG)


def with_all_values(pieces: pl.DataFrame, above: Above) -> pl.DataFrame:
    pieces = above.with_values(with_amounts(pieces), "01", _of_file_header)
    pieces = above.with_values(pieces, "02", _of_group_header)
    pieces = above.with_values(pieces, "03", _of_account)
    pieces = above.with_values(pieces, None, _of_detail)
    return pieces.with_columns(control_total=field(1))


def with_amounts(pieces: pl.DataFrame) -> pl.DataFrame:
    """Adds UNITS, and what `field` reads."""
    flat = pl.col(BODY).str.replace_all("\n", ",", literal=True)
    pieces = pieces.with_columns(flat.str.split(",").alias("#fields"))
    units = pieces.select(
        pl.when(_TAG.is_null()).then(number(field(2))).otherwise(0).alias(UNITS)
    ).to_series()
    accounts = pieces[TAG].eq_missing("03").arg_true()
    sums = [_sum_of(fields) for fields in pieces["#fields"][accounts].to_list()]
    return pieces.with_columns(units.scatter(accounts, pl.Series(sums, dtype=pl.Int128)) if sums else units)


def field(index: int | pl.Expr) -> pl.Expr:
    """Trimmed. Null where it is empty, or the record has ended."""
    return _FIELDS.list.get(index, null_on_oob=True).str.strip_chars().replace("", None)


def number(text: pl.Expr) -> pl.Expr:
    """One that is left out stands for zero. Null if it cannot be read."""
    written = text.fill_null("0")
    return pl.when(written.str.contains(_NUMBER)).then(written.cast(pl.Int128, strict=False))


def amount_text(units: pl.Expr, places: pl.Expr) -> pl.Expr:
    digits = units.abs().cast(pl.String).str.zfill(places + 1)
    whole = digits.str.len_bytes().cast(pl.Int64) - places
    text = (digits.str.slice(0, whole) + "." + digits.str.slice(whole)).str.strip_suffix(".")
    return pl.when(units < 0).then("-" + text).otherwise(text)


def _of_file_header(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        sender=field(1),
        receiver=field(2),
        created_on=iso_date(field(3)),
        created_time=field(4),
        file_number=field(5),
    )


def _of_group_header(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        field(6).alias("#group_currency"),
        recipient=field(1),
        bank=field(2),
        group_status=field(3),
        as_of_date=iso_date(field(4)),
        as_of_time=field(5),
        as_of_modifier=field(7),
    )


def _of_account(records: pl.DataFrame) -> pl.DataFrame:
    by_code = [{item[0]: item for item in _summaries(fields)} for fields in records["#fields"].to_list()]
    stated = (
        pl.Series(name, [items[code][at] or None if code in items else None for items in by_code], pl.String)
        for name, (code, at) in STATED.items()
    )
    currency = pl.coalesce(field(2), "#group_currency", pl.lit("USD")).str.to_uppercase()
    places = pl.col("#places")
    return (
        records.with_columns(*stated, currency=currency)
        .with_columns(
            pl.col(*STATED).cast(pl.Int128, strict=False), decimals_of(pl.col("currency")).alias("#places")
        )
        .select(
            *STATED,
            places,
            "currency",
            account=field(1),
            opening_balance=amount_text(pl.col("#opening"), places),
            closing_balance=amount_text(pl.col("#closing"), places),
            summary=_FIELDS.list.slice(3).list.join(","),
        )
    )


def _summaries(fields: list[str]) -> Iterator[tuple[str, str, str]]:
    """The type code, amount and item count of each balance or summary in an account record."""
    rest = map(str.strip, fields[3:])
    # Some banks end a line with one comma too many, so a summary begins only at a type code.
    for code in (one for one in rest if one.strip("0").isdigit()):
        amount, count, funds_type = next(rest, ""), next(rest, ""), next(rest, "").upper()
        more = _MORE_FIELDS.get(funds_type, 0)
        if funds_type == "D" and _IS_NUMBER(pairs := next(rest, "")):
            more = min(2 * abs(int(pairs)), len(fields))
        next(islice(rest, more, more), None)
        yield code, amount, count


def _sum_of(fields: list[str]) -> int | None:
    amounts = [amount for _, amount, _ in _summaries(fields) if amount]
    return sum(map(int, amounts)) if all(map(_IS_NUMBER, amounts)) else None


def _of_detail(records: pl.DataFrame) -> pl.DataFrame:
    kind, funds, more, units = pl.col("#kind"), pl.col("funds_type"), pl.col("#more"), pl.col(UNITS)
    pairs = pl.when(funds == "D").then(field(4).cast(pl.UInt16, strict=False).cast(pl.Int64))
    after_funds = 4 + more.fill_null(0)
    before_text = _FIELDS.list.head(after_funds + 2).list.join(",").str.len_chars() + 1
    is_credit = kind.is_between(100, 399) | kind.is_between(720, 759) | kind.is_between(920, 959)
    is_debit = kind.is_between(400, 699) | kind.is_between(760, 799) | kind.is_between(960, 999)
    moved = pl.when(pl.col("#has_amount") | (kind == _NON_MONETARY)).then(
        units * pl.col(DIRECTION).fill_null(1)
    )
    fault = (
        pl.when(more.is_null())
        .then(pl.lit("The funds type is not 0, 1, 2, S, V, Z, or D with a count, so no later field is sure."))
        .when(pl.col(DIRECTION).is_null() & ((units != 0) | kind.is_null()))
        .then(pl.lit("The type code is neither a credit's nor a debit's, so the amount has no sign."))
        .when((pl.col(DIRECTION) < 0) & (units < 0))
        .then(pl.lit("A debit's amount has a minus sign, so it is not sure which way the money went."))
    )
    return (
        records.select(
            _FIELDS,
            BODY,
            UNITS,
            "#places",
            field(2).is_not_null().alias("#has_amount"),
            code=field(1),
            funds_type=field(3).str.to_uppercase(),
        )
        .with_columns(
            pl.col("code").cast(pl.Int16, strict=False).alias("#kind"),
            pl.coalesce(funds.fill_null("").replace_strict(_MORE_FIELDS, default=None), 1 + 2 * pairs).alias(
                "#more"
            ),
        )
        .with_columns(pl.when(is_credit).then(1).when(is_debit).then(-1).alias(DIRECTION))
        .with_columns(moved.alias(UNITS), fault.alias(FAULT), valued=pl.when(funds == "V").then(field(4)))
        .select(
            DIRECTION,
            FAULT,
            "code",
            funds,
            amount=pl.when(pl.col(FAULT).is_null()).then(amount_text(units, pl.col("#places"))),
            availability=_FIELDS.list.slice(4, more.fill_null(0)).list.join(","),
            value_date=iso_date(pl.col("valued")),
            bank_reference=field(after_funds),
            customer_reference=field(after_funds + 1),
            text=pl.col(BODY).str.slice(before_text).str.replace_all(" +\n", "\n"),
        )
    )

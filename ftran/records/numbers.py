"""Integers and decimals, exact and as text: -1234.50."""

import re
from collections.abc import Callable
from functools import cache, partial

import polars as pl
from msgspec import Struct

from ftran.config.type_spec import Field, FileFormat

WRITTEN = pl.col("written")

MAX_DIGITS = 38

_POSITIVE_PUNCHES, _NEGATIVE_PUNCHES = "{ABCDEFGHI", "}JKLMNOPQR"
_PUNCHED = "^[0-9]*[{}A-R]$"
_SPACES = " \u00a0\u202f"
_APOSTROPHES = "'\u2019"
_MINUS = "-\u2212"
_ONE_THOUSANDS_POINT = r"^[^0-9.]*[1-9][0-9]{0,2}\.[0-9]{3}[^0-9]*$"
_BODY, _WHOLE, _FRACTION = pl.col("body"), pl.col("whole"), pl.col("fraction")


class Spelling(Struct, frozen=True):
    """How the values of one type may be written, and how they become its one canonical text."""

    general: Callable[[pl.DataFrame], pl.DataFrame]
    """From the column `written` to `value` and `problem`, of which one is null."""
    usual: str | None = None
    """A pattern for valid values that need no more than `tidy`. Most files hold nothing else."""
    tidy: pl.Expr | None = None


def spelling(field: Field, file: FileFormat) -> Spelling:
    general = partial(_parse, field=field, file=file)
    if places := field.implied_decimals:
        if field.type == "integer":
            return Spelling(general)
        digits = WRITTEN.str.strip_chars_start("0").str.pad_start(places + 1, "0")
        return Spelling(general, "^[0-9]{1,30}$", digits.str.head(-places) + "." + digits.str.tail(places))
    if field.type == "integer" or field.implied_decimals == 0:
        return Spelling(general, "^(?:0|-?[1-9][0-9]{0,17})$")
    point = decimal_mark(file)
    tidy = None if point == "." else WRITTEN.str.replace(point, ".", literal=True)
    fraction = "(?:[0-9]{1,2}|[0-9]{4,18})" if _point_may_group(field, file) else "[0-9]{1,18}"
    return Spelling(general, f"^-?(?:0|[1-9][0-9]{{0,17}})(?:[{point}]{fraction})?$", tidy)


def decimal_mark(file: FileFormat) -> str:
    return file.decimal_mark or ("," if file.thousands_mark == "." else ".")


def significant(value: pl.Expr) -> pl.Expr:
    """A canonical number without the zeros that end its fraction, so that equal numbers are equal text."""
    cut = value.str.strip_chars_end("0").str.strip_suffix(".")
    return pl.when(value.str.contains(".", literal=True)).then(cut).otherwise(value).replace("-0", "0")


def _point_may_group(field: Field, file: FileFormat) -> bool:
    """Whether 1.000 may be a thousand. Spreadsheets use semicolons where a comma is the decimal mark."""
    if file.decimal_mark or file.thousands_mark is not None or file.is_nested:
        return False
    return field.type == "integer" or file.delimiter == ";"


def _unsigned_pattern(file: FileFormat) -> str:
    point = f"[{decimal_mark(file)}]"
    forms = [f"[0-9]+(?:{point}[0-9]*)?", f"{point}[0-9]+"]
    other = "," if decimal_mark(file) == "." else "."
    marks = {None: other + _SPACES + _APOSTROPHES, " ": _SPACES, "'": _APOSTROPHES}
    for mark in marks.get(file.thousands_mark, file.thousands_mark or ""):
        gap = re.escape(mark) if mark == "." else mark
        # The middle groups are of two digits in India.
        grouped = f"[1-9][0-9]{{0,2}}(?:(?:{gap}[0-9]{{3}})*|(?:{gap}[0-9]{{2}})*){gap}[0-9]{{3}}"
        if mark == other and file.thousands_mark is None:
            # One such mark alone could be the decimal mark.
            forms += [f"{grouped}{point}[0-9]+", f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}}){{2,}}"]
        else:
            forms.append(f"{grouped}(?:{point}[0-9]+)?")
    return "|".join(forms)


def _parse(frame: pl.DataFrame, field: Field, file: FileFormat) -> pl.DataFrame:
    kind = Field(name="number", type=field.type, implied_decimals=field.implied_decimals, usage=field.usage)
    for columns in _steps(kind, file):
        frame = frame.with_columns(**columns)
    return frame.select("value", "problem")


@cache
def _steps(field: Field, file: FileFormat) -> list[dict[str, pl.Expr]]:
    """Building them takes longer than running them over a unit's few unusual values."""
    places = field.implied_decimals
    written = WRITTEN
    if places is not None and file.format == "fixed":
        punched = WRITTEN
        if " ".encode(file.encoding) == b"\x40":
            # The bytes of a signed zero are braces in only some EBCDIC code pages.
            punched = WRITTEN.str.replace_many(list(b"\xc0\xd0".decode(file.encoding)), ["{", "}"])
        last = punched.str.tail(1)
        digit = last.str.replace_many(list(_POSITIVE_PUNCHES + _NEGATIVE_PUNCHES), list("0123456789" * 2))
        sign = pl.when(last.is_in(list(_NEGATIVE_PUNCHES))).then(pl.lit("-")).otherwise(pl.lit(""))
        written = (
            pl.when(punched.str.contains(_PUNCHED))
            .then(sign + WRITTEN.str.head(-1) + digit)
            .otherwise(WRITTEN)
        )
    unsigned = "[0-9]+" if places is not None else _unsigned_pattern(file)
    sign_mark = f"[{_MINUS}+]"
    shape = rf"^(?:(?:{sign_mark} *)?(?:{unsigned})|(?:{unsigned}) *{sign_mark}|\((?:{unsigned})\))$"
    shaped = pl.col("signed").str.contains(shape)
    if _point_may_group(field, file):
        shaped &= ~WRITTEN.str.contains(_ONE_THOUSANDS_POINT)

    signs = {
        "shaped": shaped,
        "negative": pl.col("signed").str.contains(f"[{_MINUS}(]"),
        "body": pl.col("signed").str.replace_all(f"[^0-9{decimal_mark(file)}]+", ""),
    }
    if places:
        padded = _BODY.str.pad_start(places, "0")
        whole, fraction = padded.str.head(-places), padded.str.tail(places)
    else:
        halves = _BODY.str.splitn(decimal_mark(file), 2).struct
        whole, fraction = halves[0], halves[1].fill_null("")
    parts = {"whole": whole.str.strip_chars_start("0").str.pad_start(1, "0"), "fraction": fraction}

    minus = pl.when(pl.col("negative") & _BODY.str.contains("[1-9]")).then(pl.lit("-")).otherwise(pl.lit(""))
    value = minus + _WHOLE
    problems = [pl.when(~pl.col("shaped")).then(_why_no_number(field))]
    if field.type == "integer":
        problems.append(pl.when(_FRACTION.str.contains("[1-9]")).then(pl.lit("is not a whole number")))
        problems.append(pl.when(value.cast(pl.Int64, strict=False).is_null()).then(pl.lit("is too large")))
    else:
        value = pl.when(_FRACTION == "").then(value).otherwise(value + "." + _FRACTION)
        digits = _WHOLE.str.len_bytes() + _FRACTION.str.len_bytes()
        problems.append(pl.when(digits > MAX_DIGITS).then(pl.lit(f"has more than {MAX_DIGITS} digits")))
    sound = pl.when(pl.col("problem").is_null()).then(value)
    return [{"signed": written}, signs, parts, {"problem": pl.coalesce(problems)}, {"value": sound}]


def _why_no_number(field: Field) -> pl.Expr:
    if field.usage == "packed":
        return pl.lit("is not a packed number, which has the digits 0 to 9 and then a sign from A to F")
    marks = (
        "has marks, but implied_decimals expects digits alone"
        if field.implied_decimals is not None
        else "has marks that can be read in more than one way: set decimal_mark and thousands_mark"
    )
    return (
        pl.when(WRITTEN.str.contains("^[-+]?[0-9.,]+[eE][-+]?[0-9]+$"))
        .then(pl.lit("is in exponent form, which may have lost digits: write the number in full"))
        .when(WRITTEN.str.contains(f"^[-+(]?[0-9{_SPACES}{_APOSTROPHES}]*[.,][0-9.,]*[0-9][-+)]?$"))
        .then(pl.lit(marks))
        .otherwise(pl.lit("is not a number"))
    )

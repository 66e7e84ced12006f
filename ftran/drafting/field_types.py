"""Chooses a column's type. It takes one only if every value reads as it, and in one way only."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from ftran.config.type_spec import Field, FieldType, FileFormat
from ftran.records.moments import OFFSET
from ftran.records.values import parse

Marks = dict[str, Any]

_POINT: list[Marks] = [{}, {"decimal_mark": ".", "thousands_mark": ","}]
_COMMA: list[Marks] = [{"decimal_mark": ","}, {"decimal_mark": ",", "thousands_mark": "."}]
_LEAST_SCALE = 2  # A sample of round sums says nothing about cents.
_PAIRS = [{"yes", "no"}, {"y", "n"}, {"t", "f"}, {"on", "off"}]
_NULL_WORDS = ["na", "n/a", "null", "none", "nil", "nan", "-", "?", "\\n"]
_CODE = re.compile(
    r"(?:^|_)(?:id|identifier|identification|cd|key|no|nr|num|nbr|number|ref|reference|account|acct|ssn|sku|ean|upc|gtin|isbn|isin|iban"
    r"|pin|fips|card|routing|version|ip|plz|cep|cp|tel|fax|cell|mobile|postal|zip)[0-9]*$"
    r"|code[0-9]*$|referen(?:tie|z|cia)$|phone|telefon|postal|postleitzahl|(?:^|_)zip|^(?:id|tel|fax)_"
)
# A cost is money, but a cost centre is not.
_NO_KIND = "(?!.*_(?:cent(?:er|re)|type|class|group|list|category|unit|currency|status|level|plan|method)$)"
_MONEY = re.compile(
    rf"^{_NO_KIND}(?:.*_)?"
    r"(?:amount|amt|price|balance|cost|fee|salary|revenue|betrag|bedrag|montant|importe|saldo)s?(?:_|$)"
)
_QUANTITY = re.compile(
    rf"^{_NO_KIND}(?:.*_)?(?:(?:count|quantity|qty|total|sum|population|volume|weight)s?|items|units|hours|days"
    r"|(?:number|num|no)_of|anzahl|menge|aantal|cantidad|quantite)(?:_|$)"
)
_DATED = re.compile("date|datum|fecha|dob|(?:^|_)(?:dt|day|on|at)$")
_NUMBER_SHAPE = "^[-\u2212+(]? *[.,]?[0-9][0-9.,'\u2019 \u00a0\u202f]*[-\u2212+)]?$"
_DATE_SHAPE = "[0-9][-/. ]*[A-Za-z]{3}|[A-Za-z]{3}[-. ]+[0-9]|[0-9][-/.][0-9]+[-/.][0-9]|^[0-9]{8}(?:$|T)"


@dataclass(frozen=True)
class Choice:
    type: FieldType = "text"
    format: str | None = None
    note: str = ""
    scale: int | None = None
    in_doubt: bool = False
    """It is text only because the sample does not show what it is."""

    @property
    def reason(self) -> str:
        """The note's first sentence, without the advice."""
        return self.note.partition(". ")[0].removeprefix("Text, since ").removesuffix(".")


def reads(values: pl.Series, kind: FieldType, marks: Marks, written: str | None = None) -> pl.Series | None:
    """The typed values, if all are of the type."""
    parsed = parse(values, Field(name="value", type=kind, format=written), FileFormat(**marks))
    return parsed.value if parsed.problem is None else None


def settle_marks(columns: list[tuple[str, pl.Series]]) -> Marks | None:
    """The file's decimal and thousands marks, if some of these columns show them.

    Where columns disagree, those named like money decide, then the most columns, then the most values.
    """
    shown = []
    votes: tuple[list[tuple[str, int]], ...] = ([], [])
    for name, values in columns:
        if _is_numeric(values) and not _why_a_code(name, values) and values.str.contains("[.,]").any():
            sides = [_first_fit(values, side) for side in (_POINT, _COMMA)]
            shown.append(sides)
            if sides.count(None) == 1:
                votes[sides[0] is None].append((name, len(values)))
    point, comma = (
        (sum(bool(_MONEY.search(name)) for name, _ in side), len(side), sum(count for _, count in side))
        for side in votes
    )
    if point == comma:
        return None
    # In a file with both kinds, 1.234 shows no thousands mark.
    plain = [sides for sides in shown if None in sides or not all(votes)]
    return max((marks for sides in plain if (marks := sides[comma > point]) is not None), key=len)


def _doubt(note: str) -> Choice:
    return Choice(note=note, in_doubt=True)


def choose(name: str, values: pl.Series, marks: Marks | None, *, json_numbers: bool = False) -> Choice:
    """`values` are distinct. `marks` is None where the file's marks are not known."""
    if values.is_empty():
        return _doubt("Text, since it is empty in the sample.")
    if choice := _boolean(values) or _moment(name, values) or _number(name, values, marks, json_numbers):
        return choice
    rest = values.filter(~values.str.to_lowercase().is_in(_NULL_WORDS))
    if 0 < len(rest) < len(values) and (kind := choose(name, rest, marks).type) != "text":
        return _doubt(
            f'Text, since it has a word among its values. If that means "no value", list it in '
            f'null_values on this field, and add type = "{kind}".'
        )
    if _MONEY.search(name) and not _CODE.search(name) and values.str.contains("[0-9]").any():
        return _doubt("Text, since not all its values read as numbers.")
    return Choice()


def _boolean(values: pl.Series) -> Choice | None:
    # One word alone may be a code: NO is Norway.
    words = set(values.head(20).str.to_lowercase())
    plain = words <= {"true", "false"} or words in _PAIRS
    return Choice("boolean") if plain and reads(values, "boolean", {}) is not None else None


def _moment(name: str, values: pl.Series) -> Choice | None:
    if not values.str.contains(_DATE_SHAPE).all():
        return None
    if values.str.contains("^[0-9]{8}$").all():
        if not _DATED.search(name):
            return None
        formats = ["%Y%m%d", "%d%m%Y", "%m%d%Y"]
    elif kind := _kind_of_moment(values, None):
        return Choice(kind)
    elif parts := re.match(r"[0-9]{1,2}([-/. ])([0-9]{1,2}|[A-Za-z]+)\1([0-9]{4}|[0-9]{2})\b", values[0]):
        month, year = "%m" if parts[2].isdigit() else "%b", "%Y" if len(parts[3]) == 4 else "%y"
        orders = [("%d", month, year)] + [("%m", "%d", year)] * (month == "%m")
        formats = [parts[1].join(order) for order in orders + [(year, month, "%d")] * (year == "%y")]
    else:
        return None
    fits = [(kind, written) for written in formats if (kind := _kind_of_moment(values, written))]
    if len(fits) == 1 and "%y" not in fits[0][1]:
        return Choice(*fits[0])
    if not fits:
        return None
    doubt = "the order of day and month" if len(fits) > 1 else "the century"
    century = " %y reads 69 to 99 as 19xx, and the rest as 20xx." * ("%y" in fits[0][1])
    choices = " or ".join(f'format = "{written}"' for _, written in fits)
    advice = f'Add type = "{fits[0][0]}" and {choices}.{century}'
    return _doubt(f"Text, since the sample does not show {doubt}. {advice}")


def _kind_of_moment(values: pl.Series, written: str | None) -> FieldType | None:
    # A few values first, since most columns that come this far are no dates.
    if len(values) > 20 and not _kind_of_moment(values.head(20), written):
        return None
    timed = values.str.contains(":|[0-9]T[0-9]").any()
    typed = reads(values, "timestamp" if timed else "date", {}, written)
    if typed is None or (values[0].isdigit() and not typed.str.contains("^(?:19|20|99)").all()):
        return None
    offsets = typed.str.contains(OFFSET)
    if not timed or not offsets.any():
        return "timestamp" if timed else "date"
    return "timestamptz" if offsets.all() else None


def _number(name: str, values: pl.Series, marks: Marks | None, json_numbers: bool) -> Choice | None:
    if not _is_numeric(values):
        return None
    if why := _why_a_code(name, values):
        return Choice(note=f'Text, since {why}. If it is a quantity, add type = "integer" or "decimal".')
    point, comma = (_first_fit(values, side) is not None for side in (_POINT, _COMMA))
    in_doubt = marks is None and point and comma and values.str.contains("[.,]").any()
    if in_doubt or (typed := reads(values, "decimal", marks or {})) is None:
        why = "the sample does not show its decimal mark" if in_doubt else "other columns have other marks"
        note = (
            f'Text, since {why}. Add type = "decimal" here, and under [file] either decimal_mark = "." and '
            'thousands_mark = ",", or decimal_mark = "," and thousands_mark = ".".'
        )
        return _doubt(note) if point or comma else None
    whole = not values.str.contains((marks or {}).get("decimal_mark", "."), literal=True).any()
    if whole and not _MONEY.search(name) and reads(values, "integer", marks or {}) is not None:
        # A code has no sign and no thousands mark, and a JSON number no zeros to lose.
        if json_numbers or _QUANTITY.search(name) or values.str.contains("[-\u2212(.,'\u2019]").any():
            return Choice("integer")
        return _doubt(
            "Text, since nothing shows it to be a quantity. A code may come with leading zeros, which a "
            'number would lose. If it is a quantity, add type = "integer" or "decimal".'
        )
    places = typed.str.extract(r"\.([0-9]+)").str.len_bytes().fill_null(0).to_list()
    return Choice("decimal", scale=max(_LEAST_SCALE, *places))


def _is_numeric(values: pl.Series) -> bool:
    return not values.is_empty() and bool(values.str.contains(_NUMBER_SHAPE).all())


def _first_fit(values: pl.Series, side: list[Marks]) -> Marks | None:
    return next((marks for marks in side if reads(values, "decimal", marks) is not None), None)


def _why_a_code(name: str, values: pl.Series) -> str:
    if values.str.contains("^[-+]?0[0-9]").any():
        return "a number would lose its leading zeros"
    if _CODE.search(name):
        return "it is named like a code"
    if _MONEY.search(name) or _QUANTITY.search(name):
        return "it has long strings of digits" if values.str.contains("^[0-9]{16,}$").any() else ""
    if (
        values.str.contains(r"^\+?[0-9]{10,}$|^\+[0-9 ]{7,}$").any()
        or values.str.contains("^[0-9]+(?: [0-9]+)+$").all()
    ):
        return "it has long strings of digits"
    if (
        len(values) > 1
        and values.str.contains("^[0-9]{5,}$").all()
        and values.str.len_bytes().n_unique() == 1
    ):
        return "its values all have the same number of digits, as codes do"
    return ""

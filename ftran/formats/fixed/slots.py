"""Where a line's values stand, and how they are stored: as text, packed (COMP-3) or binary (COMP)."""

import re
from datetime import date
from typing import NamedTuple

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Addendum, Control, Field, Locator, Usage, span_of

MAX_BYTES: dict[Usage, int] = {"packed": 16, "binary": 8, "unsigned_binary": 8}

_PUNCHES = {False: "{ABCDEFGHI", True: "}JKLMNOPQR"}
_HEX, _NUMBER = pl.col("hex"), pl.col("number")


class Slot(NamedTuple):
    name: str
    locator: Locator
    span: range
    usage: Usage = "display"
    field: Field | None = None
    """None for a count, a total, a sequence number or a note."""

    @property
    def is_text(self) -> bool:
        return self.usage == "display"

    @property
    def is_number(self) -> bool:
        """Whether it is a field's, and would have another value without its last positions."""
        return self.field is not None and (self.field.type in ("integer", "decimal") or not self.is_text)


Slots = dict[str | None, list[Slot]]
"""Those of each kind of line, by its tag. A record's are under None."""


def slots_of(request_type: RequestType) -> Slots:
    own = [_of_field(field, field.locator) for field in request_type.located_fields if field.source]
    slots: Slots = {None: own}
    for line in request_type.tagged:
        slots.setdefault(line.tag, []).extend(slots_in(line, request_type))
    return slots


def slots_in(line: Control | Addendum, request_type: RequestType) -> list[Slot]:
    slots = [_of_field(request_type.field(name), locator) for name, locator in line.values.items()]
    if isinstance(line, Control):
        usages = {name: request_type.field(total.field).usage for name, total in line.sums.items()}
        usages |= line.usage
        usages = {f"{name}_opening": usage for name, usage in usages.items()} | usages
        stated = (*line.figures.items(), *line.notes.items())
        slots += [Slot(name, at, span_of(at), usages.get(name, "display")) for name, at in stated]
    return slots


def _of_field(field: Field, locator: Locator) -> Slot:
    return Slot(field.name, locator, span_of(locator), field.usage, field)


def has_binary(slots: Slots) -> bool:
    return not all(slot.is_text for of_kind in slots.values() for slot in of_kind)


def end_of(slots: list[Slot]) -> int:
    return max((slot.span.stop for slot in slots), default=0)


def numbers_in(hexes: pl.Series, slot: Slot, space: bytes) -> pl.Series:
    """Packed or binary numbers as digits with a sign. Bytes that are no number come as X'12AB'."""
    if slot.usage == "packed":
        # What a COBOL program leaves in a field that it never sets. Neither has a sign.
        hexes = hexes.replace([(byte * len(slot.span)).hex() for byte in (space, b"\0")], "")
    frame, nibbles = hexes.to_frame("hex"), 2 * len(slot.span)
    if slot.usage == "packed":
        is_valid = _HEX.str.contains(f"^[0-9]{{{nibbles - 1}}}[A-F]$")
        frame = frame.with_columns(number=_HEX.str.head(-1).str.strip_chars_start("0").str.zfill(1))
        is_negative = (_HEX.str.ends_with("D") | _HEX.str.ends_with("B")) & (_NUMBER != "0")
        text = pl.when(is_negative).then("-" + _NUMBER).otherwise(_NUMBER)
    else:
        is_valid = _HEX.str.len_bytes() == nibbles
        frame = frame.with_columns(number=_HEX.str.to_integer(base=16, dtype=pl.Int128, strict=False))
        modulus = pl.lit(16**nibbles, pl.Int128)
        is_negative = (modulus <= 2 * _NUMBER) & (slot.usage == "binary")
        text = pl.when(is_negative).then(_NUMBER - modulus).otherwise(_NUMBER).cast(pl.String)
    if slot.field and slot.field.type == "date":
        # A number has no leading zeros, and a date needs them.
        text = text.str.zfill(len(date(2000, 11, 11).strftime(slot.field.format or "%Y%m%d")))
    return frame.select(pl.when(is_valid).then(text).when(_HEX != "").then("X'" + _HEX + "'")).to_series()


def written_like(old: str, value: str, usage: Usage, codec: str) -> str | None:
    """A number in the form of the one that it replaces; None if it does not fit."""
    if usage == "display":
        text = _as_text(old, value)
        return text if len(text) <= len(old) else None
    if not re.fullmatch("-?[0-9]+", value):
        return None
    number = int(value)
    if usage == "packed":
        sign = "D" if number < 0 else "F" if old.encode(codec).hex().endswith("f") else "C"
        nibbles = f"{abs(number)}{sign}".zfill(2 * len(old))
        return bytes.fromhex(nibbles).decode(codec) if len(nibbles) == 2 * len(old) else None
    try:
        return number.to_bytes(len(old), signed=usage == "binary").decode(codec)
    except OverflowError:
        return None


def _as_text(old: str, value: str) -> str:
    """With the same width, padding and kind of sign."""
    if not value[-1:].isdigit():  # A total's sign.
        return value.ljust(len(old))
    negative, digits, number = value.startswith("-"), value.lstrip("-"), old.strip()
    if re.fullmatch("[0-9]*[{}A-R]", number):
        value = digits[:-1] + _PUNCHES[negative][int(digits[-1])]
    elif number.endswith(("+", "-")):
        value = digits + ("-" if negative else "+")
    elif number.startswith("+") and not negative:
        value = f"+{digits}"
    if old.startswith(" "):
        return value.rjust(len(old))
    return value.ljust(len(old)) if old.endswith(" ") else value.zfill(len(old))

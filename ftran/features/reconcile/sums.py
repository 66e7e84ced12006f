"""The sums that a request type keeps, and adding them up exactly."""

from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from functools import reduce

import msgspec
import polars as pl
from msgspec import Struct
from psycopg.types.json import Jsonb

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.errors import FtranError
from ftran.formats.controls import addends, condition_names, included
from ftran.records.expressions import native
from ftran.records.transform import Transform
from ftran.records.values import parse
from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "reconcile.sql")

EXACT = Context(prec=200)
"""Python's own would round a sum to 28 digits."""
ZERO = Decimal(0)


class Summed(Struct, frozen=True):
    """A field's sum, over all records or those that a control total takes."""

    name: str
    field: str
    when: str | None = None

    @property
    def key(self) -> str:
        """It is stored under this, so that an edit of `when` makes it another sum."""
        return f"{self.field} when {self.when}" if self.when else self.field


def sums_of(request_type: RequestType) -> list[Summed]:
    """The fields under `reconcile`, and the control totals other than hash totals."""
    totals = [item for one in request_type.controls for item in one.sums.items() if not item[1].last_digits]
    fields = dict.fromkeys([*request_type.reconcile, *(total.field for _, total in totals)])
    parts = {
        name: Summed(name, one.field, one.when) for name, one in totals if one.when and name not in fields
    }
    return [*(Summed(name, name) for name in fields), *parts.values()]


def added(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, ZERO)


def amounts_of(
    records: pl.DataFrame, transform: Transform, request_type: RequestType, wanted: Sequence[Summed]
) -> dict[str, pl.Series]:
    """By key, what each record adds. That is null where it has no such field, or no number in it."""
    own = {field.name: field for field in request_type.every_field}
    totals = {one.key: one for one in wanted}
    needs = {key: {total.field, *condition_names(total.when)} for key, total in totals.items()}
    parsed = addends(records, transform, {name for names in needs.values() for name in names if name in own})
    values = {name: one.value for name, one in parsed.items()}
    amounts = dict.fromkeys(totals, pl.Series(dtype=pl.String).clear(records.height))
    for key, total in totals.items():
        if needs[key] <= own.keys():
            amount, field = values[total.field], own[total.field]
            if field.type not in ("integer", "decimal"):
                amount = parse(
                    amount, msgspec.structs.replace(field, type="decimal"), request_type.file
                ).value
            is_taken = included(total.when, values, request_type).fill_null(False) if total.when else None
            amounts[key] = amount if is_taken is None else amount.set(~is_taken, None)
    return amounts


def total_of(amounts: pl.Series) -> Decimal:
    if amounts.null_count() == amounts.len():
        return ZERO
    try:
        return Decimal(native(amounts, Field(name="amount", type="decimal")).sum())
    except (pl.exceptions.PolarsError, FtranError):
        # Together they need more than polars' 38 digits.
        return added(map(Decimal, amounts.drop_nulls()))


class Totals:
    """A file's sums over all of its records, as it is read."""

    def __init__(
        self, connection: Connection, file_id: int, request_type: RequestType, wanted: Sequence[Summed]
    ) -> None:
        self._connection, self._file_id = connection, file_id
        self._type, self._wanted = request_type, wanted
        self.sums = {one.key: ZERO for one in wanted}

    def add(self, records: pl.DataFrame, transform: Transform) -> None:
        for key, amounts in amounts_of(records, transform, self._type, self._wanted).items():
            self.sums[key] = EXACT.add(self.sums[key], total_of(amounts))

    def finish(self) -> None:
        self._connection.execute(SQL["add_totals"], [self._file_id, as_json(self.sums)])


def as_json(value: object) -> Jsonb:
    """With decimals as text."""
    return Jsonb(msgspec.to_builtins(value))

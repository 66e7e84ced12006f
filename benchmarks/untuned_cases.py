"""Variations on the payments workload, each with the rows that it must leave in the table."""

import base64
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from benchmarks import payments
from benchmarks.bench_home import RUN

SEED = 1

_FRAME_ROWS = 1_000_000
_PLAIN_RECORD_BYTES = 85
_LARGE_RECORD_BYTES = 100_000
_WIDE_COLUMNS = 200
_IS_VALID = (pl.col("amount") != "12.x0") & (pl.col("currency") != "euro")
_ONE_IN_A_HUNDRED = pl.col("payment_id").hash(SEED) % 100 == 0
_LOGGED = (*RUN, "--error-log-path", "@SHARED_DIR/log")


@dataclass(frozen=True)
class Case:
    records: Iterable[pl.DataFrame]
    """The file, in parts that share no key."""
    taken: pl.Expr = field(default_factory=lambda: _IS_VALID)
    """Which records end as PROCESSED. The last of each key is then in the table."""
    tables: str = payments.TABLE
    request_type: str = payments.request_type("csv")
    commands: tuple[tuple[str, ...], ...] = (_LOGGED,)
    present: pl.DataFrame | None = None
    """Rows that are in the table beforehand."""
    row_for_each: tuple[str, ...] = ()
    """Further tables that get at least a row for each record taken."""
    is_distant: bool = False


@dataclass(frozen=True)
class _Payments:
    numbers: range

    def __iter__(self) -> Iterator[pl.DataFrame]:
        starts = range(0, len(self.numbers), _FRAME_ROWS)
        return (_payments(self.numbers[start : start + _FRAME_ROWS]) for start in starts)


@lru_cache(maxsize=1)
def _payments(numbers: range) -> pl.DataFrame:
    return payments.records(numbers, SEED)


def _first(rows: int) -> pl.DataFrame:
    return _payments(range(1, rows + 1))


def plain(rows: int, earlier_files: int = 0) -> Case:
    return Case(_Payments(range(earlier_files * rows + 1, (earlier_files + 1) * rows + 1)))


def _with_columns(records: pl.DataFrame, types: dict[str, str]) -> Case:
    sql = {"text": "text", "integer": "integer", "decimal": "numeric(14, 2)", "date": "date"}
    columns = ", ".join(f"ADD {name} {sql[kind]}" for name, kind in types.items())
    fields = "".join(f"{{ name = '{name}', type = '{kind}' }}, " for name, kind in types.items())
    return Case(
        [records],
        tables=f"{payments.TABLE}; ALTER TABLE payment {columns}",
        request_type=Case.request_type.replace("fields = [", f"fields = [{fields}", 1),
    )


def wide(rows: int) -> Case:
    """Half of the further columns are text, and the rest are integers, decimals and dates."""
    kinds = ("text", "integer", "text", "decimal", "text", "date")
    types = {f"c{n}": kinds[n % len(kinds)] for n in range(len(payments.FIELDS), _WIDE_COLUMNS)}

    def values(salt: int, kind: str) -> pl.Expr:
        drawn = pl.col("payment_id").hash(salt)
        return {
            "text": "T-" + (drawn % 10**8).cast(pl.String),
            "integer": (drawn % 10**6).cast(pl.String),
            "decimal": (drawn % 10**5).cast(pl.String) + "." + (drawn % 89 + 10).cast(pl.String),
            "date": (drawn % 3650 + 18_000).cast(pl.Int32).cast(pl.Date).cast(pl.String),
        }[kind]

    more = {name: values(salt, kind) for salt, (name, kind) in enumerate(types.items())}
    return _with_columns(_first(rows * len(payments.FIELDS) // _WIDE_COLUMNS).with_columns(**more), types)


def large(rows: int) -> Case:
    """Each record has a document, in base64."""
    draw, count = random.Random(SEED), max(rows * _PLAIN_RECORD_BYTES // _LARGE_RECORD_BYTES, 1)
    documents = [
        base64.b64encode(draw.randbytes(_LARGE_RECORD_BYTES * 3 // 4)).decode() for _ in range(count)
    ]
    return _with_columns(_first(count).with_columns(document=pl.Series(documents)), {"document": "text"})


def _changed(rows: int, where: pl.Expr, **values: str) -> pl.DataFrame:
    changes = {name: pl.when(where).then(pl.lit(value)).otherwise(name) for name, value in values.items()}
    return _first(rows).with_columns(**changes)


def half_invalid(rows: int) -> Case:
    return Case([_changed(rows, pl.col("payment_id").hash(SEED) % 2 == 0, amount="12.x0")])


def refused_unique(rows: int) -> Case:
    present = _first(rows).filter(_IS_VALID & _ONE_IN_A_HUNDRED).with_columns(payer=pl.lit("Earlier"))
    return Case([_first(rows)], _IS_VALID & ~_ONE_IN_A_HUNDRED, present=present)


def _refused(rows: int, constraint: str) -> Case:
    records = _changed(rows, _ONE_IN_A_HUNDRED, currency="XXX")
    return Case([records], _IS_VALID & ~_ONE_IN_A_HUNDRED, f"{payments.TABLE}; {constraint}")


def refused_foreign_key(rows: int) -> Case:
    return _refused(
        rows,
        "CREATE TABLE currency (code text PRIMARY KEY);"
        " INSERT INTO currency VALUES ('EUR'), ('USD'), ('INR'), ('DKK');"
        " ALTER TABLE payment ADD FOREIGN KEY (currency) REFERENCES currency",
    )


def refused_check(rows: int) -> Case:
    return _refused(rows, "ALTER TABLE payment ADD CHECK (currency <> 'XXX')")


def _keyed(rows: int, number: pl.Expr) -> pl.DataFrame:
    return _first(rows).with_columns(payment_id=pl.col("payment_id").gather(number))


def _upserted(records: pl.DataFrame) -> Case:
    return Case([records], request_type=Case.request_type.replace("'insert'", "'upsert'"))


def repeats_spread(rows: int) -> Case:
    return _upserted(_keyed(rows, pl.int_range(rows).shuffle(SEED) // 10))


def repeats_adjacent(rows: int) -> Case:
    return _upserted(_keyed(rows, pl.int_range(rows) // 10))


def repeats_refused(rows: int) -> Case:
    """Inserted, so the primary key refuses nine records in ten."""
    is_first = pl.when(_IS_VALID).then("payment_id").is_first_distinct()
    return Case([_keyed(rows, pl.int_range(rows).shuffle(SEED) // 10)], _IS_VALID & is_first)


def atomic(rows: int) -> Case:
    return Case(
        [_first(rows).filter(_IS_VALID)], request_type=payments.request_type("csv", top="atomic = true")
    )


def upload_then_process(rows: int) -> Case:
    return replace(
        plain(rows),
        request_type=payments.request_type("csv", top="process = false"),
        commands=(_LOGGED, ("process", "--request-type", "T")),
    )


def logs(rows: int) -> Case:
    return replace(
        plain(rows),
        request_type=payments.request_type("csv", "audit_log = true", "service_logs = true"),
        row_for_each=("ftran.file_request_audit", "ftran.file_request_dtl_service"),
    )


def distant(rows: int) -> Case:
    return replace(plain(rows), is_distant=True)


CASES: dict[str, Callable[[int], Case]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(wide, large, half_invalid, refused_unique, refused_foreign_key, refused_check),
        *(repeats_spread, repeats_adjacent, repeats_refused, atomic, upload_then_process, logs, distant),
    )
}

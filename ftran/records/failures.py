"""Why records were not applied: a frame with a row for each cause."""

from collections.abc import Iterable, Iterator
from functools import cache

import polars as pl

from ftran.errors import RecordCode
from ftran.records import json_text
from ftran.records.columns import FAULT, FAULT_FIELD, RECORD_NO

CAUSE = dict.fromkeys(("field", "code", "message", "value", "detail"), pl.String)
"""`message` never quotes the record. `value` is the field's text, and `detail` is a service's own words."""

SCHEMA = {RECORD_NO: pl.Int64, **CAUSE}
NONE = pl.DataFrame(schema=SCHEMA)

CAUSES_AT_ONCE = 50_000
"""In words and as JSON a cause takes far more memory than its cell did, and a record may have one a field."""

_CAUSES_IN_A_BATCH = 10_000  # Each lane has a batch in hand, several times over.
_MAX_SHOWN = 500


def of(
    records: pl.DataFrame,
    code: RecordCode,
    message: str | pl.Expr,
    *,
    field: pl.Expr | None = None,
    detail: str | pl.Expr | None = None,
) -> pl.DataFrame:
    """One cause for each of the records."""
    parts = {"field": field, "code": code.value, "message": message, "value": None, "detail": detail}
    columns = {name: as_expression(part) for name, part in parts.items()}
    return records.with_columns(**columns).select(list(SCHEMA)).cast(pl.Schema(SCHEMA))


def as_expression(part: str | pl.Expr | None) -> pl.Expr:
    return part if isinstance(part, pl.Expr) else pl.lit(part, pl.String)


def malformed(records: pl.DataFrame) -> pl.DataFrame:
    """The faults that the reader found."""
    if records[FAULT].null_count() == records.height:
        return NONE
    faulty = records.filter(pl.col(FAULT).is_not_null())
    return of(faulty, RecordCode.MALFORMED, pl.col(FAULT), field=pl.col(FAULT_FIELD))


def joined(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    filled = [frame for frame in frames if frame.height]
    return pl.concat([NONE, *filled]) if filled else NONE


def without(records: pl.DataFrame, failed: pl.DataFrame) -> pl.DataFrame:
    return records.filter(~pl.col(RECORD_NO).is_in(failed[RECORD_NO].implode())) if failed.height else records


def among(records: pl.DataFrame, failed: pl.DataFrame) -> pl.DataFrame:
    # Even an empty filter queues in polars' pool, and the database waits with it.
    if records.is_empty():
        return records
    return records.filter(pl.col(RECORD_NO).is_in(failed[RECORD_NO].implode()))


def in_batches(failed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Some thousands at a time, with each record's causes together and in their order."""
    if failed.height > _CAUSES_IN_A_BATCH:
        counts = failed[RECORD_NO].value_counts().sort(RECORD_NO)
        batches = counts.with_columns(batch=pl.col("count").cum_sum() // _CAUSES_IN_A_BATCH)
        yield from (among(failed, records) for records in batches.partition_by("batch"))
    elif failed.height:
        yield failed


def is_sentence(field: pl.Expr, message: pl.Expr) -> pl.Expr:
    """`wording.is_sentence`, for columns."""
    starts_with_field = message.str.starts_with(field + " ") & message.str.contains(".", literal=True)
    return (message.str.contains(r"^\p{Lu}") | starts_with_field).fill_null(False)


def stored_words() -> pl.Expr:
    """A record's `error_message`. The first release put the field before a reader's sentence too."""
    words, field = pl.col("error_message"), pl.col("error_field")
    doubled = field.is_not_null() & is_sentence(field, pl.col(FAULT))
    return pl.when(doubled).then(words.str.strip_prefix(field + ": ")).otherwise(words)


@cache
def sentence() -> pl.Expr:
    """A cause in words: amount: '12.x0' is not a number. A service's own words stand alone."""
    field = pl.when(~is_sentence(pl.col("field"), pl.col("message"))).then(pl.col("field") + ": ")
    detail = pl.col("detail")
    value = "'" + pl.col("value").str.head(80) + "' "
    by_service = pl.col("code") == RecordCode.SERVICE_REFUSED.value
    in_full = pl.concat_str(value, "message", ": " + detail, ignore_nulls=True)
    return pl.concat_str(
        field, pl.when(by_service & (detail != "")).then(detail).otherwise(in_full), ignore_nulls=True
    )


@cache
def _as_json() -> pl.Expr:
    return json_text.object_of({name: pl.col(name) for name in CAUSE})


def by_record(failed: pl.DataFrame) -> pl.DataFrame:
    """A row for each record: its first field and code, every cause in words, and every cause as JSON."""
    shown = (
        pl.col("message", "value", "detail")
        .str.head(_MAX_SHOWN)
        .str.replace_all("\0", "\u2400", literal=True)
    )
    causes = failed.with_columns(shown).with_columns(words=sentence(), json=_as_json())
    if causes[RECORD_NO].is_duplicated().any():
        causes = causes.group_by(RECORD_NO).agg(
            pl.col("field", "code").first(), pl.col("words").str.join("; "), pl.col("json").str.join(",")
        )
    return causes.select(
        RECORD_NO, "code", error_field="field", error_message="words", errors="[" + pl.col("json") + "]"
    )


def from_json(errors: pl.Expr) -> pl.Expr:
    """The list of causes in a record's `errors`."""
    return errors.str.json_decode(pl.List(pl.Struct(CAUSE)))

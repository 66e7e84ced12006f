"""Hashes of records' typed values, which neither spelling, format nor the order of fields changes.

They are stored, and later records are compared with them: what goes into them must never change.
"""

import hashlib
import io
import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import cast

import polars as pl
import polars_hash

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field, FieldType
from ftran.records.columns import FAULT, FAULT_FIELD, RECORD_NO, TEXT, Layout, cell
from ftran.records.rules import text_of
from ftran.records.values import Parsed, comparable

DIGEST, ID, ID_CHECK = "digest", "id", "id_check"

_ODD = pl.lit(0x9E3779B97F4A7C15, pl.UInt64)
_HALF = 2**32
_MIX = (pl.col(DIGEST) ^ (pl.col(DIGEST) // _HALF)) * _ODD


def basis(fields: Sequence[Field]) -> str:
    """Two hashes can be compared if they have the same."""
    return ",".join(f"{field.name}:{field.type}" for field in fields)


def fields_in(basis: str | None) -> list[Field]:
    """The names and types that a `basis` has."""
    pairs = (pair.split(":") for pair in (basis or "").split(",") if pair)
    return [Field(name=name, type=cast(FieldType, kind)) for name, kind, *_ in pairs]


def of_value(parsed: Parsed, field: Field) -> pl.Expr:
    """Null where it is empty. What is not of the field's type counts as it was written."""
    return _of_value(pl.lit(parsed.value), pl.lit(parsed.text) if _has_other_texts(parsed) else None, field)


def _has_other_texts(parsed: Parsed) -> bool:
    return parsed.problem is not None or parsed.cleared


def _of_value(value: pl.Expr, written: pl.Expr | None, field: Field) -> pl.Expr:
    value = comparable(value, field)
    return of_text(value if written is None else value.fill_null(written), field.name)


def of_records(records: pl.DataFrame, parsed: Mapping[str, Parsed], fields: Sequence[Field]) -> pl.Series:
    """An empty field adds nothing, so a record is the same with and without one."""
    has_faults = records[FAULT].null_count() < records.height or not fields
    columns, parts = [], []
    for field in fields:
        one = parsed[field.name]
        columns += [one.value.alias(field.name), one.text.alias(text_of(field.name))]
        parts.append(_of_column(field.name, field.type, _has_other_texts(one)))
    if has_faults:
        parts.append(of_text(pl.when(pl.col(FAULT).is_not_null()).then(TEXT), TEXT).fill_null(0))
    frame = records[[FAULT, TEXT] if has_faults else [RECORD_NO]].hstack(columns)
    return _mixed(frame.select(reduce(operator.add, parts).alias(DIGEST)))


@lru_cache(maxsize=4096)
def _of_column(name: str, kind: FieldType, has_other_texts: bool) -> pl.Expr:
    """Kept, since making it takes longer than hashing a small file does."""
    written = pl.col(text_of(name)) if has_other_texts else None
    return _of_value(pl.col(name), written, Field(name=name, type=kind)).fill_null(0)


def _mixed(total: pl.DataFrame) -> pl.Series:
    """A plain sum would not notice two records that swap a value."""
    return total.select(_MIX).select(_MIX).to_series()


def of_children(parsed: Mapping[str, Parsed], fields: Sequence[Field], count: int) -> pl.Series:
    """A hash for each of so many children. One whose fields are all empty counts too."""
    ones = pl.repeat(1, count, dtype=pl.UInt64, eager=True).to_frame(DIGEST)
    parts = (of_value(parsed[field.name], field).fill_null(0) for field in fields)
    return _mixed(ones.select(reduce(operator.add, parts, pl.col(DIGEST))))


def of_texts(texts: pl.Series) -> int:
    """The same in any order."""
    hashes = texts.to_frame(TEXT).select(of_text(pl.col(TEXT), TEXT).cast(pl.Int128).sum())
    return int(hashes.item())


def of_fields(parsed: Mapping[str, Parsed], fields: Sequence[Field]) -> pl.Expr:
    """A JSON object with a hash for each field, which tells those in which two records differ."""
    hashes = [of_value(parsed[field.name], field).fill_null(0).alias(field.name) for field in fields]
    return pl.struct(hashes).struct.json_encode() if hashes else pl.lit("{}")


def of_ids(records: pl.DataFrame, parsed: Mapping[str, Parsed], fields: Sequence[Field]) -> pl.DataFrame:
    """RECORD_NO and two hashes, which are null where a part of the id is empty or cannot be trusted."""
    parts = [comparable(pl.lit(parsed[field.name].value), field) for field in fields]
    is_readable = pl.col(FAULT).is_null() | pl.col(FAULT_FIELD).is_not_null()
    text = pl.when(is_readable).then(pl.concat_str(parts, separator="\x1f"))
    texts = records[[RECORD_NO, FAULT, FAULT_FIELD]].select(RECORD_NO, text.alias(ID))
    return texts.select(RECORD_NO, *(of_text(pl.col(ID), name).alias(name) for name in (ID, ID_CHECK)))


def of_file(compared_by: str, count: int, total: int) -> str:
    """From the sum of its records' digests, so that their order does not count."""
    return hashlib.sha256(f"{compared_by} {count} {total % 2**64}".encode()).hexdigest()


def of_text(text: pl.Expr, name: str) -> pl.Expr:
    seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])
    return polars_hash.NonCryptographicHashingNameSpace(text).xxh3_64(seed=seed)


class Fingerprint:
    """A hash of a file's records that line ends, quotes, padding and the order of columns do not change."""

    def __init__(self, request_type: RequestType) -> None:
        self._type = request_type
        self._hash = hashlib.sha256()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def add(self, records: pl.DataFrame, layout: Layout) -> None:
        names = ["".join(filter(str.isalnum, name.casefold())) for name in layout.columns]
        # A separator at the end of each line makes a column without a name, which no field reads.
        read = {place.cell for place in layout.places.values()}
        kept = [index for index, name in enumerate(names) if name or index in read or not any(names)]
        columns = [cell(index) for index in sorted(kept, key=names.__getitem__)]
        if self._type.whole and not columns:
            columns = [TEXT]
        text = io.BytesIO()
        values = records.select(pl.col(columns).str.strip_chars())
        values.write_csv(
            text, include_header=False, separator="\x1f", line_terminator="\x1e", quote_style="never"
        )
        self._hash.update(text.getbuffer())

"""When two records count as the same, and the runs in which a unit's records can be applied as sets."""

from collections.abc import Collection, Sequence

import polars as pl
from msgspec import Struct

from ftran.config.type_spec import Field
from ftran.records import json_text
from ftran.records.columns import POSITION, RECORD_NO
from ftran.records.values import comparable

_HASH = pl.col("#hash")


class Key(Struct, frozen=True):
    fields: Sequence[Field]
    loose: Collection[str] = ()
    """Text fields whose columns take other spellings as equal, as uuid and citext do."""

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def hash(self) -> pl.Expr:
        """Equal wherever the database would find the keys equal. Never stored: it changes between releases.

        Keys that merely collide are kept in order too, which is harmless. An empty key equals no other.
        """
        if not self.fields:
            return pl.col(RECORD_NO).hash()
        parts = [
            pl.col(field.name).str.normalize("NFKD").str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}]", "")
            if field.name in self.loose
            else comparable(pl.col(field.name), field)
            for field in self.fields
        ]
        whole = parts[0] if len(parts) == 1 else pl.concat_str(parts, separator="\x1f", ignore_nulls=True)
        empty = pl.all_horizontal(pl.col(self.names).is_null())
        return pl.when(empty).then(pl.col(RECORD_NO).hash()).otherwise(whole.hash())

    def exact(self, values: pl.DataFrame) -> pl.Series:
        """Text that is equal just where the typed values are."""
        return json_text.array_of(
            values.select(comparable(pl.col(f.name), f).alias(f.name) for f in self.fields)
        )


def in_order(valid: pl.DataFrame, sort_by: Key | None) -> pl.DataFrame:
    """Number the records with POSITION.

    With `sort_by`, the first record of every key comes first, then the second, and so on: that makes the
    runs long, and sorted as an index is.
    """
    if sort_by is not None and sort_by.fields:
        hashes = valid.select(sort_by.hash().alias("#hash"))
        order = [pl.col(name) for name in sort_by.names]
        if hashes["#hash"].n_unique() < valid.height:
            order.insert(0, pl.lit(hashes.select(pl.int_range(pl.len()).over(_HASH)).to_series()))
        valid = valid.sort(order)
    return valid.with_columns(pl.int_range(1, pl.len() + 1, dtype=pl.Int32).alias(POSITION))


def starts_of_runs(numbered: pl.DataFrame, apart: Sequence[Key], twins: Sequence[pl.DataFrame]) -> list[int]:
    """The position at which each run after the first starts.

    No run holds two records that share any key of `apart`, or a POSITION and its earlier `twin`.
    """
    hashes = [numbered.select(key.hash()).to_series() for key in apart]
    earlier = [pl.col(POSITION).shift().over(pl.lit(one)) for one in hashes if one.n_unique() < len(one)]
    pairs = [*twins, *([numbered.select(POSITION, twin=pl.max_horizontal(earlier))] if earlier else [])]
    starts = [1]
    for position, twin in pl.concat(pairs).drop_nulls().sort(POSITION).iter_rows() if pairs else ():
        if twin >= starts[-1]:
            starts.append(position)
    return starts[1:]

"""When two records count as the same."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from ftran.config.field import Field
from ftran.records import json_text
from ftran.records.columns import RECORD_NO
from ftran.records.values import comparable


@dataclass(frozen=True)
class Key:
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

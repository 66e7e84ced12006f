"""The keys of records that wait. A later record with one of those keys must wait too."""

import threading

import polars as pl

from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.keys import Key


class Waiting:
    def __init__(self, key: Key) -> None:
        self._key = key
        self._hashes = pl.Series(dtype=pl.UInt64)
        self._lock = threading.Lock()

    def add(self, values: pl.DataFrame) -> None:
        if values.height and self._key.fields:
            hashes = values.select(self._key.hash()).to_series()
            with self._lock:
                self._hashes = pl.concat([self._hashes, hashes]).unique().sort()

    def split(self, valid: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records that are free to go, and as failures those that are held back."""
        hashes = self._hashes
        if hashes.is_empty():
            return valid, failures.NONE
        own = valid.select(self._key.hash()).to_series()
        nearest = hashes.gather(hashes.search_sorted(own).clip(upper_bound=len(hashes) - 1))
        held = (nearest == own) & valid.select(
            pl.any_horizontal(pl.col(self._key.names).is_not_null())
        ).to_series()
        message = "waits for an earlier record with the same key"
        return valid.filter(~held), failures.of(valid.filter(held), RecordCode.HELD_BACK, message)

"""The keys of records that wait. A later record with one of those keys must wait too."""

import threading

import polars as pl

from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.keys import Key


class Waiting:
    def __init__(self, key: Key) -> None:
        self._key = key
        # Sorted runs, each under half the size of the one before, so that adding never sorts them all anew.
        self._runs: tuple[pl.Series, ...] = ()
        self._lock = threading.Lock()

    def add(self, values: pl.DataFrame) -> None:
        if values.height and self._key.fields:
            hashes = values.select(self._key.hash().alias("hash")).to_series()
            with self._lock:
                runs = list(self._runs)
                while runs and len(runs[-1]) <= 2 * len(hashes):
                    hashes = pl.concat([runs.pop(), hashes])
                self._runs = (*runs, hashes.unique().sort())

    def split(self, valid: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records that are free to go, and as failures those that are held back."""
        runs = self._runs
        if not runs:
            return valid, failures.NONE
        own = valid.select(self._key.hash()).to_series()
        found = [run.gather(run.search_sorted(own).clip(upper_bound=len(run) - 1)) == own for run in runs]
        has_key = pl.any_horizontal(pl.col(self._key.names).is_not_null())
        held = valid.select(has_key & pl.any_horizontal(map(pl.lit, found))).to_series()
        message = "waits for an earlier record with the same key"
        return valid.filter(~held), failures.of(valid.filter(held), RecordCode.HELD_BACK, message)

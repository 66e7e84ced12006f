"""Orders a unit's records into runs that can each be applied as a set."""

from collections.abc import Sequence

import polars as pl

from ftran.records.columns import POSITION
from ftran.records.keys import Key

_HASH = pl.col("#hash")


def in_runs(valid: pl.DataFrame, sort_by: Key | None, apart: Sequence[Key]) -> tuple[pl.DataFrame, list[int]]:
    """Number the records with POSITION, and give the position at which each run after the first starts.

    No run holds two records that share any key of `apart`. With `sort_by`, the first record of
    every key comes first, then the second, and so on: that makes the runs long, and sorted as an index is.
    """
    if sort_by is not None and sort_by.fields:
        hashes = valid.select(sort_by.hash().alias("#hash"))
        order = [pl.col(name) for name in sort_by.names]
        if hashes["#hash"].n_unique() < valid.height:
            order.insert(0, pl.lit(hashes.select(pl.int_range(pl.len()).over(_HASH)).to_series()))
        valid = valid.sort(order)
    valid = valid.with_columns(pl.int_range(1, pl.len() + 1, dtype=pl.Int32).alias(POSITION))
    return valid, _starts(valid, apart)


def _starts(numbered: pl.DataFrame, apart: Sequence[Key]) -> list[int]:
    hashes = [numbered.select(key.hash()).to_series() for key in apart]
    earlier = [pl.col(POSITION).shift().over(pl.lit(one)) for one in hashes if one.n_unique() < len(one)]
    if not earlier:
        return []
    starts = [1]
    for position, twin in numbered.select(POSITION, twin=pl.max_horizontal(earlier)).drop_nulls().iter_rows():
        if twin >= starts[-1]:
            starts.append(position)
    return starts[1:]

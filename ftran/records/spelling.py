"""How the values of one type may be written, and how they become its one canonical text."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

WRITTEN = pl.col("written")


@dataclass(frozen=True)
class Spelling:
    general: Callable[[pl.DataFrame], pl.DataFrame]
    """From the column `written` to `value` and `problem`, of which one is null."""
    usual: str | None = None
    """A pattern for valid values that need no more than `tidy`. Most files hold nothing else."""
    tidy: pl.Expr | None = None

"""Values that look random, and are the same for the same seed, row and version of polars."""

from dataclasses import dataclass

import polars as pl

ROW = pl.col("row")


@dataclass(frozen=True)
class Dice:
    """Each `salt` gives another series."""

    seed: int

    def draw(self, salt: int, size: int) -> pl.Expr:
        return ROW.hash(self.seed * 100 + salt) % size

    def pick(self, salt: int, *choices: str) -> pl.Expr:
        return self.draw(salt, len(choices)).replace_strict(dict(enumerate(choices)))


def digits(number: pl.Expr, width: int = 1) -> pl.Expr:
    return number.cast(pl.String).str.zfill(width)

"""The tables [guards] and [snapshot] of a request type."""

from typing import Annotated

import msgspec

from ftran.config.settings import Natural
from ftran.config.toml import Model

Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]


class RowLimits(Model, frozen=True, kw_only=True):
    max_changed: Natural | None = None
    max_changed_percent: Percent | None = None
    max_deleted: Natural | None = None
    max_deleted_percent: Percent | None = None


class Guards(RowLimits, frozen=True, kw_only=True):
    """Its row limits hold for each table, unless `tables` gives that table another."""

    approval: bool = False
    max_failed_percent: Percent | None = None
    max_count_change_percent: Annotated[float, msgspec.Meta(ge=0, le=10**6)] | None = None
    tables: dict[str, RowLimits] = {}

    @property
    def watches_writes(self) -> bool:
        limits = (self.max_changed, self.max_changed_percent, self.max_deleted, self.max_deleted_percent)
        return self.approval or bool(self.tables) or any(limit is not None for limit in limits)


class Snapshot(Model, frozen=True, kw_only=True):
    table: str
    match: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    where: str | None = None
    end_column: str | None = None
    """Without one, missing rows are deleted."""
    end_value: str | bool | int | None = None
    """Without one, the column gets the time, and a row in which it is set has ended."""
    max_missing_percent: Percent = 5

"""A row for each of a file's groups, so that one without records is seen too."""

from collections.abc import Callable

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Control
from ftran.formats.pieces import TAG, located
from ftran.formats.structure import Level, Scopes, levels_of
from ftran.records import json_text
from ftran.records.columns import LINE, RECORD_NO
from ftran.records.values import trimmed

Keep = Callable[[pl.DataFrame], object]
"""Takes rows for file_request_group, without their file_id."""

_BEFORE = pl.col("records_before")


class GroupRows:
    """Takes a file's frames of pieces in order, and hands on each group once the next has begun."""

    def __init__(self, request_type: RequestType, keep: Keep) -> None:
        self._levels, self._keep = levels_of(request_type), keep
        self._scopes = Scopes(request_type)
        self._open: dict[int, pl.DataFrame] = {}

    def add(self, pieces: pl.DataFrame) -> None:
        tags = [control.tag for level in self._levels[1:] for control in level.controls]
        lines = self._scopes.number(pieces.filter(pl.col(TAG).is_in(tags)))
        for outer, level in zip(self._levels, self._levels[1:] if lines.height else (), strict=False):
            begun = _lines_of(level.header, lines).select(
                group_no=level.scope,
                parent_no=pl.when(outer.depth > 0).then(outer.scope),
                line=LINE,
                records_before=RECORD_NO,
                header=_as_json(level.header),
                footer=pl.lit(None, pl.String),
            )
            ended = _lines_of(level.footer, lines).select(group_no=level.scope, footer=_as_json(level.footer))
            groups = pl.concat([self._open.get(level.depth, begun.clear()), begun])
            groups = groups.update(ended, on="group_no")
            self._open[level.depth] = groups.tail(1)
            self._hand_on(level, groups.with_columns(records=_BEFORE.shift(-1) - _BEFORE).head(-1))

    def finish(self, total: int) -> None:
        for depth, last in self._open.items():
            self._hand_on(self._levels[depth], last.with_columns(records=total - _BEFORE))

    def _hand_on(self, level: Level, groups: pl.DataFrame) -> None:
        if groups.height:
            first = pl.when(pl.col("records") > 0).then(_BEFORE + 1)
            self._keep(
                groups.with_columns(name=pl.lit(level.name), first_record=first).drop("records_before")
            )


def _lines_of(control: Control | None, lines: pl.DataFrame) -> pl.DataFrame:
    return lines.filter(pl.col(TAG) == control.tag) if control else lines.clear()


def _as_json(control: Control | None) -> pl.Expr:
    stated = control.stated if control else {}
    members = {name: trimmed(pl.col(located(locator))) for name, locator in stated.items()}
    return json_text.object_of(members) if members else pl.lit("{}")

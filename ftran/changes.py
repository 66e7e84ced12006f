"""Before and after: what a value or a row was, and what it becomes.

A held file's preview is stored with `RowChange` as JSON, so its fields keep their names.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

Action = Literal["insert", "change", "delete"]
Image = Sequence[str | None] | None
"""A row's values as text, or None where there is no row."""


class Change(NamedTuple):
    before: str | None
    after: str | None


class ColumnChange(Struct, frozen=True):
    column: str
    before: str | None
    after: str | None
    hidden: bool = False
    """It may be sensitive, so `before` and `after` are left out."""

    @property
    def value(self) -> str | None:
        """Of a key's column: the one by which the row is found."""
        return self.after if self.before is None else self.before


class RowChange(Struct, frozen=True):
    action: Action
    key: list[ColumnChange]
    values: list[ColumnChange]
    """The columns that differ."""

    @property
    def changes(self) -> dict[str, Change]:
        return {one.column: Change(one.before, one.after) for one in self.values}

    def hiding(self, is_secret: Callable[[str], bool]) -> Self:
        def shown(one: ColumnChange) -> ColumnChange:
            return ColumnChange(one.column, None, None, hidden=True) if is_secret(one.column) else one

        return replace(self, key=list(map(shown, self.key)), values=list(map(shown, self.values)))


def differences(names: Sequence[str], before: Image, after: Image) -> dict[str, Change]:
    nothing = [None] * len(names)
    triples = zip(names, before or nothing, after or nothing, strict=True)
    return {name: Change(old, new) for name, old, new in triples if old != new}


def row_change(names: Sequence[str], key: Sequence[str], before: Image, after: Image) -> RowChange:
    def cell(image: Image, name: str) -> str | None:
        return image[names.index(name)] if image else None

    return RowChange(
        "insert" if before is None else "delete" if after is None else "change",
        [ColumnChange(name, cell(before, name), cell(after, name)) for name in key],
        [ColumnChange(name, *change) for name, change in differences(names, before, after).items()],
    )

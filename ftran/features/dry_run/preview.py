"""What a file would do. These are plain data: `msgspec.to_builtins` gives their JSON."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from ftran.changes import RowChange
from ftran.features.snapshots.snapshot import Missing
from ftran.store.error_groups import ErrorGroup
from ftran.store.groups import GroupCounts

Choice = Literal["new", "all", "restart_sequence"]


class TableChanges(Struct, frozen=True):
    """The table afterwards against the table before: a row counts once, however many records write it."""

    table: str
    inserted: int = 0
    changed: int = 0
    deleted: int = 0
    left: int = 0
    """How often a built-in service found its row as it should be."""
    rows_before: int | None = None
    """Counted only where rows are changed or deleted."""
    columns: dict[str, int] = {}
    """In how many rows each column changes."""
    examples: list[RowChange] = []
    """Their values leave out the key, and a deleted row has only its key."""
    truncated: bool = False
    """Its earlier rows are all gone, and are in none of the counts."""

    @property
    def is_written(self) -> bool:
        return bool(self.inserted or self.changed or self.deleted or self.truncated)


class Trip(Struct, frozen=True):
    guard: str
    """Its key in the request type, or `snapshot` or `figures_moved`."""
    message: str


class Repeats(Struct, frozen=True):
    """The records that earlier files have applied, or that wait in them."""

    records: int
    file_ids: list[int]
    is_estimate: bool
    """Some of those files were purged."""


class Preview(Struct, frozen=True, kw_only=True):
    file_name: str
    request_type: str
    status: str = "COMPLETE"
    """That in which a run would leave the file."""
    error_code: str | None = None
    error_message: str | None = None
    error_hint: str | None = None
    total: int = 0
    processed: int = 0
    failed: int = 0
    skipped: int = 0
    pending: int = 0
    group_counts: GroupCounts | None = None
    rows_inserted: int = 0
    """This and the next three are what the file's row would say: each write of a built-in service."""
    rows_changed: int = 0
    rows_left: int = 0
    rows_deleted: int = 0
    tables: list[TableChanges] = []
    refusals: list[ErrorGroup] = []
    missing: Missing | None = None
    overlap: Repeats | None = None
    overtaken_by: int | None = None
    """For a late file: the file with a higher sequence that was applied first."""
    trips: list[Trip] = []
    not_tried: list[str] = []
    """The services that may reach outside the database. The figures take it that they refuse nothing."""

    @property
    def figures(self) -> object:
        """What an approval is given for."""
        tables = {
            one.table: (one.inserted, one.changed, one.deleted, one.columns, one.truncated)
            for one in self.tables
            if one.is_written
        }
        missing = self.missing.rows if self.missing else 0
        return self.processed, self.failed, self.skipped, self.pending, tables, missing


class ZipPreview(Preview, frozen=True, kw_only=True):
    """Its own counts are the sums of its members'."""

    members: list[Preview] = []

    def as_one_file(self, may_see: Callable[[str], bool]) -> Preview:
        """With the tables and refusals of the members whose request types the reader may see."""
        seen = [member for member in self.members if may_see(member.request_type)]
        own = {name: getattr(self, name) for name in Preview.__struct_fields__}
        listed: dict[str, Any] = {
            name: [one for m in seen for one in getattr(m, name)]
            for name in ("tables", "refusals", "not_tried")
        }
        return Preview(**own | listed)


class Hold(Struct, frozen=True):
    """One time that a file was held."""

    hold_id: int
    file_id: int
    held_at: datetime
    reason: Literal["HELD", "OVERLAP", "LATE_FILE", "GROWN_FILE"]
    """The first is a guard."""
    preview: Preview
    decision: Literal["APPROVED", "DECLINED"] | None
    decided_by: str | None
    decided_at: datetime | None
    choice: Choice | None

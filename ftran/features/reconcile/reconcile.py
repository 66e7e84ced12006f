"""`ftran reconcile`: by request type, feed and day, what was received and what became of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct

from ftran.config.home import Home
from ftran.config.toml import nearest
from ftran.engine.work import planned_type
from ftran.errors import Code, FtranError
from ftran.features.history.events import days
from ftran.features.reconcile import figures
from ftran.features.reconcile.figures import OUTCOMES, FileFigures
from ftran.features.reconcile.sums import EXACT, SQL, ZERO, Summed, added, sums_of
from ftran.store import files
from ftran.store.database import Connection

COLUMNS = ("received", *OUTCOMES)
MAX_DAYS = 3660


@dataclass(frozen=True)
class Balance:
    """Of one request type, or of one feed and day of it. `received` is the sum of the five outcomes."""

    request_type: str
    feed: str | None
    day: date | None
    files: int
    corrections: int
    refused: int
    """Files that were refused whole, and so have no records."""
    records: dict[str, int]
    sums: dict[str, dict[str, Decimal] | None]
    """None where records went before the sum was kept. `adjusted` is what corrections added to it."""

    def as_json(self) -> dict[str, Any]:
        sums = {name: {k: f"{v:f}" for k, v in by.items()} if by else None for name, by in self.sums.items()}
        return vars(self) | {"day": self.day and self.day.isoformat(), "sums": sums}


class _FileRow(Struct, array_like=True):
    first_id: int
    file_id: int
    request_type: str
    feed: str
    day_no: int
    is_refused: bool
    is_purged: bool
    is_undone: bool
    undo_conflicts: int
    revisions: int
    total: int
    processed: int
    failed: int
    skipped: int
    pending: int
    totals: dict[str, Decimal]
    kept_revisions: int | None
    figures: FileFigures | None

    def by_counts(self) -> FileFigures:
        """With sums only if all of its records stand alike."""
        records = figures.by_counts(
            self.processed, self.failed, self.skipped, self.pending, undone=self.is_undone
        )
        alike = [outcome for outcome, count in records.items() if count == self.total]
        sums = {key: {alike[0]: total} for key, total in self.totals.items()} if alike else {}
        return FileFigures(records, sums, self.totals)


@dataclass(frozen=True)
class Reconciler:
    connection: Connection
    home: Home
    hidden: Callable[[str], Collection[str]] = lambda code: ()
    """The fields of a request type that its reader may not see. A sum of one record would show them."""
    before_reading: Callable[[int], None] = lambda records: None
    """Gets the number of records that are about to be read for their sums. It may raise."""

    def balances(
        self,
        first: date,
        last: date,
        more_sums: Sequence[str] = (),
        request_types: Collection[str] | None = None,
    ) -> list[Balance]:
        """A correction counts on the day and in the feed of the file that it corrects."""
        rows = self._files(first, last, request_types)
        wanted = self._sums(sorted({row.request_type for row in rows}), more_sums)
        parts: defaultdict[tuple[str, str, int], list[tuple[_FileRow, FileFigures]]] = defaultdict(list)
        for _, members in groupby(rows, lambda row: row.first_id):
            family = list(members)
            found = self._figures(family, wanted[family[0].request_type])
            parts[family[0].request_type, family[0].feed, family[0].day_no] += zip(family, found, strict=True)
        return [
            _balance(code, feed, first + timedelta(day_no - 1), part, wanted[code])
            for (code, feed, day_no), part in sorted(parts.items())
        ]

    def _files(self, first: date, last: date, request_types: Collection[str] | None) -> list[_FileRow]:
        if (count := (last - first).days + 1) > MAX_DAYS:
            message = f"That is {count:,} days, and a reconciliation covers up to {MAX_DAYS:,}."
            raise FtranError(Code.INVALID_REQUEST, message, "Choose fewer.")
        since, before = days(first, last)
        starts = [days(first + timedelta(number), None)[0] for number in range(count)]
        codes = None if request_types is None else list(request_types)
        facts = {"starts": starts, "since": since, "before": before, "request_types": codes}
        ((text,),) = self.connection.execute(SQL["files"], facts, prepare=False)
        return msgspec.json.decode(text, type=list[_FileRow])

    def _sums(self, codes: list[str], more: Sequence[str]) -> dict[str, list[Summed]]:
        wanted, possible = {}, set[str]()
        for code in codes:
            current = files.current_type(self.connection, self.home, code)
            listed = {one.name: one for one in sums_of(current)}
            numbers = []
            if {*more} - listed.keys():
                plan = planned_type(self.connection, self.home, current)
                fields = (plan.request_type if plan else current).fields
                numbers = [
                    field.name
                    for field in fields
                    if field.type in ("integer", "decimal") and not field.lookup
                ]
            every = {name: Summed(name, name) for name in numbers} | listed
            secret = {*self.hidden(code)}
            every = {
                name: one
                for name, one in every.items()
                if one.field not in secret and not (one.when and secret)
            }
            wanted[code] = [one for name, one in every.items() if name in listed or name in more]
            possible |= every.keys()
        for name in more if codes else ():
            if name not in possible:
                raise FtranError(
                    Code.INVALID_REQUEST,
                    f"None of those files has a field {name} that can be summed.",
                    f"{nearest(name, sorted(possible))} It must be a number, and not sensitive.".strip(),
                )
        return wanted

    def _figures(self, family: list[_FileRow], wanted: list[Summed]) -> list[FileFigures]:
        keys, revisions = {one.key for one in wanted}, sum(row.revisions for row in family)
        is_plain = sum(row.total > 0 for row in family) < 2 and not any(row.undo_conflicts for row in family)
        found, stale = {}, []
        for row in family:
            is_current = row.is_purged or row.kept_revisions == revisions
            found[row.file_id] = row.figures if row.figures and is_current else row.by_counts()
            is_known = is_plain or (row.figures and is_current)
            if row.total and not row.is_purged and not (is_known and keys <= found[row.file_id].sums.keys()):
                stale.append(row)
        if stale:
            self.before_reading(sum(_to_read(row, keys) for row in family if not row.is_purged))
            found |= figures.of_family(self.connection, stale[0].file_id, wanted)
        # Where they were purged before there were figures, a correction's row stands for a skipped record.
        older = [row for row in family if row.is_purged and not row.figures]
        repeated = sum(row.total for row in older if row.file_id != row.first_id)
        for row in older:
            taken = min(repeated, row.skipped)
            found[row.file_id].records["skipped"] -= taken
            repeated -= taken
        return [found[row.file_id] for row in family]


def _to_read(row: _FileRow, keys: set[str]) -> int:
    return (row.total - row.processed if keys <= row.totals.keys() else row.total) if keys else 0


def _balance(
    code: str, feed: str, day: date, part: list[tuple[_FileRow, FileFigures]], wanted: list[Summed]
) -> Balance:
    records = {outcome: sum(found.records[outcome] for _, found in part) for outcome in OUTCOMES}
    filled = [(row, found) for row, found in part if row.total]
    sums: dict[str, dict[str, Decimal] | None] = dict.fromkeys(one.name for one in wanted)
    for one in wanted:
        if all(one.key in found.sums for _, found in filled):
            by = {o: added(found.sums[one.key].get(o, ZERO) for _, found in filled) for o in OUTCOMES}
            sent = added(found.totals[one.key] for row, found in filled if row.file_id == row.first_id)
            received = added(by.values())
            sums[one.name] = _aligned(
                {"received": received, **by, "adjusted": EXACT.subtract(received, sent)}
            )
    refused = sum(row.is_refused for row, _ in part)
    regular = sum(row.file_id == row.first_id and not row.is_refused for row, _ in part)
    counts = (regular, len(part) - regular - refused, refused)
    return Balance(code, feed, day, *counts, {"received": sum(records.values()), **records}, sums)


def _aligned(amounts: dict[str, Decimal]) -> dict[str, Decimal]:
    """Each with as many decimal places as the one that has most."""
    zero = EXACT.multiply(ZERO, added(map(EXACT.abs, amounts.values())))
    return {name: EXACT.add(amount, zero) for name, amount in amounts.items()}


def by_type(balances: Iterable[Balance]) -> list[tuple[Balance, list[Balance]]]:
    """Each request type's total, with its days."""
    groups = [list(group) for _, group in groupby(balances, lambda one: one.request_type)]
    return [(_total(group), group) for group in groups]


def _total(group: list[Balance]) -> Balance:
    sums: dict[str, dict[str, Decimal] | None] = dict.fromkeys(group[0].sums)
    for name in sums:
        if len(known := [by for one in group if (by := one.sums[name])]) == len(group):
            sums[name] = _aligned({column: added(by[column] for by in known) for column in known[0]})
    counts = [sum(getattr(one, name) for one in group) for name in ("files", "corrections", "refused")]
    records = {column: sum(one.records[column] for one in group) for column in COLUMNS}
    return Balance(group[0].request_type, None, None, counts[0], counts[1], counts[2], records, sums)

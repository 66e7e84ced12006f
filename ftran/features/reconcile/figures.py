"""What became of each file's records, in numbers and in sums.

A record and the rows of corrections that are tied to it stand for one thing, so only one of them counts.
Applied records are never read: their sums are what the others leave of the file's totals.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

import msgspec
import polars as pl
from msgspec import Struct

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.engine.work import as_accepted
from ftran.errors import FtranError
from ftran.features.reconcile import sums
from ftran.features.reconcile.sums import EXACT, SQL, ZERO, Summed, Totals, added, sums_of
from ftran.records.columns import RECORD_NO, STATUS, Layout
from ftran.records.transform import Transform
from ftran.reports import stored
from ftran.store import details, files, frames
from ftran.store.database import Connection
from ftran.store.files import File

OUTCOMES = ("applied", "failed", "skipped", "waiting", "undone")

_ELSEWHERE = "elsewhere"
"""In place of an outcome: another record stands for it."""
_OF_STATUS = {
    **dict.fromkeys(details.FAILED, "failed"),
    **dict.fromkeys(details.SKIPPED, "skipped"),
    **dict.fromkeys(details.WAITING, "waiting"),
}
_MOVES = {RECORD_NO: pl.Int64, "usual": pl.String, "outcome": pl.String}

Sums = dict[str, dict[str, Decimal]]
"""By the key of a sum, then by outcome."""


class FileFigures(Struct):
    records: dict[str, int]
    sums: Sums = {}
    totals: dict[str, Decimal] = {}
    """Of all its records, whether they count or not."""


class Kept(Struct):
    """A row of file_figures."""

    totals: dict[str, Decimal] = {}
    erased: Sums = {}
    """What its erased records had added."""
    revisions: int | None = None
    figures: FileFigures | None = None


def by_counts(processed: int, failed: int, skipped: int, pending: int, *, undone: bool) -> dict[str, int]:
    counts = {"undone" if undone else "applied": processed, "failed": failed, "skipped": skipped}
    return dict.fromkeys(OUTCOMES, 0) | counts | {"waiting": pending}


def of_family(
    connection: Connection, file_id: int, wanted: Sequence[Summed], *, is_final: bool = False
) -> dict[int, FileFigures]:
    """Those of a file and its relatives that still have their records. They are kept for the next call."""
    with stored.snapshot(connection):
        family = files.family(connection, files.get(connection, file_id))
        ((revisions,),) = connection.execute(SQL["revisions"], [[one.file_id for one in family]])
        family = [one for one in family if one.total and not one.purged_at]
        moves = _moves(connection, family)
        found = {one.file_id: _of_file(connection, one, wanted, moves.get(one.file_id)) for one in family}
    for one, figures in found.items():
        facts = {"file_id": one, "revisions": revisions, "is_final": is_final}
        stored_as = {"totals": sums.as_json(figures.totals), "figures": sums.as_json(figures)}
        connection.execute(SQL["keep"], facts | stored_as)
    return found


def lasting_sums(connection: Connection, home: Home, file: File) -> list[Summed]:
    """Those that its request type kept when the file came, or keeps now."""
    versions = (files.request_type(connection, file), files.current_type(connection, home, file.request_type))
    return list({one.key: one for version in versions for one in sums_of(version)}.values())


def refresh(connection: Connection, file: File, current: RequestType) -> None:
    """After a run, so that a reconciliation finds the sums ready. A fault is for that one to report."""
    if current.reconcile and (file.corrects_file_id or file.processed < file.total):
        with suppress(FtranError):
            of_family(connection, file.file_id, sums_of(current))


def keep_through_purge(connection: Connection, home: Home, file: File) -> None:
    """Call it in the transaction that marks the file. Its relatives' figures depend on it, so stay too."""
    if file.total:
        of_family(connection, file.file_id, lasting_sums(connection, home, file), is_final=True)


def keep_through_erasure(
    connection: Connection, file: File, before: FileFigures, wanted: Sequence[Summed]
) -> None:
    """What its sums have lost since `before` is made good from now on. Its other sums are forgotten."""
    after, erased = of_family(connection, file.file_id, wanted)[file.file_id], _kept(connection, file).erased
    for key, by_outcome in before.sums.items():
        for outcome, amount in by_outcome.items():
            if lost := EXACT.subtract(amount, after.sums[key][outcome]):
                erased[key][outcome] = EXACT.add(erased.setdefault(key, {}).get(outcome, ZERO), lost)
    connection.execute(SQL["note_erased"], [sums.as_json(erased), sums.as_json(before.totals), file.file_id])


def _kept(connection: Connection, file: File) -> Kept:
    row = connection.execute(SQL["kept"], [file.file_id]).fetchone()
    return msgspec.json.decode(row[0], type=Kept) if row else Kept()


def _moves(connection: Connection, family: list[File]) -> dict[int, pl.DataFrame]:
    """By file, the records that do not count as their status says, with the outcome that they do count as."""
    if len(family) < 2 and not any(one.undo_conflicts for one in family):
        return {}
    facts = {"family": [one.file_id for one in family], "elsewhere": _ELSEWHERE}
    connection.execute(SQL["create"])
    connection.execute(SQL["members"], facts, prepare=False)
    details.find_fates(connection, "ftran_related", "ftran_standing")
    schema = {"file_id": pl.Int64, **_MOVES, RECORD_NO: pl.String}
    groups = frames.fetch(connection, SQL["moves"], facts, schema)
    connection.execute(SQL["drop"])
    moves = (
        groups.with_columns(pl.col(RECORD_NO).str.split(",")).explode(RECORD_NO).cast({RECORD_NO: pl.Int64})
    )
    return {one["file_id"][0]: one.drop("file_id").sort(RECORD_NO) for one in moves.partition_by("file_id")}


def _of_file(
    connection: Connection, file: File, wanted: Sequence[Summed], moves: pl.DataFrame | None
) -> FileFigures:
    moves = pl.DataFrame(schema=_MOVES) if moves is None else moves
    records = by_counts(**file.counts, undone=bool(file.undone_at))
    for usual, outcome, count in moves.group_by("usual", "outcome").len().iter_rows():
        records[usual] -= count
        if outcome != _ELSEWHERE:
            records[outcome] += count
    if not wanted:
        return FileFigures(records)

    kept, request_type = _kept(connection, file), as_accepted(connection, file)
    if file.erased_at and connection.execute(SQL["has_erased"], [file.file_id]).rowcount:
        # What is left of its records would give too small a sum.
        wanted = [one for one in wanted if one.key in kept.totals]
    details.read_by_index(connection)
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    lacking = Totals(
        connection, file.file_id, request_type, [one for one in wanted if one.key not in kept.totals]
    )
    for frame in stored.everywhere(connection, file, details.STATUSES) if lacking.sums else ():
        lacking.add(frame, transform)
    totals = {one.key: (kept.totals | lacking.sums)[one.key] for one in wanted}

    rest = "undone" if file.undone_at else "applied"
    found: Sums = {
        key: dict.fromkeys((*OUTCOMES, _ELSEWHERE), ZERO) | kept.erased.get(key, {}) for key in totals
    }
    for frame in _exceptions(connection, file, moves, rest):
        for key, amounts in sums.amounts_of(frame, transform, request_type, wanted).items():
            for outcome in frame["outcome"].unique():
                part = sums.total_of(amounts.filter(frame["outcome"] == outcome))
                found[key][outcome] = EXACT.add(found[key][outcome], part)
    for key, by_outcome in found.items():
        by_outcome[rest] = ZERO
        by_outcome[rest] = EXACT.subtract(totals[key], added(by_outcome.values()))
    return FileFigures(records, found, totals)


def _exceptions(connection: Connection, file: File, moves: pl.DataFrame, rest: str) -> Iterator[pl.DataFrame]:
    """The records that may have another outcome than `rest`, with the column `outcome`."""
    moved = moves.filter(pl.col("usual") == rest)[RECORD_NO]
    parts: list[tuple[Collection[str], pl.Series | None]] = []
    parts += [(_OF_STATUS, None)] if file.processed < file.total else []
    parts += [(["PROCESSED"], moved)] if moved.len() else []
    usual = pl.col(STATUS).replace_strict(_OF_STATUS, default=rest)
    for statuses, near in parts:
        for frame in stored.gathered(stored.everywhere(connection, file, statuses, near=near)):
            frame = frame.join(moves.select(RECORD_NO, "outcome"), RECORD_NO, how="left")
            yield frame.with_columns(pl.col("outcome").fill_null(usual))

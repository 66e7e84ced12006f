"""What a batch did or a file would do, and what to do next, for people and for programs."""

from collections import Counter
from contextlib import suppress
from typing import Any

import psycopg

from ftran.cli.common import coloured, error_lines, row_line, when
from ftran.engine.batch import Batch
from ftran.engine.context import Engine
from ftran.features.dry_run.preview import Hold, Preview, TableChanges, ZipPreview
from ftran.secrecy.causes import LOG, quoting_for
from ftran.store import error_groups, files, groups
from ftran.store.files import File
from ftran.wording import counted, listed, printable

PLAN_SIDE_EFFECTS = (
    "Nothing was changed or moved. While it ran, the plan held the locks that a run takes, "
    "and the sequence numbers that it drew are spent."
)

_FILES_IN_FULL = 10
_ENDS = {
    **{"COMPLETE": "complete", "HELD": "held", "PENDING": "unfinished"},
    **{"ROLLED_BACK": "rolled back", "CANCELLED": "cancelled", "DECLINED": "declined"},
}
_IN_A_REPORT = (
    *("error_message", "error_hint", "archived_to", "error_log"),
    *("rows_inserted", "rows_changed", "rows_deleted", "rows_left"),
)


def file_json(file: File) -> dict[str, Any]:
    names = ("file_id", "file_name", "status", "error_code", "total")
    counts = {
        name: {"total": total, "empty": empty} for name, (total, empty) in (file.group_counts or {}).items()
    }
    some = {"groups": counts, "member_of": file.member_of, "member_count": file.member_count}
    return {name: getattr(file, name) for name in names} | file.counts | {k: v for k, v in some.items() if v}


def batch_json(batch: Batch, *, in_full: bool = False) -> dict[str, Any]:
    more = _IN_A_REPORT if in_full else ()
    taken = [file_json(file) | {name: getattr(file, name) for name in more} for file in batch.files.values()]
    return {
        "batch_id": batch.batch_id,
        "status": batch.status,
        "error_code": batch.error_code,
        "files": taken,
    }


def batch_lines(batch: Batch, engine: Engine) -> list[str]:
    taken = list(batch.files.values())
    if len(taken) <= _FILES_IN_FULL:
        lines = [line for file in taken for line in file_lines(file, engine)]
    else:
        lines = _lines_of_many(taken, engine)
    if batch.batch_id is not None:
        lines += _totals(batch, taken)
    return lines


def _lines_of_many(taken: list[File], engine: Engine) -> list[str]:
    """Only those that need a person, and refused ones first."""
    unclean = [file for file in taken if file.status != "COMPLETE" or file.failed]
    unclean.sort(key=lambda file: file.status == "COMPLETE")
    lines = [line for file in unclean[:_FILES_IN_FULL] for line in file_lines(file, engine)]
    for file in unclean[_FILES_IN_FULL:]:
        about = file.error_code or _records_line(file.total, file.counts)
        lines.append(f"{printable(file)}: {coloured(file.status)}, {about}")
    if clean := len(taken) - len(unclean):
        other = counted(clean, "other file" if unclean else "file")
        lines.append(f"{other}: {coloured('COMPLETE')}, with no failed record. See `ftran files`.")
    return lines


def _totals(batch: Batch, taken: list[File]) -> list[str]:
    ends = Counter(_end_of(file) for file in taken)
    how_many = counted(len(taken), "file") if taken else "no files"
    head = f"Batch {batch.batch_id}: {coloured(batch.status)}, {how_many}"
    if others := listed({end: count for end, count in ends.items() if end != "complete"}):
        head += f", {'but with' if batch.status == 'COMPLETE' else 'with'} {others}"
    if len(taken) < 2:
        return [head]
    records: Counter[str] = Counter()
    rows: Counter[str] = Counter()
    for file in taken:
        records.update(file.counts)
        rows.update(_rows_of(file))
    lines = [head, f"  {_records_line(sum(file.total for file in taken), records)}"]
    return lines + [f"  Rows: {listed(rows)}"] * bool(rows.total())


def _end_of(file: File) -> str:
    return _ENDS.get(file.status) or _ENDS.get(str(file.error_code), "refused")


def _rows_of(file: File) -> dict[str, int]:
    rows = {"inserted": file.rows_inserted, "changed": file.rows_changed, "deleted": file.rows_deleted}
    return rows | {"left as they were": file.rows_left}


def refusal_lines(file: File, *, named: bool = False) -> list[str]:
    if file.status in ("COMPLETE", "PENDING"):
        return []
    return error_lines(str(file.error_code), f"{file}: " * named + str(file.error_message), file.error_hint)


def file_lines(file: File, engine: Engine, *, brief: bool = False) -> list[str]:
    lines = refusal_lines(file)
    if file.member_count:
        with suppress(psycopg.Error):
            members = files.members(engine.connection, file)
            lines += [printable(f"Member {one}, of {one.request_type}: {one.status}") for one in members]
    elif file.layout is not None:
        lines.append(_records_line(file.total, file.counts))
    lines += _groups_lines(file.group_counts)
    if line := listed(_rows_of(file)):
        lines.append(f"Rows: {line}")
    if file.failed + file.pending and not brief:
        with suppress(psycopg.Error):
            quoting = quoting_for(LOG, engine.connection, engine.home, file)
            causes = error_groups.commonest(engine.connection, file.file_id, quoting=quoting.service_words)
            lines += [printable(f"  line {cause.summary}") for cause in causes]
    lines += [f"Error log: {printable(file.error_log)}"] if file.error_log else []
    lines += [f"Moved to: {printable(file.archived_to)}"] if file.archived_to else []
    lines += [] if brief else _next_steps(file)
    return [f"{printable(file)}: {coloured(file.status)}", *(f"  {line}" for line in lines)]


def _records_line(total: int, counts: dict[str, int]) -> str:
    return ": ".join(filter(None, [counted(total, "record"), listed(counts)]))


def _groups_lines(counts: groups.GroupCounts | None) -> list[str]:
    return [printable(f"Groups: {groups.in_words(counts)}")] if counts else []


def _next_steps(file: File) -> list[str]:
    if file.status != "COMPLETE":
        return []
    steps = []
    if file.failed:
        steps.append(f"See the failed records: ftran records {file.file_id} --status ERROR")
        steps.append(f"Fix them: ftran rejects {file.file_id}, then ftran correct {file.file_id} FILE")
    if file.pending:
        steps.append(f"Apply the pending records: ftran process --request-type {file.request_type}")
    return steps


def preview_lines(preview: Preview) -> list[str]:
    lines = []
    if preview.error_code and not preview.trips:
        lines += error_lines(preview.error_code, str(preview.error_message), preview.error_hint)
    lines += [printable(f"Guard {trip.guard}: {trip.message}") for trip in preview.trips]
    if preview.total or preview.status in ("COMPLETE", "HELD"):
        counts = {name: getattr(preview, name) for name in ("processed", "failed", "skipped", "pending")}
        lines.append(_records_line(preview.total, counts))
    lines += _groups_lines(preview.group_counts)
    for one in preview.refusals:
        lines.append(printable(f"  line {one.summary}"))
    lines += [printable(line) for table in preview.tables for line in _table_lines(table)]
    if missing := preview.missing:
        verb = "deleted" if missing.action == "delete" else "ended"
        rows = f"{missing.rows:,} of {missing.of_rows:,} rows of {missing.table}"
        lines.append(printable(f"Full snapshot: {rows} are missing, and would be {verb}"))
    lines += [printable(f"Not tried, and not in the figures: {label}") for label in preview.not_tried]
    if isinstance(preview, ZipPreview):
        lines += [line for member in preview.members for line in preview_lines(member)]
    head = f"{printable(preview.file_name)}: would be {coloured(preview.status)}"
    return [head, *(f"  {line}" for line in lines)]


def hold_lines(hold: Hold) -> list[str]:
    lines = [*preview_lines(hold.preview), f"Held at {when(hold.held_at, seconds=True)}"]
    if hold.decision:
        at = when(hold.decided_at, seconds=True)
        lines.append(printable(f"{hold.decision.capitalize()} by {hold.decided_by} at {at}"))
    return lines


def _table_lines(table: TableChanges) -> list[str]:
    rows = {"inserted": table.inserted, "changed": table.changed, "deleted": table.deleted}
    size = "" if table.rows_before is None else f" ({counted(table.rows_before, 'row')})"
    lines = [f"Table {table.table}{size}: {listed(rows | {'left as they are': table.left}) or 'no change'}"]
    lines += ["  It would be truncated first"] * table.truncated
    lines += [f"  {name} changes in {count:,}" for name, count in table.columns.items()]
    return lines + [f"  e.g. {row_line(example)}" for example in table.examples]

"""What a file would do, for people."""

from ftran.batch.guarding.preview import Hold, Preview, TableChanges
from ftran.cli.output import coloured, error_lines, row_line, when
from ftran.cli.summary import records_line
from ftran.safe_text import printable
from ftran.wording import counted, listed

UNAVOIDABLE = (
    "Nothing was changed or moved. While it ran, the plan held the locks that a run takes, "
    "and the sequence numbers that it drew are spent."
)


def preview_lines(preview: Preview) -> list[str]:
    lines = []
    if preview.error_code and not preview.trips:
        lines += error_lines(preview.error_code, str(preview.error_message), preview.error_hint)
    lines += [printable(f"Guard {trip.guard}: {trip.message}") for trip in preview.trips]
    if preview.total or preview.status in ("COMPLETE", "HELD"):
        counts = {name: getattr(preview, name) for name in ("processed", "failed", "skipped", "pending")}
        lines.append(records_line(preview.total, counts))
    for one in preview.refusals:
        lines.append(printable(f"  line {one.summary}"))
    lines += [printable(line) for table in preview.tables for line in _table_lines(table)]
    if missing := preview.missing:
        verb = "deleted" if missing.action == "delete" else "ended"
        rows = f"{missing.rows:,} of {missing.of_rows:,} rows of {missing.table}"
        lines.append(printable(f"Full snapshot: {rows} are missing, and would be {verb}"))
    lines += [printable(f"Not tried, and not in the figures: {label}") for label in preview.not_tried]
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

"""The commands that answer for what was received: find, reconcile, marks and erase."""

import json
import shlex
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.common import (
    HERE,
    Entity,
    EntityCode,
    FileId,
    FirstDay,
    HomeOption,
    JsonOption,
    LastDay,
    TypeCode,
    opened,
    require_days_in_order,
    say,
    table,
    when,
)
from ftran.wording import counted, printable

if TYPE_CHECKING:
    from ftran.engine.context import Engine
    from ftran.features.erase.erase import Erasure
    from ftran.features.reconcile.reconcile import Balance
    from ftran.features.search.find import FoundRecord

app = typer.Typer()

_DAY = ["%Y-%m-%d"]


def _json(value: object) -> str:
    return json.dumps(value, default=datetime.isoformat)


def _types(engine: "Engine", code: str | None) -> list[str] | None:
    from ftran.store import files

    return [files.current_type(engine.connection, engine.home, code).code] if code else None


@app.command()
def find(
    value: Annotated[
        str, typer.Argument(help="The whole value, which is case-sensitive.", show_default=False)
    ],
    field: Annotated[
        str | None,
        typer.Option(
            help="Search this field instead. Unless it is an id or key, every record is read, so narrow "
            "the search by type and date."
        ),
    ] = None,
    request_type: TypeCode = None,
    first: FirstDay = None,
    last: LastDay = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Find records by id or key, in any file and status.

    The newest file comes first. After a purge, only a single-field `record_id` can be found.
    """
    from ftran.features.history import events
    from ftran.features.recovery.manifests import require_erasure_key
    from ftran.features.search import index
    from ftran.features.search.find import Finder

    require_days_in_order(first, last)
    with opened(home) as engine:
        scope = index.Scope(
            _types(engine, request_type), *events.days(first and first.date(), last and last.date())
        )
        require_erasure_key(engine)
        index.catch_up(engine, scope)
        finder = Finder(engine.connection, engine.home)
        with closing(finder.find(value, scope, field)) as found:
            if as_json:
                for one in found:
                    say(_json(vars(one)))
                return
            rows = list(map(_row_of, found))
        notes = finder.blind_spots(scope, field)
    heads = ("File", "Record", "Line", "Status", "Type", "Name", "Arrived", "Field", "Cause")
    none = f"No record has {value} as its {field or 'id or key'}."
    say(*table(heads, rows) if rows else [printable(none + " --field looks in another field." * (not field))])
    if notes:
        say(*map(printable, notes))


def _row_of(one: "FoundRecord") -> tuple[object, ...]:
    notes = [
        one.undone and "undone",
        one.purged and "purged",
        one.corrected_by and f"corrected by file {one.corrected_by}",
        one.cause,
    ]
    file = (one.request_type, one.file_name, when(one.accepted_at))
    return (
        one.file_id,
        one.record_no,
        one.line,
        one.status,
        *file,
        one.field,
        "; ".join(map(str, filter(None, notes))),
    )


@app.command()
def reconcile(
    first: Annotated[
        datetime,
        typer.Option(
            "--from", formats=_DAY, help="The first day to include, in local time.", show_default=False
        ),
    ],
    last: Annotated[
        datetime,
        typer.Option(
            "--to", formats=_DAY, help="The last day to include, in local time.", show_default=False
        ),
    ],
    more_sums: Annotated[
        list[str] | None,
        typer.Option(
            "--sum",
            metavar="FIELD",
            help="Also sum this field. Unless it is listed under `reconcile`, its sum is unknown after a "
            "purge or erasure.",
        ),
    ] = None,
    request_type: TypeCode = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, help="Also write the report as an Excel workbook."),
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Account for what was received, in counts and sums by type, feed and day.

    Each record counts as applied, failed, skipped, waiting or undone. A correction counts in place of the
    record it replaces.
    """
    from ftran.features.reconcile.reconcile import Reconciler, by_type

    require_days_in_order(first, last)
    with opened(home) as engine:
        reconciler = Reconciler(engine.connection, engine.home)
        found = reconciler.balances(first.date(), last.date(), more_sums or (), _types(engine, request_type))
        if output:
            from ftran.features.reconcile import workbook
            from ftran.reports.rejects import saving

            with saving(output) as stream:
                workbook.write(stream, found)
    if as_json:
        return say(*(_json(one.as_json()) for one in found))
    lines = [line for total, days in by_type(found) for line in (*_balance_lines(total, days), "")]
    say(*lines[:-1] or ["No file arrived in those days."])


def _balance_lines(total: "Balance", days: list["Balance"]) -> list[str]:
    from ftran.features.reconcile.reconcile import COLUMNS

    rows: list[tuple[object, ...]] = []
    for one in (*days, total) if days[1:] else days:
        counts = (one.files, one.corrections, one.refused)
        rows.append((one.feed, one.day or "Total", *counts, "records", *one.records.values()))
        for name, sums in one.sums.items():
            rows.append((*[None] * 5, name, *(sums[column] if sums else "?" for column in COLUMNS)))
    heads = ("Feed", "Day", "Files", "Corrections", "Refused", "Of", *map(str.capitalize, COLUMNS))
    notes = [
        f"Corrections changed the sum of {name} by {sums['adjusted']:+f}."
        if sums
        else f"?: records were purged or erased before the sum of {name} was kept. List it under `reconcile`."
        for name, sums in total.sums.items()
        if not sums or sums["adjusted"]
    ]
    return [printable(total.request_type), *table(heads, rows), *map(printable, notes)]


@app.command()
def marks(file_id: FileId, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show who retried or ignored a file's records, and why.

    This log survives a purge.
    """
    from ftran.store import files
    from ftran.store.marks import of_file

    with opened(home) as engine:
        file = files.get(engine.connection, file_id)
        found = of_file(engine.connection, file_id)
    if as_json:
        return say(*(_json(vars(one)) for one in found))
    rows = [(when(m.marked_at), m.actor, m.from_status, m.to_status, m.records, m.reason) for m in found]
    heads = ("When", "By", "From", "To", "Records", "Reason")
    say(*table(heads, rows) if rows else [printable(f"Nobody has marked a record of {file}.")])


@app.command()
def erase(
    entity: Entity,
    code: EntityCode,
    ticket: Annotated[
        str, typer.Option(help="The ticket that requests the erasure, for the log.", show_default=False)
    ],
    field: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TYPE.]FIELD", help="Also erase the code from this place, as the plan lists it."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Permanently remove one entity's values from ftran's records and history.

    Delete its rows from your own tables first. Archived files, receipts and backups are not changed. It shows
    a plan and asks; with --json and no --yes, it only shows the plan.
    """
    from ftran.features.erase import erase

    with opened(home) as engine:
        agreed = None
        if not yes:
            found = erase.plan(engine, entity, code, field or ())
            if as_json:
                return say(_json(asdict(found)))
            say(*_erasure_lines(found), "")
            typer.confirm("This cannot be taken back. Erase it?", abort=True)
            agreed = found.fingerprint
        done = erase.erase(engine, entity, code, ticket, field or (), agreed)
    say(*[_json(asdict(done))] if as_json else _erasure_lines(done))


def _erasure_lines(found: "Erasure") -> list[str]:
    removed, earlier = found.removed, "".join(f", once {code}" for code in found.codes[1:])
    rows = [
        ("Events in its history", removed.history_events),
        (f"Records, in {counted(removed.files, 'file')}", removed.records),
        ("Of those, waiting or failed, and so given up", removed.given_up),
        ("Originals of uploads", removed.originals),
        *([("Kept copies of exported files", removed.exports)] if removed.exports else []),
    ]
    outcome = "Erased" if found.complete else "Partly erased" if found.erased else "To erase"
    lines = table((f"{outcome}: {found.entity} {found.codes[0]}{earlier}", ""), rows)
    notes = [
        f"{name} still has {counted(count, 'row')} of it, which ftran leaves to you. Deleting a row puts its "
        "values in history, so erase after that."
        for name, count in found.live_rows.items()
    ]
    notes += [
        f"{counted(one.records, 'record')} of {one.request_type} with this code {one.place} will stay. "
        f"If it names the {found.entity} there, add --field {shlex.quote(f'{one.request_type}.{one.field}')}."
        for one in found.other_fields
    ]
    notes += [
        f"This code will stay in {one.column}, in {counted(one.changes, 'change')} to {one.table}. "
        f"If it names the {found.entity} there, add --field {shlex.quote(one.option)}."
        for one in found.other_columns
    ]
    notes += [
        f"This code is still in ftran.{place}, in {counted(count, 'row')}."
        for place, count in found.elsewhere.items()
    ]
    if removed.mentions:
        notes.append(f"Its code is taken out of {counted(removed.mentions, 'change')} to other entities.")
    if not any(vars(removed).values()) and not (found.other_fields or found.other_columns or found.elsewhere):
        notes.append("ftran holds nothing under this code. Check its spelling and its capitals.")
    if found.unpublished:
        notes.append(f"Subscribers will not get its changes in {counted(found.unpublished, 'waiting post')}.")
    lines += ["", *map(printable, notes)] if notes else []
    if found.copies:
        lines += ["", "These lie outside the database, and may still hold its values:"]
        lines += table(("File", "Copy", "Where"), [(one.file_id, one.kind, one.path) for one in found.copies])
    return lines

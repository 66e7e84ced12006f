"""The commands that show history, bring in an old system's, and take a file back."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import replace

from ftran.cli.common import (
    HERE,
    Entity,
    EntityCode,
    FileId,
    FirstDay,
    HomeOption,
    JsonOption,
    LastDay,
    opened,
    require_days_in_order,
    row_line,
    say,
    table,
    when,
)
from ftran.errors import Code, FtranError
from ftran.wording import printable

if TYPE_CHECKING:
    from ftran.engine.context import Engine
    from ftran.features.history.blame import Blame
    from ftran.features.history.events import Event
    from ftran.features.history.migration import Reconciliation
    from ftran.features.undo.undo import Undo

app = typer.Typer()

_WHY_NO_EVENT = {
    "not_loaded": "it failed a check or still waits; see `ftran files` and `ftran records`",
    "repeated": "another export holds the same snapshot",
    "join_only": "its table only joins others",
    "no_entity": "it leads to no entity's code; an export that it joins may be missing",
    "unchanged": "no approved attribute changed",
}


@app.command()
def history(
    entity: Entity,
    code: EntityCode,
    first: FirstDay = None,
    last: LastDay = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Show an entity's changes, oldest first.

    Each has its before and after values, author, file and line.
    """
    from ftran.features.history import events
    from ftran.store import details

    require_days_in_order(first, last)
    with opened(home) as engine:
        since, before = events.days(first and first.date(), last and last.date())
        entity = events.entity_named(engine.connection, entity)
        found = events.revisions(events.history(engine.connection, entity, code, since=since, before=before))
        lines = details.lines_at(
            engine.connection, ((one.first.file_id, one.first.record_no) for one in found)
        )
    if as_json:
        return say(json.dumps(events.as_json(entity, found)))
    if not found:
        say(printable(f"There is no history of {entity} {code}{' in those days' if first or last else ''}."))
    for revision in found:
        event = revision.first
        origin = f", file {event.file_id}" if event.file_id else ""
        origin += f", {_place(event, lines)}" if event.record_no else ""
        origin += ", from the old system" if event.migrated else ""
        origin += f", undoing file {event.undoes_file_id}" if event.undoes_file_id else ""
        at = when(event.at, seconds=True)
        for part in revision.events:
            key = ", ".join(f"{name} {value}" for name, value in part.key.items())
            what = f"{part.action} {part.section}" + (f" ({key})" if key else "")
            heading = f"{at}  {what} by {event.actor or 'an unknown author'}{origin}"
            say(printable(heading if part is event else f"  and {what}"))
            changes = [(name, change.before, change.after) for name, change in part.changes.items()]
            say(*(f"    {line}" for line in table(("Attribute", "Before", "After"), changes)))
        say("")


@app.command()
def blame(entity: Entity, code: EntityCode, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show who and what last set each of an entity's current values."""
    from ftran.features.history.blame import blame, dated
    from ftran.store import details

    with opened(home) as engine:
        found = blame(engine.connection, entity, code)
        lines = details.lines_at(engine.connection, ((one.file_id, one.record_no) for one in found))
    if as_json:
        return say(*(json.dumps(vars(one), default=datetime.isoformat) for one in dated(found)))
    rows = [
        (
            *(one.section, _key(one.key), one.attribute),
            one.value if one.action in ("insert", "update") else "(row deleted)",
            when(one.at, seconds=True) if one.at else "not in history",
            *(one.actor, _origin_of(one), _place(one, lines).removeprefix("line ")),
        )
        for one in found
    ]
    heads = ("Section", "Key", "Attribute", "Value", "Set at", "By", "File", "Line")
    say(*table(heads, rows) if rows else [printable(f"There is no history of {entity} {code}.")])


def _place(one: "Event | Blame", lines: Mapping[tuple[int, int], int]) -> str:
    """A purged file has left only its records' numbers."""
    if line := lines.get((one.file_id or 0, one.record_no or 0)):
        return f"line {line}"
    return f"record {one.record_no}" if one.record_no else ""


def _origin_of(one: "Blame") -> str:
    if one.undoes_file_id:
        return f"the undo of file {one.undoes_file_id}"
    file = f"{one.file_name} (file {one.file_id})" if one.file_id else ""
    return f"the old system, in {file}" if one.migrated else file


@app.command("migrate-history")
def migrate_history(
    file_path: Annotated[
        str | None,
        typer.Option(help="First load the exports in this folder, whose names start with TABLE_HIST."),
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Convert an old system's snapshots into history, using the mappings in history/.

    Exports may overlap and come in any order, and it is safe to run again.
    """
    from ftran.features.history import mappings, migration
    from ftran.features.history.mappings import OldSystem

    with opened(home) as engine:
        old = OldSystem.load(engine.home)
        migration.check_timezone(engine.connection, old)
        mappings.prepare_staging(engine.connection, engine.home, old)
        for code in map(mappings.staging_type, old.mappings if file_path else ()):
            _load_exports(engine, code, str(file_path))
        accounts = migration.migrate(engine.connection, old)
    say(*([json.dumps({"tables": list(map(vars, accounts))})] if as_json else _account_lines(accounts)))


def _load_exports(engine: "Engine", code: str, file_path: str) -> None:
    """Stops the command if an export is refused, since events made without it would be wrong."""
    from ftran.engine.context import Options
    from ftran.engine.run import Source, run

    batch = run(engine, Source(code, file_path, f"{code}%", may_be_empty=True), Options())
    for problem in batch.errors:
        raise problem
    for file in batch.files.values():
        if file.error_code:
            message = f"{file.file_name} (file {file.file_id}): {file.error_message} Nothing was migrated."
            hint = f"{file.error_hint or ''} For old exports, [file] is in history/exports.toml."
            raise FtranError(Code(file.error_code), message, hint.strip())


def _account_lines(accounts: list["Reconciliation"]) -> list[str]:
    def label(name: str) -> str:
        return name.replace("_", " ").capitalize()

    names = list(vars(accounts[0]))
    totals = {name: sum(vars(account)[name] for account in accounts) for name in names[1:]}
    rows = [*(list(vars(account).values()) for account in accounts), ["Total", *totals.values()]]
    reasons = [f"{label(name)}: {why}." for name, why in _WHY_NO_EVENT.items() if totals[name]]
    return [
        *table(list(map(label, names)), rows),
        *(["", "Why a row made no event:"] if reasons else []),
        *reasons,
    ]


@app.command()
def undo(
    file_id: FileId,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    skip_conflicts: Annotated[
        bool, typer.Option("--skip-conflicts", help="Leave what has changed since, and undo the rest.")
    ] = False,
    limit: Annotated[
        int, typer.Option(min=0, max=2**31, help="How many conflicts to list for each table, or 0 for all.")
    ] = 50,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Revert what a file changed in tracked tables.

    It shows a plan and asks; with --json and no --yes, it only shows the plan. It never overwrites later
    changes, and exits 1 if nothing was undone. Undo the newest file first.
    """
    from ftran.engine import notices
    from ftran.features.undo import undo

    def show(found: "Undo") -> None:
        say(*([json.dumps(_undo_json(found))] if as_json else _undo_lines(found)))

    with opened(home) as engine:
        agreed, most = None, limit or None
        try:
            if not yes:
                found = undo.plan(engine, file_id, most_conflicts=most)
                if found.conflict_count and not skip_conflicts:
                    raise undo.ConflictError(found)
                show(found)
                if as_json:
                    return
                typer.confirm("Undo it?", abort=True)
                agreed = found.fingerprint
            done = undo.undo(
                engine, file_id, skip_conflicts=skip_conflicts, agreed=agreed, most_conflicts=most
            )
        except undo.ConflictError as error:
            show(error.plan)
            raise
        if yes:
            show(done)
        if not as_json:
            if done.set_by_triggers:
                say(printable(f"Triggers gave other values to {', '.join(done.set_by_triggers)}."))
            say(printable(f"{done.file}: {done.file.error_message} {done.file.error_hint}"))
        notices.deliver_before_exit(engine)


def _undo_json(found: "Undo") -> dict[str, Any]:
    return {
        "file_id": found.file.file_id,
        "file_name": found.file.file_name,
        "undone": found.undone,
        "tables": list(map(asdict, found.tables)),
        "examples": [
            {
                "table": one.table,
                "action": one.statement,
                "key": {part.column: part.value for part in one.key},
                "record_no": one.record_no,
                "changes": {name: change._asdict() for name, change in one.changes.items()},
            }
            for one in found.examples
        ],
        "conflict_count": found.conflict_count,
        "conflicts": list(map(asdict, found.conflicts)),
        "merged_with": found.merged_with,
        "corrections": found.corrections,
        "set_by_triggers": found.set_by_triggers,
    }


def _undo_lines(found: "Undo") -> list[str]:
    lines = [printable(f"The undo of {found.file}:"), ""]
    figures = [
        (
            *(one.table, one.to_delete, one.to_update, one.to_insert, one.conflicts),
            ", ".join(f"{name} {count:,}" for name, count in one.columns.items()),
        )
        for one in found.tables
    ]
    heads = ("Table", "Delete", "Update", "Insert", "Conflicts", "Values put back")
    lines += table(heads, figures) if figures else ["It changed no row."]
    lines += ["", "For example:"] if found.examples else []
    for one in found.examples:
        row = one if one.action == "change" else replace(one, values=[])
        lines.append(f"  {printable(one.table)}: {row_line(row)}")
    conflicts = [
        (c.table, _key(c.key), c.column or "(the row)", c.before_file, c.now, c.cause, c.actor, c.file_id)
        for c in found.conflicts
    ]
    if conflicts:
        lines += ["", "Conflicts, which stay as they are:"]
        lines += table(("Table", "Key", "Column", "Was", "Is", "Cause", "By", "File"), conflicts)
    if len(conflicts) < found.conflict_count:
        lines.append(f"These are {len(conflicts):,} of {found.conflict_count:,}. --limit 0 lists all.")
    if found.merged_with:
        lines += [
            "",
            f"The other files of its merged job stay applied: {', '.join(map(str, found.merged_with))}.",
        ]
    if found.corrections:
        lines += ["", f"Its corrections stay applied: {', '.join(map(str, found.corrections))}."]
    return [*lines, ""]


def _key(key: Mapping[str, str | None]) -> str:
    return ", ".join(map(str, key.values()))

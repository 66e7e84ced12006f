"""The commands that take a file back, and say who set each value."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import replace

from ftran.cli.opening import opened
from ftran.cli.options import (
    HERE,
    Entity,
    EntityCode,
    FileId,
    HomeOption,
    JsonOption,
)
from ftran.cli.output import row_line, say, table, when
from ftran.safe_text import printable

if TYPE_CHECKING:
    from ftran.batch.undoing.undo import Undo
    from ftran.history.blame import Blame

app = typer.Typer()


@app.command()
def undo(
    file_id: FileId,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    skip_conflicts: Annotated[
        bool, typer.Option("--skip-conflicts", help="Leave the conflicts as they are, and undo the rest.")
    ] = False,
    limit: Annotated[
        int, typer.Option(min=0, max=2**31, help="Conflicts to list for each table. 0: all.")
    ] = 50,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Put back what a file changed in tracked tables. With --json and no --yes, only show the plan."""
    from ftran.batch import notices
    from ftran.batch.undoing import undo as undoing

    def show(found: "Undo") -> None:
        say(*([json.dumps(_as_json(found))] if as_json else _plan_lines(found)))

    with opened(home) as engine:
        agreed, most = None, limit or None
        try:
            if not yes:
                found = undoing.plan(engine, file_id, most_conflicts=most)
                if found.conflict_count and not skip_conflicts:
                    raise undoing.ConflictError(found)
                show(found)
                if as_json:
                    return
                typer.confirm("Undo it?", abort=True)
                agreed = found.fingerprint
            done = undoing.undo(
                engine, file_id, skip_conflicts=skip_conflicts, agreed=agreed, most_conflicts=most
            )
        except undoing.ConflictError as error:
            show(error.plan)
            raise
        if yes:
            show(done)
        if not as_json:
            if done.set_by_triggers:
                say(printable(f"Triggers gave other values to {', '.join(done.set_by_triggers)}."))
            say(printable(f"{done.file}: {done.file.error_message} {done.file.error_hint}"))
        notices.deliver_before_exit(engine)


def _as_json(found: "Undo") -> dict[str, Any]:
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
        "set_by_triggers": found.set_by_triggers,
    }


def _key(key: Mapping[str, str | None]) -> str:
    return ", ".join(map(str, key.values()))


def _plan_lines(found: "Undo") -> list[str]:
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
    return [*lines, ""]


@app.command()
def blame(entity: Entity, code: EntityCode, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show, for each attribute of one entity, the file, record, person and time that last set it."""
    from ftran.history import blame as blaming

    with opened(home) as engine:
        found = blaming.blame(engine.connection, entity, code)
    if as_json:
        return say(*(json.dumps(vars(one) | {"at": one.at.isoformat()}) for one in found))
    rows = [
        (
            *(one.section, _key(one.key), one.attribute),
            one.value if one.action in ("insert", "update") else "(row deleted)",
            *(when(one.at, seconds=True), one.actor, _source(one), one.record_no),
        )
        for one in found
    ]
    heads = ("Section", "Key", "Attribute", "Value", "Set at", "By", "File", "Record")
    say(*table(heads, rows) if rows else [printable(f"There is no history of {entity} {code}.")])


def _source(one: "Blame") -> str:
    if one.undoes_file_id:
        return f"the undo of file {one.undoes_file_id}"
    file = f"{one.file_name} (file {one.file_id})" if one.file_id else ""
    return f"the old system, in {file}" if one.migrated else file

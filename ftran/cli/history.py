"""The commands that show an entity's history, and bring in an old system's."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.opening import opened
from ftran.cli.options import (
    HERE,
    Entity,
    EntityCode,
    FirstDay,
    HomeOption,
    JsonOption,
    LastDay,
)
from ftran.cli.output import say, table, when
from ftran.errors import Code, FtranError
from ftran.safe_text import printable

if TYPE_CHECKING:
    from ftran.batch.engine import Engine
    from ftran.history.migration import Reconciliation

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
    """Show what changed in one entity, oldest first: before and after, who, file and record."""
    from ftran.history import timeline

    if first and last and first > last:
        raise typer.BadParameter("--from is after --to.")
    with opened(home) as engine:
        since, before = timeline.days(first and first.date(), last and last.date())
        entity = timeline.entity_named(engine.connection, entity)
        events = timeline.history(engine.connection, entity, code, since=since, before=before)
    if as_json:
        return say(json.dumps(timeline.as_json(entity, events)))
    if not events:
        say(printable(f"There is no history of {entity} {code}{' in those days' if first or last else ''}."))
    for event in events:
        key = ", ".join(f"{name} {value}" for name, value in event.key.items())
        origin = f", file {event.file_id}" if event.file_id else ""
        origin += f", record {event.record_no}" if event.record_no else ""
        origin += ", from the old system" if event.migrated else ""
        origin += f", undoing file {event.undoes_file_id}" if event.undoes_file_id else ""
        what = f"{event.action} {event.section}" + (f" ({key})" if key else "")
        changes = [(name, change.before, change.after) for name, change in event.changes.items()]
        at = when(event.at, seconds=True)
        say(printable(f"{at}  {what} by {event.actor or 'an unknown author'}{origin}"))
        say(*(f"    {line}" for line in table(("Attribute", "Before", "After"), changes)), "")


@app.command("migrate-history")
def migrate_history(
    file_path: Annotated[
        str | None, typer.Option(help="First load the exports in this folder, named TABLE_HIST….")
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Turn an old system's snapshots into events, by the mappings in history/. Safe to run again."""
    from ftran.history import migration, staging
    from ftran.history.mappings import OldSystem

    with opened(home) as engine:
        old = OldSystem.load(engine.home)
        migration.check_timezone(engine.connection, old)
        staging.prepare(engine.connection, engine.home, old)
        for code in map(staging.type_code, old.mappings if file_path else ()):
            _load(engine, code, str(file_path))
        accounts = migration.migrate(engine.connection, old)
    say(*([json.dumps({"tables": list(map(vars, accounts))})] if as_json else _account_lines(accounts)))


def _load(engine: "Engine", code: str, file_path: str) -> None:
    """Stops the command if an export is refused, since events made without it would be wrong."""
    from ftran.batch.engine import Options
    from ftran.batch.run import Source, run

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

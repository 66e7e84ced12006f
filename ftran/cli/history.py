"""The commands that show an entity's history, and bring in an old system's."""

import json
from datetime import datetime
from typing import Annotated

import typer

from ftran.cli.opening import HERE, HomeOption, JsonOption, opened
from ftran.cli.output import printable, say, table

app = typer.Typer()

_DAY = ["%Y-%m-%d"]


@app.command()
def history(
    entity: Annotated[str, typer.Argument(help="An entity in ftran.toml.", show_default=False)],
    code: Annotated[str, typer.Argument(help="Its code.", show_default=False)],
    first: Annotated[datetime | None, typer.Option("--from", formats=_DAY, help="The first day.")] = None,
    last: Annotated[datetime | None, typer.Option("--to", formats=_DAY, help="The last day.")] = None,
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
        what = f"{event.action} {event.section}" + (f" ({key})" if key else "")
        changes = [(name, change.before, change.after) for name, change in event.changes.items()]
        when = f"{event.at.astimezone():%Y-%m-%d %H:%M:%S}"
        say(printable(f"{when}  {what} by {event.actor or 'an unknown author'}{origin}"))
        say(*(f"    {line}" for line in table(("Attribute", "Before", "After"), changes)), "")

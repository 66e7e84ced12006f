"""The command that brings a restored database up to its archive."""

import json
from typing import Annotated

import typer

from ftran.cli.opening import opened
from ftran.cli.options import HERE, HomeOption, JsonOption
from ftran.cli.output import say, table
from ftran.safe_text import printable

app = typer.Typer()

_HEADS = ("ID", "Request type", "File", "State", "Records", "Outcome")


@app.command()
def recover(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Replay what is missing.")] = False,
    give_up: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Go on without this, or without `all`. It may be repeated."),
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """After a restore, show what the archive has and the database lacks. With --yes, replay it in order."""
    from ftran.batch.recovery import recover as recovering

    with opened(home) as engine:
        done = recovering.recover(engine, apply=yes, give_up=give_up or ())
        left = [one for one in done.missing if one.outcome == "missing"]
        if as_json:
            say(*(json.dumps(vars(one)) for one in done.missing))
        elif done.missing:
            rows = [
                (one.id, one.request_type, one.file_name, one.state, one.records, one.outcome)
                for one in done.missing
            ]
            say(*table(_HEADS, rows))
            say(*(printable(f"{one.id} cannot be replayed. {one.obstacle}") for one in left if one.obstacle))
        if done.error:
            raise done.error
        if not as_json:
            say(
                "`ftran recover --yes` replays it."
                if left
                else "The database is up to date with its archive."
            )

"""The commands that get a user started: init, check and demo."""

from pathlib import Path
from typing import Annotated

import typer

from ftran.cli.opening import HERE, HomeOption, opened, reporting
from ftran.cli.output import coloured, error_lines, printable, say
from ftran.errors import FtranError

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path | None, typer.Argument(help="Default: the home.", show_default=False)] = None,
    home: HomeOption = HERE,
) -> None:
    """Make a home, or add what one lacks. It overwrites nothing."""
    from ftran.config.new_home import make_home

    folder = (folder or home).resolve()
    with reporting():
        made = make_home(folder)
    say(f"The home {folder} has everything already." if not made else f"Made in {folder}: {', '.join(made)}")
    say("Next: ftran init --from SAMPLE drafts a request type from a file of yours.")


@app.command()
def check(
    request_type: Annotated[str | None, typer.Option(help="Only this one, and its feeds.")] = None,
    home: HomeOption = HERE,
) -> None:
    """Test the configuration, locations, keys, database and target columns. It changes nothing."""
    from ftran.batch import check as checks

    problems = 0
    with opened(home) as engine:
        for finding in checks.check(engine, request_type):
            if isinstance(error := finding.outcome, FtranError):
                problems += 1
                lines = error_lines(error.code, error.text, error.hint)
                say(f"{coloured('FAIL')} {finding.subject}", *(f"       {line}" for line in lines))
            else:
                say(f"{coloured('ok  ')} {finding.subject}: {printable(finding.outcome)}")
    say(f"{problems} to fix." if problems else "Everything is in order.")
    raise typer.Exit(bool(problems))


@app.command()
def demo() -> None:
    """Drop an encrypted payments file on a private SFTP server, run it, show the result and clean up."""
    from ftran.batch.mishaps import explaining
    from ftran.demo.tour import tour

    with reporting(), explaining():
        tour(say)

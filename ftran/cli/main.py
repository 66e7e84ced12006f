"""The `ftran` command. Each command imports the engine when it runs, so that --help is quick."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from ftran.cli import (
    batches,
    daemon,
    database,
    files,
    guards,
    history,
    outbox,
    portal,
    recover,
    setup,
    undo,
    uploads,
    worker,
)
from ftran.cli.allocators import keep_freed_memory
from ftran.cli.help import CommandsByTask
from ftran.cli.output import complain, start_logging
from ftran.errors import Code, FtranError

_TYPER_INTERRUPTED = 130
_OBJECTS_BETWEEN_SWEEPS = 20_000

app = typer.Typer(
    cls=CommandsByTask,
    help="Apply the records of dropped files to PostgreSQL, each exactly once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    batches,
    guards,
    daemon,
    files,
    history,
    outbox,
    portal,
    recover,
    setup,
    undo,
    uploads,
    worker,
):
    app.add_typer(commands.app)
app.add_typer(database.app, name="db")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ftran {version('ftran')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    home: Annotated[
        Path | None, typer.Option(help="The home. Default: FTRAN_HOME, else the current folder.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if home:
        os.environ["FTRAN_HOME"] = str(home)


def main() -> None:
    # Sweeping the libraries' objects, as they load and again at exit, would find nothing and take time.
    gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
    atexit.register(gc.freeze)
    keep_freed_memory()
    # A scheduler's SIGTERM ends a run as Ctrl-C does: with its state noted, and exit 75.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        start_logging()
        app()
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != _TYPER_INTERRUPTED:
            raise
        complain(FtranError(Code.INTERRUPTED, "It was stopped by a signal.", "Run the same command again."))
        sys.exit(Code.INTERRUPTED.exit)

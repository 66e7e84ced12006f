"""The `ftran` command. Each command imports the engine when it runs, so that --help is quick."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from ftran.cli import (
    answers,
    batches,
    cases,
    daemon,
    database,
    exports,
    files,
    history,
    portal,
    reference,
    setup,
    uploads,
)
from ftran.cli.common import HOME_HELP, CommandsByTask, complain, start_logging
from ftran.errors import Code, FtranError

_POLARS_SETTING = "_RJEM_MALLOC_CONF"
# mallopt's parameters, from glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8

_TYPER_INTERRUPTED = 130
_OBJECTS_BETWEEN_SWEEPS = 20_000

app = typer.Typer(
    cls=CommandsByTask,
    help="Load the files that banks and partners send into PostgreSQL, with a status for every record.\n\n"
    "`ftran help NAME` explains any configuration key, command, error code or exit code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (answers, batches, cases, daemon, exports, files, history, portal, reference, setup, uploads):
    app.add_typer(commands.app)
app.add_typer(database.app, name="db")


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


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ftran {version('ftran')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    home: Annotated[
        Path | None,
        typer.Option(help=HOME_HELP),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if home:
        os.environ["FTRAN_HOME"] = str(home)


def keep_freed_memory() -> None:
    """Has the process reuse the memory of one unit for the next, instead of faulting in new pages.

    Call it before polars is imported, which is when its allocator reads the setting.
    """
    # One thread makes a block and another frees it, so an arena for each would hold memory idle.
    # A parent that has imported polars hands down its own setting, and the last one counts.
    inherited = os.environ.get(_POLARS_SETTING)
    os.environ[_POLARS_SETTING] = ",".join(filter(None, [inherited, "narenas:1,dirty_decay_ms:5000"]))
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 64 * 2**20)

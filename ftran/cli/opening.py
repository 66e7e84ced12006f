"""What commands share: the home, an engine on it, and turning an error into an exit."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.output import complain
from ftran.cli.progress import progress
from ftran.errors import FtranError

if TYPE_CHECKING:
    from ftran.batch.engine import Engine

HomeOption = Annotated[
    Path,
    typer.Option(
        "--home", envvar="FTRAN_HOME", show_default=False, help="The home. Default: the current folder."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
FileId = Annotated[
    int, typer.Argument(min=1, max=2**63 - 1, help="As `ftran files` shows it.", show_default=False)
]
HERE = Path()


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except FtranError as error:
        complain(error)
        raise typer.Exit(error.code.exit) from None


def engine_of(home: Path) -> "Engine":
    from ftran.batch.engine import Engine
    from ftran.config.home import Home

    return Engine(Home.load(home), _actor(), progress)


@contextmanager
def opened(home: Path) -> Iterator["Engine"]:
    from ftran.batch.mishaps import explaining

    with reporting(), explaining(), engine_of(home) as engine:
        yield engine


def _actor() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{os.environ['SUDO_USER']} as {user}" if "SUDO_USER" in os.environ else user

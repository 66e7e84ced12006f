"""What commands share: the home, an engine on it, and turning an error into an exit."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ftran.cli.output import complain
from ftran.cli.progress import progress
from ftran.errors import FtranError

if TYPE_CHECKING:
    from ftran.batch.engine import Engine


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
def reporting_any() -> Iterator[None]:
    """As `reporting`, for whatever goes wrong. It loads the engine's libraries."""
    from ftran.batch.mishaps import explaining

    usage = None
    with reporting(), explaining():
        try:
            yield
        except (typer.BadParameter, typer.Abort) as error:
            usage = error  # Typer answers these itself.
    if usage:
        raise usage


@contextmanager
def opened(home: Path) -> Iterator["Engine"]:
    with reporting_any(), engine_of(home) as engine:
        yield engine


def _actor() -> str:
    """Anyone can set a variable, so only root, who could be anyone anyway, is believed about sudo."""
    uid = os.getuid()
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = f"uid {uid}"
    caller = os.environ.get("SUDO_USER") if uid == 0 else None
    return f"{caller} as {user}" if caller else user

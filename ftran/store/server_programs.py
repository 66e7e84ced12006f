"""Where the system keeps PostgreSQL's server programs."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ftran.errors import Code, FtranError

OLDEST_MAJOR = 14


def find_programs(major: int | None) -> Path:
    """The folder of initdb, pg_ctl and postgres: of one major version, or of any that will do."""
    for folder in _candidates():
        if all(shutil.which(folder / name) for name in ("initdb", "pg_ctl", "postgres")):
            version = re.search(r"\) ([0-9]+)", _output(folder / "postgres", "--version"))
            if version and (int(version[1]) == major if major else int(version[1]) >= OLDEST_MAJOR):
                return folder
    if chosen := os.environ.get("FTRAN_POSTGRES_BIN"):
        wanted = major or f"{OLDEST_MAJOR} or later"
        raise FtranError(
            Code.SETUP_FAULT,
            f"FTRAN_POSTGRES_BIN is {chosen}, which does not hold the server of PostgreSQL {wanted}.",
            "Name the folder of its initdb, pg_ctl and postgres, or unset the variable.",
        )
    if major:
        raise FtranError(
            Code.SETUP_FAULT,
            f"The embedded database was made by PostgreSQL {major}, whose server is not installed.",
            f"Install it (Debian, Ubuntu: `apt-get install postgresql-{major}`), or put its bin/ on PATH.",
        )
    raise FtranError(
        Code.SETUP_FAULT,
        f"The embedded database needs the server of PostgreSQL {OLDEST_MAJOR} or later, and none was found.",
        "Install it (Debian, Ubuntu: `apt-get install postgresql`; Fedora: `dnf install postgresql-server`), "
        "put its bin/ on PATH, or set url under [database] in ftran.toml to use another server.",
    )


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("FTRAN_POSTGRES_BIN"):
        yield Path(chosen).absolute()
        return
    if (pg_config := shutil.which("pg_config")) and (bindir := _output(Path(pg_config), "--bindir")):
        yield Path(bindir)
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent


def _output(program: Path, option: str) -> str:
    done = subprocess.run([program, option], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stdout.strip()

"""A scratch home on an embedded cluster (fsync on), in which to time whole commands."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from ftran.config.home import Home
from ftran.store import migrations
from ftran.store.database import Connection, Database

RUN = ("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in")


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the command, without the database server."""


def typical(usages: Iterable[Usage]) -> Usage:
    """The median time, and the highest peak."""
    seconds, megabytes = zip(*usages, strict=True)
    return Usage(statistics.median(seconds), max(megabytes))


def timed(command: Sequence[str | Path], stdin: IO[str] | None = None, cwd: Path | None = None) -> Usage:
    with tempfile.NamedTemporaryFile("r") as peak:
        # GNU time is small, so the peak does not start at that of this process.
        measured = ["time", "-f", "%M", "-o", peak.name, *command]
        start = time.perf_counter()
        done = subprocess.run(measured, stdin=stdin, cwd=cwd, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return Usage(seconds, int(peak.read()) / 1024)


def check_out(commit: str, folder: Path) -> None:
    """This needs the repository's history, which a shallow clone lacks."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder / "ftran", quiet=1)


@dataclass(frozen=True)
class BenchHome:
    path: Path
    connection: Connection

    @property
    def request_type_file(self) -> Path:
        return self.path / "request_types" / "T.toml"

    def reset(self, tables: str, request_type: str, more_config: str = "") -> None:
        """An empty database with these tables, and the request type T."""
        (self.path / "ftran.toml").write_text(f"[master]\nsettle_seconds = 0\n{more_config}")
        self.request_type_file.write_text(request_type)
        self.connection.execute("DROP SCHEMA IF EXISTS ftran, public CASCADE; CREATE SCHEMA public")
        migrations.migrate(self.connection)
        self.connection.execute(tables)
        subprocess.run(["rm", "-rf", self.path / "shared" / "archive"], check=True)
        self.connection.execute("CHECKPOINT")

    def drop(self, file: Path) -> None:
        (self.path / "shared" / "in" / file.name).hardlink_to(file)

    def command(self, *arguments: str) -> list[str]:
        return [sys.executable, "-m", "ftran", "--home", str(self.path), *arguments]

    def timed(self, *arguments: str) -> Usage:
        return timed(self.command(*arguments))

    def value(self, query: str) -> Any:
        ((value,),) = self.connection.execute(query)
        return value

    def fingerprint(self, table: str) -> tuple[int, int]:
        """The same for the same rows in any order. A query in brackets will do as a table."""
        (found,) = self.connection.execute(f"SELECT count(*), sum(hashtext(t::text)) FROM {table} AS t")
        return found


@contextmanager
def bench_home() -> Iterator[BenchHome]:
    os.environ.pop("FTRAN_DATABASE_URL", None)
    with tempfile.TemporaryDirectory(prefix="ftran-bench-") as folder:
        path = Path(folder)
        for name in ("request_types", "shared/in", "samples"):
            (path / name).mkdir(parents=True)
        (path / "ftran.toml").touch()
        database = Database(Home.load(path))
        try:
            with closing(database.connect_unchecked()) as connection:
                yield BenchHome(path, connection)
        finally:
            if database.embedded:
                database.embedded.stop()

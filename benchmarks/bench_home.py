"""A scratch home on an embedded cluster (fsync on), in which to time whole commands."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ftran.config.home import Home
from ftran.store import migrations
from ftran.store.database import Connection, Database

RUN = ("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in")


@dataclass(frozen=True)
class BenchHome:
    path: Path
    connection: Connection

    def reset(self, tables: str, request_type: str, more_config: str = "") -> None:
        """An empty database with these tables, and the request type T."""
        (self.path / "ftran.toml").write_text(f"[master]\nsettle_seconds = 0\n{more_config}")
        (self.path / "request_types" / "T.toml").write_text(request_type)
        self.connection.execute("DROP SCHEMA IF EXISTS ftran, public CASCADE; CREATE SCHEMA public")
        migrations.migrate(self.connection)
        self.connection.execute(tables)
        subprocess.run(["rm", "-rf", self.path / "shared" / "archive"], check=True)
        self.connection.execute("CHECKPOINT")

    def drop(self, file: Path) -> None:
        (self.path / "shared" / "in" / file.name).hardlink_to(file)

    def timed(self, *arguments: str) -> tuple[float, float]:
        """The seconds and the peak megabytes of a command."""
        with tempfile.NamedTemporaryFile("r") as usage:
            # GNU time is small, so the peak does not start at that of this process.
            command = [
                "time",
                "-f",
                "%M",
                "-o",
                usage.name,
                sys.executable,
                "-m",
                "ftran",
                "--home",
                str(self.path),
            ]
            start = time.perf_counter()
            done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - start
            if done.returncode:
                sys.exit(done.stdout + done.stderr)
            return seconds, int(usage.read()) / 1024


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

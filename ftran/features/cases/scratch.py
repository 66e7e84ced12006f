"""A throwaway cluster, and for each case a home that knows of nothing real but the request types."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from ftran.config.home import Home, LocationConfig
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.store.database import Connection, Database
from ftran.store.embedded import EmbeddedCluster

DROP_FOLDER = "@SHARED_DIR/in"

# What decides a record's fate. Whatever else ftran.toml has, now or later, is never even read.
_KEPT_SETTINGS = ("audit_log", "max_file_bytes", "unit_records")
_KEPT_OF_FEEDS = ("request_type", "file_name", "values", "sequence_gaps", "overlap", "late_files", "timezone")

_PLAIN_FILES = {
    name: value
    for name, value in msgspec.structs.asdict(Settings(settle_seconds=0)).items()
    if name not in _KEPT_SETTINGS
}
_OWN_ROLES = "SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_' AND rolname <> session_user"
_DUMP_GUARD = re.compile(r"(?m)^\\(?:un)?restrict \w+$")


def load_home(folder: Path) -> Home:
    """It needs no variable that only names a server, a folder or a secret."""

    def only(table: Any, keys: tuple[str, ...]) -> Any:
        return {key: table[key] for key in keys if key in table} if isinstance(table, dict) else table

    def select(data: dict[str, Any]) -> dict[str, Any]:
        feeds = data.get("feeds", {})
        if isinstance(feeds, dict):
            kept = {name: only(feed, _KEPT_OF_FEEDS + _KEPT_SETTINGS) for name, feed in feeds.items()}
            feeds = {
                name: f | {"path": DROP_FOLDER} if isinstance(f, dict) else f for name, f in kept.items()
            }
        return {"master": only(data.get("master", {}), _KEPT_SETTINGS), "feeds": feeds}

    return Home.load(folder, select)


class ScratchCluster:
    def __init__(self, home: Home, folder: Path, url: str, admin: Connection) -> None:
        self._home, self._folder, self._url, self._admin = home, folder, url, admin
        self._numbers = itertools.count(1)
        admin.execute("CREATE DATABASE prepared")
        Database(self._home_on("prepared", None)).connect().close()

    @contextmanager
    def new_home(self, feed: str | None) -> Iterator[Home]:
        name = f"case_{next(self._numbers)}"
        home = self._home_on(name, feed)
        (self._folder / name / "shared/in").mkdir(parents=True)
        self._admin.execute(f"CREATE DATABASE {name} TEMPLATE prepared")
        try:
            with _as_the_database(str(home.database_url)):
                yield home
        finally:
            self._admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
            for (role,) in self._admin.execute(_OWN_ROLES).fetchall():
                self._admin.execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(role)))
            shutil.rmtree(self._folder / name)

    def _home_on(self, name: str, feed: str | None) -> Home:
        home = self._home
        return Home(
            path=home.path,
            moved_var=self._folder / name / "var",
            database_url=make_conninfo(self._url, dbname=name),
            locations={"SHARED_DIR": LocationConfig(url=str(self._folder / name / "shared"))},
            master=home.master,
            feeds={feed: home.feed(feed)} if feed else {},
            # A feed's settings beat a request type's own, such as its archive_path.
            feed_overrides={
                feed or "": home.feed_overrides.get(feed or "", {}) | _PLAIN_FILES,
                "": _PLAIN_FILES,
            },
            is_scratch=True,
        )


@contextmanager
def scratch_cluster(home: Home) -> Iterator[ScratchCluster]:
    with tempfile.TemporaryDirectory(prefix="ftran-test-") as name:
        folder = Path(name).resolve()
        cluster = EmbeddedCluster(msgspec.structs.replace(home, moved_var=folder / "var"), durable=False)
        try:
            with closing(psycopg.connect(url := cluster.start(), autocommit=True)) as admin:
                yield ScratchCluster(home, folder, url, admin)
        finally:
            cluster.stop()


def set_up(home: Home, name: str, script: str) -> None:
    """In a session of its own, since a dump changes the search path."""
    script = _DUMP_GUARD.sub("", script)
    with closing(Database(home).connect_unchecked()) as connection:
        try:
            connection.execute(script.encode())
        except psycopg.Error as error:
            position = int(error.diag.statement_position or 0)
            line = f", line {len(script[:position].split(chr(10)))}" * bool(position)
            hint = "Write plain SQL, without psql's commands or COPY, as `pg_dump -s -O -x -N ftran` does."
            message = f"{name}{line}: {error.diag.message_primary or error}."
            raise FtranError(Code.SETUP_FAULT, message, hint) from None


@contextmanager
def _as_the_database(url: str) -> Iterator[None]:
    """For a Python function that connects by itself."""
    before = os.environ.get("FTRAN_DATABASE_URL")
    os.environ["FTRAN_DATABASE_URL"] = url
    try:
        yield
    finally:
        del os.environ["FTRAN_DATABASE_URL"]
        if before is not None:
            os.environ["FTRAN_DATABASE_URL"] = before

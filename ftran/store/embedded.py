"""The embedded database: a private PostgreSQL cluster in the home's var/postgres/."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg import pq

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.store.server_address import SOCKET, SUPERUSER, remove_link, socket_url
from ftran.store.server_folder import ServerFolder
from ftran.store.server_programs import find_programs
from ftran.store.server_settings import postgresql_conf

_PATIENCE_SECONDS = 600  # Recovery after a crash may replay gigabytes.
_ROOM_TO_START_BYTES = 2**25  # Two segments of the write-ahead log.

log = logging.getLogger("ftran")


class EmbeddedCluster:
    """`durable=False` turns fsync off, for a cluster that will be thrown away."""

    def __init__(self, home: Home, *, durable: bool = True) -> None:
        self._home = home
        self._durable = durable
        self._folder = ServerFolder(home.path / "var" / "postgres")
        self._data = self._folder.path / "data"

    @property
    def exists(self) -> bool:
        with self._explained():
            return (self._data / "PG_VERSION").exists()

    @property
    def running(self) -> bool:
        with self._explained():
            return self.exists and self._ping() in (pq.Ping.OK, pq.Ping.REJECT)

    def start(self) -> str:
        """Make and start the cluster as far as needed, and return its URL once it takes connections."""
        with self._explained():
            if not self.exists or self._ping() != pq.Ping.OK:
                self._home.var()
                self._folder.make()
                with self._folder.turn():
                    self._bring_up()
            return socket_url(self._folder.path)

    def stop(self) -> bool:
        """Shut the server down, rolling open transactions back. False if it was not running."""
        if not self.exists:
            return False
        stopped = False
        with self._explained(), self._folder.turn():
            for _ in self._patiently("stop"):
                if not self.running and not self._folder.in_use:
                    break
                # Asked to stop while it recovers from a crash, PostgreSQL can hang.
                if not stopped and self._ping() == pq.Ping.OK:
                    stop: list[str | Path] = [self._programs() / "pg_ctl", "stop", "-m", "fast", "-W", "-s"]
                    stopped = self._folder.run(stop, self._data, lock=False)
                    if not stopped and self.running:
                        raise self._failure("stopped")
            remove_link(self._folder.path)
        return stopped

    def _ping(self) -> int:
        return pq.PGconn.ping(f"{socket_url(self._folder.path)}&connect_timeout=10".encode())

    def _bring_up(self) -> None:
        launched = False
        for _ in self._patiently("start"):
            answer = self._ping()
            if answer == pq.Ping.OK:
                return
            if answer == pq.Ping.NO_ATTEMPT:
                raise FtranError(
                    Code.SETUP_FAULT,
                    "A PG* variable in the environment keeps ftran from its embedded database.",
                    "Correct or unset PGSERVICE, PGSSLMODE and the like.",
                )
            # Else it is recovering or shutting down, or a killed server's processes are still ending.
            if answer == pq.Ping.NO_RESPONSE and not self._folder.in_use:
                if launched:
                    raise self._failure("started")
                self._launch()
                launched = True

    def _launch(self) -> None:
        programs = self._programs()
        if not self.exists:
            self._create(programs)
        # Nothing lives in the folder, so these are stale, even if their pid has been reused.
        for stale in (self._data / "postmaster.pid", self._folder.path / f"{SOCKET}.lock"):
            stale.unlink(missing_ok=True)
        with self._folder.open(self._data / "postgresql.conf", "w") as conf:
            conf.write(postgresql_conf(durable=self._durable))
        if not self._folder.run([programs / "pg_ctl", "start", "-W", "-s"], self._data):
            raise self._failure("started")

    def _create(self, programs: Path) -> None:
        """Build under another name, so that a kill never leaves half a cluster in place."""
        log.info("Making the embedded database in %s", self._folder.path)
        draft = self._data.with_name("draft")
        if draft.exists():
            shutil.rmtree(draft)
        options = [f"--username={SUPERUSER}", "--auth-local=trust", "--auth-host=reject", "--no-instructions"]
        # Byte order makes indexes fast, and no upgrade of the C library can change it.
        options += ["--encoding=UTF8", "--locale=C", "--lc-ctype=C.UTF-8"]
        options += [] if self._durable else ["--no-sync"]
        if not self._folder.run([programs / "initdb", *options], draft):
            raise self._failure("made")
        draft.rename(self._data)
        self._folder.sync()

    def _programs(self) -> Path:
        return find_programs(int((self._data / "PG_VERSION").read_text()) if self.exists else None)

    def _patiently(self, verb: str) -> Iterator[None]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(0.02)
        raise FtranError(
            Code.INTERRUPTED,
            f"The embedded database did not {verb} within {_PATIENCE_SECONDS // 60} minutes.",
            f"See {self._folder.log}, then run the same command again.",
        )

    def _failure(self, participle: str) -> FtranError:
        log = self._folder.log
        last_lines = log.read_text(errors="replace").strip().splitlines()[-4:]
        failed = f"The embedded database could not be {participle}"
        # On a full disk the log may lack the cause, and a server that crashed on one cannot recover.
        free = shutil.disk_usage(self._data if self._data.exists() else self._folder.path).free
        if free < _ROOM_TO_START_BYTES or "No space left" in "".join(last_lines):
            return FtranError(
                Code.INTERRUPTED,
                f"{failed}, and its disk has only {free >> 20} MB free.",
                f"Free some space on the disk of {self._folder.path}, but delete nothing in that folder. "
                "Then run the same command again.",
            )
        return FtranError(
            Code.SETUP_FAULT,
            f"{failed}. Its log ends: {' | '.join(last_lines)}",
            f"Remove the cause and run again. The whole log is {log}.",
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FtranError(
                Code.SETUP_FAULT,
                f"The embedded database cannot be used: {error.strerror}: "
                f"{error.filename or self._folder.path}.",
                f"Run ftran as the user who owns {self._folder.path.parent}, and check that the disk has "
                "room and that ordinary users may run PostgreSQL's programs.",
            ) from None

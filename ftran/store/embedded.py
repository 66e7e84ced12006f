"""The embedded database: a private PostgreSQL cluster in the home's var/postgres/."""

import fcntl
import hashlib
import logging
import os
import pwd
import re
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from psycopg import pq

from ftran.config.environment import for_programs
from ftran.config.home import Home
from ftran.errors import Code, FtranError

_PORT = 5432  # Only a part of the socket's name.

_SETTINGS = """\
# ftran writes this file at every start. To change a setting, use ALTER SYSTEM.

# The folder above this one admits only the server's user and root.
listen_addresses = ''
port = {port}
unix_socket_directories = '..'
unix_socket_permissions = 0700

fsync = {fsync}
timezone = 'UTC'
log_timezone = 'UTC'

# Errors, their details and their statements can all quote records.
log_min_messages = log
log_min_error_statement = panic
log_error_verbosity = terse
log_checkpoints = off

shared_buffers = {shared_buffers}MB
effective_cache_size = {cache}MB
maintenance_work_mem = {maintenance}MB
wal_level = minimal
max_wal_senders = 0
wal_buffers = {wal_buffers}MB
min_wal_size = 512MB
max_wal_size = {wal}MB
checkpoint_timeout = 15min
random_page_cost = 1.1
jit = off

# /dev/shm is tiny in containers, and systemd empties it when a user logs out.
dynamic_shared_memory_type = mmap

# The statement of a killed run stops, and frees its locks for the restart.
client_connection_check_interval = {check_interval}
"""

SOCKET = f".s.PGSQL.{_PORT}"
_SUPERUSER = "postgres"  # Under a role named ftran, users' new tables would land in the schema ftran.

_LONGEST_SOCKET_PATH = 103

OLDEST_MAJOR = 14

_PATIENCE_SECONDS = 600  # Recovery after a crash may replay gigabytes.
_ROOM_TO_START_BYTES = 2**25  # Two segments of the write-ahead log.

log = logging.getLogger("ftran")


class EmbeddedCluster:
    """`durable=False` turns fsync off, for a cluster that will be thrown away."""

    def __init__(self, home: Home, *, durable: bool = True) -> None:
        self._home = home
        self._durable = durable
        self._folder = _ServerFolder(home.var_path / "postgres")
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
                with self._folder.start_stop_lock():
                    self._bring_up()
            return socket_url(self._folder.path)

    def stop(self) -> bool:
        """Shut the server down, rolling open transactions back. False if it was not running."""
        if not self.exists:
            return False
        stopped = False
        with self._explained(), self._folder.start_stop_lock():
            for _ in self._patiently("stop"):
                if not self.running and not self._folder.in_use:
                    break
                # Asked to stop while it recovers from a crash, PostgreSQL can hang.
                if not stopped and self._ping() == pq.Ping.OK:
                    stop: list[str | Path] = [self._programs() / "pg_ctl", "stop", "-m", "fast", "-W", "-s"]
                    stopped = self._folder.run(stop, self._data, lock=False)
                    if not stopped and self.running:
                        raise self._failure("stopped")
            _remove_link(self._folder.path)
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
            conf.write(_postgresql_conf(shutil.disk_usage(self._data).free, durable=self._durable))
        if not self._folder.run([programs / "pg_ctl", "start", "-W", "-s"], self._data):
            raise self._failure("started")

    def _create(self, programs: Path) -> None:
        """Build under another name, so that a kill never leaves half a cluster in place."""
        log.info("Making the embedded database in %s", self._folder.path)
        draft = self._data.with_name("draft")
        if draft.exists():
            shutil.rmtree(draft)
        options = [
            f"--username={_SUPERUSER}",
            "--auth-local=trust",
            "--auth-host=reject",
            "--no-instructions",
        ]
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


class _ServerFolder:
    """The cluster's folder. Every program run here inherits a lock on the folder, and so do its children.

    The kernel drops that lock with the last of them. So it tells whether any still lives, which
    a pid file cannot after a kill or a reboot.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "server.log"

    def make(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        if self.path.stat().st_uid == 0:
            os.chown(self.path, *self._unprivileged_owner(), follow_symlinks=False)

    @property
    def in_use(self) -> bool:
        with self._opened() as folder:
            try:
                fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @contextmanager
    def start_stop_lock(self) -> Iterator[None]:
        """Wait until no other command is starting or stopping the server."""
        with self.open(self.path / "turn.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def open(self, file: Path, mode: str) -> IO[str]:
        """Open a file for writing, as one that belongs to the folder's owner."""

        def opener(name: str, flags: int) -> int:
            descriptor = os.open(name, flags | os.O_NOFOLLOW, 0o600)
            os.fchown(descriptor, self.path.stat().st_uid, -1)
            return descriptor

        return open(file, mode, encoding="utf-8", opener=opener)

    def run(self, command: list[str | Path], data: Path, *, lock: bool = True) -> bool:
        """Run a PostgreSQL program on a data folder, apart from our session, pipes and environment."""
        owner = self.path.stat()
        with self._opened() as folder, self.open(self.log, "a") as log:
            if lock:
                fcntl.flock(folder, fcntl.LOCK_EX)
            switch: dict[str, Any] = {}
            if os.geteuid() == 0:
                switch = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
                # The server's user may have no right to pass through the folders above this one.
                data = Path(f"/proc/self/fd/{folder}", data.name)
            done = subprocess.run(
                command,
                env=for_programs() | {"PGDATA": str(data), "TZ": "UTC"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[folder],
                start_new_session=True,
                umask=0o077,
                **switch,
            )
        return done.returncode == 0

    def sync(self) -> None:
        with self._opened() as folder:
            os.fsync(folder)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield folder
        finally:
            os.close(folder)

    def _unprivileged_owner(self) -> tuple[int, int]:
        var = self.path.parent.stat()
        if var.st_uid != 0:
            return var.st_uid, var.st_gid
        for name in ("postgres", "nobody"):
            with suppress(KeyError):
                user = pwd.getpwnam(name)
                return user.pw_uid, user.pw_gid
        raise FtranError(
            Code.SETUP_FAULT,
            "PostgreSQL does not run as root, and this machine has no user postgres or nobody to run it.",
            "Add one with `useradd --system postgres`, or run ftran as an ordinary user.",
        )


def _postgresql_conf(free_bytes: int, *, durable: bool) -> str:
    memory = _memory_bytes() >> 20
    return _SETTINGS.format(
        port=_PORT,
        fsync="on" if durable else "off",
        shared_buffers=max(32, min(memory // 8, 2048 if durable else 128)),
        cache=memory // 2,
        maintenance=max(16, min(memory // 32, 512)),
        # After a checkpoint each page is logged whole again, which hastens the next one in a large update.
        wal=max(4096, min((free_bytes >> 20) // 8, 8192)),
        wal_buffers=max(4, min(memory // 64, 64)),
        check_interval="1s" if sys.platform == "linux" else "0",
    )


def _memory_bytes() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def socket_url(folder: Path) -> str:
    """The URL of a server whose socket lies in the folder."""
    path = os.fsencode(folder / SOCKET)
    # libpq reads a comma as a list of hosts.
    if len(path) > _LONGEST_SOCKET_PATH or b"," in path or not path.isascii():
        folder = _make_link(folder)
    url = f"postgresql:///postgres?host={quote(str(folder))}&port={_PORT}&user={_SUPERUSER}"
    # Either variable could otherwise send the connection to another server.
    return f"{url}&hostaddr=" if {"PGHOSTADDR", "PGSERVICE"} & os.environ.keys() else url


def _remove_link(folder: Path) -> None:
    with suppress(OSError):
        _link(folder).unlink()


def _link(folder: Path) -> Path:
    # Not TMPDIR, which may be long too.
    return Path(f"/tmp/ftran-{os.geteuid()}", hashlib.sha256(os.fsencode(folder)).hexdigest()[:32])


def _make_link(folder: Path) -> Path:
    """The socket stays in the home, so a process with a /tmp of its own just makes its own link."""
    link = _link(folder)
    link.parent.mkdir(mode=0o700, exist_ok=True)
    links = link.parent.lstat()
    if not stat.S_ISDIR(links.st_mode) or links.st_uid != os.geteuid() or links.st_mode & 0o077:
        raise FtranError(
            Code.SETUP_FAULT,
            f"The embedded database needs a short path for its socket, but {link.parent} is not "
            "a private folder of this user.",
            f"Remove {link.parent}, or move the home to a short, plain path.",
        )
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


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
    done = subprocess.run(
        [program, option], stdin=subprocess.DEVNULL, capture_output=True, text=True, env=for_programs()
    )
    return done.stdout.strip()

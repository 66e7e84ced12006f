"""The embedded cluster's folder: its owner, its locks, and the programs that run in it."""

import fcntl
import os
import pwd
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ftran.errors import Code, FtranError


class ServerFolder:
    """Every program run here inherits a lock on the folder, and so do its children.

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
    def turn(self) -> Iterator[None]:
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
            inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
            done = subprocess.run(
                command,
                env=inherited | {"PGDATA": str(data), "LC_ALL": "C", "TZ": "UTC"},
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

"""A small disk over a folder, which a test can fill. Only the processes that `enter` it see it."""

import ctypes
import os
import resource
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.daemon.running import until

_MOUNT = """mount -t tmpfs -o size=256m tmpfs "$0" && cp -a . "$0" && echo mounted &&
            while read option; do mount -o "remount,bind,$option" "$0"; done"""
LIMIT_BYTES = 2**14


@contextmanager
def small_disk(folder):
    """A tmpfs in a private mount namespace, with a copy of the folder. Failing that, a limit on file size."""
    folder.mkdir(exist_ok=True)
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    command = ["unshare", "--mount", *as_user, "sh", "-c", _MOUNT, folder]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        yield Tmpfs(folder, holder.pid) if holder.stdout.readline() else SizeLimit(folder)


@dataclass
class Tmpfs:
    folder: Path
    holder: int
    words = "No space left on device"

    @property
    def view(self):
        """The folder, for the test itself."""
        return Path(f"/proc/{self.holder}/root{self.folder}")

    def enter(self):
        libc = ctypes.CDLL(None, use_errno=True)
        for kind in ("user", "mnt") if os.geteuid() else ("mnt",):
            with Path(f"/proc/{self.holder}/ns/{kind}").open() as namespace:
                assert libc.setns(namespace.fileno(), 0) == 0, os.strerror(ctypes.get_errno())

    def fill(self, *writers):
        with (self.view / ".ballast").open("wb") as ballast:
            while (room := os.statvfs(self.view)).f_bavail:
                with suppress(OSError):  # Another writer may have taken a part.
                    end = os.fstat(ballast.fileno()).st_size
                    os.posix_fallocate(ballast.fileno(), end, room.f_bavail * room.f_frsize)

    def free(self, *writers):
        (self.view / ".ballast").unlink(missing_ok=True)

    @contextmanager
    def read_only(self):
        self._remount("ro")
        yield "Read-only file system"
        self._remount("rw")

    def _remount(self, option):
        """By the shell that holds the namespace, which has the right to."""
        with Path(f"/proc/{self.holder}/fd/0").open("w") as orders:
            print(option, file=orders)
        until(lambda: bool(os.statvfs(self.view).f_flag & os.ST_RDONLY) == (option == "ro"))


@dataclass
class SizeLimit:
    """While it is full, its writers can make no file longer than LIMIT_BYTES, wherever that is."""

    folder: Path
    writers: tuple | None = None
    words = "File too large"

    @property
    def view(self):
        return self.folder

    def enter(self):
        if self.writers is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT_BYTES, resource.RLIM_INFINITY))

    def fill(self, *writers):
        self.writers = writers
        self._limit(LIMIT_BYTES)

    def free(self, *writers):
        self.writers = (*(self.writers or ()), *writers)
        self._limit("unlimited")
        self.writers = None

    @contextmanager
    def read_only(self):
        """Root may write whatever the mode, so a file takes the folder's place."""
        aside = self.folder.rename(self.folder.with_suffix(".aside"))
        self.folder.touch()
        yield "is not a folder"
        self.folder.unlink()
        aside.rename(self.folder)

    def _limit(self, size):
        for process in (Path(f"/proc/{pid}") for pid in self.writers):
            if process.exists():
                owner = (
                    {} if os.geteuid() else {"user": process.stat().st_uid, "group": process.stat().st_gid}
                )
                subprocess.run(["prlimit", f"--pid={process.name}", f"--fsize={size}:"], **owner)

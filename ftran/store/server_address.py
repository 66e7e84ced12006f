"""The URL of a server whose socket lies in a given folder."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from ftran.errors import Code, FtranError
from ftran.store.server_settings import PORT

SOCKET = f".s.PGSQL.{PORT}"
SUPERUSER = "postgres"  # Under a role named ftran, users' new tables would land in the schema ftran.

_LONGEST_SOCKET_PATH = 103


def socket_url(folder: Path) -> str:
    path = os.fsencode(folder / SOCKET)
    # libpq reads a comma as a list of hosts.
    if len(path) > _LONGEST_SOCKET_PATH or b"," in path or not path.isascii():
        folder = _make_link(folder)
    url = f"postgresql:///postgres?host={quote(str(folder))}&port={PORT}&user={SUPERUSER}"
    # Either variable could otherwise send the connection to another server.
    return f"{url}&hostaddr=" if {"PGHOSTADDR", "PGSERVICE"} & os.environ.keys() else url


def remove_link(folder: Path) -> None:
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

"""A GnuPG home under a path that its agent can use."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

_MAX_HOME_BYTES = 80  # The agent's sockets lie in the home, and a socket's path has about 100 bytes.


def short_path(home: Path) -> Path:
    """The home itself, or a link to it. The link stays, since the agent outlives a run."""
    if len(bytes(home)) <= _MAX_HOME_BYTES:
        return home
    links = Path(f"/tmp/ftran-gnupg-{os.geteuid()}")  # TMPDIR may be long itself.
    links.mkdir(mode=0o700, exist_ok=True)
    found = links.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{links} is not a private folder of this user")
    link = links / hashlib.sha256(bytes(home)).hexdigest()[:24]
    with suppress(FileExistsError):
        link.symlink_to(home)
    return link

"""The files that people have previewed, kept for a while so that Apply needs no second upload.

They are files without a name, in the portal's own process: a restart or a kill leaves nothing behind.
"""

import secrets
import shutil
import tempfile
import threading
import time
from dataclasses import dataclass, field
from typing import BinaryIO

from ftran.config.home import Home

KEPT_MINUTES = 30
_KEPT_FOR_ONE_USER = 5


@dataclass
class PreviewedFile:
    owner: tuple[object, str]
    """The home and the user."""
    request_type: str
    name: str
    stream: BinaryIO
    until: float
    job_id: int | None = None
    """Once it has been applied."""
    in_use: threading.Lock = field(default_factory=threading.Lock)


_kept: dict[str, PreviewedFile] = {}


def keep(home: Home, actor: str, request_type: str, name: str, stream: BinaryIO) -> str:
    """Returns the token by which its user finds it again."""
    copy = tempfile.TemporaryFile(dir=home.var())  # noqa: SIM115
    stream.seek(0)
    shutil.copyfileobj(stream, copy)
    token, owner = secrets.token_urlsafe(), (home.path, actor)
    _kept[token] = PreviewedFile(owner, request_type, name, copy, time.monotonic() + KEPT_MINUTES * 60)
    for older in [one for one in _kept.copy().values() if one.owner == owner][:-_KEPT_FOR_ONE_USER]:
        older.until = 0
    forget_old()
    return token


def find(home: Home, actor: str, token: str) -> PreviewedFile | None:
    found = _kept.get(token)
    return found if found and found.owner == (home.path, actor) else None


def forget_old(home: Home | None = None) -> None:
    """With a home, all of that home's too."""
    for token, one in _kept.copy().items():
        is_due = one.until < time.monotonic() or (home and one.owner[0] == home.path)
        if is_due and one.in_use.acquire(blocking=False):
            one.stream.close()
            one.in_use.release()
            _kept.pop(token, None)

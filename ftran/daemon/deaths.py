"""Keeps a file that kills the daemon, as by a crash or by using up memory, from stopping every feed."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from ftran.config.home import Home
from ftran.errors import Code, FtranError

_BEARABLE = 3


class Deaths:
    """A loop's mark in the home. Each try adds a byte, and only a try that dies leaves it there."""

    def __init__(self, home: Home, loop_name: str) -> None:
        self._home, self._loop_name = home, loop_name
        self._name = f"{quote(loop_name.replace(' ', '-'), safe='')}.at-work"
        # A loop that was only at work beside the guilty one must not wake together with it.
        self._rest_seconds = home.daemon.max_retry_seconds * random.uniform(0.5, 1)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Call it with the type's turn. Raises while the loop must rest."""
        mark = self._home.var() / self._name
        left = mark.stat() if mark.exists() else None
        if left and left.st_size >= _BEARABLE and 0 <= time.time() - left.st_mtime < self._rest_seconds:
            raise FtranError(
                Code.SETUP_FAULT,
                f"ftran died {left.st_size} times in a row while {self._loop_name} was at work. "
                "That now rests between tries, so that the other feeds can run.",
                "The system's log shows whether it crashed or ran out of memory, and `ftran files` which "
                f"file is PENDING. Remove the cause. To end the rest, delete {mark}.",
            )
        # A full disk must not stop the work that needs none of it, such as moving files off it.
        with suppress(OSError), mark.open("a") as tries:
            tries.write(".")
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

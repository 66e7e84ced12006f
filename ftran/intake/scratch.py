"""Files with no name, so that a kill leaves no plaintext behind and nothing to sweep."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, Self

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError


class Scratch:
    """Takes up to max_file_bytes of the file that `subject` describes. A failure inside `with` closes it."""

    def __init__(self, subject: str, settings: Settings, home: Home, file: BinaryIO | None = None) -> None:
        self._subject = subject
        self._settings = settings
        self._home = home
        self.size = 0
        with self._explaining():
            self._file = file or tempfile.TemporaryFile(dir=home.var())  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            with suppress(OSError):  # On a full disk, closing fails as writing did.
                self._file.close()

    def write(self, block: bytes) -> None:
        self.size += len(block)
        check_size(self._subject, self.size, self._settings)
        with self._explaining():
            self._file.write(block)

    def finish(self) -> BinaryIO:
        """The file at its start, for the caller to close."""
        with self._explaining():
            self._file.flush()
            self._file.seek(0)
        return self._file

    def _explaining(self) -> AbstractContextManager[None]:
        return explaining_room(self._subject, self._home)


@contextmanager
def explaining_room(subject: str, home: Home) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot keep a working copy of {subject} in {home.path / 'var'}: {error.strerror}."
        if isinstance(error, PermissionError):
            raise FtranError(Code.SETUP_FAULT, message, "Let ftran's user write there.") from None
        raise FtranError(
            Code.INTERRUPTED, message, "Free some space on that disk, then run the same command again."
        ) from None


def check_size(subject: str, size: int, settings: Settings) -> None:
    if size > settings.max_file_bytes:
        raise FtranError(
            Code.TOO_LARGE,
            f"{subject} is over the limit of {settings.max_file_bytes:,} bytes.",
            "Ask the sender to split it, or raise max_file_bytes and drop it again.",
        )

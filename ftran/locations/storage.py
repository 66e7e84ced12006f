"""What a kind of location must be able to do. `Folder` builds everything else on it."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Protocol

_UNKNOWN = "-"


@dataclass(frozen=True)
class Entry:
    name: str
    size: int | None
    """A server need not tell."""
    stamp: str
    """Changes when the file does, as far as the location can tell."""
    modified: float = field(default=0, compare=False)
    """By the location's clock."""
    mode: int = field(default=0, compare=False)

    @property
    def is_vague(self) -> bool:
        """Its stamp lacks the size or the time, so only its bytes can show that it is unchanged."""
        return _UNKNOWN in self.stamp.split(":")


def make_stamp(size: int | None, *marks: int | None) -> str:
    return ":".join(_UNKNOWN if mark is None else str(mark) for mark in (size, *marks))


def stamped_size(stamp: str) -> int | None:
    return _marks(stamp)[0]


def stamped_time(stamp: str) -> datetime:
    """When the file came: a server's modified time, or the local changed time, which no sender can set.

    1970 where the server does not tell.
    """
    marks = [mark or 0 for mark in _marks(stamp)]
    return datetime.fromtimestamp(marks[1] if len(marks) == 2 else marks[2] / 1e9, UTC)


def _marks(stamp: str) -> list[int | None]:
    return [None if mark == _UNKNOWN else int(mark) for mark in stamp.split(":")]


class Storage(Protocol):
    """Paths are absolute. A call that is refused raises OSError; a lost link raises FtranError."""

    remote: bool
    """Its times are whole seconds, from another clock than ours, and reading a file may consume it."""

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        """The path with no links in it. It need not exist."""

    def stat(self, path: PurePosixPath) -> Entry:
        """Of the name itself, never of what it links to."""

    def list(self, folder: PurePosixPath) -> list[Entry]:
        """Each as `stat` gives it."""

    def read(self, path: PurePosixPath) -> Generator[bytes, None, None]:
        """The last block is empty, and comes while the file is still open."""

    def is_being_written(self, path: PurePosixPath) -> bool:
        """Whether a writer is known to have it open."""

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        """Write a new file, through to the disk."""

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None: ...

    def remove(self, path: PurePosixPath) -> None: ...

    def make_folder(self, path: PurePosixPath) -> None: ...

    def remove_folder(self, path: PurePosixPath) -> None: ...

    def try_writing(self, folder: PurePosixPath) -> None:
        """Raise if no file can be made in the folder. Leaves nothing in it."""

    def close(self) -> None: ...

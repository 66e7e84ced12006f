"""What a kind of location must be able to do. `Folder` builds everything else on it."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Protocol


@dataclass(frozen=True)
class Entry:
    name: str
    size: int
    stamp: str
    """Changes when the file does, as far as the location can tell."""
    modified: float = 0
    """By the location's clock."""
    mode: int = 0


def make_stamp(size: int, *marks: int) -> str:
    return ":".join(map(str, (size, *marks)))


def stamped_size(stamp: str) -> int:
    return int(stamp.partition(":")[0])


def stamped_time(stamp: str) -> datetime:
    """When the file came: a server's modified time, or the local changed time, which no sender can set."""
    marks = [int(mark) for mark in stamp.split(":")]
    return datetime.fromtimestamp(marks[1] if len(marks) == 2 else marks[2] / 1e9, UTC)


class Storage(Protocol):
    """Paths are absolute. A call that is refused raises OSError; a lost link raises FtranError."""

    remote: bool
    """Its times are whole seconds, from another clock than ours."""

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        """The path with no links in it. It need not exist."""

    def stat(self, path: PurePosixPath) -> Entry:
        """Of the name itself, never of what it links to."""

    def list(self, folder: PurePosixPath) -> list[Entry]: ...

    def read(self, path: PurePosixPath, start: int) -> Generator[bytes, None, None]: ...

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        """Write a new file, through to the disk."""

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None: ...

    def remove(self, path: PurePosixPath) -> None: ...

    def make_folder(self, path: PurePosixPath) -> None: ...

    def try_writing(self, folder: PurePosixPath) -> None:
        """Raise if no file can be made in the folder. Leaves nothing in it."""

    def close(self) -> None: ...

"""A file on its way in, from wherever it comes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.checksum import read_sidecar
from ftran.intake.downloads import Download, Downloads
from ftran.locations.folder import Entry, Folder

Write = Callable[[bytes], object]


@dataclass(frozen=True)
class Arrival:
    name: str
    size: int | None
    copy_to: Callable[[Write], None]
    checksum: bytes | None = None
    """The start of its checksum sidecar, where that is needed and is there."""
    download: Callable[[], Download] | None = None
    """For a dropped file: gives the copy that is kept of it."""

    @classmethod
    def dropped(cls, folder: Folder, entry: Entry, settings: Settings) -> "Arrival":
        downloads = Downloads(folder)
        download = partial(downloads.fetch, entry, settings)

        def copy_to(write: Write) -> None:
            for block in download().blocks():
                write(block)

        checksum = read_sidecar(downloads, entry.name) if settings.validate_checksum else None
        return cls(entry.name, entry.size, copy_to, checksum, download)

    @classmethod
    def of_stream(cls, name: str, stream: BinaryIO) -> "Arrival":
        """A file that is handed in. It can be read again if the stream can."""

        def copy_to(write: Write) -> None:
            if stream.seekable():
                stream.seek(0)
            while block := stream.read(2**20):
                write(block)

        return cls(name, None, copy_to)

    @classmethod
    def local(cls, path: Path) -> "Arrival":
        """A file that the user names, anywhere on this machine."""

        def copy_to(write: Write) -> None:
            try:
                with path.open("rb") as file:
                    while block := file.read(2**20):
                        write(block)
            except OSError as error:
                raise _cannot_read(path, error.strerror) from None

        try:
            size = path.stat().st_size
        except OSError as error:
            raise _cannot_read(path, error.strerror) from None
        if not path.is_file():
            raise _cannot_read(path, "it is not a regular file")
        return cls(path.name, size, copy_to)


def _cannot_read(path: Path, cause: str | None) -> FtranError:
    return FtranError(Code.NO_FILE, f"Cannot read {path}: {cause}.", "Check its name and rights.")

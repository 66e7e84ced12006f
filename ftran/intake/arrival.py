"""A file on its way in, from wherever it comes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.checksum import read_sidecar
from ftran.locations.folder import Entry, Folder

if TYPE_CHECKING:
    from ftran.intake.private_copy import PrivateCopy

Write = Callable[[bytes], object]


@dataclass(frozen=True)
class FetchedEntry(Entry):
    """A file that was fetched to see whether its checksum matches. The copy saves a second download."""

    copy: "PrivateCopy" = field(kw_only=True)


@dataclass(frozen=True)
class Arrival:
    name: str
    size: int | None
    copy_to: Callable[[Write], None]
    checksum: bytes | None = None
    """The start of its checksum sidecar, where that is needed and is there."""
    fetched: "PrivateCopy | None" = None

    @classmethod
    def dropped(cls, folder: Folder, entry: Entry, settings: Settings) -> "Arrival":
        checksum = read_sidecar(folder, entry.name) if settings.validate_checksum else None
        return replace(cls.of_entry(folder, entry), checksum=checksum)

    @classmethod
    def of_entry(cls, folder: Folder, entry: Entry) -> "Arrival":
        """Without its checksum."""

        def copy_to(write: Write) -> None:
            received = 0

            def count(block: bytes) -> None:
                nonlocal received
                received += len(block)
                if received > entry.size:
                    raise changed
                write(block)

            changed = FtranError(
                Code.INTERRUPTED,
                f"{folder}/{entry.name} changed while it was read. Nothing of it was applied.",
                "Run the same command again when the sender has finished.",
            )
            folder.download(entry.name, count)
            now = folder.stat(entry.name)
            if now is None or now.stamp != entry.stamp or received != entry.size:
                raise changed

        fetched = entry.copy if isinstance(entry, FetchedEntry) else None
        return cls(entry.name, entry.size, copy_to, fetched=fetched)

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

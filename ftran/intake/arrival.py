"""A file on its way in: what it must prove, its private copy, and the plain bytes that a reader takes.

Checksums and encryption guard a file in a shared folder, so only dropped files need those. A signature
proves the sender, and is needed from all but a person at the host's own shell, who could edit `signed_by`.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

import msgspec
from msgspec import Struct

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake import checksum
from ftran.intake.checksum import read_sidecar
from ftran.intake.downloads import Download, Downloads, Scratch, check_size
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.intake.names import split_name
from ftran.intake.unpack import unpack

Write = Callable[[bytes], object]


class Arrival(Struct, frozen=True):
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


class PrivateCopy(Struct, frozen=True):
    """The copy that a run works on, which no sender can change."""

    file: BinaryIO
    size: int
    sha256: str

    @classmethod
    def of(cls, download: Download) -> Self:
        file = download.open()
        return cls(file, os.fstat(file.fileno()).st_size, download.sha256)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


def fetch(arrival: Arrival, settings: Settings, home: Home) -> PrivateCopy:
    if arrival.download:
        return PrivateCopy.of(arrival.download())
    if arrival.size is not None:
        check_size(f"{arrival.name} ({arrival.size:,} bytes)", arrival.size, settings)
    digest = hashlib.sha256()
    with Scratch(arrival.name, settings, home) as scratch:

        def write(block: bytes) -> None:
            scratch.write(block)
            digest.update(block)

        arrival.copy_to(write)
        return PrivateCopy(scratch.finish(), scratch.size, digest.hexdigest())


@contextmanager
def unwrap(
    arrival: Arrival, copy: PrivateCopy, request_type: RequestType, settings: Settings, home: Home
) -> Iterator[BinaryIO]:
    """Check the checksum, decrypt and unpack. Gives a seekable plain file, at its start."""
    if settings.validate_checksum:
        checksum.verify(arrival.name, arrival.checksum, copy.file, copy.sha256)
    with ExitStack() as files:
        file = copy.file
        if settings.encryption:
            from ftran.intake.pgp import decrypt

            file = files.enter_context(decrypt(arrival.name, file, settings, home))
        if unpacked := unpack(arrival.name, file, request_type, settings, home):
            files.close()
            file = files.enter_context(unpacked)
        file.seek(0)
        yield file


def settings_for_upload(settings: Settings, request_type: RequestType, name: str) -> Settings:
    """For an upload, and a correction that is uploaded."""
    suffixes = request_type.file.suffixes
    parts = split_name(name, suffixes[0])
    has_extension = parts.extension in suffixes or (parts.pack == ".zip" and not parts.extension)
    if not name or not has_extension or (parts.pgp and not settings.encryption):
        kinds = " or ".join(suffix or "no extension" for suffix in suffixes)
        raise FtranError(
            Code.WRONG_EXTENSION,
            f"{request_type.code} does not take {name or 'a file without a name'}.",
            f"Save it with {kinds}.",
        )
    return _needing(settings, encryption=bool(parts.pgp or settings.signed_by))


def settings_for_post(settings: Settings, request_type: RequestType) -> Settings:
    if request_type.members:
        message = f"{request_type.code} takes only zips."
        raise FtranError(Code.INVALID_REQUEST, message, "Upload one, or post to the type of a member.")
    if settings.signed_by:
        message = f"{request_type.code} takes only files that are signed."
        raise FtranError(Code.FORBIDDEN, message, "Upload or drop a signed file.")
    return _needing(settings, encryption=False)


def settings_for_local_file(settings: Settings) -> Settings:
    return _needing(settings, encryption=False)


def _needing(settings: Settings, *, encryption: bool) -> Settings:
    return msgspec.structs.replace(settings, validate_checksum=False, encryption=encryption)

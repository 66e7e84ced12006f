"""Finds the bytes of a file that a manifest speaks of."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from functools import partial

from ftran.batch.engine import Engine
from ftran.batch.manifests.journal import DamagedError
from ftran.batch.manifests.manifest import Manifest
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake import archive
from ftran.intake.arrival import Arrival, Write
from ftran.intake.downloads import Downloads
from ftran.locations.folder import Folder

Blocks = Callable[[], Generator[bytes, None, None]]


def arrival_of(engine: Engine, manifest: Manifest, settings: Settings, sealed: Blocks | None) -> Arrival:
    """`sealed` gives the original that its journal keeps. Raises NO_FILE unless the very bytes are found."""
    file = manifest.file
    for blocks in [sealed] if sealed else _dropped(engine, manifest, settings):
        with contextlib.suppress(DamagedError):
            # Its sender may have gone on writing to it.
            if archive.sha256_of(archive.start_of(blocks(), file["size_bytes"])) == file["sha256"]:
                return Arrival(
                    file["file_name"], file["size_bytes"], partial(_copy, blocks, file["size_bytes"])
                )
    if not file["origin"]:
        message = "Its sealed copy in the archive's journal is missing or damaged."
        raise FtranError(Code.NO_FILE, message, "Restore the archive's .ftran-journal from its backup.")
    where = f"{settings.archive_path}/{manifest.file_id}" if settings.archive else file["origin"]
    raise FtranError(Code.NO_FILE, f"It is not in {where} as it was taken.", "Put it back there.")


def _copy(blocks: Blocks, size: int, write: Write) -> None:
    with contextlib.closing(archive.start_of(blocks(), size)) as start:
        for block in start:
            write(block)


def _dropped(engine: Engine, manifest: Manifest, settings: Settings) -> Iterator[Blocks]:
    name, origin = manifest.file["file_name"], manifest.file["origin"]
    if not origin:
        return
    for refused in (False, True):
        folder = archive.archive_of(engine.locations, engine.home, settings, Code.NO_FILE, refused=refused)
        for slot in itertools.takewhile(Folder.exists, archive.slots_of(folder, manifest.file_id)):
            if slot.stat(name):
                yield partial(slot.blocks, name)
    downloads = Downloads(engine.locations.folder(origin, Code.NO_FILE))
    for kept in downloads.of(name):
        yield kept.blocks
    if entry := downloads.stat(name):
        yield downloads.fetch(entry, settings).blocks

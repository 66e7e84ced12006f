"""The copy that a run works on, which no sender can change."""

import hashlib
import os
from dataclasses import dataclass
from typing import BinaryIO, Self

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.intake.arrival import Arrival
from ftran.intake.downloads import Download
from ftran.intake.scratch import Scratch, check_size


@dataclass(frozen=True)
class PrivateCopy:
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

"""The copy that a run works on, which no sender can change."""

import hashlib
from dataclasses import dataclass
from typing import BinaryIO, Self

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.intake.arrival import Arrival
from ftran.intake.scratch import Scratch, check_size


@dataclass(frozen=True)
class PrivateCopy:
    file: BinaryIO
    size: int
    sha256: str

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


def fetch(arrival: Arrival, settings: Settings, home: Home) -> PrivateCopy:
    if arrival.size is not None:
        check_size(f"{arrival.name} ({arrival.size:,} bytes)", arrival.size, settings)
    if arrival.fetched and not arrival.fetched.file.closed:
        arrival.fetched.file.seek(0)
        return arrival.fetched
    digest = hashlib.sha256()
    with Scratch(arrival.name, settings, home) as scratch:

        def write(block: bytes) -> None:
            scratch.write(block)
            digest.update(block)

        arrival.copy_to(write)
        return PrivateCopy(scratch.finish(), scratch.size, digest.hexdigest())

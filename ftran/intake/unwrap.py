"""From the bytes as dropped to the bytes that a reader takes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.intake import checksum
from ftran.intake.arrival import Arrival
from ftran.intake.private_copy import PrivateCopy
from ftran.intake.unpack import unpack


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
            from ftran.intake.decrypt import decrypt

            file = files.enter_context(decrypt(arrival.name, file, settings, home))
        if unpacked := unpack(arrival.name, file, request_type, settings, home):
            files.close()
            file = files.enter_context(unpacked)
        file.seek(0)
        yield file

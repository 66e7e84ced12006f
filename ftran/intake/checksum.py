"""Checks a file against its sidecar, FILENAME.checksum."""

import codecs
import hashlib
import re
from typing import BinaryIO

from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.downloads import Downloads
from ftran.intake.names import CHECKSUM_SUFFIX, find_sidecar

_MAX_SIDECAR_BYTES = 2**16
_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
_LINES = (
    re.compile(r"\\?(?P<hex>[0-9A-Fa-f]+)(?:[ \t]+\*?(?P<name>.*))?"),
    re.compile(r"\\?[\w-]+ ?\((?P<name>.*)\) ?= ?(?P<hex>[0-9A-Fa-f]+)"),
)
_AGAIN = "Ask the sender to drop the file and its checksum again."


def read_sidecar(downloads: Downloads, name: str) -> bytes | None:
    if (sidecar := find_sidecar(downloads.stat, name, CHECKSUM_SUFFIX)) is None:
        return None
    with downloads.fetch(sidecar, Settings(), just_seen=True).open() as file:
        return file.read(_MAX_SIDECAR_BYTES)


def stated_digests(name: str, sidecar: bytes) -> set[str]:
    """What the sidecar says of the file. Where it lists several files, only this one's lines count."""
    wide = sidecar.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = sidecar.decode("utf-16" if wide else "utf-8-sig", errors="replace").splitlines()
    found = [
        (match["hex"].lower(), re.split(r"[/\\]", match["name"] or name)[-1])
        for line in lines
        for form in _LINES
        if (match := form.fullmatch(line.strip())) and len(match["hex"]) in _ALGORITHMS
    ]
    return {digest for digest, named in found if named == name or len(found) == 1}


def verify(name: str, sidecar: bytes | None, file: BinaryIO, sha256: str) -> None:
    """`sha256` is the file's, which is known already."""
    if sidecar is None:
        raise FtranError(
            Code.CHECKSUM_FAILED,
            f"{name} has no checksum: {name}{CHECKSUM_SUFFIX} is missing.",
            f"{_AGAIN} If this sender gives none, set validate_checksum = false.",
        )
    digests = stated_digests(name, sidecar)
    if not digests:
        problem = "holds no MD5, SHA-1, SHA-256 or SHA-512 of the file" if sidecar.strip() else "is empty"
        raise FtranError(
            Code.CHECKSUM_FAILED,
            f"{name}{CHECKSUM_SUFFIX} {problem}.",
            f"{_AGAIN} What sha256sum prints will do.",
        )
    for stated in sorted(digests):
        algorithm = _ALGORITHMS[len(stated)]
        actual = sha256 if algorithm == "sha256" else _digest(file, algorithm)
        if actual != stated:
            raise FtranError(
                Code.CHECKSUM_FAILED,
                f"The {algorithm.upper()} of {name} is {actual}, but its checksum file says {stated}.",
                f"{_AGAIN} The checksum must be of the bytes as dropped, after any packing or encryption.",
            )


def _digest(file: BinaryIO, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    file.seek(0)
    while block := file.read(2**20):
        digest.update(block)
    return digest.hexdigest()

"""The parts of a dropped file's name, and the names of its sidecars."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ftran.config.type_spec import FileFormat
from ftran.intake.locations.storage import Entry

CHECKSUM_SUFFIX = ".checksum"

_WRAPPED = re.compile(r"(.+?)(\.gz|\.zip)?(\.gpg|\.pgp|\.asc)?", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[0-9_-]+")


class FileName(NamedTuple):
    """PAY.CSV.gz.gpg is PAY, .csv, .gz and .gpg. Each suffix is in lower case, or empty."""

    stem: str
    extension: str
    pack: str
    pgp: str


def split_name(name: str, expected: str = "") -> FileName:
    """`expected` is the request type's extension, which may be a number, or be .asc or .csv.gz itself."""
    match = _WRAPPED.fullmatch(name)
    inner, pack, pgp = match.groups("") if match else (name, "", "")
    if expected:
        for own, rest in ((inner, (pack, pgp)), (inner + pack, ("", pgp)), (name, ("", ""))):
            if own[1:].lower().endswith(expected):
                return FileName(own[: -len(expected)], expected, rest[0].lower(), rest[1].lower())
    stem, _, last = inner.rpartition(".")
    if not stem or _NUMBER.fullmatch(last):  # ACH.20260412 has a date, not an extension.
        return FileName(inner, "", pack.lower(), pgp.lower())
    return FileName(stem, f".{last.lower()}", pack.lower(), pgp.lower())


def plain_name(name: str) -> str:
    """The name without its PGP and pack suffixes, and with its extension in lower case."""
    parts = split_name(name)
    return parts.stem + parts.extension


def values_in(name: str, file: FileFormat) -> dict[str, str | None] | None:
    """What the groups of `name_pattern` take from a name. None if it does not match."""
    if not (pattern := file.name_pattern):
        return {}
    # As for a field's pattern, one anchor leaves the other end open.
    find = re.search if pattern.startswith("^") or re.search(r"(?<!\\)\$$", pattern) else re.fullmatch
    stem, extension, *_ = split_name(name, file.suffix)
    # The shortest first, so that no group takes in an ending that the pattern does not mention.
    for spelling in (stem, stem + file.suffix, name[: len(stem) + len(extension)], name):
        if found := find(pattern, spelling):
            return {group: (text or "").strip() or None for group, text in found.groupdict().items()}
    return None


def sidecar_names(name: str, suffix: str) -> list[str]:
    return [name + spelling for spelling in dict.fromkeys((suffix, suffix.lower(), suffix.upper()))]


def find_sidecar(stat: Callable[[str], Entry | None], name: str, suffix: str) -> Entry | None:
    return next(filter(None, map(stat, sidecar_names(name, suffix))), None)


def sidecars_of(name: str, ready_suffix: str) -> list[str]:
    """Every name that its checksum file or its marker may have."""
    return [
        one for suffix in filter(None, (CHECKSUM_SUFFIX, ready_suffix)) for one in sidecar_names(name, suffix)
    ]

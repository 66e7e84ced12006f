"""Which of a folder's files a run takes."""

import fnmatch
import glob
import logging
import stat
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.names import CHECKSUM_SUFFIX, Name, sidecar_names, split_name
from ftran.locations.folder import Entry, Folder

log = logging.getLogger("ftran")

_UNFINISHED = (".part", ".filepart", ".partial", ".tmp")
_ORDINARY = (stat.S_IFREG, stat.S_IFDIR)
_ENCRYPTION_HINT = "is encrypted, but encryption is off. Set encryption = true to take it."


def find(folder: Folder, file_name: str, request_type: RequestType, settings: Settings) -> list[Entry]:
    """The files to take, by name."""
    return choose(folder, folder.entries(), file_name, request_type, settings, log.warning)


def choose(
    folder: Folder,
    entries: list[Entry],
    file_name: str,
    request_type: RequestType,
    settings: Settings,
    warn: Callable[[str], None],
) -> list[Entry]:
    """The same, among entries that the caller has listed."""
    wanted = _Wanted(file_name, request_type.file.suffixes, settings.encryption, settings.ready_suffix)
    names = {entry.name for entry in entries}
    fitting = [entry for entry in entries if wanted.fits(entry.name)]
    if not fitting and (other := _first(entry.name for entry in entries if wanted.misnamed(entry.name))):
        raise FtranError(
            Code.WRONG_EXTENSION,
            f"{folder}/{other} is not one of the {wanted.kind} that {request_type.code} takes.",
            f"{other} {_ENCRYPTION_HINT}"
            if replace(wanted, encryption=True).fits(other)
            else f"Have the file renamed, or set extension under [file] in {request_type.file_name}.",
        )
    taken = []
    for entry in fitting:
        if _printable(entry.name) != entry.name:
            warn(f"{folder}/{_printable(entry.name)} is left alone: its name is not UTF-8.")
        elif not settings.ready_suffix or names & {*sidecar_names(entry.name, settings.ready_suffix)}:
            taken.append(entry)
    return taken


def no_file(folder: Folder, file_name: str, request_type: RequestType, settings: Settings) -> FtranError:
    """The error for a run that found nothing, with the likeliest cause as its hint."""
    wanted = _Wanted(file_name, request_type.file.suffixes, settings.encryption, settings.ready_suffix)
    named = f" named {file_name}" if file_name else ""
    message = f"{folder} has no {wanted.kind}{named} to take."
    return FtranError(Code.NO_FILE, message, _hint(folder.listing(), wanted, request_type))


@dataclass(frozen=True)
class _Wanted:
    pattern: str
    extensions: tuple[str, ...]
    encryption: bool
    ready_suffix: str

    @property
    def kind(self) -> str:
        return " or ".join(f"{one} files" if one else "files without an extension" for one in self.extensions)

    def fits(self, name: str) -> bool:
        parts = self._split(name)
        right = parts.extension in self.extensions or (parts.pack == ".zip" and not parts.extension)
        return right and (self.encryption or not parts.pgp) and not self.ignores(name) and self._names(parts)

    def misnamed(self, name: str) -> bool:
        """Whether the user means this file, whatever its extension."""
        parts = self._split(name)
        if not self.pattern or self.ignores(name) or not self._names(parts):
            return False
        given = self._split(self.pattern)
        if parts.extension in self.extensions:
            return bool(given.pgp)
        return "%" not in self.pattern or given.extension == parts.extension != ""

    def ignores(self, name: str) -> bool:
        """Hidden files, Excel's lock files, uploads under a temporary name, and sidecars."""
        suffixes = {*_UNFINISHED, CHECKSUM_SUFFIX, self.ready_suffix.lower()} - {"", *self.extensions}
        return name.startswith((".", "~$")) or name.lower().endswith(tuple(suffixes))

    def _split(self, name: str) -> Name:
        # An accent is one character on most systems, and two on a Mac.
        return split_name(unicodedata.normalize("NFC", name), self.extensions[0])

    def _names(self, parts: Name) -> bool:
        # Only a pattern with a dot sees the suffixes, or %s% would match every .csv file.
        forms = ["".join(parts[:count]) for count in range(1, 5 if "." in self.pattern else 2)]
        return any(fnmatch.fnmatchcase(form, pattern) for form in forms for pattern in self._globs)

    @cached_property
    def _globs(self) -> set[str]:
        spellings = (unicodedata.normalize("NFC", self.pattern), "".join(self._split(self.pattern)))
        return {"*".join(map(glob.escape, (text or "%").split("%"))) for text in spellings}


def _hint(listing: list[Entry], wanted: _Wanted, request_type: RequestType) -> str:
    files = [entry.name for entry in listing if stat.S_ISREG(entry.mode)]
    pattern = wanted.pattern

    def first_of(other: _Wanted) -> str | None:
        return _first(filter(other.fits, files))

    if name := _first(name for name in files if wanted.fits(name) and _printable(name) != name):
        return f"The name {name} is not UTF-8. Rename the file."
    if wanted.ready_suffix and (name := first_of(wanted)):
        return f"{name} waits for the sender's marker {name}{wanted.ready_suffix}."
    if not wanted.encryption and (name := first_of(replace(wanted, encryption=True))):
        return f"{name} {_ENCRYPTION_HINT}"
    stem = split_name(pattern, wanted.extensions[0]).stem
    if stem.startswith("%") != stem.endswith("%"):
        turned = f"{stem[1:]}%" if stem.startswith("%") else f"%{stem[:-1]}"
        if name := first_of(replace(wanted, pattern=turned)):
            return (
                f"'{turned}' would match {name}. As in SQL, CUST% starts with CUST and %CUST ends with it; "
                "ORMB's manual has them the other way round."
            )
    if "*" in pattern and (name := first_of(replace(wanted, pattern=pattern.replace("*", "%")))):
        return f"The wildcard is %, not *: '{pattern.replace('*', '%')}' would match {name}."
    any_case = replace(wanted, pattern=pattern.lower())
    if name := _first(name for name in files if any_case.fits(name.lower()) and not wanted.fits(name)):
        return f"Letter case matters before the extension: there is {name}."
    special = [entry.name for entry in listing if stat.S_IFMT(entry.mode) not in _ORDINARY]
    if name := _first(filter(wanted.fits, special)):
        return f"{name} is a link or a special file. Only regular files are read."
    if "/" in pattern:
        return "Give the folder in --file-path, and only the name in --file-name."
    if pattern and (name := first_of(replace(wanted, pattern=""))):
        return f"Check the name. The folder has others, such as {name}."
    if name := _first(name for name in files if name.lower().endswith(_UNFINISHED)):
        return f"{name} seems to be on its way. Run again when the sender has finished."
    if name := _first(name for name in files if not wanted.ignores(name) and not wanted.fits(name)):
        return f"{name} has another extension. To take it, set extension in {request_type.file_name}."
    return "Check the path. If a run with nothing to take is no failure, add --if-no-file ok."


def _first(names: Iterable[str]) -> str | None:
    return next(map(_printable, names), None)


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")

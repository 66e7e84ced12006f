"""Which of a folder's files a run takes, and whether this database is the one to take them."""

import fnmatch
import glob
import hashlib
import io
import os
import socket
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.archive import takes_files_away
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.intake.names import CHECKSUM_SUFFIX, FileName, sidecar_names, split_name
from ftran.store.database import Connection

_UNFINISHED = (".part", ".filepart", ".partial", ".tmp")
_NAME_BYTES = 255
_ORDINARY = (stat.S_IFREG, stat.S_IFDIR)
_ENCRYPTION_HINT = "is encrypted, but encryption is off. Set encryption = true to take it."

_DATABASE_IDENTITY = (
    "SELECT system_identifier || '/' || current_database() FROM pg_catalog.pg_control_system()"
)


class Left(NamedTuple):
    """A file that is not taken."""

    name: str
    reason: str
    message: str


def choose(
    folder: Folder, listing: list[Entry], file_name: str, request_type: RequestType, settings: Settings
) -> list[Entry]:
    """The files to take."""
    wanted = Wanted.of(file_name, request_type, settings)
    entries = [entry for entry in listing if stat.S_ISREG(entry.mode)]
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
    return [one for one in fitting if not _name_fault(one.name) and wanted.has_marker(one.name, names)]


def left_alone(
    listing: list[Entry],
    wanted: "Wanted",
    others: Mapping[str, "Wanted"],
    ignored: Iterable[str],
    *,
    all_names: bool,
) -> Iterator[Left]:
    """The files that neither this feed nor the others of its folder will take as things stand.

    Without `all_names`, only those that the pattern names.
    """
    names = {entry.name for entry in listing}
    on_purpose = [replace(wanted, pattern=pattern) for pattern in ignored]
    for entry in listing:
        name = entry.name
        if stat.S_ISDIR(entry.mode) or name.startswith((".", "~$")):
            continue
        subject = wanted.file_of(name)
        other_feed = next((feed for feed, other in others.items() if other.fits(other.file_of(name))), None)
        if wanted.fits(subject):
            why = _why_not_yet(entry, wanted, names, other_feed)
        elif (
            other_feed
            or (subject != name and subject in names)
            or not (all_names or wanted.is_named(subject))
        ):
            continue
        else:
            why = _why_not(name, wanted)
        if why and not any(one.is_named(name) for one in on_purpose):
            yield Left(_printable(name), why[0], f"{_printable(name)} {why[1]}")


def _why_not_yet(
    entry: Entry, wanted: "Wanted", names: set[str], other_feed: str | None
) -> tuple[str, str] | None:
    name = entry.name
    if name.lower().endswith(_UNFINISHED) and not wanted.fits(name):
        return "UNFINISHED", "has the name of an upload that is not finished."
    if (subject := wanted.file_of(name)) != name:
        return (
            None if subject in names else ("ORPHAN", f"belongs to {_printable(subject)}, which is not there.")
        )
    if not stat.S_ISREG(entry.mode):
        return "NOT_A_FILE", "is a link or a special file. Only regular files are read."
    if fault := _name_fault(name):
        return "BAD_NAME", f"is left alone: its name is {fault}."
    if other_feed:
        return "TWO_FEEDS", f"would be taken by the feed {other_feed} too, so neither takes it."
    if not wanted.has_marker(name, names):
        return "NO_MARKER", f"waits for the sender's marker {name}{wanted.ready_suffix}."
    return None


def _why_not(name: str, wanted: "Wanted") -> tuple[str, str]:
    if wanted.file_of(name) != name:
        return "ORPHAN", "is the checksum, the marker or the beginning of a file that is not there."
    if replace(wanted, encryption=True).fits(name):
        return "ENCRYPTED", _ENCRYPTION_HINT
    if replace(wanted, pattern="").fits(name):
        return "OTHER_NAME", f"does not match the file_name {wanted.pattern}."
    parts = split_name(name)
    if parts.pgp and not parts.extension:
        return (
            "WRONG_EXTENSION",
            f'has no {wanted.extensions[0]} before {parts.pgp}. To take it, set extension = "".',
        )
    return "WRONG_EXTENSION", f"is not one of the {wanted.kind} that the feed takes."


def no_file(folder: Folder, file_name: str, request_type: RequestType, settings: Settings) -> FtranError:
    """The error for a run that found nothing, with the likeliest cause as its hint."""
    wanted = Wanted.of(file_name, request_type, settings)
    named = f" named {file_name}" if file_name else ""
    message = f"{folder} has no {wanted.kind}{named} to take."
    hint = _no_file_hint(
        folder.listing(), wanted, request_type, files_stay=not takes_files_away(folder, settings)
    )
    return FtranError(Code.NO_FILE, message, hint)


@dataclass(frozen=True)
class Wanted:
    pattern: str
    extensions: tuple[str, ...]
    encryption: bool
    ready_suffix: str

    @classmethod
    def of(cls, file_name: str, request_type: RequestType, settings: Settings) -> "Wanted":
        return cls(file_name, request_type.file.suffixes, settings.encryption, settings.ready_suffix)

    @property
    def kind(self) -> str:
        return " or ".join(f"{one} files" if one else "files without an extension" for one in self.extensions)

    def fits(self, name: str) -> bool:
        parts = self._split(name)
        right = parts.extension in self.extensions or (parts.pack == ".zip" and not parts.extension)
        return right and (self.encryption or not parts.pgp) and not self.ignores(name) and self._names(parts)

    def is_named(self, name: str) -> bool:
        return self._names(self._split(name))

    def has_marker(self, name: str, names: set[str]) -> bool:
        return not self.ready_suffix or not names.isdisjoint(sidecar_names(name, self.ready_suffix))

    def file_of(self, name: str) -> str:
        """The file that a sidecar or an unfinished upload stands for. Any other name is its own."""
        return next((name[: -len(one)] for one in self._ignored_suffixes if name.lower().endswith(one)), name)

    def shared_name(self, other: "Wanted") -> str | None:
        """A name that both take. A bare PAY.zip suits every type, and is judged only when it comes."""
        mine, theirs = (
            {form for one in wanted._spellings for form in (one, wanted._split(one).stem)}
            for wanted in (self, other)
        )
        stems = sorted({stem for one in mine for two in theirs for stem in _matching_both(one, two)})
        endings = [
            one + pack + pgp
            for pack in ("", ".gz", ".zip")
            for pgp in ("", ".gpg", ".pgp", ".asc")
            for one in self.extensions
        ]
        names = (stem + ending for ending in (*endings, "") for stem in stems)
        return next((name for name in names if self.fits(name) and other.fits(name)), None)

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
        return name.startswith((".", "~$")) or name.lower().endswith(self._ignored_suffixes)

    @cached_property
    def _ignored_suffixes(self) -> tuple[str, ...]:
        return tuple({*_UNFINISHED, CHECKSUM_SUFFIX, self.ready_suffix.lower()} - {"", *self.extensions})

    def _split(self, name: str) -> FileName:
        # An accent is one character on most systems, and two on a Mac.
        return split_name(unicodedata.normalize("NFC", name), self.extensions[0])

    def _names(self, parts: FileName) -> bool:
        # Only a pattern with a dot sees the suffixes, or %s% would match every .csv file.
        forms = ["".join(parts[:count]) for count in range(1, 5 if "." in self.pattern else 2)]
        return any(fnmatch.fnmatchcase(form, pattern) for form in forms for pattern in self._globs)

    @cached_property
    def _spellings(self) -> set[str]:
        pattern = self.pattern or "%"
        return {unicodedata.normalize("NFC", pattern), "".join(self._split(pattern))}

    @cached_property
    def _globs(self) -> set[str]:
        return {"*".join(map(glob.escape, text.split("%"))) for text in self._spellings}


def _matching_both(one: str, other: str) -> Iterator[str]:
    """If any text matches both patterns, one of these does."""
    if "%" not in one or "%" not in other:
        yield other if "%" in one else one
        return
    (start, *middle, end), (other_start, *other_middle, other_end) = one.split("%"), other.split("%")
    yield "".join(
        [max(start, other_start, key=len), "X", *middle, *other_middle, max(end, other_end, key=len)]
    )


def _no_file_hint(
    listing: list[Entry], wanted: Wanted, request_type: RequestType, *, files_stay: bool
) -> str:
    files = [entry.name for entry in listing if stat.S_ISREG(entry.mode)]
    pattern = wanted.pattern

    def first_of(other: Wanted) -> str | None:
        return _first(filter(other.fits, files))

    if name := next((name for name in files if wanted.fits(name) and _name_fault(name)), None):
        return f"The name {_printable(name)} is {_name_fault(name)}. Rename the file."
    if name := _first(name for name in files if wanted.fits(name) and not wanted.has_marker(name, {*files})):
        return f"{name} waits for the sender's marker {name}{wanted.ready_suffix}."
    if files_stay and (name := first_of(wanted)):
        return (
            f"{name} was taken before, and has not changed. To take it again, give its name in --file-name."
        )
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


def _name_fault(name: str) -> str | None:
    if _printable(name) != name:
        return "not UTF-8"
    # A server may allow a longer one, but the private copy is named after it.
    return f"over {_NAME_BYTES} bytes long" if len(name.encode()) > _NAME_BYTES else None


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def require_sole_taker(
    connection: Connection, folder: Folder, place: str, request_type: str, archive: Folder, *, claim: bool
) -> None:
    """A folder's archive names the one database that takes its files, which stops a copied home.

    With `claim`, become the taker if there is none.
    """
    home = folder.location.home
    prefix = f".ftran-taker-{_short_hash(f'{request_type} {place}')}"
    claims, own = archive.child(prefix), _short_hash(_identity(connection, home))
    names = _claims_in(claims)
    if claim and not names and not _goes_with_a_copy(folder):
        note = f"{home.path} on {socket.gethostname()} takes {request_type} from {place}\n"
        try:
            claims.make()
            claims.put(own, io.BytesIO(os.fsencode(note)))
        except FtranError as error:
            if error.code is Code.INTERRUPTED:
                raise
            return  # The first move reports an archive that cannot be written to.
        if (names := _claims_in(claims)) != [own]:  # Another claimed it in the same moment.
            with suppress(OSError):
                claims.storage.remove(claims.path / own)
    if others := [name for name in names if name != own]:
        raise FtranError(
            Code.OTHER_TAKER,
            f"Another database takes the {request_type} files of {folder}, so nothing was taken. "
            f"{claims}/{others[0]} names its home.",
            "If this home is a copy, give its feeds folders of their own. If it has replaced the other, "
            "which no longer runs, delete that file.",
        )


def _claims_in(claims: Folder) -> list[str]:
    return [one.name for one in claims.entries() if one.name[0] != "."] if claims.is_folder() else []


def _identity(connection: Connection, home: Home) -> str:
    """The same for all that share a database, and for a standby that has taken over."""
    if home.database_url is None:
        # A copy of the home has a copy of the embedded cluster, with the same identifier.
        return f"home {home.path.stat().st_ino}"
    return str(connection.execute(_DATABASE_IDENTITY).fetchall()[0][0])


def _goes_with_a_copy(folder: Folder) -> bool:
    """Whether a copy of the home would have a folder of its own."""
    home, name = folder.location.home, folder.location.name
    is_relative = name.partition("/")[0] == "INSTALL_DIR" or not Path(home.locations[name].url).is_absolute()
    return is_relative and not folder.storage.remote and folder.path.is_relative_to(home.path)


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]

"""A drop folder as one feed sees it: which files are new, which it has had, and which no feed takes."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine import closing
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.feeds import status
from ftran.features.feeds.status import SQL
from ftran.intake import archive, pickup, stalled
from ftran.intake.downloads import Download, Downloads, State
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.intake.names import CHECKSUM_SUFFIX
from ftran.intake.pickup import Left, Wanted, require_sole_taker
from ftran.outbox.events import raise_alert
from ftran.store import files, seals
from ftran.store.database import Connection
from ftran.wording import printable

log = logging.getLogger("ftran")


class _Had(NamedTuple):
    """The last file of a name."""

    file_id: int
    stamp: str
    sha256: str | None
    was_left: bool
    is_archived: bool


class DropFolder:
    def __init__(
        self, request_type: RequestType, file_name: str, settings: Settings, feed_name: str | None = None
    ) -> None:
        self._type, self._file_name, self._settings = request_type, file_name, settings
        self._feed_name = feed_name
        self._wanted = Wanted.of(file_name, request_type, settings)
        self._finished: set[tuple[str, str]] = set()
        self._neighbour_names: list[str] | None = None
        self._neighbours: dict[str, Wanted] = {}
        self._may_have_untaken = True

    def tell(self, warning: str) -> None:
        log.warning("%s", warning)

    def require_own_files(self, engine: Engine) -> None:
        """Raise if another feed of this home could take one of its files."""
        self._neighbours = dict(self._others_in_folder(engine))
        for name, other in self._neighbours.items():
            if example := self._wanted.shared_name(other):
                raise FtranError(
                    Code.INVALID_CONFIG,
                    f"ftran.toml: the feeds {self._feed_name} and {name} have one folder, and both would "
                    f"take a file such as {example}.",
                    "Give each a folder of its own, or a file_name that the other's files do not match.",
                )

    def require_own_folder(
        self, engine: Engine, connection: Connection, folder: Folder, *, claim: bool
    ) -> None:
        """Raise if another database takes its files."""
        place = engine.locations.place(str(folder))
        kept_in = archive.archive_of(engine.locations, engine.home, self._settings, Code.INVALID_CONFIG)
        if claim and not self._settings.archive:
            engine.home.var()
        require_sole_taker(connection, folder, place, self._type.code, kept_in, claim=claim)

    def fitting(self, folder: Folder, listing: list[Entry]) -> list[Entry]:
        entries = pickup.choose(folder, listing, self._file_name, self._type, self._settings)
        self._finished &= {(entry.name, entry.stamp) for entry in entries}
        return [entry for entry in entries if not self._fits_a_neighbour(entry.name)]

    def not_taken(self, connection: Connection, folder: Folder, entries: list[Entry]) -> list[Entry]:
        entries = [entry for entry in entries if (entry.name, entry.stamp) not in self._finished]
        if not entries:
            return []
        accepted = self._accepted(connection, folder)
        had, downloads = self._had(connection, folder, [entry.name for entry in entries]), Downloads(folder)
        return [
            entry
            for entry in entries
            if entry.name not in accepted
            and not (entry.name in had and self._is_finished(downloads, entry, had[entry.name]))
        ]

    def look_again(self, engine: Engine, watched: list[stalled.WatchedOriginal]) -> None:
        """At the files whose senders may only have stalled. Call it under the type lock."""
        for found in stalled.look_again(engine.connection, engine.locations, watched):
            file = found.file
            subject = f"{file} has {'grown' if found.has_grown else 'changed'} since it was taken"
            hint = f"If the new content is the right one: `ftran correct {file.file_id} {found.path}`."
            self.tell(f"{subject}. It lies at {found.path}. {hint}")
            key, facts = f"file {file.file_id} changed", {"path": found.path, "hint": hint}
            raise_alert(
                engine.connection, engine.home, key, "file_changed", subject, facts, file_id=file.file_id
            )

    def note_left(
        self, engine: Engine, folder: Folder, listing: list[Entry], waiting: list[Left]
    ) -> list[Left]:
        """Keep what is in the listing and will not be taken, beside those that the caller waits for."""
        feed = engine.home.feeds.get(self._feed_name or "")
        ignored = feed.ignore if feed else ()
        left = [*self._stranded(engine, folder, listing), *waiting]
        if feed and feed.file_name != self._file_name:
            return left  # A run for one name says nothing of the feed's other files.
        # Where finished files stay, so may those of others. A run without a feed names its own.
        owns_folder = bool(feed) and archive.takes_files_away(folder, self._settings)
        left += pickup.left_alone(listing, self._wanted, self._neighbours, ignored, all_names=owns_folder)
        left = list({printable(one.name): Left(*map(printable, one)) for one in left}.values())
        if left or self._may_have_untaken:
            name = self._feed_name or printable(f"{self._type.code} ({folder}/{self._file_name})")
            status.note_untaken(engine.connection, engine.home, name, left)
        self._may_have_untaken = bool(left)
        return left

    def _others_in_folder(self, engine: Engine) -> Iterator[tuple[str, Wanted]]:
        home = engine.home
        if self._neighbour_names is None:
            places = {}
            for name, feed in home.feeds.items() if self._feed_name else ():
                with suppress(FtranError):  # Another feed's mistake is for its own run to report.
                    places[name] = engine.locations.place(feed.path)
            own = places.pop(self._feed_name or "", None)
            self._neighbour_names = [name for name, place in places.items() if place == own]
        for name in self._neighbour_names:
            with suppress(FtranError):
                other = home.request_type(home.feeds[name].request_type)
                yield name, Wanted.of(home.feeds[name].file_name, other, home.settings(other, name))

    def _fits_a_neighbour(self, name: str) -> bool:
        return any(other.fits(name) for other in self._neighbours.values())

    def _accepted(self, connection: Connection, folder: Folder) -> set[str]:
        return {file.file_name for file in files.unfinished(connection, self._type.code, str(folder))}

    def _had(self, connection: Connection, folder: Folder, names: list[str]) -> dict[str, _Had]:
        which = {"request_type": self._type.code, "origin": str(folder), "names": names}
        opened = partial(seals.opened_text, connection)
        return {
            name: _Had(file_id, opened(stamp), opened(sha256), *rest)
            for name, file_id, stamp, sha256, *rest in connection.execute(SQL["last_of_names"], which)
        }

    def _is_finished(self, downloads: Downloads, entry: Entry, had: _Had) -> bool:
        if consumed := downloads.consumed(entry.name):
            return _is_copy_of(consumed, had)
        if not had.was_left:
            return False
        if entry.is_vague and had.sha256:
            with suppress(FtranError):  # It is then taken, which reports the cause.
                download = downloads.fetch(entry, self._settings)
                if download.sha256 == had.sha256 and download.state == State.STAYED:
                    download.discard()
                    return True
            return False
        if entry.stamp == had.stamp and not entry.is_vague:
            self._finished.add((entry.name, entry.stamp))
        return entry.stamp == had.stamp

    def _stranded(self, engine: Engine, folder: Folder, listing: list[Entry]) -> Iterator[Left]:
        """Discard the private copies that are not needed, and tell of those that a person must judge."""
        downloads, connection = Downloads(folder), engine.connection
        kept = [one for one in downloads.all() if self._wanted.fits(_without_checksum(one.entry.name))]
        if not kept:
            return
        there, accepted = {entry.name: entry for entry in listing}, self._accepted(connection, folder)
        had = self._had(connection, folder, [one.entry.name for one in kept])
        for download in kept:
            name, file_name = download.entry.name, _without_checksum(download.entry.name)
            if file_name in accepted:
                continue
            if name != file_name:
                if not (file_name in there or downloads.stat(file_name)):
                    download.discard()
            elif name in had and _is_copy_of(download, had[name]):
                if not (
                    had[name].is_archived or folder.stat(name)
                ):  # Another host finished it, with no copy.
                    closing.archive_late(engine, files.get(connection, had[name].file_id), self._settings)
                download.discard()
            elif download.state == State.STAYED and name in there and there[name].stamp == download.stamp:
                continue
            elif download.state == State.STAYED and (now := folder.stat(name)):
                # Without a size and a time, nothing shows that the read did not consume it.
                if now.stamp != download.stamp and not download.entry.is_vague:
                    download.discard()
            elif not folder.storage.remote:
                download.discard()
            elif download.state == State.BROKEN or not (download.state == State.CONSUMED or name in there):
                yield _stranded(download)


def _without_checksum(name: str) -> str:
    return name[: -len(CHECKSUM_SUFFIX)] if name.lower().endswith(CHECKSUM_SUFFIX) else name


def _is_copy_of(download: Download, had: _Had) -> bool:
    """Without a size and a time, equal bytes that come after the archive had them were sent again."""
    if (download.stamp, download.sha256) != (had.stamp, had.sha256):
        return False
    return not (download.state == State.CONSUMED and download.entry.is_vague and had.is_archived)


def _stranded(download: Download) -> Left:
    name, path = download.entry.name, download.path
    if download.state == State.BROKEN:
        message = f"The download of {name} broke off, and the server no longer has it. Ask for it again"
        return Left(
            f"{name} ({download.nanoseconds})", "BROKEN_OFF", f"{message}, then delete the part, {path}."
        )
    message = f"{name} was fetched, but left its folder before it was taken. Drop its copy again or delete it"
    return Left(f"{name} ({download.nanoseconds})", "WITHDRAWN", f"{message}: {path}.")

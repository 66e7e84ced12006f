"""Finds the manifests that the database lacks, and replays them in their order."""

import heapq
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec

from ftran.engine import operations
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.features.erase import erase
from ftran.features.exports import restoring
from ftran.features.exports.notes import ExportNote
from ftran.features.recovery import erasure_key, manifests, replay
from ftran.features.recovery.journal import (
    SQL,
    DamagedError,
    Journal,
    JournalEntry,
    Manifest,
    archive_path,
    journals_in,
    owner_of,
)
from ftran.features.recovery.replay import Blocks
from ftran.store import files, locks

ALL = "all"
_WHOLE_JOURNAL = 0


@dataclass
class MissingFile:
    """A file of which the database lacks something, or a manifest that cannot be read."""

    id: str
    place: int
    request_type: str | None = None
    file_name: str | None = None
    state: str | None = None
    """As it will stand."""
    records: int = 0
    """How many are to be applied."""
    obstacle: str | None = None
    """Why it cannot be replayed, and the cure."""
    outcome: str = "missing"
    """Or "replayed", or "given up"."""


@dataclass
class Recovery:
    missing: list[MissingFile] = field(default_factory=list)
    error: FtranError | None = None
    """Why the database is still behind, once a replay was asked for."""


class _News(NamedTuple):
    journal: Journal
    number: int
    entry: JournalEntry
    is_damaged: bool

    @property
    def id(self) -> str | None:
        if self.is_damaged:
            return f"{self.journal.name.partition('-')[2]}/{self.number}"
        if self.entry.erasure:
            return f"erasure-{self.entry.erasure.erasure_id}"
        if note := ExportNote.of(self.entry):
            return note.id
        return str(self.entry.manifest.file_id) if self.entry.manifest else None

    @property
    def damage(self) -> str:
        if self.number == _WHOLE_JOURNAL:
            return manifests.loss_of(self.journal)
        return (
            f"Manifest {self.number} of {self.journal.root}/{self.journal.name} is missing or damaged, "
            "or its key is lost. Restore it from the archive's backup."
        )

    @property
    def sealed(self) -> Blocks | None:
        return partial(self.journal.original, self.number) if self.entry.has_original else None


def recover(engine: Engine, *, apply: bool = False, give_up: Collection[str] = ()) -> Recovery:
    """With neither, it changes no file and no table. After a kill, call it again."""
    engine.is_recovering = True
    try:
        with explaining(), locks.exclusive(engine.connection, "the recovery"):
            if erasure_key.LOST in give_up:
                erasure_key.give_up(engine, manifests.archives_of(engine))
                give_up = [one for one in give_up if one != erasure_key.LOST]
            manifests.require_erasure_key(engine)
            return _Recovering(engine).run(apply, give_up)
    finally:
        engine.is_recovering = False


class _Recovering:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._connection, self._owner = engine, engine.connection, owner_of(engine)
        found = (
            one for path in manifests.archives_of(engine) for one in journals_in(engine, self._owner, path)
        )
        # Two paths may lead to one archive.
        self._journals = list({journal.name: journal for journal in found}.values())
        self._missing: dict[str, MissingFile] = {}
        lost = manifests.lost(engine, self._owner, self._journals)
        self._lost = [_News(journal, _WHOLE_JOURNAL, JournalEntry(), is_damaged=True) for journal in lost]
        queued = self._connection.execute(replay.SQL["queued"])
        self._given_up = [msgspec.json.decode(entry, type=JournalEntry) for (entry,) in queued]

    def run(self, apply: bool, give_up: Collection[str]) -> Recovery:
        # Otherwise runs may be at work, and what they write is no news.
        if is_behind := self._is_behind():
            self._connection.execute(SQL["note_behind"])
            self._survey()
        self._give_up(give_up)
        stopped_by = self._go_on(apply) if is_behind and (apply or give_up) else None
        if not (is_behind and self._is_behind()):
            self._connection.execute(SQL["note_current"])
            files.list_request_types(self._connection, self._engine.home)
            manifests.write_due(self._engine)
        return Recovery(list(self._missing.values()), stopped_by)

    def _is_behind(self) -> bool:
        has_lost = any(not self._is_given_up(str(news.id), 0) for news in self._lost)
        return has_lost or any(map(manifests.has_news, self._journals))

    def _news(self) -> Iterator[_News]:
        return heapq.merge(self._lost, *map(_news_of, self._journals), key=lambda news: news.entry.place)

    def _survey(self) -> None:
        connection, last = self._connection, {"file_id": 0, "place": 0}
        for code in self._engine.home.request_type_codes():
            with suppress(FtranError):
                files.keep_version(connection, self._engine.home.request_type(code).source)
        for news in self._news():
            entry = news.entry
            last["place"] = max(last["place"], entry.place)
            self._given_up += [entry] if entry.given_up else []
            for version in entry.versions:
                files.keep_version(connection, version)
            if news.id is None or manifests.is_queued(news.journal, entry.token):
                continue
            if manifest := entry.manifest:
                last["file_id"] = max(
                    last["file_id"], manifest.file_id, *(m["file_id"] for m in manifest.members)
                )
                self._note(news, manifest)
            elif order := entry.erasure:
                what = f"{order.entity}, ticket {order.ticket}"
                self._missing[news.id] = MissingFile(news.id, entry.place, "(erasure)", what)
            elif note := ExportNote.of(entry):
                named = MissingFile(note.id, entry.place, "(export)", note.file_name, records=note.records)
                self._missing.setdefault(note.id, named).state = note.step
            else:
                self._missing[news.id] = MissingFile(news.id, entry.place, obstacle=news.damage)
        # No id and no place is drawn twice, not even of a file that is given up.
        connection.execute(replay.SQL["skip_past"], last)
        for one in self._missing.values():
            if self._is_given_up(one.id, one.place):
                one.outcome, one.obstacle = "given up", None

    def _note(self, news: _News, manifest: Manifest) -> None:
        stood, key = manifest.file, str(manifest.file_id)
        is_first = key not in self._missing
        one = self._missing.setdefault(
            key, MissingFile(key, news.entry.place, stood["request_type"], stood["file_name"])
        )
        one.state, one.records = stood["state"], stood["processed"]
        try:
            if file := replay.held_by(self._connection, manifest):
                one.records = max(one.records - file.processed, 0)
            elif is_first and manifest.was_read and not stood.get("member_of"):
                replay.original_of(self._engine, manifest, news.sealed)
        except FtranError as error:
            one.obstacle = f"{error.message} {error.hint}"

    def _is_given_up(self, key: str, place: int) -> bool:
        if not key.isdigit():
            return any(key in entry.given_up for entry in self._given_up)
        return any(entry.given_up.get(key, entry.place) <= place < entry.place for entry in self._given_up)

    def _give_up(self, keys: Collection[str]) -> None:
        keys = list(self._missing) if ALL in keys else keys
        for key in keys:
            if key not in self._missing:
                message = f"Nothing with the id {key} is missing, so nothing was given up."
                raise FtranError(Code.UNKNOWN_FILE, message, "`ftran recover` lists the ids.")
        if keys:
            entry = JournalEntry(given_up={key: self._missing[key].place for key in keys})
            manifests.enqueue(self._engine, self._owner, archive_path(self._engine.home.master), entry)
            self._given_up.append(entry)
            for key in keys:
                self._missing[key].outcome, self._missing[key].obstacle = "given up", None

    def _go_on(self, apply: bool) -> FtranError | None:
        for news in self._news():
            entry, key = news.entry, news.id
            if key is None or manifests.is_queued(news.journal, entry.token):
                pass
            elif self._is_given_up(key, entry.place):
                self._do_without(news)
            elif not apply:
                return None
            elif error := self._replay(news, self._missing[key]):
                return error
            with self._connection.transaction():
                manifests.note_passed(news.journal, news.number, entry)
        return None

    def _replay(self, news: _News, one: MissingFile) -> FtranError | None:
        manifest, note = news.entry.manifest, ExportNote.of(news.entry)
        if manifest or note or news.entry.erasure:
            try:
                with explaining(confidential=not manifest or manifest.file["confidential"]):
                    if manifest:
                        replay.replay(self._engine, manifest, news.sealed)
                    elif note:
                        restoring.replay(self._engine, note)
                    elif news.entry.erasure:
                        erase.carry_out(self._engine, news.entry.erasure)
            except FtranError as error:
                if error.code is Code.INTERRUPTED:
                    raise
                one.outcome, one.obstacle = "missing", f"{error.message} {error.hint}"
            else:
                one.outcome, one.obstacle = "replayed", None
                return None
        return FtranError(
            Code.DATABASE_BEHIND,
            f"{manifest or one.id} cannot be replayed, so all that came after it waits. {one.obstacle}",
            f"Then run `ftran recover --yes` again. To go on without it, add `--give-up {one.id}`.",
        )

    def _do_without(self, news: _News) -> None:
        """What the database has of it stays. Its next run must not apply the rest, out of order."""
        manifest = news.entry.manifest
        if note := ExportNote.of(news.entry):
            restoring.do_without(self._engine, note)
        elif news.is_damaged:
            restoring.doubt_all(self._engine)
        with suppress(FtranError):
            if news.entry.erasure:  # Whatever else is given up, these values must not stay.
                erase.carry_out(self._engine, news.entry.erasure)
            if manifest and (file := replay.held_by(self._connection, manifest)) and file.status == "PENDING":
                operations.cancel(self._engine, file.file_id)


def _news_of(journal: Journal) -> Iterator[_News]:
    place = 0
    for number in manifests.unseen(journal):
        try:
            news = _News(journal, number, journal.read(number), is_damaged=False)
        except DamagedError:
            news = _News(journal, number, JournalEntry(place=place), is_damaged=True)
        place = news.entry.place
        yield news

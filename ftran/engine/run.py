"""`ftran run`: finish what the feed's last run left, then take its new files in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.type_spec import SEQUENCE
from ftran.engine.accept import Origin, accept
from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.notices import check_receipt_path
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.features.exports import acknowledgements
from ftran.features.feeds import backlog
from ftran.features.feeds.drop_folder import DropFolder
from ftran.features.zips.admission import member_types
from ftran.intake import archive, pickup, stalled
from ftran.intake.arrival import Arrival
from ftran.intake.downloads import Downloads
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.intake.settle import settled
from ftran.reports import rejects
from ftran.store import batches, files
from ftran.store.database import Connection

_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Source:
    """Which files a run takes."""

    request_type: str
    file_path: str
    file_name: str = ""
    feed_name: str | None = None
    feed_values: dict[str, str] = field(default_factory=dict)
    may_be_empty: bool = False

    @classmethod
    def of_feed(cls, home: Home, name: str, *, may_be_empty: bool = False) -> "Source":
        feed = home.feed(name)
        values = {key: str(value) for key, value in feed.values.items()}
        return cls(feed.request_type, feed.path, feed.file_name, name, values, may_be_empty)

    def asks_for_one_file(self, home: Home) -> bool:
        """By its exact name, which a person gave: that file is taken even if it was before."""
        is_the_feeds = self.feed_name and home.feed(self.feed_name).file_name == self.file_name
        return bool(self.file_name) and "%" not in self.file_name and not is_the_feeds


@dataclass(frozen=True)
class Watched:
    """From a caller that has seen the new files settle, and holds the type lock."""

    ready: list[Entry]
    on_end: Callable[[files.File], None]


def run(engine: Engine, source: Source, options: Options, watched: Watched | None = None) -> Batch:
    if source.feed_name and not options.thread_pool:
        options = replace(options, thread_pool=engine.home.feed(source.feed_name).thread_pool)
    parameters = vars(source) | vars(options) | {"feed_values": source.feed_values or None}
    return as_batch(
        engine,
        source.request_type,
        parameters,
        lambda batch: _Run(engine, source, options, batch, watched).go(),
    )


class CheckedSource:
    """What must hold before a source's files are taken: for a run, a plan and `ftran check` alike."""

    def __init__(self, engine: Engine, source: Source) -> None:
        self._engine, self._source = engine, source
        self.request_type = checked(engine.home.request_type(source.request_type), source.feed_values)
        self.settings = engine.home.settings(self.request_type, source.feed_name)
        self.members = member_types(engine.home, self.request_type, source.feed_name, source.feed_values)

    @cached_property
    def folder(self) -> Folder:
        folder = self._engine.locations.folder(self._source.file_path)
        folder.require(Code.INVALID_PATH)
        return folder

    def drop_folder(self, connection: Connection | None, *, claim: bool, watched: bool = False) -> DropFolder:
        """Raises if another feed or, given a connection, another database could take its files."""
        source = self._source
        drop_folder = DropFolder(self.request_type, source.file_name, self.settings, source.feed_name)
        if not watched:
            drop_folder.require_own_files(self._engine)
        if connection:
            drop_folder.require_own_folder(self._engine, connection, self.folder, claim=claim)
        return drop_folder

    def require_a_file(self, *, has_any: bool) -> None:
        if not (has_any or self._source.may_be_empty):
            raise pickup.no_file(self.folder, self._source.file_name, self.request_type, self.settings)


def is_sequenced(request_type: RequestType) -> bool:
    """Whether its files may have sequence numbers. A zip may have its members'."""
    is_in_name = SEQUENCE in request_type.file.name_value_names
    return (
        is_in_name
        or bool(request_type.members)
        or any(control.sequence for control in request_type.file_controls)
    )


def error_log_folder(engine: Engine, source: Source, path: str | None = None) -> str | None:
    """The folder at `path`, else the feed's own, once it is known to take error logs."""
    if not path and source.feed_name:
        path = engine.home.feed(source.feed_name).error_log_path
    if not path:
        return None
    folder = engine.locations.folder(path, Code.INVALID_ERROR_LOG_PATH)
    folder.require(Code.INVALID_ERROR_LOG_PATH, writable=True)
    if str(folder) == str(engine.locations.folder(source.file_path)):
        raise FtranError(
            Code.INVALID_ERROR_LOG_PATH,
            f"Error logs in {folder} would be taken for dropped files.",
            "Give them a folder of their own.",
        )
    return str(folder)


class _Run:
    def __init__(
        self, engine: Engine, source: Source, options: Options, batch: Batch, watched: Watched | None
    ) -> None:
        self._watched = watched
        self._engine, self._source, self._batch = engine, source, batch
        self._checked = CheckedSource(engine, source)
        self._type, self._settings = self._checked.request_type, self._checked.settings
        self._folder = self._checked.folder
        self._feed = str(self._folder)
        check_receipt_path(engine, self._settings, self._feed)
        log_folder = error_log_folder(engine, source, options.error_log_path)
        self._options = replace(options, error_log_path=log_folder)
        self._changed: set[str] = set()
        if self._settings.archive:
            for path in (self._settings.archive_path, self._settings.archive_error_path):
                archive.can_archive(self._folder, engine.locations.folder(path, Code.INVALID_CONFIG))
        self._drop_folder = self._checked.drop_folder(engine.connection, claim=True, watched=bool(watched))

    def go(self) -> None:
        connection, batch_id = self._engine.connection, int(self._batch.batch_id or 0)
        stopped_short = batches.enter_feed(connection, batch_id, self._type.code, self._feed)
        self._batch.files = {file.file_id: file for file in files.of_batch(connection, batch_id)}
        if not self._watched:
            acknowledgements.catch_up(self._engine, self._source.feed_name)
        # Until every file's header has been read, the next in sequence is not known.
        by_sequence = is_sequenced(self._type)
        taken = self._accept_rejects_of_stopped()
        self._advance_accepted(only_started=by_sequence)
        for entry, has_settled in self._arrivals(stopped_short):
            if entry not in taken:
                self._accept(entry, has_settled=has_settled)
            if not by_sequence:
                self._advance_accepted()
        self._advance_accepted()
        self._checked.require_a_file(has_any=bool(self._batch.files))

    def _accept_rejects_of_stopped(self) -> list[Entry]:
        """They go ahead of their file, which may have stopped for those very records."""
        first = files.first_unfinished(self._engine.connection, self._type.code, self._feed)
        if not (first and first.state == "STOPPED" and first.failed):
            return []
        if self._watched:
            entries = self._watched.ready
        else:
            fitting = self._drop_folder.fitting(self._folder, Downloads(self._folder).listing())
            entries = self._drop_folder.not_taken(self._engine.connection, self._folder, fitting)
        taken = [entry for entry in entries if rejects.origin_in(entry.name)[1] == first.file_id]
        for entry, has_settled in settled(self._folder, taken, self._type, self._settings):
            self._accept(entry, has_settled=has_settled)
        return taken

    def _arrivals(self, stopped_short: bool) -> Iterator[tuple[Entry, bool]]:
        if self._watched:
            return ((entry, True) for entry in self._watched.ready)
        engine, drop_folder = self._engine, self._drop_folder
        drop_folder.look_again(
            engine, stalled.due(engine.connection, engine.locations, self._type.code, self._feed)
        )
        listing = Downloads(self._folder).listing()
        for left in drop_folder.note_left(engine, self._folder, listing, [])[:_MOST_WARNINGS]:
            drop_folder.tell(f"{self._feed}: {left.message}")
        waiting = files.unfinished(engine.connection, self._type.code, self._feed)
        is_restart = stopped_short or bool(self._batch.files or waiting)
        try:
            entries = drop_folder.fitting(self._folder, listing)
        except FtranError as error:
            if error.code is Code.WRONG_EXTENSION and (self._batch.files or waiting):
                return iter(())
            raise
        if is_restart or not self._source.asks_for_one_file(engine.home):
            entries = drop_folder.not_taken(engine.connection, self._folder, entries)
        entries = [entry for entry in entries if entry.name not in self._changed]
        return settled(self._folder, entries, self._type, self._settings)

    def _advance_accepted(self, *, only_started: bool = False) -> None:
        for file in files.unfinished(self._engine.connection, self._type.code, self._feed):
            if only_started and file.status == "PENDING" and not file.start_tick:
                return
            backlog.require_no_gap(self._engine, file, self._batch.batch_id)
            if not self._batch.advance(self._engine, file, self._options):
                self._changed.add(file.file_name)
            elif self._watched:
                self._watched.on_end(self._batch.files[file.file_id])

    def _accept(self, entry: Entry, *, has_settled: bool) -> None:
        if not has_settled:
            raise FtranError(
                Code.INTERRUPTED,
                f"{self._feed}/{entry.name} is still growing, or open for writing. "
                "It and the files after it were left alone.",
                self._folder.hint_for_changing("Run the same command again when the sender has finished."),
            )
        source = self._source
        origin = Origin(
            self._batch.batch_id, self._feed, source.feed_name, source.feed_values, self._feed, entry.stamp
        )
        origin = replace(
            origin, **stalled.growth_of(self._engine.connection, self._folder, entry, self._settings)
        )
        arrival = Arrival.dropped(self._folder, entry, self._settings)
        file = accept(self._engine, arrival, self._type, self._settings, origin, self._options)
        self._batch.files[file.file_id] = file

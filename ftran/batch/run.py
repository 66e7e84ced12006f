"""`ftran run`: finish what the feed's last run left, then take its new files in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from ftran.batch.accept import Origin, accept
from ftran.batch.engine import Engine, Options
from ftran.batch.feeds import sequence_gaps
from ftran.batch.notices import check_receipt_path
from ftran.batch.result import Batch, as_batch
from ftran.batch.type_check import checked
from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.intake import archive, pickup
from ftran.intake.arrival import Arrival
from ftran.intake.names import plain_name
from ftran.intake.settle import settled
from ftran.locations.folder import Entry
from ftran.store import batches, files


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


@dataclass(frozen=True)
class Watched:
    """From a caller that has seen the new files settle, and holds the type's turn."""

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


def is_sequenced(request_type: RequestType) -> bool:
    return any(control.sequence for control in request_type.file_controls)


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
        self._type = checked(engine.home.request_type(source.request_type), source.feed_values)
        self._settings = engine.home.settings(self._type, source.feed_name)
        self._folder = engine.locations.folder(source.file_path)
        self._folder.require(Code.INVALID_PATH)
        self._feed = str(self._folder)
        check_receipt_path(engine, self._settings, self._feed)
        log_folder = error_log_folder(engine, source, options.error_log_path)
        self._options = replace(options, error_log_path=log_folder)
        self._changed: set[str] = set()
        if self._settings.archive:
            for path in (self._settings.archive_path, self._settings.archive_error_path):
                archive.can_archive(self._folder, engine.locations.folder(path, Code.INVALID_CONFIG))

    def go(self) -> None:
        connection, batch_id = self._engine.connection, int(self._batch.batch_id or 0)
        stopped_short = batches.enter_feed(connection, batch_id, self._type.code, self._feed)
        self._batch.files = {file.file_id: file for file in files.of_batch(connection, batch_id)}
        # Until every file's header has been read, the next in sequence is not known.
        by_sequence = is_sequenced(self._type)
        self._advance_accepted(only_started=by_sequence)
        for entry, has_settled in self._arrivals(stopped_short):
            self._accept(entry, has_settled=has_settled)
            if not by_sequence:
                self._advance_accepted()
        self._advance_accepted()
        if not (self._batch.files or self._source.may_be_empty):
            raise pickup.no_file(self._folder, self._source.file_name, self._type, self._settings)

    def _arrivals(self, stopped_short: bool) -> Iterator[tuple[Entry, bool]]:
        if self._watched:
            return ((entry, True) for entry in self._watched.ready)
        waiting = files.unfinished(self._engine.connection, self._type.code, self._feed)
        is_restart = stopped_short or bool(self._batch.files or waiting)
        entries = self._new_entries({file.file_name for file in waiting}, is_restart=is_restart)
        return settled(self._folder, entries, self._type, self._settings)

    def _advance_accepted(self, *, only_started: bool = False) -> None:
        for file in files.unfinished(self._engine.connection, self._type.code, self._feed):
            if only_started and file.status == "PENDING" and not file.started_at:
                return
            sequence_gaps.require_no_gap(self._engine, file, self._batch.batch_id)
            if not self._batch.advance(self._engine, file, self._options):
                self._changed.add(file.file_name)
            elif self._watched:
                self._watched.on_end(self._batch.files[file.file_id])

    def _new_entries(self, accepted: set[str], *, is_restart: bool) -> list[Entry]:
        try:
            entries = pickup.find(self._folder, self._source.file_name, self._type, self._settings)
        except FtranError as error:
            if error.code is Code.WRONG_EXTENSION and (self._batch.files or accepted):
                return []
            raise
        done = set()
        if is_restart and entries:
            names = [plain_name(entry.name) for entry in entries]
            left = files.left_in_place(self._engine.connection, self._type.code, self._feed, names)
            done = {(file.file_name, file.origin_stamp) for file in left}
        return [
            e for e in entries if e.name not in accepted | self._changed and (e.name, e.stamp) not in done
        ]

    def _accept(self, entry: Entry, *, has_settled: bool) -> None:
        if not has_settled:
            raise FtranError(
                Code.INTERRUPTED,
                f"{self._feed}/{entry.name} is still growing. It and the files after it were left alone.",
                "Run the same command again when the sender has finished.",
            )
        source = self._source
        origin = Origin(
            self._batch.batch_id, self._feed, source.feed_name, source.feed_values, self._feed, entry.stamp
        )
        arrival = Arrival.dropped(self._folder, entry, self._settings)
        file = accept(self._engine, arrival, self._type, self._settings, origin, self._options)
        self._batch.files[file.file_id] = file

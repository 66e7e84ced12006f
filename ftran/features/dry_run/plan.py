"""`ftran plan`: accepts and applies files in one transaction, and rolls it back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import msgspec
import psycopg

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine import apply, preconditions
from ftran.engine.accept import Origin, accept
from ftran.engine.advance import start, with_verdicts
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.run import CheckedSource, Source, is_sequenced
from ftran.engine.state import Step, take_step
from ftran.engine.type_lock import with_members
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.approvals import guards, holds, resending
from ftran.features.corrections.origin import Correction
from ftran.features.dry_run.dry_run import preview_from, preview_of, with_services_words
from ftran.features.dry_run.preview import Preview, ZipPreview
from ftran.features.duplicates import verdicts
from ftran.features.feeds import backlog
from ftran.features.recovery.manifests import require_current
from ftran.features.snapshots import snapshot
from ftran.features.zips.applying import give_up_with_members
from ftran.intake import stalled
from ftran.intake.arrival import Arrival, settings_for_upload
from ftran.intake.downloads import Downloads
from ftran.secrecy.causes import LOG, Audience, quoting_for
from ftran.store import files, locks
from ftran.store.files import NOW, UPLOADS_FEED, File
from ftran.wording import counted

T = TypeVar("T")


def plan(engine: Engine, source: Source, options: Options, given: Sequence[Arrival] = ()) -> list[Preview]:
    """The source's files, or else the given ones: each on top of the last, a held one as if approved."""
    return _tried(
        engine,
        source,
        options,
        LOG,
        lambda planner: list(planner.handed_in(given) if given else planner.dropped()),
    )


def plan_upload(
    engine: Engine,
    source: Source,
    arrival: Arrival,
    reader: Audience,
    inspect: Callable[[Engine, File], T],
    said: Correction | None = None,
) -> tuple[Preview, T]:
    """On top of the uploads that wait. `inspect` can read the failed records' rows before they are gone."""
    preview, file, found = _tried(
        engine, source, Options(), reader, lambda planner: planner.uploaded(arrival, inspect, said)
    )
    # People see their jobs' numbers, and would look for those that previews and checks had used up.
    with explaining():
        files.give_back_ids(engine.connection, file)
    return preview, found


def _tried(
    engine: Engine, source: Source, options: Options, reader: Audience, attempt: Callable[["_Planner"], T]
) -> T:
    with explaining(), engine.clone() as clone:
        require_current(clone, source.request_type)
        planner = _Planner(clone, source, options, reader)
        with with_members(clone.connection, source.request_type, planner.member_types):
            return locks.giving_way(clone.connection, lambda: attempt(planner), keep=False)


class _Planner:
    def __init__(self, engine: Engine, source: Source, options: Options, reader: Audience) -> None:
        self._engine, self._source, self._options, self._reader = engine, source, options, reader
        self._checked = CheckedSource(engine, source)
        self._type, self._settings = self._checked.request_type, self._checked.settings
        self.member_types = self._checked.members
        self._feed = str(engine.locations.folder(source.file_path)) if source.file_path else None

    def handed_in(self, arrivals: Sequence[Arrival]) -> Iterator[Preview]:
        unsigned = msgspec.structs.replace(self._settings, signed_by=())
        for arrival in arrivals:
            yield self._preview(
                self._accept(arrival, settings_for_upload(unsigned, self._type, arrival.name))
            )

    def uploaded(
        self, arrival: Arrival, inspect: Callable[[Engine, File], T], said: Correction | None
    ) -> tuple[Preview, File, T]:
        connection = self._engine.connection
        waiting = files.unfinished(connection, self._type.code, UPLOADS_FEED)
        stopped = next((file for file in waiting if file.state == "STOPPED"), None)
        for earlier in (file for file in waiting if file.status == "PENDING" and file.state != "STOPPED"):
            self._preview(earlier)
        settings = settings_for_upload(self._settings, self._type, arrival.name)
        origin = Origin(
            None,
            UPLOADS_FEED,
            None,
            self._source.feed_values,
            encrypted=self._settings.encryption,
            uploaded=True,
        )
        file = accept(self._engine, arrival, self._type, settings, origin, self._options, said)
        preview = self._preview(file)
        if stopped and preview.status == "COMPLETE" and file.corrects_file_id != stopped.file_id:
            message = f"It would wait for {stopped}, which has stopped and is in none of the figures."
            preview = _stopped(preview, "PENDING", FtranError(Code.FEED_BLOCKED, message, ""))
        return preview, file, inspect(self._engine, files.get(connection, file.file_id))

    def dropped(self) -> Iterator[Preview]:
        connection, folder = self._engine.connection, self._checked.folder
        drop_folder = self._checked.drop_folder(connection, claim=False)
        accepted = {file.file_name for file in self._line()}
        entries = drop_folder.fitting(folder, Downloads(folder).listing())
        if not self._source.asks_for_one_file(self._engine.home):
            entries = drop_folder.not_taken(connection, folder, entries)
        self._checked.require_a_file(has_any=bool(entries or accepted))
        for entry in (entry for entry in entries if entry.name not in accepted):
            if not is_sequenced(self._type):
                yield from map(self._preview, self._line())
            growth = stalled.growth_of(connection, folder, entry, self._settings)
            self._accept(Arrival.dropped(folder, entry, self._settings), self._settings, growth)
            if not folder.storage.remote:
                Downloads(folder).discard(entry.name)
        yield from map(self._preview, self._line())

    def _line(self) -> list[File]:
        return files.unfinished(self._engine.connection, self._type.code, self._feed)

    def _accept(self, arrival: Arrival, settings: Settings, growth: stalled.Growth | None = None) -> File:
        source = self._source
        origin = Origin(
            None, self._feed, source.feed_name, source.feed_values, encrypted=self._settings.encryption
        )
        origin = replace(origin, **(growth or stalled.Growth()))
        return accept(self._engine, arrival, self._type, settings, origin, self._options)

    def _preview(self, file: File) -> Preview:
        connection = self._engine.connection
        files.update(connection, file.file_id, closed_at=NOW)
        if file.status not in ("PENDING", "HELD"):
            return preview_from(file)
        if file.member_count:
            return self._preview_of_zip(file)
        current = self._type_of(file)
        was_held = file if file.status == "HELD" else None
        if was_held:
            # Not as approved: its present figures are wanted, and the guards that they trip.
            holds.decide(connection, file, "DECLINED", self._engine.actor)
            file = take_step(connection, file, Step.APPROVE)
        work = preconditions.under_agreed_services(Work.of(self._engine, file), current, self._options)
        with explaining(confidential=file.confidential, but=locks.IN_THE_WAY):
            stop, doubt = self._in_the_way(work), resending.reason_to_hold(work, current)
            with_verdicts(work, current, self._options)
            start(work)
            preview, refused = preview_of(work, None if file.processed else snapshot.find_missing(work))
        if refused is not None:
            apply.roll_back(work, refused)
        quoting = quoting_for(self._reader, connection, self._engine.home, file) if preview.refusals else None
        if quoting and quoting.service_words:
            preview = with_services_words(preview, connection, file.file_id, quoting.vocabulary)
        if refused is not None:
            return preview
        preview = guards.judged(work, preview)
        verdicts.conclude(work)
        take_step(connection, file, Step.COMPLETE)
        if doubt:
            preview = msgspec.structs.replace(preview, overlap=doubt.overlap, overtaken_by=doubt.overtaken_by)
            return holds.held(preview, Code(str(doubt.error_code)), [*doubt.trips, *preview.trips])
        if was_held and not preview.trips:
            return _stopped(preview, "HELD", holds.held_error(was_held))
        stop = stop or (None if preview.trips else self._too_many_errors(work, preview))
        return _stopped(preview, "PENDING", stop) if stop else preview

    def _type_of(self, file: File) -> RequestType:
        return self._engine.home.request_type(file.request_type) if file.member_of else self._type

    def _preview_of_zip(self, zipped: File) -> Preview:
        """With the sums of its members, and the end of the first that would not be COMPLETE."""
        connection, work = self._engine.connection, Work.of(self._engine, zipped)
        stop, tried = self._in_the_way(work), []
        with connection.transaction() as savepoint:
            for member in files.members(connection, zipped):
                tried.append(self._preview(member))
                if work.request_type.atomic and tried[-1].status == "ERROR":
                    raise psycopg.Rollback(savepoint)
        own: Preview = ZipPreview(file_name=zipped.file_name, request_type=zipped.request_type, members=tried)
        if work.request_type.atomic and tried[-1].status == "ERROR":
            message = f"Its member {tried[-1].file_name} would fail. Nothing would be applied."
            why = FtranError(Code.ROLLED_BACK, message, "")
            total = sum(member.total for member in files.members(connection, zipped))
            give_up_with_members(self._engine, zipped, why)
            return msgspec.structs.replace(
                _stopped(own, "ERROR", why), total=total, failed=total, members=tried[-1:]
            )
        start(work)
        take_step(connection, zipped, Step.COMPLETE)
        sums = {name: sum(getattr(one, name) for one in tried) for name in ("total", *zipped.counts)}
        own = msgspec.structs.replace(own, **sums)
        for one in (one for one in tried if one.error_code and not stop):
            status = "COMPLETE" if one.status == "ERROR" else "PENDING"
            message = f"Its member {one.file_name} would be {one.status}."
            return _stopped(own, status, FtranError(Code(str(one.error_code)), message, ""))
        return _stopped(own, "PENDING", stop) if stop else own

    def _in_the_way(self, work: Work) -> FtranError | None:
        try:
            preconditions.require_unblocked(work)
            backlog.require_no_gap(self._engine, work.file, None)
        except FtranError as error:
            return error
        return None

    def _too_many_errors(self, work: Work, preview: Preview) -> FtranError | None:
        limit = preconditions.error_limit(work, self._type_of(work.file), self._options)
        if limit is None or preview.failed <= limit:
            return None
        message = f"{counted(preview.failed, 'record')} would fail, and a run stops after {limit:,}."
        return FtranError(Code.TOO_MANY_ERRORS, message, "The figures are for a run with a higher limit.")


def _stopped(preview: Preview, status: str, why: FtranError) -> Preview:
    return msgspec.structs.replace(
        preview, status=status, error_code=why.code.value, error_message=why.message, error_hint=why.hint
    )

"""A batch: one run of a command, from its row in batch_run to its result."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg

from ftran.engine import notices
from ftran.engine.advance import advance
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.type_lock import type_lock
from ftran.errors import Code, ExitCode, FtranError
from ftran.features.recovery.manifests import keeping_manifests, queue_due
from ftran.features.zips.applying import advance_zip
from ftran.outbox import outages
from ftran.store import batches, files
from ftran.store.files import File
from ftran.wording import storable

_EXITS_WORST_FIRST = (ExitCode.TRANSIENT, ExitCode.FAILED, ExitCode.REFUSED)


def worst(codes: Iterable[Code]) -> Code | None:
    return min(codes, key=lambda code: _EXITS_WORST_FIRST.index(code.exit), default=None)


@dataclass
class Batch:
    batch_id: int | None = None
    files: dict[int, File] = field(default_factory=dict)
    errors: list[FtranError] = field(default_factory=list)
    """What went wrong, other than a file being refused."""

    unanswered: list[FtranError] = field(default_factory=list)
    """Acknowledgements that could not be made. They count towards a command's exit, but fail no batch."""

    cancelled_before: set[int] = field(default_factory=set)
    """Files of which only records were tried again. Their end is not this batch's."""

    @property
    def error_code(self) -> Code | None:
        """The first of the worst."""
        return worst(filter(None, (self._own_code, *(error.code for error in self.unanswered))))

    @property
    def _own_code(self) -> Code | None:
        own = [
            f for f in self.files.values() if f.state != "CANCELLED" or f.file_id not in self.cancelled_before
        ]
        of_files = [Code(file.error_code) for file in own if file.error_code]
        codes = [*(error.code for error in self.errors), *(code for code in of_files if code.file_status)]
        return worst(codes)

    @property
    def status(self) -> str:
        return "ERROR" if self._own_code and self._own_code.exit != 3 else "COMPLETE"

    def advance(self, engine: Engine, file: File, options: Options, *, retry: bool = False) -> bool:
        """Advance a file as part of this batch. Returns False if it changed after it was read."""
        if file.batch_id != self.batch_id:
            file = files.update(engine.connection, file.file_id, batch_id=self.batch_id)
        self.files[file.file_id] = file
        if retry and file.state == "CANCELLED":
            self.cancelled_before.add(file.file_id)
        try:
            self.files[file.file_id] = (
                self._advance_zip(engine, file, options)
                if file.member_count
                else advance(engine, file.file_id, options, retry=retry)
            )
            queue_due(engine)
        except FtranError as error:
            if error.code is not Code.FILE_CHANGED:
                raise
            self.errors.append(error)
            return False
        return True

    def _advance_zip(self, engine: Engine, zipped: File, options: Options) -> File:
        for member in files.members(engine.connection, zipped):
            if not member.closed_at:
                files.update(engine.connection, member.file_id, batch_id=self.batch_id)
        return advance_zip(engine, zipped, options, lambda file: self.advance(engine, file, options))


def as_batch(
    engine: Engine, request_type: str, parameters: dict[str, Any], body: Callable[[Batch], None]
) -> Batch:
    """Run the body under the type lock. Whatever it raises for a user ends up in the result."""
    batch = Batch()
    given = {
        name: value for name, value in parameters.items() if value not in (None, "") and value is not False
    }
    # The lock outlasts the batch's row, or the next run would take this one for dead.
    with ExitStack() as locked:
        try:
            with explaining():
                batch.batch_id = batches.start(engine.connection, request_type, given, engine.actor)
                locked.enter_context(type_lock(engine.connection, storable(request_type)))
                with keeping_manifests(engine, request_type):
                    body(batch)
        except FtranError as error:
            batch.errors.append(error)
        is_on_record = False
        if batch.batch_id is not None:
            # With the database out of reach, the row stays RUNNING, and the next run ends it.
            with suppress(psycopg.Error):
                batch.files = {
                    file.file_id: file for file in files.of_batch(engine.connection, batch.batch_id)
                }
                notices.batch_ending(engine, request_type, given, batch.files.values(), batch.errors)
                code, message = batch.error_code, " ".join(error.message for error in batch.errors)
                batches.end(
                    engine.connection, batch.batch_id, batch.status, code and code.value, message or None
                )
                is_on_record = True
                outages.note_end(engine.connection, engine.home)
    if batch.errors and not is_on_record:
        outages.note(engine.home, batch.errors[0])
    return batch

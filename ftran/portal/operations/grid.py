"""What is done in the grid of failed rows: typing, replacing, checking and sending."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from ftran.engine.context import Engine
from ftran.engine.run import Source
from ftran.errors import Code, FtranError
from ftran.features.corrections import fixes
from ftran.features.corrections.child_cells import is_a_childs
from ftran.features.corrections.fixes import Changes, Fixes
from ftran.features.corrections.origin import require_fit
from ftran.features.dry_run.preview import Preview
from ftran.features.uploads import uploads
from ftran.intake.arrival import Arrival
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import previews
from ftran.portal.operations.grid_view import GridViewer, may_send
from ftran.records.columns import FAULT, FAULT_FIELD, RECORD_NO, cell
from ftran.wording import storable


class GridSession:
    """One user's work on one file's rows, during one request."""

    def __init__(self, user: User, engine: Engine, file_id: int) -> None:
        file = users.file_for(engine, user, file_id, "uploader")
        if not users.may_fix(engine, user, file):
            raise FtranError(
                Code.INVALID_REQUEST,
                f"The rows of job {file_id} cannot be fixed on a page.",
                "That is for a job that came as a workbook or CSV without a signature, has ended, "
                "and is not undone, declined or purged.",
            )
        require_fit(engine.connection, file)
        self._user, self._engine, self._file = user, engine, file
        self._fixes = Fixes(engine, file)
        self.viewer = GridViewer(user, engine, self._fixes)

    @contextmanager
    def saving(self, typed: Changes, left_out: Mapping[int, bool]) -> Iterator[None]:
        """Keeps what a form has changed, whatever then becomes of the action. Those below need it."""
        with self._fixes.locked():
            is_open = set(self._fixes.numbers("failed", "unchecked", "ready", "left_out"))
            self._type_over({number: texts for number, texts in typed.items() if number in is_open})
            self._fixes.leave_out({number: out for number, out in left_out.items() if number in is_open})
            yield

    def _type_over(self, typed: Changes) -> None:
        numbers = pl.Series(list(typed), dtype=pl.Int64)
        before, changes = self._fixes.changes_of(numbers), {}
        for came in (row for records in self._fixes.as_they_came(numbers) for row in records.to_dicts()):
            number = came[RECORD_NO]
            texts = before.get(number, {}) | {at: storable(text) for at, text in typed[number].items()}
            present = self.viewer.texts_of(came, with_children=any(map(is_a_childs, texts)))
            # Whether a masked cell was typed as it is must not show. An error cell may look like its fix.
            texts = {
                at: text
                for at, text in texts.items()
                if at in present and (came[FAULT] or text != present[at])
            }
            if texts != before.get(number, {}) and not self.viewer.is_hidden(came):
                changes[number] = texts
        self._fixes.change(changes)

    def replace(self, column: int | None, old: str, new: str) -> int:
        """In every row whose cell is `old`, spaces around it aside. Returns how many."""
        if column not in self.viewer.fields or self.viewer.is_masked(self.viewer.fields[column]):
            hint = "Choose a column whose values are shown."
            raise FtranError(Code.INVALID_REQUEST, "Nothing can be replaced in that column.", hint)
        is_old = pl.col(cell(column)).fill_null("").str.strip_chars() == old.strip()
        # The cells of a malformed line may be shifted, so a person must see it.
        is_sound = pl.col(FAULT).is_null() | (
            pl.col(FAULT_FIELD).is_not_null() & (not self.viewer.has_secrets)
        )
        frames = self._fixes.as_they_came(self._fixes.numbers("failed", "unchecked", "ready"))
        found = [n for some in frames for n in self._fixes.fixed(some).filter(is_old, is_sound)[RECORD_NO]]
        self._type_over({number: {column: new} for number in found})
        actions.note(column=column, rows=len(found))
        return len(found)

    def discard(self) -> None:
        self._fixes.discard()

    def check(self) -> Preview | None:
        """Try the rows as a correction would apply them, and keep each one's result. None without rows."""
        if (numbers := self._fixes.numbers("failed", "unchecked", "ready")).is_empty():
            return None
        source = Source(self._file.request_type, "", feed_values=self._file.feed_values)
        with self._fixes.as_file(numbers) as (name, stream, said):
            arrival = Arrival.of_stream(name, stream)
            preview, errors = previews.tried(self._user, self._engine, source, arrival, fixes.errors_in, said)
        if not preview.total:
            raise FtranError(
                Code(str(preview.error_code)), preview.error_message or "", preview.error_hint or ""
            )
        self._fixes.note_check(numbers, errors)
        return preview

    def send(self, fingerprint: str) -> int | None:
        """The rows that are ready, as an upload. Returns its job, or None if they are not those agreed to."""
        if fingerprint != self._fixes.fingerprint or not may_send(
            self._fixes.counts, is_atomic=self._fixes.request_type.atomic
        ):
            return None
        numbers, old = self._fixes.numbers("ready"), self._file
        email = self._user.email if self._engine.home.mail else None
        with self._fixes.as_file(numbers) as (name, stream, said):
            new = uploads.upload(
                self._engine, stream, name, old.request_type, old.ticket, email=email, said=said
            )
        self._fixes.note_sent(numbers)
        actions.note(correction=new.file_id, rows=len(numbers))
        return new.file_id

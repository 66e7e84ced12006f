"""What the portal hides: sensitive values from every role, and other tables' rows from a limited user."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import polars as pl

from ftran import advice
from ftran.changes import Change, RowChange
from ftran.engine.context import Engine
from ftran.errors import Code, Particulars
from ftran.features.history.events import Event
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.reports.reasons import Reasons
from ftran.secrecy import causes
from ftran.secrecy.causes import Cause, Quoting
from ftran.secrecy.columns import Secrecy
from ftran.store import files
from ftran.store.files import File

MASK = "\u2022" * 6
_WITHHELD = "The cause is withheld, since it may quote sensitive values."

R = TypeVar("R", bound=RowChange)


class Masking:
    """For one user, during one request."""

    def __init__(self, user: User, engine: Engine) -> None:
        self._connection, self._user, self._is_plain = engine.connection, user, user.in_plain_words
        self.secrecy = Secrecy(engine.connection, engine.home)
        self.audience = users.audience_of(engine.home, user)
        self._of_type = cache(
            lambda code: causes.quoting_of_type(self.secrecy, self.audience, code, encrypted=False)
        )

    def fields(self, request_type: str) -> set[str]:
        return self.secrecy.fields(request_type)

    def quoting(self, file: File) -> Quoting:
        return self._of_type(file.request_type)

    def quoting_of_type(self, request_type: str) -> Quoting:
        return self._of_type(request_type)

    def cause(self, file: File) -> str | None:
        return self.message(
            file.request_type,
            file.error_code,
            file.error_message,
            file.error_particulars,
            confidential=file.confidential,
        )

    def hint(self, file: File) -> str | None:
        if not self._is_plain:
            return file.error_hint
        return advice.for_sender(file.error_code, None, file.error_hint, file.error_particulars).remedy

    def causes(self, file: File, errors: Sequence[str | None] | pl.Series) -> list[list[Cause]]:
        """Each record's, with what this user may see of them and in this user's words."""
        shown = causes.of_records(errors, self.quoting(file))
        if not (self._user.is_on_page and any(shown)):
            return shown
        reasons = Reasons(self._connection, file.file_id, files.request_type(self._connection, file))
        return reasons.plain(shown) if self._is_plain else reasons.by_rows(shown)

    def message(
        self,
        request_type: str,
        code: str | None,
        message: str | None,
        particulars: Particulars | None = None,
        *,
        confidential: bool,
    ) -> str | None:
        """A file's message quotes nothing if the file was known to be confidential when it came."""
        if message and self._is_plain:
            unquoted = particulars and particulars | {"quoted": ""}
            facts = unquoted if self.fields(request_type) else particulars
            own = message if confidential or not self.fields(request_type) else _WITHHELD
            return advice.for_sender(code, own, None, facts).message
        if not message or confidential:
            return message
        may_quote_rows = code in (Code.SETUP_FAULT, Code.INTERNAL_ERROR, None)
        if self.fields(request_type) or (may_quote_rows and not self._of_type(request_type).database_words):
            return _WITHHELD
        return message

    def shows_rows_of(self, table: str) -> bool:
        return self.audience.tables is None or self.secrecy.is_among(table, self.audience.tables)

    def hides(self, table: str, column: str) -> bool:
        return not self.shows_rows_of(table) or self.secrecy.hides(table, column)

    def rows(self, table: str, rows: Iterable[R]) -> list[R]:
        """The examples of a preview or an undo."""
        return [row.hiding(partial(self.hides, table)) for row in rows if self.shows_rows_of(table)]

    def event(self, event: Event) -> Event:
        hidden = self.secrecy.hidden_in(event)
        key = {name: masked(value) if name in hidden else value for name, value in event.key.items()}
        changes = {
            name: Change(*map(masked, c)) if name in hidden else c for name, c in event.changes.items()
        }
        return replace(event, key=key, changes=changes)


def masked(value: str | None) -> str | None:
    return None if value is None else MASK

"""The rows of a job that were applied, and whose changes have not reached a subscriber."""

from dataclasses import dataclass

from ftran.engine.context import Engine
from ftran.outbox import publishing
from ftran.outbox.publishing import Unpublished
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.store import details

_MOST_LISTED = 200


@dataclass(frozen=True)
class Publication:
    lacking: list[Unpublished]
    lines: dict[tuple[int, int], int]
    """By file and record, unless it was purged."""


def of_file(user: User, engine: Engine, file_id: int, record_no: int | None = None) -> Publication:
    file = users.file_for(engine, user, file_id)
    lacking = publishing.unpublished(engine.connection, file.file_id, record_no, _MOST_LISTED)
    places = {(file_id, number) for one in lacking for number in one.first_records}
    return Publication(lacking, details.lines_at(engine.connection, places))

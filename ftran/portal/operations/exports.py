"""The files that went out. A query can read any table, so the portal gives none of their values."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Annotated

from msgspec import structs
from pydantic import Field

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.features.exports import exported, standing
from ftran.features.exports.exported import ExportFile
from ftran.features.feeds import status
from ftran.features.feeds.status import Problem
from ftran.portal.access.users import User
from ftran.portal.operations.statements import MAX_ID, wanted

PAGE_SIZE = 50

OptionalId = Annotated[int | None, Field(ge=1, le=MAX_ID)]


@dataclass(frozen=True)
class SentFile:
    export_id: int
    export: str
    sequence: int
    file_name: str
    state: str
    """waiting, flagged, sent or dismissed."""
    records: int
    size_bytes: int
    encrypted: bool
    signed: bool
    made_at: datetime
    sent_at: datetime | None
    file_id: int | None
    """The file that it answers."""
    answered_name: str | None

    @classmethod
    def of(cls, file: ExportFile) -> "SentFile":
        return cls(*(getattr(file, field.name) for field in fields(cls)))


@dataclass(frozen=True)
class ExportHealth:
    name: str
    state: str
    problems: list[Problem]
    next_due: datetime | None
    waiting_files: int


def search(
    user: User, engine: Engine, export: str = "", file_id: int | None = None, before: int | None = None
) -> list[SentFile]:
    """Newest first. Each is for the users of its layout, or an acknowledgement of its file's type."""
    found = exported.search(
        engine.connection,
        export=wanted(export),
        allowed=user.request_types,
        file_id=file_id,
        below=before,
        limit=PAGE_SIZE,
    )
    return [SentFile.of(file) for file in found]


def health(user: User, engine: Engine) -> list[ExportHealth]:
    """Those with a problem first."""
    user.require("operator")
    if not (names := export_names(user, engine.home)):
        return []
    own = structs.replace(engine.home, exports={name: engine.home.export(name) for name in names})
    found = standing.statuses(engine.connection, own, status.daemons(engine.connection))
    shown = [
        ExportHealth(one.name, one.state, one.problems, one.next_due, one.waiting_files) for one in found
    ]
    return sorted(shown, key=lambda one: not one.problems)


def export_names(user: User, home: Home) -> list[str]:
    return [
        name
        for name, one in home.exports.items()
        if user.may_use(home.feed(one.after).request_type if one.after else one.layout)
    ]

"""An entity's history, and the entities that a record names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date

from ftran.config.request_type import RequestType
from ftran.engine.context import Engine
from ftran.features.history import events
from ftran.features.history.blame import Blame, blame
from ftran.features.history.events import Event, Revision
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.operations.masking import MASK, Masking
from ftran.portal.operations.statements import SQL
from ftran.reports.history import Provenance
from ftran.store import details

_OLD = "The old system"


@dataclass(frozen=True)
class Mention:
    entity: str
    code: str
    field: str


@dataclass(frozen=True)
class SourceFile:
    request_type: str
    file_name: str
    ticket: str | None


@dataclass(frozen=True)
class History:
    entity: str
    code: str
    revisions: list[Revision]
    """Oldest first. One from a file that the user may not see has no file or record."""
    sources: dict[int, SourceFile]


def history(
    user: User,
    engine: Engine,
    entity: str,
    code: str,
    first_day: date | None = None,
    last_day: date | None = None,
) -> History:
    entity = users.entity_for(engine.home, user, entity)
    since, before = events.days(first_day, last_day)
    found = events.history(engine.connection, entity, code, since=since, before=before)
    sources = sources_of(user, engine, (one for e in found for one in (e.file_id, e.undoes_file_id)))
    masking = Masking(user, engine)

    def shown(event: Event) -> Event:
        undone = event.undoes_file_id if event.undoes_file_id in sources else None
        event = replace(masking.event(event), undoes_file_id=undone)
        return event if event.file_id in sources else replace(event, file_id=None, record_no=None)

    joined = [Revision(list(map(shown, one.events))) for one in events.revisions(found)]
    return History(entity, code, joined, sources)


def last_set(user: User, engine: Engine, entity: str, code: str) -> list[Blame]:
    """What last set each attribute, hidden as `history` hides it."""
    entity = users.entity_for(engine.home, user, entity)
    found = blame(engine.connection, entity, code, Masking(user, engine).event)
    sources = sources_of(user, engine, (one for b in found for one in (b.file_id, b.undoes_file_id)))

    def shown(one: Blame) -> Blame:
        one = one if one.undoes_file_id in sources else replace(one, undoes_file_id=None)
        return one if one.file_id in sources else replace(one, file_id=None, record_no=None, file_name=None)

    return list(map(shown, found))


def sources_of(user: User, engine: Engine, file_ids: Iterable[int | None]) -> dict[int, SourceFile]:
    """Those of the files that the user may see."""
    rows = engine.connection.execute(SQL["file_names"], {"file_ids": list(set(file_ids))})
    return {file_id: SourceFile(*rest) for file_id, *rest in rows if user.may_use(rest[0])}


def lines_of(engine: Engine, shown: Iterable[Event | Blame]) -> dict[tuple[int, int], int]:
    return details.lines_at(engine.connection, ((one.file_id, one.record_no) for one in shown))


def with_provenance(engine: Engine, found: History) -> Iterator[tuple[Revision, Provenance]]:
    lines = lines_of(engine, (one.first for one in found.revisions))
    for revision in found.revisions:
        event = revision.first
        if file_id := event.undoes_file_id or event.file_id:
            source = f"{'The undo of job' if event.undoes_file_id else 'Job'} {file_id}"
            file, line = found.sources[file_id], lines.get((file_id, event.record_no or 0))
            yield revision, Provenance(_OLD if event.migrated else source, file.file_name, line, file.ticket)
        else:
            yield revision, Provenance(_OLD if event.migrated else "")


def mentioned(
    user: User, engine: Engine, request_type: RequestType, values: Mapping[str, str | None]
) -> list[Mention]:
    """A field names an entity if a service puts it in the column with its code, or it refers to that.

    Where only its name says so, as for a script, the entity must have a history under that code.
    """
    found = []
    for entity in users.entity_names(engine.home, user):
        is_sure: dict[str, bool] = {}
        for section in engine.home.entities[entity].sections.values():
            for field, sure in _code_fields(request_type, entity, section.table, section.code):
                is_sure[field] = sure or is_sure.get(field, False)
        for field, sure in is_sure.items():
            code = values.get(field)
            if code and code != MASK and (sure or events.history(engine.connection, entity, code)):
                found.append(Mention(entity, code, field))
    return found


def _code_fields(
    request_type: RequestType, entity: str, table: str, column: str
) -> Iterator[tuple[str, bool]]:
    def bare(name: str | None, parts: int) -> list[str]:
        return (name or "").replace('"', "").lower().split(".")[-parts:]

    for service in request_type.services:
        field = service.columns.get(column, column)
        if service.built_in and bare(service.table, 1) == bare(table, 1):
            yield field, True
        elif not service.built_in or entity.lower() in column.lower():
            yield field, False
    for one in request_type.fields:
        if bare(one.references, 2) == bare(f"{table}.{column}", 2):
            yield one.name, True

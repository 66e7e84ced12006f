"""One search for records, files, tickets and entities. It confirms no value that the user may not see."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date
from itertools import islice

from ftran.engine.context import Engine
from ftran.errors import FtranError
from ftran.features.history import events
from ftran.features.recovery.manifests import require_erasure_key
from ftran.features.search.find import Finder, FoundRecord
from ftran.features.search.index import Scope
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.operations import files
from ftran.portal.operations.files import Filters, Job
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.records import headings as headings_of
from ftran.portal.operations.statements import wanted
from ftran.reports.reasons import heading_of

MOST_RECORDS = 100
MOST_FILES = 10
SEARCH_SECONDS = 20


@dataclass(frozen=True)
class FoundRecords:
    records: list[FoundRecord]
    """The newest file first."""
    has_more: bool
    is_cut_short: bool
    """The search took too long, and did not reach the older files."""


@dataclass(frozen=True)
class FoundEntity:
    entity: str
    code: str
    events: int


@dataclass(frozen=True)
class SearchResults:
    found: FoundRecords
    files: list[Job]
    """By their id, name, ticket or sender."""
    has_more_files: bool
    entities: list[FoundEntity]


def headings(user: User, engine: Engine, found: FoundRecords) -> dict[int, dict[str, str]]:
    """By file, and then by field."""
    return {one: headings_of(user, engine, one) for one in {record.file_id for record in found.records}}


@dataclass(frozen=True)
class SearchTerms:
    value: str
    field: str | None = None
    request_type: str | None = None
    first_day: date | None = None
    last_day: date | None = None


class _OutOfTimeError(Exception):
    pass


def records(user: User, engine: Engine, terms: SearchTerms, limit: int = MOST_RECORDS) -> FoundRecords:
    """Each record whose id, key or named field is the value. Sensitive fields are not searched."""
    scope = Scope(users.types_among(user, terms.request_type), *events.days(terms.first_day, terms.last_day))
    deadline = time.monotonic() + SEARCH_SECONDS

    def before_reading() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTimeError

    masking = Masking(user, engine)
    require_erasure_key(engine)
    finder = Finder(engine.connection, engine.home, masking.quoting_of_type, before_reading, masking.causes)
    found: list[FoundRecord] = []
    try:
        with closing(finder.find(terms.value, scope, _field_named(user, engine, terms))) as coming:
            found.extend(islice(coming, limit + 1))
    except _OutOfTimeError:
        return FoundRecords(found, has_more=False, is_cut_short=True)
    return FoundRecords(found[:limit], len(found) > limit, is_cut_short=False)


def _field_named(user: User, engine: Engine, terms: SearchTerms) -> str | None:
    """People know a field by its column's heading, where that means just one."""
    if not (typed := wanted(terms.field)):
        return None
    names = set()
    for code in users.request_type_codes(engine.home, user):
        with suppress(FtranError):
            fields = (
                engine.home.request_type(code).every_field if terms.request_type in (None, "", code) else ()
            )
            names |= {one.name for one in fields if typed.lower() in (one.name, heading_of(one).lower())}
    return names.pop() if len(names) == 1 else typed


def everything(user: User, engine: Engine, terms: SearchTerms) -> SearchResults:
    """With a field, only records."""
    found = records(user, engine, terms)
    if wanted(terms.field):
        return SearchResults(found, [], False, [])
    filters = Filters(terms.value, terms.request_type, first_day=terms.first_day, last_day=terms.last_day)
    jobs = files.search(user, engine, filters, limit=MOST_FILES)
    return SearchResults(
        found, jobs.jobs, jobs.older is not None, _entities(user, engine, terms.value.strip())
    )


def _entities(user: User, engine: Engine, code: str) -> list[FoundEntity]:
    secrecy, tracked = Masking(user, engine).secrecy, events.tracked_entities(engine.connection)
    names = [
        one for one in users.entity_names(engine.home, user) if one in tracked and not secrecy.hides_code(one)
    ]
    counts = {name: len(events.revisions(events.history(engine.connection, name, code))) for name in names}
    return [FoundEntity(name, code, count) for name, count in counts.items() if count]

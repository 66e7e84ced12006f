"""Answers about what was received: find, reconcile, marks and erase."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field

from ftran.features.erase.erase import Erasure
from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import erasures, reconciliation, records, search
from ftran.portal.operations.search import FoundRecords, SearchResults, SearchTerms
from ftran.portal.periods import FromDay, ThePeriod, ToDay
from ftran.store.marks import RecordMark

router = APIRouter(prefix="/api")


def _terms(
    value: str,
    field: Annotated[str | None, Query(description="Look in this field, not in the id and the key.")] = None,
    request_type: str | None = None,
    first_day: FromDay = None,
    last_day: ToDay = None,
) -> SearchTerms:
    return SearchTerms(value, field, request_type, first_day, last_day)


_Terms = Annotated[SearchTerms, Depends(_terms)]


class EraseRequest(BaseModel, extra="forbid", strict=True):
    code: str
    ticket: str
    fingerprint: str = Field(min_length=1, description="That of the plan.")
    fields: list[str] = Field([], description="Other fields that hold its code, each as TYPE.FIELD.")


@router.get("/find", tags=["answers"])
def find_records(
    user: Viewer, engine: LentEngine, terms: _Terms, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> FoundRecords:
    """Each record whose id, key or named field is the value. Sensitive fields are not searched."""
    return search.records(user, engine, terms, limit)


@router.get("/search", tags=["answers"])
def search_everything(user: Viewer, engine: LentEngine, terms: _Terms) -> SearchResults:
    """As the search box: records, files by their id, name or ticket, and entities by their code."""
    return search.everything(user, engine, terms)


@router.get("/reconciliation", tags=["answers"])
def show_reconciliation(user: Viewer, engine: LentEngine, period: ThePeriod) -> list[dict[str, Any]]:
    """As `ftran reconcile --json` gives it, for each request type, feed and day. Sums are exact, as text.

    The days default to the first of the month and today.
    """
    return [one.as_json() for one in reconciliation.balances(user, engine, period)]


@router.get("/files/{file_id}/marks", tags=["answers"])
def list_marks(user: Viewer, engine: LentEngine, file_id: int) -> list[RecordMark]:
    """Who had records retried or gave them up, and why. It outlives a purge."""
    return records.marks_of(user, engine, file_id)


@router.get("/entities/{entity}/erase", tags=["answers"])
def plan_erasure(
    user: Operator,
    engine: LentEngine,
    entity: str,
    code: str,
    field: Annotated[list[str] | None, Query()] = None,
) -> Erasure:
    """What an erasure would remove, and what it would leave. It changes nothing."""
    return erasures.plan(user, engine, entity, code, field or [])


@router.post("/entities/{entity}/erase", tags=["answers"])
def erase_by_api(user: Operator, engine: LentEngine, entity: str, body: EraseRequest) -> Erasure:
    """It cannot be taken back."""
    return erasures.carry_out(user, engine, entity, body.code, body.ticket, body.fields, body.fingerprint)

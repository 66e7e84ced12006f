"""The pages that answer for what was received: the search, a reconciliation, marks, and an erasure."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.reconcile.reconcile import COLUMNS, by_type
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import erasures, files, reconciliation, records, search
from ftran.portal.operations.reconciliation import Period
from ftran.portal.operations.search import SearchTerms
from ftran.portal.pages.rendering import page, require_users_to_mend
from ftran.portal.periods import FromDay, ToDay

router = APIRouter()


@router.get("/search")
def search_page(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    q: str = "",
    field: str = "",
    request_type: str = "",
    first_day: FromDay = None,
    last_day: ToDay = None,
) -> Response:
    results = error = None
    try:
        if q.strip():
            results = search.everything(
                user, engine, SearchTerms(q, field, request_type, first_day, last_day)
            )
    except FtranError as refusal:
        require_users_to_mend(error := refusal)
    codes = users.request_type_codes(engine.home, user)
    return page(
        request,
        "search.html",
        error=error,
        results=results,
        headings=search.headings(user, engine, results.found) if results else {},
        codes=codes,
        entity_names=users.entity_names(engine.home, user),
    )


@router.get("/reconciliation")
def reconciliation_page(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    request_type: str = "",
    first_day: FromDay = None,
    last_day: ToDay = None,
    more: Annotated[str, Query(alias="sum")] = "",
) -> Response:
    period, found, error = Period.of(first_day, last_day, request_type, [more]), [], None
    try:
        found = by_type(reconciliation.balances(user, engine, period))
    except FtranError as refusal:
        require_users_to_mend(error := refusal)
    codes = users.request_type_codes(engine.home, user)
    return page(
        request, "reconciliation.html", error=error, period=period, found=found, codes=codes, columns=COLUMNS
    )


@router.get("/files/{file_id}/marks")
def marks_page(request: Request, user: Viewer, engine: LentEngine, file_id: int) -> Response:
    return page(
        request,
        "marks.html",
        job=files.get(user, engine, file_id),
        marks=records.marks_of(user, engine, file_id),
    )


@router.get("/entities/{entity}/erase")
def erase_page(
    request: Request,
    user: Operator,
    engine: LentEngine,
    entity: str,
    code: str,
    field: Annotated[list[str] | None, Query()] = None,
) -> Response:
    return _plan_page(request, user, engine, entity, code, field or [])


@router.post("/entities/{entity}/erase")
def erase_entity(
    request: Request,
    user: Operator,
    engine: LentEngine,
    entity: str,
    code: Annotated[str, Form()],
    fingerprint: Annotated[str, Form(min_length=1)],
    ticket: Annotated[str, Form()] = "",
    field: Annotated[list[str] | None, Form()] = None,
) -> Response:
    try:
        done = erasures.carry_out(user, engine, entity, code, ticket, field or [], fingerprint)
    except FtranError as error:
        if error.code not in (Code.INVALID_REQUEST, Code.WRONG_STATUS, Code.BUSY, Code.ARCHIVE_FAILED):
            raise
        return _plan_page(request, user, engine, entity, code, field or [], ticket, error)
    return page(request, "erase.html", erasure=done, fields=[], ticket=ticket)


def _plan_page(
    request: Request,
    user: User,
    engine: Engine,
    entity: str,
    code: str,
    fields: list[str],
    ticket: str = "",
    error: FtranError | None = None,
) -> Response:
    found = erasures.plan(user, engine, entity, code, fields)
    return page(request, "erase.html", error=error, erasure=found, fields=fields, ticket=ticket)

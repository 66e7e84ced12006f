"""The two lists: the audit history of who sent what, and the files with their counts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from ftran.file_states import WORDS
from ftran.portal.access import rights
from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import jobs
from ftran.portal.operations.jobs import Filters
from ftran.portal.pages.rendering import Day, page
from ftran.statuses import State

router = APIRouter()

From = Annotated[Day, Query(alias="from")]
To = Annotated[Day, Query(alias="to")]

_WITH_ERRORS = "With errors"
_STATE_CHOICES = [*dict.fromkeys(WORDS.values()), _WITH_ERRORS]


def _states_called(name: str) -> list[State]:
    return [state for state, word in WORDS.items() if name in (word, state)]


@router.get("/audit")
def audit_history(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    q: str = "",
    request_type: str = "",
    status: str = "",
    mine: bool = False,
    first_day: From = None,
    last_day: To = None,
    before: int | None = None,
    after: int | None = None,
    job: int | None = None,
) -> Response:
    filters = Filters(
        q,
        request_type,
        file_states=_states_called(status),
        actor=user.name if mine else None,
        first_day=first_day,
        last_day=last_day,
        with_errors=status == _WITH_ERRORS,
    )
    return page(
        request,
        "audit.html",
        found=jobs.search(user, engine, filters, before=before, after=after),
        uploaded=jobs.get(user, engine, job) if job else None,
        codes=rights.request_type_codes(engine.home, user),
        statuses=_STATE_CHOICES,
    )


@router.get("/files")
def file_search(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    q: str = "",
    request_type: str = "",
    status: str = "",
    first_day: From = None,
    last_day: To = None,
    before: int | None = None,
    after: int | None = None,
) -> Response:
    states, with_errors = _states_called(status), status == _WITH_ERRORS
    filters = Filters(
        q, request_type, first_day=first_day, last_day=last_day, with_errors=with_errors, file_states=states
    )
    return page(
        request,
        "files.html",
        found=jobs.search(user, engine, filters, before=before, after=after),
        codes=rights.request_type_codes(engine.home, user),
        statuses=_STATE_CHOICES,
    )

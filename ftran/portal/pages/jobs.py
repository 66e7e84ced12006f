"""The two lists: the audit history in an uploader's terms, and the files in the engine's."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from ftran.portal.access import rights
from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import jobs
from ftran.portal.operations.jobs import Filters
from ftran.portal.pages import words
from ftran.portal.pages.rendering import Day, page

router = APIRouter()

From = Annotated[Day, Query(alias="from")]
To = Annotated[Day, Query(alias="to")]

_WITH_ERRORS = "With errors"
_STATE_CHOICES = [*dict.fromkeys(name for name, _ in words.JOB_STATES.values()), _WITH_ERRORS]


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
        states=[state for state, (name, _) in words.JOB_STATES.items() if name == status],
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
    status, states = ("", [status]) if status == "UNDONE" else (status, [])
    filters = Filters(q, request_type, status, states, first_day=first_day, last_day=last_day)
    return page(
        request,
        "files.html",
        found=jobs.search(user, engine, filters, before=before, after=after),
        codes=rights.request_type_codes(engine.home, user),
        statuses=[*words.FILE_TONES, "UNDONE"],
    )

"""The pages that show: the lists of jobs, a file, its records, and an entity's history."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from ftran.engine.context import Engine
from ftran.engine.state import WORDS
from ftran.errors import FtranError
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import entities, file_actions, files, previews, publication, records, standing
from ftran.portal.operations.files import Filters, Shade
from ftran.portal.pages.rendering import page, require_users_to_mend
from ftran.portal.periods import FromDay, ToDay
from ftran.statuses import State
from ftran.store import details

router = APIRouter()


_WITH_ERRORS = "With errors"
_SHADES: dict[str, tuple[State, Shade]] = {
    "Completed with errors": ("COMPLETE", "errors"),
    "Completed, with records waiting": ("COMPLETE", "waiting"),
    "Completed, not published": ("COMPLETE", "unpublished"),
    "Partly undone": ("UNDONE", "partly"),
    "Queued": ("READY", "queued"),
    "Waiting": ("READY", "dropped"),
}
_STATE_CHOICES = [*sorted({*WORDS.values(), *_SHADES}), _WITH_ERRORS]

_STATUS_GROUPS = {
    "applied": ("PROCESSED",),
    "failed": details.FAILED,
    "skipped": details.SKIPPED,
    "waiting": details.WAITING,
}

_EVENTS_PER_PAGE = 20


@router.get("/audit")
def audit_history(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    q: str = "",
    request_type: str = "",
    status: str = "",
    mine: bool = False,
    first_day: FromDay = None,
    last_day: ToDay = None,
    before: int | None = None,
    after: int | None = None,
    job: int | None = None,
) -> Response:
    filters = Filters(
        q,
        request_type,
        actor=user.name if mine else None,
        first_day=first_day,
        last_day=last_day,
        **_with_status(status),
    )
    return page(
        request,
        "audit.html",
        found=files.search(user, engine, filters, before=before, after=after),
        uploaded=files.get(user, engine, job) if job else None,
        codes=users.request_type_codes(engine.home, user),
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
    first_day: FromDay = None,
    last_day: ToDay = None,
    before: int | None = None,
    after: int | None = None,
) -> Response:
    filters = Filters(q, request_type, first_day=first_day, last_day=last_day, **_with_status(status))
    return page(
        request,
        "files.html",
        found=files.search(user, engine, filters, before=before, after=after),
        codes=users.request_type_codes(engine.home, user),
        statuses=_STATE_CHOICES,
    )


@router.get("/files/{file_id}")
def file_page(request: Request, user: Viewer, engine: LentEngine, file_id: int) -> Response:
    return file_report(request, user, engine, file_id)


def file_report(
    request: Request, user: User, engine: Engine, file_id: int, refusal: FtranError | None = None
) -> Response:
    report = files.report(user, engine, file_id)
    return page(
        request,
        "file.html",
        error=refusal,
        report=report,
        job=report.job,
        errors=records.causes_of(user, engine, file_id),
        publication=publication.of_file(user, engine, file_id),
        ignored=records.causes_of(user, engine, file_id, ignored=True),
        standing=standing.of_job(user, engine, report.job),
        review=previews.review(user, engine, file_id),
        marks=file_actions.MARKS,
    )


@router.get("/files/{file_id}/records")
def records_page(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    file_id: int,
    status: str = "",
    cause: str = "",
    q: str = "",
    after: int = 0,
) -> Response:
    statuses = _STATUS_GROUPS.get(status, [status] if status else [])
    found = records.search(user, engine, file_id, statuses=statuses, cause_id=cause, text=q, after=after)
    job, headings = files.get(user, engine, file_id), records.headings(user, engine, file_id)
    return page(request, "records.html", job=job, found=found, after=after, headings=headings)


@router.get("/files/{file_id}/records/{record_no}")
def record_page(
    request: Request, user: Viewer, engine: LentEngine, file_id: int, record_no: int, after: int = 0
) -> Response:
    report, job = records.report(user, engine, file_id, record_no), files.get(user, engine, file_id)
    facts: dict[str, Any] = {"report": report, "record": report.record, "forceable": file_actions.FORCEABLE}
    facts["publication"] = publication.of_file(user, engine, file_id, record_no)
    facts["headings"] = records.headings(user, engine, file_id)
    facts["offers"] = standing.of_job(user, engine, job).offers
    return page(request, "record.html", job=job, marks=file_actions.MARKS, after=max(after, 0), **facts)


@router.get("/history")
def entity_history(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    entity: str = "",
    code: str = "",
    first_day: FromDay = None,
    last_day: ToDay = None,
    view: str = "",
    skip: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    found, refusal = None, None
    if entity and code.strip():
        try:
            found = entities.history(user, engine, entity, code.strip(), first_day, last_day)
        except FtranError as error:
            require_users_to_mend(error)
            refusal = error
    skip = skip if found and skip < len(found.revisions) else 0
    revisions = found.revisions[::-1][skip : skip + _EVENTS_PER_PAGE] if found else []
    shows_values = view == "blame" or not (revisions or skip or first_day or last_day)
    blamed = entities.last_set(user, engine, entity, found.code) if found and shows_values else []
    return page(
        request,
        "entity_history.html",
        error=refusal,
        names=users.entity_names(engine.home, user),
        found=found,
        revisions=revisions,
        blamed=blamed,
        lines=entities.lines_of(engine, blamed or [one.first for one in revisions]),
        skip=skip,
        page_size=_EVENTS_PER_PAGE,
    )


def _with_status(name: str) -> dict[str, Any]:
    """The filters that find the jobs whose badge says just that."""
    if name in _SHADES:
        return {"file_states": [_SHADES[name][0]], "shade": _SHADES[name][1]}
    states = [state for state, word in WORDS.items() if name in (word, state)]
    shade = "plain" if name in WORDS.values() else None
    return {"file_states": states, "shade": shade, "with_errors": name == _WITH_ERRORS}

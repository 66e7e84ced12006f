"""A file, its records, and one record."""

from typing import Any

from fastapi import APIRouter, Request, Response

from ftran.batch.engine import Engine
from ftran.errors import FtranError
from ftran.portal.access.user import User
from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import causes, files, jobs, mending, previews, records
from ftran.portal.pages.rendering import page
from ftran.store import details

router = APIRouter()

_GROUPS = {
    "applied": ("PROCESSED",),
    "failed": details.FAILED,
    "skipped": details.SKIPPED,
    "waiting": details.WAITING,
}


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
        errors=causes.of_file(user, engine, file_id),
        review=previews.review(user, engine, file_id),
        marks=mending.MARKS,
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
    statuses = _GROUPS.get(status, [status] if status else [])
    found = records.search(user, engine, file_id, statuses=statuses, cause_id=cause, text=q, after=after)
    return page(request, "records.html", job=jobs.get(user, engine, file_id), found=found, after=after)


@router.get("/files/{file_id}/records/{record_no}")
def record_page(request: Request, user: Viewer, engine: LentEngine, file_id: int, record_no: int) -> Response:
    report, job = records.report(user, engine, file_id, record_no), jobs.get(user, engine, file_id)
    facts: dict[str, Any] = {"report": report, "record": report.record, "forceable": mending.FORCEABLE}
    return page(request, "record.html", job=job, marks=mending.MARKS, **facts)

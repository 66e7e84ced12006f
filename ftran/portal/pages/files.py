"""A file, its records, and one record."""

from fastapi import APIRouter, Request, Response

from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import causes, files, jobs, mending, records
from ftran.portal.pages.rendering import page
from ftran.store import details

router = APIRouter()

_GROUPS = {
    "applied": ("PROCESSED",),
    "failed": details.FAILED,
    "skipped": ("SKIPPED", "IGNORE"),
    "waiting": details.WAITING,
}


@router.get("/files/{file_id}")
def file_page(request: Request, user: Viewer, engine: LentEngine, file_id: int) -> Response:
    report = files.report(user, engine, file_id)
    errors = causes.of_file(user, engine, file_id)
    return page(request, "file.html", report=report, job=report.job, errors=errors, marks=mending.MARKS)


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
    return page(request, "record.html", job=job, report=report, record=report.record, marks=mending.MARKS)

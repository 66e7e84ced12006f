"""Retrying, ignoring, cancelling and correcting. What touches many records is asked about first."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile
from pydantic import BaseModel

from ftran.batch.engine import Engine
from ftran.errors import Code, FtranError
from ftran.portal.access.user import User
from ftran.portal.needs import LentEngine, Operator
from ftran.portal.operations import causes, files, jobs, mending
from ftran.portal.operations.mending import Outcome
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend

router = APIRouter()


class Marking(BaseModel):
    before: str
    after: Literal["RETRY", "IGNORE"]
    cause: str | None = None
    record: int | None = None
    force: bool = False


@router.get("/files/{file_id}/mark")
def mark_page(
    request: Request, user: Operator, engine: LentEngine, file_id: int, marking: Annotated[Marking, Query()]
) -> Response:
    return _mark_form(request, user, engine, file_id, marking)


@router.post("/files/{file_id}/mark")
def mark_records(
    request: Request, user: Operator, engine: LentEngine, file_id: int, marking: Annotated[Marking, Form()]
) -> Response:
    records = None if marking.record is None else [marking.record]
    which: dict[str, Any] = {"records": records, "cause_id": marking.cause, "force": marking.force}
    try:
        outcome = mending.mark(user, engine, file_id, marking.before, marking.after, **which)
    except FtranError as error:
        if not mending.needs_force(error):
            raise
        return _mark_form(request, user, engine, file_id, marking, FtranError(error.code, error.message, ""))
    path = f"/files/{file_id}" + (f"/records/{marking.record}" if records and outcome.is_done else "")
    return _back(path, outcome, marking.after.lower())


@router.post("/files/{file_id}/process")
def process_records(user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _back(f"/files/{file_id}", mending.process(user, engine, file_id), "processed")


@router.get("/files/{file_id}/cancel")
def cancel_page(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return page(request, "cancel.html", job=jobs.get(user, engine, file_id))


@router.post("/files/{file_id}/cancel")
def cancel_file(user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _back(f"/files/{file_id}", mending.cancel(user, engine, file_id), "cancelled")


@router.get("/files/{file_id}/correct")
def correct_page(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _correct_form(request, user, engine, file_id)


@router.post("/files/{file_id}/correct")
def correct_file(
    request: Request,
    user: Operator,
    engine: LentEngine,
    file_id: int,
    file: Annotated[UploadFile | None, File()] = None,
) -> Response:
    try:
        if not (file and file.filename):
            raise FtranError(Code.INVALID_UPLOAD, "No file was chosen.", "Choose the corrected file.")
        outcome = mending.correct(user, engine, file_id, file.file, file.filename)
    except FtranError as error:
        require_users_to_mend(error)
        return _correct_form(request, user, engine, file_id, error)
    return _back(f"/files/{outcome.file_id or file_id}", outcome, None)


def _back(path: str, outcome: Outcome, done: str | None) -> Response:
    return go_to(path, done=done if outcome.is_done else "begun", count=outcome.changed)


def _mark_form(
    request: Request,
    user: User,
    engine: Engine,
    file_id: int,
    marking: Marking,
    doubt: FtranError | None = None,
) -> Response:
    job, errors = jobs.get(user, engine, file_id), causes.of_file(user, engine, file_id)
    alike = (one for one in errors.causes if (one.status, one.cause_id) == (marking.before, marking.cause))
    cause = next(alike, None)
    return page(request, "mark.html", error=doubt, job=job, marking=marking, errors=errors, cause=cause)


def _correct_form(
    request: Request, user: User, engine: Engine, file_id: int, error: FtranError | None = None
) -> Response:
    report, max_bytes = files.report(user, engine, file_id), engine.home.portal.max_upload_bytes
    return page(request, "correct.html", error=error, report=report, job=report.job, max_bytes=max_bytes)

"""Deciding on a held file, and undoing an applied one."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from ftran.batch.engine import Engine
from ftran.batch.guarding.preview import Choice
from ftran.errors import Code, FtranError
from ftran.portal.access.user import User
from ftran.portal.needs import LentEngine, Operator
from ftran.portal.operations import deciding, jobs, undoing
from ftran.portal.pages.files import file_report
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend

router = APIRouter()

HoldId = Annotated[int, Form()]


@router.post("/files/{file_id}/approve")
def approve_file(
    request: Request,
    user: Operator,
    engine: LentEngine,
    file_id: int,
    hold_id: HoldId,
    choice: Annotated[Choice | None, Form()] = None,
) -> Response:
    try:
        deciding.approve(user, engine, file_id, hold_id, choice)
    except FtranError as error:
        require_users_to_mend(error)
        return file_report(request, user, engine, file_id, error)
    return go_to(f"/files/{file_id}", done="approved")


@router.get("/files/{file_id}/decline")
def decline_page(
    request: Request, user: Operator, engine: LentEngine, file_id: int, hold_id: int
) -> Response:
    return page(request, "decline.html", job=jobs.get(user, engine, file_id), hold_id=hold_id)


@router.post("/files/{file_id}/decline")
def decline_file(
    request: Request, user: Operator, engine: LentEngine, file_id: int, hold_id: HoldId
) -> Response:
    try:
        outcome = deciding.decline(user, engine, file_id, hold_id)
    except FtranError as error:
        require_users_to_mend(error)
        return file_report(request, user, engine, file_id, error)
    return go_to(f"/files/{file_id}", done=None if outcome.is_done else "begun")


@router.get("/files/{file_id}/undo")
def undo_page(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _undo_form(request, user, engine, file_id)


@router.post("/files/{file_id}/undo")
def undo_file(
    request: Request,
    user: Operator,
    engine: LentEngine,
    file_id: int,
    fingerprint: Annotated[str, Form(min_length=1)],
    skip_conflicts: Annotated[bool, Form()] = False,
) -> Response:
    try:
        outcome = undoing.undo(user, engine, file_id, fingerprint, skip_conflicts=skip_conflicts)
    except FtranError as error:
        require_users_to_mend(error)
        if error.code is Code.UNDO_CONFLICT:
            error = FtranError(error.code, error.message, "This is its plan as it stands now.")
        return _undo_form(request, user, engine, file_id, error)
    return go_to(f"/files/{file_id}", done=None if outcome.is_done else "begun")


def _undo_form(
    request: Request, user: User, engine: Engine, file_id: int, error: FtranError | None = None
) -> Response:
    job, plan = jobs.get(user, engine, file_id), None
    try:
        plan = undoing.plan(user, engine, file_id)
    except FtranError as refusal:
        require_users_to_mend(refusal)
        error = refusal
    return page(request, "undo.html", error=error, job=job, plan=plan)

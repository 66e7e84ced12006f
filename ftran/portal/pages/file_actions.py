"""The pages that act on a file. What touches many records is asked about first."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from ftran import advice
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.corrections.origin import Correction
from ftran.features.dry_run.preview import Choice
from ftran.portal.access.users import User
from ftran.portal.needs import LentEngine, Operator
from ftran.portal.operations import file_actions, files, records, standing
from ftran.portal.operations.file_actions import Outcome
from ftran.portal.pages.files import file_report
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend
from ftran.store.error_groups import LEFT_BY_CANCEL

router = APIRouter()

_RECORD_NUMBERS = TypeAdapter(tuple[file_actions.RecordNo, ...])

_HoldId = Annotated[int, Form()]
_ASKED_ON_CONTINUE = (Code.TOO_MANY_ERRORS, Code.CONFIG_CHANGED)


class MarkForm(BaseModel):
    before: str
    after: Literal["RETRY", "IGNORE"]
    cause: str | None = None
    record: int | None = None
    force: bool = False
    reason: str = ""
    with_left: bool = False


class ContinueForm(BaseModel):
    max_errors: Annotated[
        Annotated[int, Field(ge=0, lt=2**31)] | None, BeforeValidator(lambda typed: typed or None)
    ] = None
    accept_config: bool = False


@router.get("/files/{file_id}/mark")
def mark_page(
    request: Request, user: Operator, engine: LentEngine, file_id: int, marking: Annotated[MarkForm, Query()]
) -> Response:
    return _mark_form(request, user, engine, file_id, marking)


@router.post("/files/{file_id}/mark")
def mark_records(
    request: Request, user: Operator, engine: LentEngine, file_id: int, marking: Annotated[MarkForm, Form()]
) -> Response:
    numbers = None if marking.record is None else [marking.record]
    which: dict[str, Any] = {"records": numbers, "cause_id": marking.cause, "force": marking.force}
    which["with_left"] = marking.with_left
    try:
        outcome = file_actions.mark(
            user, engine, file_id, marking.before, marking.after, reason=marking.reason, **which
        )
    except FtranError as error:
        if error.code in _ASKED_ON_CONTINUE:
            return _continue_form(request, user, engine, file_id, error)
        if not file_actions.needs_force(error):
            raise
        return _mark_form(request, user, engine, file_id, marking, error)
    path = f"/files/{file_id}" + (f"/records/{marking.record}" if numbers and outcome.is_done else "")
    return _back(path, outcome, marking.after.lower())


@router.post("/files/{file_id}/process")
def process_records(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    try:
        return _back(f"/files/{file_id}", file_actions.process(user, engine, file_id), "processed")
    except FtranError as error:
        if error.code not in _ASKED_ON_CONTINUE:
            raise
        return _continue_form(request, user, engine, file_id, error)


@router.get("/files/{file_id}/continue")
def continue_page(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _continue_form(request, user, engine, file_id)


@router.post("/files/{file_id}/continue")
def continue_file(
    request: Request, user: Operator, engine: LentEngine, file_id: int, form: Annotated[ContinueForm, Form()]
) -> Response:
    return _go_on(request, user, engine, file_id, **form.model_dump())


@router.post("/files/{file_id}/release")
def release_file(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _go_on(request, user, engine, file_id, release=True)


@router.get("/files/{file_id}/take-again")
def take_again_page(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return page(request, "take_again.html", job=files.get(user, engine, file_id))


@router.post("/files/{file_id}/take-again")
def take_file_again(
    user: Operator, engine: LentEngine, file_id: int, allow_duplicate: Annotated[bool, Form()] = False
) -> Response:
    outcome = file_actions.take_again(user, engine, file_id, allow_duplicate=allow_duplicate)
    return go_to(f"/files/{outcome.file_id}", done="taken-again")


@router.get("/files/{file_id}/cancel")
def cancel_page(request: Request, user: Operator, engine: LentEngine, file_id: int) -> Response:
    return page(request, "cancel.html", job=files.get(user, engine, file_id))


@router.post("/files/{file_id}/cancel")
def cancel_file(user: Operator, engine: LentEngine, file_id: int) -> Response:
    return _back(f"/files/{file_id}", file_actions.cancel(user, engine, file_id), "cancelled")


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
    kind: Annotated[Literal["rejects", "whole", "correction"], Form()] = "correction",
    replaces: Annotated[str, Form(max_length=10_000)] = "",
    force: Annotated[bool, Form()] = False,
) -> Response:
    try:
        if not (file and file.filename):
            raise FtranError(Code.INVALID_UPLOAD, "No file was chosen.", "Choose the corrected file.")
        said = Correction(file_id, kind, records.at_rows(user, engine, file_id, _numbers(replaces)), force)
        outcome = file_actions.apply_correction(user, engine, said, file.file, file.filename)
    except file_actions.KeptError as error:
        return go_to(f"/files/{error.file_id}", done="stopped")
    except FtranError as error:
        require_users_to_mend(error)
        if error.particulars:
            error.message, error.values = advice.reworded(error).message, ""
        return _correct_form(request, user, engine, file_id, error, kind=kind, replaces=replaces, force=force)
    return go_to(f"/files/{outcome.file_id}", done=outcome.waits or (None if outcome.is_done else "begun"))


@router.post("/files/{file_id}/approve")
def approve_file(
    request: Request,
    user: Operator,
    engine: LentEngine,
    file_id: int,
    hold_id: _HoldId,
    choice: Annotated[Choice | None, Form()] = None,
) -> Response:
    try:
        file_actions.approve(user, engine, file_id, hold_id, choice)
    except FtranError as error:
        require_users_to_mend(error)
        return file_report(request, user, engine, file_id, error)
    return go_to(f"/files/{file_id}", done="approved")


@router.get("/files/{file_id}/decline")
def decline_page(
    request: Request, user: Operator, engine: LentEngine, file_id: int, hold_id: int
) -> Response:
    return page(request, "decline.html", job=files.get(user, engine, file_id), hold_id=hold_id)


@router.post("/files/{file_id}/decline")
def decline_file(
    request: Request, user: Operator, engine: LentEngine, file_id: int, hold_id: _HoldId
) -> Response:
    try:
        outcome = file_actions.decline(user, engine, file_id, hold_id)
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
        outcome = file_actions.apply_undo(user, engine, file_id, fingerprint, skip_conflicts=skip_conflicts)
    except FtranError as error:
        require_users_to_mend(error)
        if error.code is Code.UNDO_CONFLICT:
            error = FtranError(error.code, error.message, "This is its plan as it stands now.")
        return _undo_form(request, user, engine, file_id, error)
    return go_to(f"/files/{file_id}", done=None if outcome.is_done else "begun")


def _numbers(typed: str) -> tuple[int, ...]:
    try:
        return _RECORD_NUMBERS.validate_python(typed.replace(",", " ").split())
    except ValidationError:
        message = "The rows that it replaces are not a list of numbers."
        raise FtranError(Code.INVALID_REQUEST, message, "Write them like this: 2, 5, 14.") from None


def _back(path: str, outcome: Outcome, done: str | None) -> Response:
    return go_to(path, done=done if outcome.is_done else "begun", count=outcome.changed)


def _go_on(request: Request, user: User, engine: Engine, file_id: int, **options: Any) -> Response:
    try:
        return _back(f"/files/{file_id}", file_actions.go_on(user, engine, file_id, **options), "continued")
    except FtranError as error:
        if error.code is Code.UNKNOWN_FILE:
            raise
        return _continue_form(request, user, engine, file_id, error)


def _continue_form(
    request: Request, user: User, engine: Engine, file_id: int, error: FtranError | None = None
) -> Response:
    job = files.get(user, engine, file_id)
    found = standing.of_job(user, engine, job)
    # A file that has ended keeps no cause of a stop, but its last task does.
    codes = (error and error.code, found.task and found.task.error_code, job.error_code)
    stop = next((code for code in codes if code in _ASKED_ON_CONTINUE), None)
    return page(request, "continue.html", error=error, job=job, standing=found, stop=stop)


def _mark_form(
    request: Request,
    user: User,
    engine: Engine,
    file_id: int,
    marking: MarkForm,
    doubt: FtranError | None = None,
) -> Response:
    job, ignored = files.get(user, engine, file_id), records.causes_of(user, engine, file_id, ignored=True)
    errors = ignored if marking.before == "IGNORE" else records.causes_of(user, engine, file_id)
    is_for_all = marking.after == "RETRY" and errors is not ignored and not (marking.cause or marking.record)
    chosen = [c for c in errors.causes if c.status == marking.before and marking.cause in (None, c.cause_id)]
    codes = {one.code for one in chosen}
    if marking.record:
        codes = {one.code for one in records.report(user, engine, file_id, marking.record).record.reasons}
    return page(
        request,
        "mark.html",
        error=doubt,
        job=job,
        marking=marking,
        errors=errors,
        left=next((one for one in ignored.causes if one.cause_id == LEFT_BY_CANCEL and is_for_all), None),
        is_left_counted=ignored.is_whole,
        cause=chosen[0] if chosen and marking.cause else None,
        overruled=[code for code in file_actions.FORCEABLE if code in codes and marking.after == "RETRY"],
    )


def _correct_form(
    request: Request, user: User, engine: Engine, file_id: int, error: FtranError | None = None, **typed: Any
) -> Response:
    report = files.report(user, engine, file_id)
    return page(
        request,
        "correct.html",
        error=error,
        report=report,
        job=report.job,
        standing=standing.of_job(user, engine, report.job),
        max_bytes=engine.home.portal.max_upload_bytes,
        by_rows=records.has_a_row_for_each(user, engine, file_id),
        outstanding=[] if report.job.purged_at else records.outstanding(user, engine, file_id),
        **{"kind": "correction", "replaces": "", "force": False} | typed,
    )


def _undo_form(
    request: Request, user: User, engine: Engine, file_id: int, error: FtranError | None = None
) -> Response:
    job, plan = files.get(user, engine, file_id), None
    try:
        plan = file_actions.plan_undo(user, engine, file_id)
    except FtranError as refusal:
        require_users_to_mend(refusal)
        error = refusal
    return page(request, "undo.html", error=error, job=job, plan=plan)

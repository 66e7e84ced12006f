"""Files and their records: uploading, looking and mending."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field

from ftran.features.corrections.origin import Correction
from ftran.portal.needs import LentEngine, Operator, TheHome, Uploader, Viewer
from ftran.portal.operations import file_actions, files, overview, records, schemas, standing
from ftran.portal.operations.file_actions import Outcome
from ftran.portal.periods import FromDay, ToDay
from ftran.statuses import FileStatus, RecordStatus, State

Limit = Annotated[int, Query(ge=1, le=500)]

router = APIRouter(prefix="/api", tags=["files"])
GOES_ON: dict[int | str, dict[str, Any]] = {
    202: {"model": Outcome, "description": "It has begun, and goes on"}
}


class Marking(BaseModel, extra="forbid", strict=True):
    """With neither `records` nor `cause_id`, it is for all the file's records of the status `from`."""

    before: RecordStatus = Field(alias="from")
    to: Literal["RETRY", "IGNORE"]
    records: Annotated[list[int], Field(min_length=1)] | None = None
    cause_id: Annotated[str, Field(min_length=1)] | None = None
    force: bool = Field(False, description="Despite a doubt, a later record, an ignore or a partial undo.")
    reason: str | None = Field(None, description="Why. It is kept with the caller's name, after a purge too.")
    with_left: bool = Field(False, description="Also retry the records that a cancel left.")


class Continuation(BaseModel, extra="forbid", strict=True):
    max_errors: int | None = Field(None, ge=0, lt=2**31, description="In place of the limit that stopped it.")
    accept_config: bool = Field(False, description="Go on under services that were edited meanwhile.")


class SecondReading(BaseModel, extra="forbid", strict=True):
    allow_duplicate: bool = Field(False, description="Take it even if it repeats an earlier file.")


@router.get("/request-types")
def list_request_types(user: Viewer, engine: LentEngine) -> list[files.UploadType]:
    return files.upload_types(user, engine)


@router.get("/request-types/{request_type}/schema")
def show_schema(user: Viewer, home: TheHome, request_type: str) -> dict[str, Any]:
    """The names and rules of its fields, as the JSON Schema of a posted record."""
    return schemas.of_type(user, home, request_type)


@router.post(
    "/request-types/{request_type}/files",
    status_code=202,
    responses={422: {"description": "Refused. If the file itself was at fault, this is its report."}},
)
def upload_file(
    user: Uploader,
    engine: LentEngine,
    response: Response,
    request_type: str,
    file: UploadFile,
    ticket: Annotated[str | None, Form()] = None,
) -> files.FileReport:
    """The file is checked and stored before the answer, and applied after it."""
    report = files.upload(user, engine, request_type, file.file, file.filename or "", ticket)
    response.headers["Location"] = f"/api/files/{report.job.file_id}"
    if report.job.file_state == "FAILED":
        response.status_code = 422
    return report


@router.get("/files")
def list_files(
    user: Viewer,
    engine: LentEngine,
    text: Annotated[
        str | None,
        Query(description="Words to find: an id, actor or feed, or part of a name, ticket or type."),
    ] = None,
    request_type: str | None = None,
    status: FileStatus | None = None,
    state: Annotated[tuple[files.JobState, ...], Query()] = (),
    file_state: Annotated[tuple[State, ...], Query()] = (),
    actor: str | None = None,
    first_day: FromDay = None,
    last_day: ToDay = None,
    with_errors: bool = False,
    before: Annotated[int | None, Query(description="The last page's `older`.")] = None,
    after: Annotated[int | None, Query(description="The last page's `newer`.")] = None,
    limit: Limit = files.PAGE_SIZE,
) -> files.JobPage:
    """Newest first."""
    filters = files.Filters(
        text, request_type, status, state, actor, first_day, last_day, with_errors, file_state
    )
    return files.search(user, engine, filters, before=before, after=after, limit=limit)


@router.get("/files/{file_id}")
def show_file(user: Viewer, engine: LentEngine, file_id: int) -> files.FileReport:
    return files.report(user, engine, file_id)


@router.get("/files/{file_id}/causes")
def list_causes(user: Viewer, engine: LentEngine, file_id: int, ignored: bool = False) -> records.Causes:
    """The file's errors, or else its ignored records, grouped by cause."""
    return records.causes_of(user, engine, file_id, ignored=ignored)


@router.get("/files/{file_id}/standing")
def show_standing(user: Viewer, engine: LentEngine, file_id: int) -> standing.FileStanding:
    """What it waits for, what you can do with it, and what became of an action that answered 202."""
    return standing.of_job(user, engine, files.get(user, engine, file_id))


@router.get("/files/{file_id}/records")
def list_records(
    user: Viewer,
    engine: LentEngine,
    file_id: int,
    status: Annotated[tuple[RecordStatus, ...], Query()] = (),
    cause_id: str | None = None,
    text: Annotated[str | None, Query(description="Part of any value.")] = None,
    after: Annotated[int, Query(description="The last page's `after`.")] = 0,
    limit: Limit = records.PAGE_SIZE,
) -> records.RecordPage:
    """Those that have been tried, in file order. A page may be short: go on until `after` is null."""
    return records.search(
        user, engine, file_id, statuses=status, cause_id=cause_id, text=text, after=after, limit=limit
    )


@router.get("/files/{file_id}/records/{record_no}")
def show_record(user: Viewer, engine: LentEngine, file_id: int, record_no: int) -> records.RecordReport:
    return records.report(user, engine, file_id, record_no)


@router.post("/files/{file_id}/mark", responses=GOES_ON)
def mark_records(
    user: Operator, engine: LentEngine, response: Response, file_id: int, body: Marking
) -> Outcome:
    """Retry or ignore records. Retried ones are applied at once."""
    outcome = file_actions.mark(
        user,
        engine,
        file_id,
        body.before,
        body.to,
        records=body.records,
        cause_id=body.cause_id,
        force=body.force,
        reason=body.reason,
        with_left=body.with_left,
    )
    return told(response, outcome)


@router.post("/files/{file_id}/process", responses=GOES_ON)
def process_file(user: Operator, engine: LentEngine, response: Response, file_id: int) -> Outcome:
    """Apply the waiting records of the file, and of the others of its request type."""
    return told(response, file_actions.process(user, engine, file_id))


@router.post("/files/{file_id}/continue", responses=GOES_ON)
def continue_file(
    user: Operator, engine: LentEngine, response: Response, file_id: int, body: Continuation
) -> Outcome:
    """Finish a file that has stopped or that no run takes, and those that wait behind it."""
    return told(response, file_actions.go_on(user, engine, file_id, **body.model_dump()))


@router.post("/files/{file_id}/release", responses=GOES_ON)
def release_file(user: Operator, engine: LentEngine, response: Response, file_id: int) -> Outcome:
    """Let a file pass the gap in its feed's sequence numbers, and apply it."""
    return told(response, file_actions.go_on(user, engine, file_id, release=True))


@router.post("/files/{file_id}/take-again", responses=GOES_ON)
def take_file_again(
    user: Operator, engine: LentEngine, response: Response, file_id: int, body: SecondReading
) -> Outcome:
    """Read a refused file anew, as the new file `file_id`, under its request type as that is now."""
    return told(response, file_actions.take_again(user, engine, file_id, **body.model_dump()))


@router.post("/files/{file_id}/dismiss")
def dismiss_file(user: Operator, engine: LentEngine, file_id: int) -> dict[str, int]:
    """Take a refused file off the list of what needs attention."""
    return {"files": overview.dismiss_refused(user, engine, file_id)}


@router.post("/files/{file_id}/cancel", responses=GOES_ON)
def cancel_file(user: Operator, engine: LentEngine, response: Response, file_id: int) -> Outcome:
    """Give up what is left of a PENDING file."""
    return told(response, file_actions.cancel(user, engine, file_id))


@router.post("/files/{file_id}/correct", responses=GOES_ON)
def correct_file(
    user: Operator,
    engine: LentEngine,
    response: Response,
    file_id: int,
    file: UploadFile,
    kind: Annotated[
        Literal["rejects", "whole"] | None, Form(description="Without it, the records must prove it.")
    ] = None,
    records: Annotated[
        tuple[file_actions.RecordNo, ...],
        Form(description="Those replaced by the rows that nothing else ties."),
    ] = (),
    force: Annotated[bool, Form(description="Apply it over what later records have set.")] = False,
) -> Outcome:
    """Apply fixed rejects, or the whole file again. One that is held or queued answers 202."""
    said = Correction(file_id, kind or "correction", records, force)
    return told(response, file_actions.apply_correction(user, engine, said, file.file, file.filename or ""))


def told(response: Response, outcome: Outcome) -> Outcome:
    response.status_code = 200 if outcome.is_done else 202
    return outcome

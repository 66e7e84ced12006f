"""The upload page."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, Response, UploadFile

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.portal.access.users import User
from ftran.portal.needs import LentEngine, Uploader
from ftran.portal.operations import files, previews
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend

router = APIRouter()


@router.get("/upload")
def upload_page(
    request: Request, user: Uploader, engine: LentEngine, request_type: str = "", ticket: str = ""
) -> Response:
    return _form(request, user, engine, request_type, ticket)


@router.post("/upload")
def upload_file(
    request: Request,
    user: Uploader,
    engine: LentEngine,
    request_type: Annotated[str, Form()] = "",
    ticket: Annotated[str, Form()] = "",
    file: Annotated[UploadFile | None, File()] = None,
) -> Response:
    try:
        if not (request_type and ticket.strip() and file and file.filename):
            raise FtranError(
                Code.INVALID_UPLOAD, "Something is missing.", "Give a type, a ticket and a file."
            )
        report = files.upload(user, engine, request_type, file.file, file.filename, ticket)
    except FtranError as error:
        require_users_to_mend(error)
        return _form(request, user, engine, request_type, ticket, error=error)
    job = report.job
    if job.file_state != "FAILED":
        return go_to("/audit", done="uploaded", job=job.file_id)
    refusal = FtranError(Code(str(job.error_code)), job.cause or "", report.hint or "")
    return _form(request, user, engine, request_type, ticket, error=refusal, refused=report)


@router.post("/upload/preview")
def preview_upload(
    request: Request,
    user: Uploader,
    engine: LentEngine,
    request_type: Annotated[str, Form()] = "",
    ticket: Annotated[str, Form()] = "",
    file: Annotated[UploadFile | None, File()] = None,
) -> Response:
    try:
        if not (request_type and file and file.filename):
            raise FtranError(Code.INVALID_UPLOAD, "Something is missing.", "Give a type and a file.")
        preview = previews.of_upload(user, engine, request_type, file.file, file.filename)
    except FtranError as error:
        require_users_to_mend(error)
        return _form(request, user, engine, request_type, ticket, error=error)
    return _form(request, user, engine, request_type, ticket, preview=preview)


def _form(request: Request, user: User, engine: Engine, chosen: str, ticket: str, **more: Any) -> Response:
    kinds = files.upload_types(user, engine)
    return page(
        request,
        "upload.html",
        kinds=kinds,
        chosen=kinds[0].code if len(kinds) == 1 else chosen,
        ticket=ticket,
        max_bytes=engine.home.portal.max_upload_bytes,
        **{"refused": None, "preview": None} | more,
    )

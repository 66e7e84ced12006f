"""The upload page: a file is applied at once, or previewed first."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, Response, UploadFile

from ftran import advice
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.portal.access.users import User
from ftran.portal.needs import LentEngine, Uploader
from ftran.portal.operations import files, previews
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend

router = APIRouter()

_Text = Annotated[str, Form()]
_Chosen = Annotated[UploadFile | None, File()]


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
    request_type: _Text = "",
    ticket: _Text = "",
    file: _Chosen = None,
    previewed: _Text = "",
) -> Response:
    """`previewed` names a file that the portal has from its preview, in place of `file`."""
    try:
        if previewed:
            report = files.upload_previewed(user.as_sender, engine, previewed, ticket)
        elif request_type and file and file.filename:
            report = files.upload(user.as_sender, engine, request_type, file.file, file.filename, ticket)
        else:
            raise _incomplete()
    except FtranError as error:
        require_users_to_mend(error)
        return _form(request, user, engine, request_type, ticket, error=advice.reworded(error))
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
    request_type: _Text = "",
    ticket: _Text = "",
    file: _Chosen = None,
) -> Response:
    try:
        if not (request_type and file and file.filename):
            raise _incomplete()
        tried = previews.before_applying(user.as_sender, engine, request_type, file.file, file.filename)
    except FtranError as error:
        require_users_to_mend(error)
        return _form(request, user, engine, request_type, ticket, error=advice.reworded(error))
    return _form(request, user, engine, request_type, ticket, tried=tried)


def _incomplete() -> FtranError:
    return FtranError(Code.INVALID_UPLOAD, "Something is missing.", "Give a type and a file.")


def _form(request: Request, user: User, engine: Engine, chosen: str, ticket: str, **more: Any) -> Response:
    kinds = files.upload_types(user, engine)
    return page(
        request,
        "upload.html",
        kinds=kinds,
        chosen=kinds[0].code if len(kinds) == 1 else chosen,
        ticket=ticket,
        max_bytes=engine.home.portal.max_upload_bytes,
        **{"refused": None, "tried": None} | more,
    )

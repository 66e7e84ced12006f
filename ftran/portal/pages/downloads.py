"""The downloads."""

from fastapi import APIRouter, Response

from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import downloads
from ftran.portal.pages.rendering import attachment

router = APIRouter()


@router.get("/templates/{request_type}")
def download_template(user: Viewer, engine: LentEngine, request_type: str) -> Response:
    return attachment(downloads.template(user, engine, request_type))


@router.get("/files/{file_id}/original")
def download_original(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    return attachment(downloads.original(user, engine, file_id))


@router.get("/files/{file_id}/errors")
def download_errors(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    return attachment(downloads.errors(user, engine, file_id))


@router.get("/files/{file_id}/error-list")
def download_error_list(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    return attachment(downloads.error_list(user, engine, file_id))


@router.get("/files/{file_id}/merged")
def download_merged_job(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    return attachment(downloads.merged(user, engine, file_id))

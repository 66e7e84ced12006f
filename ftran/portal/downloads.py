"""The routes for templates, originals and reports. The pages and the API have the same ones."""

from urllib.parse import quote

from fastapi import APIRouter
from starlette.responses import Response, StreamingResponse

from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import downloads, reconciliation
from ftran.portal.operations.downloads import Attachment
from ftran.portal.periods import FromDay, ThePeriod, ToDay

router = APIRouter(tags=["downloads"], default_response_class=StreamingResponse)


@router.get("/request-types/{request_type}/template")
def download_template(user: Viewer, engine: LentEngine, request_type: str) -> Response:
    return _attachment(downloads.empty_template(user, engine, request_type))


@router.get("/files/{file_id}/original")
def download_original(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    """An upload, as it came."""
    return _attachment(downloads.original(user, engine, file_id))


@router.get("/files/{file_id}/errors")
def download_errors(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    """The records that were not applied, to fix: the error workbook, or a file in the original's format."""
    return _attachment(downloads.errors(user, engine, file_id))


@router.get("/files/{file_id}/error-list")
def download_error_list(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    """CSV, with a row for each cause."""
    return _attachment(downloads.error_list(user, engine, file_id))


@router.get("/files/{file_id}/changes")
def download_changes(user: Operator, engine: LentEngine, file_id: int) -> Response:
    """CSV of every value that a file held by a guard would change. The file is tried again for it."""
    return _attachment(downloads.all_changes(user, engine, file_id))


@router.get("/files/{file_id}/merged")
def download_merged(user: Viewer, engine: LentEngine, file_id: int) -> Response:
    """A merged job's workbook, with a sheet for each file."""
    return _attachment(downloads.merged(user, engine, file_id))


@router.get("/entities/{entity}/workbook")
def download_history(
    user: Viewer,
    engine: LentEngine,
    entity: str,
    code: str,
    first_day: FromDay = None,
    last_day: ToDay = None,
) -> Response:
    """An entity's history, with the file, row and ticket of each change."""
    return _attachment(downloads.entity_history(user, engine, entity, code, first_day, last_day))


@router.get("/reconciliation/workbook")
def download_reconciliation(user: Viewer, engine: LentEngine, period: ThePeriod) -> Response:
    """A sheet of records, and one of sums."""
    return _attachment(reconciliation.as_workbook(user, engine, period))


def _attachment(download: Attachment) -> Response:
    headers = {
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(download.name, safe='')}",
        "Content-Length": str(download.size),
    }
    return StreamingResponse(download.blocks(), headers=headers, media_type=download.media_type)

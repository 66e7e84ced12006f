"""The files that went out, and how each export stands."""

from fastapi import APIRouter

from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import exports
from ftran.portal.operations.exports import ExportHealth, OptionalId, SentFile

router = APIRouter(prefix="/api", tags=["exports"])


@router.get("/exports")
def list_exports(user: Operator, engine: LentEngine) -> list[ExportHealth]:
    return exports.health(user, engine)


@router.get("/exported-files")
def list_exported_files(
    user: Viewer, engine: LentEngine, export: str = "", file_id: OptionalId = None, before: OptionalId = None
) -> list[SentFile]:
    """The newest 50, or those with an `export_id` below `before`. `file_id` is a file that they answer."""
    return exports.search(user, engine, export, file_id, before)

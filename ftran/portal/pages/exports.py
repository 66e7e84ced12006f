"""The page of the files that went out."""

from fastapi import APIRouter, Request, Response

from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import exports
from ftran.portal.operations.exports import OptionalId
from ftran.portal.pages.rendering import page

router = APIRouter()


@router.get("/exports")
def exports_page(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    export: str = "",
    file_id: OptionalId = None,
    before: OptionalId = None,
) -> Response:
    found = exports.search(user, engine, export, file_id, before)
    return page(
        request,
        "exports.html",
        found=found,
        older=found[-1].export_id if len(found) == exports.PAGE_SIZE else None,
        names=exports.export_names(user, engine.home),
        exports=exports.health(user, engine) if user.has_role("operator") else [],
    )

"""An entity's history, newest first."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from ftran.errors import FtranError
from ftran.portal.access import rights
from ftran.portal.needs import LentEngine, Viewer
from ftran.portal.operations import entities
from ftran.portal.pages.jobs import From, To
from ftran.portal.pages.rendering import page, require_users_to_mend

router = APIRouter()

PAGE_SIZE = 20


@router.get("/history")
def entity_history(
    request: Request,
    user: Viewer,
    engine: LentEngine,
    entity: str = "",
    code: str = "",
    first_day: From = None,
    last_day: To = None,
    view: str = "",
    skip: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    found, refusal = None, None
    if entity and code.strip():
        try:
            found = entities.history(user, engine, entity, code.strip(), first_day, last_day)
        except FtranError as error:
            require_users_to_mend(error)
            refusal = error
    events = found.events[::-1][skip : skip + PAGE_SIZE] if found else []
    return page(
        request,
        "entity_history.html",
        error=refusal,
        names=rights.entity_names(engine.home, user),
        found=found,
        events=events,
        blamed=entities.last_set(user, engine, entity, found.code) if found and view == "blame" else [],
        lines=entities.lines_of(engine, events),
        skip=skip,
        page_size=PAGE_SIZE,
    )

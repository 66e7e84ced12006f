"""The front page: for operators, what needs their attention."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import jobs, overview
from ftran.portal.operations.jobs import Filters
from ftran.portal.pages import chart
from ftran.portal.pages.rendering import go_to, page

router = APIRouter()

_SHOWN = 8


@router.get("/")
def front_page(request: Request, user: Viewer, engine: LentEngine) -> Response:
    if not user.has_role("operator"):
        return go_to("/upload" if user.has_role("uploader") else "/audit")
    days = overview.days(user, engine)
    return page(
        request,
        "front.html",
        feeds=overview.feeds(user, engine),
        held=jobs.search(user, engine, Filters(file_states=["HELD"]), limit=_SHOWN),
        stopped=jobs.search(user, engine, Filters(status="PENDING", file_states=["STOPPED"]), limit=_SHOWN),
        recent=jobs.search(user, engine, Filters(), limit=_SHOWN).jobs,
        flagged=overview.flagged(user, engine),
        most_shown=_SHOWN,
        days=days,
        volume=chart.of([day.records for day in days]),
        errors=chart.of([day.failed_records for day in days]),
    )


@router.post("/deliveries/send-again")
def send_again(
    user: Operator, engine: LentEngine, delivery_id: Annotated[int | None, Form()] = None
) -> Response:
    return go_to("/", done="sent", count=overview.send_again(user, engine, delivery_id))

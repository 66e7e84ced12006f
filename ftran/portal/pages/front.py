"""The front page: for operators, what needs their attention."""

from dataclasses import dataclass
from itertools import count
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import exports, files, overview
from ftran.portal.operations.files import Filters
from ftran.portal.pages.rendering import go_to, page

_FILES_SHOWN = 8

_BAR_SHARE = 0.66
_LEAST_HEIGHT = 1.5  # So that one error among a million still shows.

router = APIRouter()


@router.get("/")
def front_page(request: Request, user: Viewer, engine: LentEngine) -> Response:
    if not user.has_role("operator"):
        return go_to("/upload" if user.has_role("uploader") else "/audit")
    days = overview.days(user, engine)
    return page(
        request,
        "front.html",
        feeds=overview.feeds(user, engine),
        exports=exports.health(user, engine),
        held=files.search(user, engine, Filters(file_states=["HELD"]), limit=_FILES_SHOWN),
        stopped=files.search(
            user, engine, Filters(status="PENDING", file_states=["STOPPED"]), limit=_FILES_SHOWN
        ),
        recent=files.search(user, engine, Filters(), limit=_FILES_SHOWN).jobs,
        flagged=overview.flagged(user, engine),
        most_shown=_FILES_SHOWN,
        days=days,
        volume=chart_of([day.records for day in days]),
        errors=chart_of([day.failed_records for day in days]),
    )


@router.post("/deliveries/send-again")
def send_again(
    user: Operator, engine: LentEngine, delivery_id: Annotated[int | None, Form()] = None
) -> Response:
    return go_to("/", done="sent", count=overview.send_again(user, engine, delivery_id))


@dataclass(frozen=True)
class Bar:
    value: int
    x: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    """The geometry of a bar chart, in percentages of its drawing."""

    bars: list[Bar]
    ticks: dict[int, str]
    """The label at each distance from the top."""


def chart_of(values: list[int]) -> Chart:
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    top = next(top for top in tops if top >= max(values))
    slot = 100 / len(values)
    bars = [
        Bar(
            value,
            round((index + (1 - _BAR_SHARE) / 2) * slot, 2),
            round(slot * _BAR_SHARE, 2),
            round(max(100 * value / top, _LEAST_HEIGHT), 2) if value else 0,
        )
        for index, value in enumerate(values)
    ]
    return Chart(bars, {0: _short(top), 50: _short(top // 2), 100: "0"})


def _short(value: int) -> str:
    for unit, letter in ((10**9, "bn"), (10**6, "m"), (10**3, "k")):
        if value >= unit:
            return f"{value / unit:g}{letter}"
    return str(value)

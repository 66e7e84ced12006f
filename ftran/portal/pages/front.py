"""The front page: for operators, what needs their attention."""

from dataclasses import dataclass
from itertools import count
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from ftran.portal.needs import LentEngine, Operator, Viewer
from ftran.portal.operations import background_tasks, exports, files, overview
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
    # First, so that a run which ends meanwhile is looked at once more.
    is_running = background_tasks.is_at_work(engine)
    days, feeds = overview.days(user, engine), overview.feeds(user, engine)
    return page(
        request,
        "front.html",
        feeds=feeds,
        is_running=is_running,
        all_stopped=overview.stop_of_all_runs(user, engine),
        attention=overview.attention(user, engine, _FILES_SHOWN),
        not_taken=overview.not_taken(user, engine, feeds),
        exports=exports.health(user, engine),
        recent=files.search(user, engine, Filters(), limit=_FILES_SHOWN).jobs,
        flagged=overview.flagged(user, engine),
        most_shown=_FILES_SHOWN,
        days=days,
        volume=chart_of([day.records for day in days]),
        errors=chart_of([day.failed_records for day in days]),
    )


@router.get("/attention")
def attention_page(
    request: Request, user: Operator, engine: LentEngine, trouble: str = "", before: int | None = None
) -> Response:
    found = overview.attention(user, engine, files.PAGE_SIZE + 1, before)
    groups = [group for group in found if trouble in ("", group.trouble)]
    return page(request, "attention.html", attention=groups, most_shown=files.PAGE_SIZE)


@router.post("/files/{file_id}/dismiss")
def dismiss_file(
    user: Operator, engine: LentEngine, file_id: int, and_older: Annotated[bool, Form()] = False
) -> Response:
    return go_to(
        "/", done="dismissed", count=overview.dismiss_refused(user, engine, file_id, and_older=and_older)
    )


@router.post("/feeds/run")
def run_feed(user: Operator, engine: LentEngine, feed: Annotated[str, Form()] = "") -> Response:
    overview.run_feed(user, engine, feed)
    return go_to("/", done="run")


@router.get("/deliveries/{delivery_id}/give-up")
def give_up_page(request: Request, user: Operator, engine: LentEngine, delivery_id: int) -> Response:
    return page(request, "give_up.html", delivery=overview.flagged_one(user, engine, delivery_id))


@router.post("/deliveries/{delivery_id}/give-up")
def give_up_delivery(user: Operator, engine: LentEngine, delivery_id: int) -> Response:
    overview.give_up(user, engine, delivery_id)
    return go_to("/", done="given-up")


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

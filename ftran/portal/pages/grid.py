"""The page on which failed rows are fixed. Each of its buttons first saves what was typed."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from ftran import advice
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.portal.access.users import User
from ftran.portal.needs import GRID_PATH, LentEngine, Uploader
from ftran.portal.operations import files
from ftran.portal.operations.grid import GridSession
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend
from ftran.wording import storable

router = APIRouter(prefix=GRID_PATH)

_CELL = re.compile(r"cell-([0-9]{1,9})-([0-9]{1,15})-(\w+)")
_ROW = re.compile(r"row-([0-9]{1,9})")


@dataclass(frozen=True)
class GridView:
    """Which rows the page shows."""

    show: str = ""
    column: int | None = None
    after: int = 0


async def _texts(request: Request) -> dict[str, str]:
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


_View = Annotated[GridView, Depends()]
_Form = Annotated[dict[str, str], Depends(_texts)]


@router.get("")
def grid_page(request: Request, user: Uploader, engine: LentEngine, file_id: int, view: _View) -> Response:
    return _grid(request, user, engine, file_id, view)


@router.post("")
def save_fixes(
    request: Request, user: Uploader, engine: LentEngine, file_id: int, view: _View, form: _Form
) -> Response:
    return _after_saving(request, user, engine, file_id, view, form, lambda _: _back(file_id, view))


@router.post("/row")
def save_fixed_row(
    request: Request, user: Uploader, engine: LentEngine, file_id: int, view: _View, form: _Form
) -> Response:
    """For the page's script, which takes the row's new marks and the counts from the answer."""
    with GridSession(user.as_sender, engine, file_id).saving(*_changes_in(form)):
        return _grid(request, user, engine, file_id, view, most=1)


@router.post("/replace")
def replace_in_column(
    request: Request, user: Uploader, engine: LentEngine, file_id: int, view: _View, form: _Form
) -> Response:
    def act(session: GridSession) -> Response:
        column = int(form["in"]) if re.fullmatch("[0-9]{1,4}", form.get("in", "")) else None
        count = session.replace(column, form.get("find", ""), form.get("put", ""))
        return _back(file_id, view, done="replaced", count=count)

    return _after_saving(request, user, engine, file_id, view, form, act)


@router.post("/check")
def check_fixes(
    request: Request, user: Uploader, engine: LentEngine, file_id: int, view: _View, form: _Form
) -> Response:
    def act(session: GridSession) -> Response:
        preview = session.check()
        # Only the rows that pass are sent, so the share of failures will hold nothing.
        is_held = preview and any(trip.guard != "max_failed_percent" for trip in preview.trips)
        facts = {"held": 1 if is_held else None, "untried": 1 if preview and preview.not_tried else None}
        return _back(file_id, GridView(), done="checked", **facts)

    return _after_saving(request, user, engine, file_id, view, form, act)


@router.post("/send")
def send_fixes(
    request: Request, user: Uploader, engine: LentEngine, file_id: int, view: _View, form: _Form
) -> Response:
    def act(session: GridSession) -> Response:
        job_id = session.send(form.get("fingerprint", ""))
        return go_to(f"/files/{job_id}") if job_id else _back(file_id, GridView(), done="moved")

    return _after_saving(request, user, engine, file_id, view, form, act)


@router.post("/discard")
def discard_fixes(request: Request, user: Uploader, engine: LentEngine, file_id: int) -> Response:
    def act(session: GridSession) -> Response:
        session.discard()
        return _back(file_id, GridView(), done="discarded")

    return _after_saving(request, user, engine, file_id, GridView(), {}, act)


def _after_saving(
    request: Request,
    user: User,
    engine: Engine,
    file_id: int,
    view: GridView,
    form: dict[str, str],
    act: Callable[[GridSession], Response],
) -> Response:
    session = GridSession(user.as_sender, engine, file_id)
    try:
        with session.saving(*_changes_in(form)):
            return act(session)
    except FtranError as error:
        if error.code is not Code.BUSY:
            require_users_to_mend(error)
        return _grid(request, user, engine, file_id, view, error=advice.reworded(error))


def _changes_in(form: dict[str, str]) -> tuple[dict[int, dict[int, str]], dict[int, bool]]:
    """A field's name says what the page showed, so an older tab undoes nothing that it did not touch."""
    typed: dict[int, dict[int, str]] = defaultdict(dict)
    left_out = {}
    for name, text in form.items():
        if (found := _CELL.fullmatch(name)) and found[3] != _stamp(text):
            typed[int(found[1])][int(found[2])] = text
        elif (found := _ROW.fullmatch(name)) and text != str(is_out := f"out-{found[1]}" in form):
            left_out[int(found[1])] = is_out
    return typed, left_out


def _stamp(text: str) -> str:
    """Of a text as an input gives it back, which is without line ends."""
    return hashlib.sha256(re.sub("[\r\n]", "", storable(text)).encode()).hexdigest()[:16]


def _back(file_id: int, view: GridView, **more: object) -> Response:
    return go_to(GRID_PATH.format(file_id=file_id), **asdict(view) | {"after": view.after or None}, **more)


def _grid(
    request: Request,
    user: User,
    engine: Engine,
    file_id: int,
    view: GridView,
    error: FtranError | None = None,
    **size: int,
) -> Response:
    grid = GridSession(user.as_sender, engine, file_id).viewer.grid(
        view.show, view.column, view.after, **size
    )
    job = files.get(user, engine, file_id)
    return page(request, "grid.html", error=error, job=job, grid=grid, view=view, stamp=_stamp)

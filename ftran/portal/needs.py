"""What a route declares that it needs, and so who may call it and how much they may send.

    @router.post("/files/{file_id}/cancel")
    def cancel_file(user: Operator, engine: LentEngine, file_id: int) -> Response:
        file = users.file_for(engine, user, file_id)

A route is closed to everyone until it names `Viewer`, `Uploader` or `Operator`, or has
`dependencies=[PUBLIC]`. The gate reads that from the route, and refuses before any body is read.
Routes are plain `def`s. The function's name is what the table action_log calls the action.
"""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import anyio
from fastapi import Depends, FastAPI, Request, params
from fastapi.dependencies.models import Dependant
from fastapi.routing import RouteContext, iter_route_contexts

from ftran.config.home import Home
from ftran.config.settings import Portal
from ftran.engine.context import Engine
from ftran.portal import engines
from ftran.portal.access.users import ROLES, Role, User
from ftran.portal.access.visit import visit_of

STATIC_PATH = "/static"
INGEST_PATH = "/api/ingest/{request_type}"
GRID_PATH = "/files/{file_id}/fix"
_GRID_BYTES = 2**23
FORM_BYTES = 2**16
"""The limit of a body without files, and the room for fields beside an upload."""


async def _anyone() -> None:
    pass


def _user_with(role: Role) -> Callable[..., Any]:
    async def user(request: Request) -> User | None:
        return visit_of(request).user

    _ROLE_OF_DEPENDENCY[user] = role
    return user


async def _home(request: Request) -> Home:
    return visit_of(request).home


async def _lend_engine(request: Request) -> AsyncIterator[Engine]:
    state, user = request.app.state, visit_of(request).user
    # Waiting in a thread could leave none for the requests that hold the engines.
    with anyio.move_on_after(engines.WAIT_SECONDS) as waiting:
        await state.engine_places.acquire()
    if waiting.cancelled_caught:
        raise engines.busy()
    try:
        engine = await anyio.to_thread.run_sync(state.engines.take, user.name if user else "anonymous")
        try:
            yield engine
        finally:
            state.engines.give_back(engine)
    finally:
        state.engine_places.release()


_ROLE_OF_DEPENDENCY: dict[Callable[..., Any] | None, Role | None] = {_anyone: None}

PUBLIC = Depends(_anyone)
Viewer = Annotated[User, Depends(_user_with("viewer"))]
Uploader = Annotated[User, Depends(_user_with("uploader"))]
Operator = Annotated[User, Depends(_user_with("operator"))]

TheHome = Annotated[Home, Depends(_home)]
LentEngine = Annotated[Engine, Depends(_lend_engine, scope="function")]
"""Its actor is the user. It goes back when the route returns, so write a download to a file first."""


@dataclass(frozen=True)
class RouteRule:
    """Who may call a route, and how much they may send."""

    name: str
    path: str
    pattern: re.Pattern[str]
    methods: frozenset[str]
    is_public: bool
    role: Role | None
    """With neither this nor `is_public`, the route is closed to everyone."""
    max_bytes: int


def rules_of(app: FastAPI, settings: Portal) -> list[RouteRule]:
    """In the order in which the routes are tried."""
    return [_rule(route, settings) for route in iter_route_contexts(app.routes)]


def _rule(route: RouteContext, settings: Portal) -> RouteRule:
    dependants = list(_with_descendants(getattr(route, "dependant", None)))
    declared = [_ROLE_OF_DEPENDENCY[one.call] for one in dependants if one.call in _ROLE_OF_DEPENDENCY]
    role = max((role for role in declared if role), key=ROLES.index, default=None)
    methods = frozenset(route.methods or ["GET"])
    max_bytes = FORM_BYTES
    if route.path == INGEST_PATH:
        max_bytes = settings.max_ingest_bytes
    elif (route.path or "").startswith(GRID_PATH):
        max_bytes = _GRID_BYTES
    elif role and any(map(_takes_a_file, dependants)):
        max_bytes += settings.max_upload_bytes
    return RouteRule(
        name=route.name or "",
        path=route.path or "",
        pattern=route.path_regex,
        methods=methods | {"HEAD"} if "GET" in methods else methods,
        is_public=role is None and (bool(declared) or route.path == STATIC_PATH),
        role=role,
        max_bytes=max_bytes,
    )


def _with_descendants(dependant: Dependant | None) -> Iterator[Dependant]:
    if dependant:
        yield dependant
        for child in dependant.dependencies:
            yield from _with_descendants(child)


def _takes_a_file(dependant: Dependant) -> bool:
    return any(isinstance(field.field_info, params.File) for field in dependant.body_params)

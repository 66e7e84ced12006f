"""What a route asks for, as its parameters' types.

    @router.post("/files/{file_id}/cancel")
    def cancel_file(user: Operator, engine: LentEngine, file_id: int) -> Response:
        file = rights.file_for(engine, user, file_id)

A route is closed to everyone until it names `Viewer`, `Uploader` or `Operator`, or has
`dependencies=[PUBLIC]`. The gate reads that from the route, and refuses before any body is read.
Routes are plain `def`s. The function's name is what the table action_log calls the action.
"""

from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

import anyio
from fastapi import Depends, Request

from ftran.batch.engine import Engine
from ftran.config.home import Home
from ftran.portal import engines
from ftran.portal.access.user import Role, User
from ftran.portal.access.visit import visit_of


async def _anyone() -> None:
    pass


def _user_with(role: Role) -> Callable[..., Any]:
    async def user(request: Request) -> User | None:
        return visit_of(request).user

    ROLE_OF_DEPENDENCY[user] = role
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


ROLE_OF_DEPENDENCY: dict[Callable[..., Any] | None, Role | None] = {_anyone: None}

PUBLIC = Depends(_anyone)
Viewer = Annotated[User, Depends(_user_with("viewer"))]
Uploader = Annotated[User, Depends(_user_with("uploader"))]
Operator = Annotated[User, Depends(_user_with("operator"))]

TheHome = Annotated[Home, Depends(_home)]
LentEngine = Annotated[Engine, Depends(_lend_engine, scope="function")]
"""Its actor is the user. It goes back when the route returns, so write a download to a file first."""

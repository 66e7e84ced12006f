"""Signing in and out."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from ftran.errors import FtranError
from ftran.portal.access import sessions
from ftran.portal.access.sessions import OIDC_PATH, SIGN_IN_PATH, local_path
from ftran.portal.access.visit import user_of, visit_of
from ftran.portal.needs import PUBLIC, Viewer
from ftran.portal.pages.rendering import go_to, page, require_users_to_mend

router = APIRouter()


@router.get(SIGN_IN_PATH, dependencies=[PUBLIC])
def sign_in_page(request: Request, wanted: Annotated[str, Query(alias="next")] = "") -> Response:
    return go_to(local_path(wanted)) if user_of(request) else _form(request, wanted)


@router.post(SIGN_IN_PATH, dependencies=[PUBLIC])
def sign_in(
    request: Request,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    wanted: Annotated[str, Form(alias="next")] = "",
) -> Response:
    try:
        sessions.sign_in(request, name, password)
    except FtranError as error:
        require_users_to_mend(error)
        return _form(request, wanted, name, error)
    return go_to(local_path(wanted))


@router.post("/sign-out")
def sign_out(request: Request, user: Viewer) -> Response:
    sessions.sign_out(request)
    return go_to(SIGN_IN_PATH, done="signed-out")


def _form(request: Request, wanted: str, name: str = "", error: FtranError | None = None) -> Response:
    oidc = visit_of(request).home.portal.oidc
    facts = {"wanted": local_path(wanted), "name": name, "oidc": oidc, "oidc_path": OIDC_PATH}
    return page(request, "sign_in.html", error=error, **facts)

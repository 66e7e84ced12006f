"""Signing in and out, and changing one's own password."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from ftran.errors import Code, FtranError
from ftran.portal.access import sessions
from ftran.portal.access.accounts import MIN_PASSWORD_LENGTH
from ftran.portal.access.sessions import OIDC_PATH, local_path
from ftran.portal.access.users import User
from ftran.portal.access.visit import SIGN_IN_PATH, SIGN_OUT_PATH, user_of, visit_of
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


@router.post(SIGN_OUT_PATH)
def sign_out(request: Request, user: Viewer) -> Response:
    sessions.sign_out(request)
    return go_to(SIGN_IN_PATH, done="signed-out")


@router.get("/account")
def account_page(request: Request, user: Viewer) -> Response:
    return _account_form(request, user)


@router.post("/account")
def change_password(
    request: Request,
    user: Viewer,
    present: Annotated[str, Form()] = "",
    new: Annotated[str, Form()] = "",
    again: Annotated[str, Form()] = "",
) -> Response:
    try:
        if not new or new != again:
            message = "The new password and its repeat differ." if new else "No new password was given."
            raise FtranError(Code.INVALID_REQUEST, message, "Type it in both boxes.")
        sessions.change_password(request, user, present, new)
    except FtranError as error:
        require_users_to_mend(error)
        code = error.code if error.code is Code.TOO_MANY_ATTEMPTS else Code.INVALID_REQUEST
        return _account_form(request, user, FtranError(code, error.message, error.hint))
    return go_to("/account", done="password")


def _account_form(request: Request, user: User, error: FtranError | None = None) -> Response:
    facts = {"has_password": sessions.has_password(request, user), "least": MIN_PASSWORD_LENGTH}
    return page(request, "account.html", error=error, **facts)


def _form(request: Request, wanted: str, name: str = "", error: FtranError | None = None) -> Response:
    oidc = visit_of(request).home.portal.oidc
    facts = {"wanted": local_path(wanted), "name": name, "oidc": oidc, "oidc_path": OIDC_PATH}
    return page(request, "sign_in.html", error=error, **facts)

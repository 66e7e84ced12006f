"""An error as a response: JSON under /api, else the pages' error page."""

import logging
from typing import cast
from urllib.parse import urlencode, urlsplit

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from ftran.advice import Remedy
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError, NeedsChoiceError, Question
from ftran.portal.access import actions, sessions
from ftran.portal.access.visit import (
    SAFE_METHODS,
    SIGN_IN_PATH,
    SIGN_OUT_PATH,
    carries_a_file,
    is_api,
    user_of,
)
from ftran.wording import storable

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": str(sessions.ATTEMPT_WINDOW.seconds)},
    503: {"Retry-After": "2"},
}
_ANSWERS: dict[Question, str] = {
    "force": "If that is not so, or is what you want, send it again with `force`.",
    "overlap": 'Give `choice`: "new" applies only the other records, and "all" every one.',
    "kind": 'Give `kind`: "rejects" or "whole".',
    "records": "Give `records`: the outstanding records that the rows replace, in the order of the rows. "
    "Rows that replace nothing belong in a new file.",
}

log = logging.getLogger("ftran")


class NotSignedInError(FtranError):
    """A browser is sent to the sign-in page."""

    def __init__(self) -> None:
        hint = "Sign in, or send a token from `ftran token add` as `Authorization: Bearer TOKEN`."
        super().__init__(Code.NOT_SIGNED_IN, "You are not signed in.", hint)


def status_of(error: FtranError) -> int:
    return error.code.http_status


def respond(request: Request, exception: Exception) -> Response:
    error = _as_error(exception)
    status, headers = status_of(error), {}
    if isinstance(exception, HTTPException) and not _is_wrapped(exception):
        status, headers = exception.status_code, dict(exception.headers or {})
    actions.note(error=error.code.value)
    if status >= 500 and error.code is not Code.BUSY:
        log.error("%s: %s %s", error.code, error.message, error.hint, extra={"code": error.code.value})
        error = _without_inner_detail(request, error)
    if is_api(request):
        words = {"code": error.code.value, "message": storable(error.text), "hint": storable(error.hint)}
        if isinstance(error, NeedsChoiceError):
            words |= {"asks": error.asks, "hint": _ANSWERS[error.asks]}
        response: Response = JSONResponse(words, status)
    elif isinstance(exception, NotSignedInError):
        return RedirectResponse(f"{SIGN_IN_PATH}?{urlencode(_after_sign_in(request))}".rstrip("?"), 303)
    else:
        response = request.app.state.error_page(request, error, status)
    response.headers.update(_HEADERS.get(status, {}) | headers)
    return response


def _after_sign_in(request: Request) -> dict[str, str]:
    """Where to go back to. A form that was not taken says so before the sign-in, and after it."""
    if request.method in SAFE_METHODS:
        here = f"{request.url.path}?{request.url.query}".rstrip("?")
        return {} if here == "/" else {"next": here}
    if request.scope["path"] == SIGN_OUT_PATH:
        return {"done": "signed-out"}
    said = {"done": "file-not-sent" if carries_a_file(request) else "not-done"}
    try:
        came_from = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return said
    for path, query in ((came_from.path, came_from.query), (request.scope["path"], "")):
        if any("GET" in rule.methods and rule.pattern.match(path) for rule in request.app.state.rules):
            return said | {"next": f"{path}?{query}&{urlencode(said)}".replace("?&", "?")}
    return said


def _is_wrapped(exception: HTTPException) -> bool:
    """FastAPI calls whatever stops it reading a body a bad request, even a full disk under an upload."""
    return isinstance(exception.__cause__, FtranError | OSError)


def _as_error(exception: Exception) -> FtranError:
    if isinstance(exception, RequestValidationError):
        faults = [
            f"{'.'.join(map(str, one['loc'][1:])) or 'body'}: {one['msg']}." for one in exception.errors()
        ]
        return FtranError(Code.INVALID_REQUEST, " ".join(faults[:5]), "Correct that, and try again.")
    if isinstance(exception, HTTPException):
        if _is_wrapped(exception):
            return _as_error(cast(Exception, exception.__cause__))
        if exception.status_code == 404:
            return FtranError(Code.NOT_FOUND, "There is nothing at this address.", "Check the address.")
        return FtranError(Code.INVALID_REQUEST, f"{exception.detail.rstrip('.')}.", "Check the request.")
    try:
        with explaining():
            raise exception
    except FtranError as error:
        return error


def _without_inner_detail(request: Request, error: FtranError) -> FtranError:
    """A fault's words may name the server's paths and hosts, and its `values` may quote any file."""
    user = user_of(request)
    if user and user.has_role("operator"):
        return FtranError(error.code, error.message, error.hint)
    hint = "Try again later. If it lasts, tell whoever runs ftran: the portal's log has the cause."
    return FtranError(error.code, "The portal cannot do that at present.", Remedy(hint))

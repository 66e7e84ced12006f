"""Proof that a request which may change something came from one of the portal's own pages.

A form holds `csrf_token(request)` in the field `csrf_token`; a script sends it in `X-CSRF-Token`.
Every route is checked, the sign-in form's too. A request with an API token needs neither.
"""

import hmac

from starlette.requests import Request

from ftran.errors import Code, FtranError
from ftran.portal.access import secret
from ftran.portal.access.visit import SESSION_COOKIE, visit_of

FIELD = "csrf_token"
HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD")


def csrf_token(request: Request) -> str:
    """Someone who has not signed in gets a cookie with it, to tie it to."""
    visit = visit_of(request)
    if not visit.cookie(SESSION_COOKIE):
        visit.set_cookie(SESSION_COOKIE, secret.new())
    return token_of(visit.cookie(SESSION_COOKIE))


def token_of(session: str) -> str:
    return secret.digest("csrf", session).hex()


def check_headers(request: Request) -> None:
    """All that can be told before the body is read."""
    if _needs_proof(request):
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise _refusal()
        if HEADER in request.headers or not _is_form(request):
            _compare(request, request.headers.get(HEADER))


async def check_form(request: Request) -> None:
    if _needs_proof(request) and HEADER not in request.headers:
        _compare(request, (await request.form()).get(FIELD))


def _needs_proof(request: Request) -> bool:
    return request.method not in SAFE_METHODS and visit_of(request).token_id is None


def _is_form(request: Request) -> bool:
    kinds = ("multipart/form-data", "application/x-www-form-urlencoded")
    return request.headers.get("content-type", "").lower().startswith(kinds)


def _compare(request: Request, given: object) -> None:
    session = visit_of(request).cookie(SESSION_COOKIE)
    if not (session and isinstance(given, str) and given.isascii()):
        raise _refusal()
    if not hmac.compare_digest(given, token_of(session)):
        raise _refusal()


def _refusal() -> FtranError:
    return FtranError(
        Code.FORBIDDEN,
        "The form is out of date, or came from another site (its CSRF token is wrong). Nothing was done.",
        "Load the page again, and repeat what you did.",
    )

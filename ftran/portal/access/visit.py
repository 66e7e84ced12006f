"""What the gate knows of one request: who asks, its cookies, and its proof against CSRF.

A request that may change something must prove that it came from one of the portal's pages, on every route.
A form holds `csrf_token(request)` in the field `csrf_token`, and a script sends it in `X-CSRF-Token`.
A request with an API token needs neither. That token ends with its session, so the forms that sign in and out
also hold `browser_token(request)`, with which they work from an older tab.
"""

import hmac
from dataclasses import dataclass, field
from datetime import timedelta

from starlette.requests import Request

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.portal.access import accounts
from ftran.portal.access.users import User
from ftran.portal.engines import Engines

SESSION_COOKIE = "ftran_session"

SIGN_IN_PATH = "/sign-in"
"""The pages serve it. Those who have not signed in are sent there, with `?next=`."""
SIGN_OUT_PATH = "/sign-out"

_FORMS_COOKIE = "ftran_forms"
_FORMS_COOKIE_LIFE = timedelta(days=400)
_CSRF_FIELD = "csrf_token"
_BROWSER_FIELD = "browser_token"
CSRF_HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD")


@dataclass
class Visit:
    request: Request
    home: Home
    engines: Engines
    """For checks of access, which must not wait behind uploads."""
    user: User | None = None
    token_id: int | None = None
    new_cookies: dict[str, tuple[str, timedelta | None]] = field(default_factory=dict)

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def origin(self) -> str:
        """The portal's address as the browser has it. The gate has checked the Host."""
        scheme = "https" if self.home.portal.uses_tls else "http"
        return (self.home.portal.url or f"{scheme}://{self.request.headers['host']}").rstrip("/")

    def cookie(self, name: str) -> str:
        if name in self.new_cookies:
            return self.new_cookies[name][0]
        return self.request.cookies.get(self._cookie_prefix + name, "")

    def set_cookie(self, name: str, value: str, life: timedelta | None = None) -> None:
        """It goes out with whatever response the route gives. An empty value removes it."""
        self.new_cookies[name] = (value, life if value else timedelta(0))

    def cookie_headers(self) -> list[str]:
        return [
            f"{self._cookie_prefix}{name}={value}; Path=/; HttpOnly; SameSite=Lax"
            + ("" if life is None else f"; Max-Age={life.total_seconds():.0f}")
            + ("; Secure" if self.home.portal.uses_tls else "")
            for name, (value, life) in self.new_cookies.items()
        ]

    @property
    def _cookie_prefix(self) -> str:
        # A browser then lets no neighbouring host set them.
        return "__Host-" if self.home.portal.uses_tls else ""


def visit_of(request: Request) -> Visit:
    visit: Visit = request.scope["ftran.visit"]
    return visit


def user_of(request: Request) -> User | None:
    """For templates and public pages."""
    return visit_of(request).user


def is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))


def csrf_token(request: Request) -> str:
    """Someone who has not signed in gets a cookie with it, to tie it to."""
    visit = visit_of(request)
    if not visit.cookie(SESSION_COOKIE):
        visit.set_cookie(SESSION_COOKIE, accounts.new_secret())
    return csrf_token_of(visit.cookie(SESSION_COOKIE))


def browser_token(request: Request) -> str:
    visit = visit_of(request)
    if not visit.cookie(_FORMS_COOKIE):
        visit.set_cookie(_FORMS_COOKIE, accounts.new_secret(), _FORMS_COOKIE_LIFE)
    return csrf_token_of(visit.cookie(_FORMS_COOKIE))


def csrf_token_of(session: str) -> str:
    return accounts.digest("csrf", session).hex()


def check_csrf_headers(request: Request) -> None:
    """All that can be told before the body is read."""
    if _needs_proof(request):
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise _csrf_refusal(request)
        if not proves_by_form(request) and not _proves(
            request, SESSION_COOKIE, request.headers.get(CSRF_HEADER)
        ):
            raise _csrf_refusal(request)


async def check_csrf_form(request: Request) -> None:
    if not proves_by_form(request):
        return
    form = await request.form()
    changes_session = request.scope["path"] in (SIGN_IN_PATH, SIGN_OUT_PATH)
    if changes_session and _proves(request, _FORMS_COOKIE, form.get(_BROWSER_FIELD)):
        return
    if not _proves(request, SESSION_COOKIE, form.get(_CSRF_FIELD)):
        raise _csrf_refusal(request)


def proves_by_form(request: Request) -> bool:
    """If so, its body is read as a form before any route, and cannot be read again."""
    return _needs_proof(request) and CSRF_HEADER not in request.headers and _is_form(request)


def carries_a_file(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def _needs_proof(request: Request) -> bool:
    return request.method not in SAFE_METHODS and visit_of(request).token_id is None


def _is_form(request: Request) -> bool:
    kinds = ("multipart/form-data", "application/x-www-form-urlencoded")
    return request.headers.get("content-type", "").lower().startswith(kinds)


def _proves(request: Request, cookie: str, given: object) -> bool:
    secret = visit_of(request).cookie(cookie)
    if not (secret and isinstance(given, str) and given.isascii()):
        return False
    return hmac.compare_digest(given, csrf_token_of(secret))


def _csrf_refusal(request: Request) -> FtranError:
    return FtranError(
        Code.FORBIDDEN,
        "The form is from before you last signed in, or from another site (its CSRF token is wrong). "
        + ("The file was not sent." if carries_a_file(request) else "Nothing was done."),
        "Load the page again, and repeat what you did.",
    )

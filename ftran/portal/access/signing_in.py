"""Signing in and out, for the pages to call. The cookies go out with whatever response they give."""

import logging
import re

from starlette.requests import Request

from ftran.errors import Code, FtranError
from ftran.portal.access import accounts, actions, attempts, passwords, sessions
from ftran.portal.access.accounts import Account
from ftran.portal.access.user import User
from ftran.portal.access.visit import SESSION_COOKIE, Visit, visit_of

SIGN_IN_PATH = "/sign-in"
"""The pages serve it. Those who have not signed in are sent there, with `?next=`."""
OIDC_PATH = "/oidc/start"
"""Where `home.portal.oidc` is set, the sign-in page links to it, with `?next=`. A link, not a form."""

_BROWSER_COOKIE = "ftran_browser"

log = logging.getLogger("ftran")


def sign_in(request: Request, name: str, password: str) -> User:
    """Raises NOT_SIGNED_IN, in the same words whatever was wrong, or TOO_MANY_ATTEMPTS or BUSY."""
    visit, name = visit_of(request), accounts.usual_name(name)
    browser = visit.cookie(_BROWSER_COOKIE)
    with visit.engines.connection() as connection:
        account = accounts.find(connection, name)
        is_known = attempts.knows_browser(connection, browser, account.user.name if account else "")
        limit = visit.home.portal.sign_in_attempts
        attempt = attempts.begin(connection, limit, name, visit.address, browser if is_known else None)
    is_right = passwords.matches(account.password_hash if account else None, password)
    if not (account and is_right and not account.disabled):
        # What is no account's name may be a password in the wrong box.
        raise refuse(visit, account, "The name or the password is wrong.", "Check both, and try again.")
    with visit.engines.connection() as connection:
        attempts.forgive(connection, attempt)
        browser = attempts.remember_browser(connection, browser, name)
    visit.set_cookie(_BROWSER_COOKIE, browser, attempts.BROWSER_LIFE)
    return admit(visit, account, "password")


def sign_out(request: Request) -> None:
    visit = visit_of(request)
    with visit.engines.connection() as connection:
        sessions.end(connection, visit.cookie(SESSION_COOKIE))
    visit.set_cookie(SESSION_COOKIE, "")
    visit.user = None


def local_path(wanted: str | None) -> str:
    """Where to go after signing in: `next`, unless it leads off the portal."""
    return wanted if wanted and re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", wanted) else "/"


def admit(visit: Visit, account: Account, method: str) -> User:
    with visit.engines.connection() as connection, connection.transaction():
        sessions.end(connection, visit.cookie(SESSION_COOKIE))
        session = sessions.start(connection, visit.home.portal, account)
        actions.add(connection, account.user.name, "sign_in", {"with": method}, address=visit.address)
    visit.set_cookie(SESSION_COOKIE, session)
    visit.user = account.user
    return account.user


def refuse(visit: Visit, account: Account | None, message: str, hint: str) -> FtranError:
    name = account.user.name if account else "(unknown)"
    with visit.engines.connection() as connection:
        actions.add(connection, name, "sign_in_refused", {}, address=visit.address)
    log.warning("A sign-in as %s from %s was refused.", name, visit.address)
    return FtranError(Code.NOT_SIGNED_IN, message, hint)

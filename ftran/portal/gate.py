"""The gate that every request passes: host, user, role, CSRF and size, all before its body is read."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ftran.config.home import Home
from ftran.config.settings import is_loopback
from ftran.errors import Code, FtranError
from ftran.portal import refusals
from ftran.portal.access import accounts, actions, sessions
from ftran.portal.access.visit import SAFE_METHODS, SESSION_COOKIE, Visit, check_csrf_headers, is_api
from ftran.portal.engines import Engines
from ftran.portal.needs import FORM_BYTES, STATIC_PATH, RouteRule

T = TypeVar("T")

CONNECTIONS = 3
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
}
_WRONG_HOST = "The portal does not answer to this name.\nHINT: Set url under [portal] in ftran.toml.\n"


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        home: Home,
        engines: Engines,
        rules: list[RouteRule],
        after_action: Callable[[], None],
    ) -> None:
        self._app = app
        self._home = home
        self._engines = engines
        self._rules = rules
        self._after_action = after_action
        self._threads = anyio.CapacityLimiter(CONNECTIONS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope)
        visit = scope["ftran.visit"] = Visit(request, self._home, self._engines)
        rule, facts = self._match(request)
        actions.facts_of_request.set(facts)
        action_id, has_answered = None, False

        async def answer(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if action_id:
                    self._after_action()
                    # What was done must be told. Its row then stays without a status.
                    with suppress(FtranError):
                        await self._with_connection(actions.end, action_id, facts, message["status"])
                elif rule and visit.user and "content-disposition" in headers:
                    await self._record(visit, rule, facts, message["status"])
                self._add_headers(visit, rule, headers)
                has_answered = True
            await send(message)

        if not self._is_own_host(request.headers.get("host", "")):
            return await PlainTextResponse(_WRONG_HOST, 400)(scope, receive, answer)
        try:
            if not (rule and rule.path == STATIC_PATH):
                await self._identify(visit)
            if visit.user and rule and not rule.is_public and request.method not in SAFE_METHODS:
                action_id = await self._record(visit, rule, facts)
            _admit(visit, rule)
            await self._app(scope, _limited(request, receive, rule.max_bytes if rule else 0), answer)
        except ClientDisconnect:
            pass
        except Exception as exception:
            response = await anyio.to_thread.run_sync(refusals.respond, request, exception)
            if not has_answered:
                await response(scope, receive, answer)

    def _match(self, request: Request) -> tuple[RouteRule | None, dict[str, Any]]:
        for rule in self._rules:
            if request.method in rule.methods and (found := rule.pattern.match(request.scope["path"])):
                return rule, found.groupdict()
        return None, {}

    def _is_own_host(self, header: str) -> bool:
        """Another name that resolves to this machine would make the portal part of another's site."""
        found = re.fullmatch(r"(?:([a-z0-9.-]+)|\[([0-9a-f:]+)\])(?::[0-9]{1,5})?", header.lower())
        name = found and (found[1] or found[2])
        return bool(name and (is_loopback(name) or name == urlsplit(self._home.portal.url or "").hostname))

    async def _identify(self, visit: Visit) -> None:
        scheme, _, token = visit.request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_api(visit.request):
            visit.token_id, visit.user = await self._with_connection(accounts.user_of_token, token.strip())
        elif session := visit.cookie(SESSION_COOKIE):
            visit.user = await self._with_connection(sessions.user_of, self._home.portal, session)
        if visit.user and not is_api(visit.request):
            visit.user = replace(
                visit.user, is_on_page=True, in_plain_words=not visit.user.has_role("operator")
            )

    async def _record(
        self, visit: Visit, rule: RouteRule, facts: dict[str, Any], status: int | None = None
    ) -> int:
        add = partial(actions.add, token_id=visit.token_id, address=visit.address, status=status)
        return await self._with_connection(add, visit.user and visit.user.name, rule.name, facts)

    async def _with_connection(self, function: Callable[..., T], *arguments: object) -> T:
        def call() -> T:
            with self._engines.connection() as connection:
                return function(connection, *arguments)

        return await anyio.to_thread.run_sync(call, limiter=self._threads)

    def _add_headers(self, visit: Visit, rule: RouteRule | None, headers: MutableHeaders) -> None:
        headers.update(_HEADERS)
        headers["Cache-Control"] = "no-cache" if rule and rule.path == STATIC_PATH else "no-store"
        if self._home.portal.uses_tls:
            headers["Strict-Transport-Security"] = "max-age=31536000"
        for cookie in visit.cookie_headers():
            headers.append("Set-Cookie", cookie)


def _admit(visit: Visit, rule: RouteRule | None) -> None:
    if not (rule and rule.is_public):
        if visit.user is None:
            raise refusals.NotSignedInError
        if rule is None:
            return  # The router answers 404 or 405.
        if rule.role is None:
            raise FtranError(Code.FORBIDDEN, "This route is open to nobody.", "It must name a role.")
        visit.user.require(rule.role)
    check_csrf_headers(visit.request)


def _limited(request: Request, receive: Receive, limit: int) -> Receive:
    """Refuses at once by the stated length, and else as soon as the body passes the limit."""
    stated = limit - FORM_BYTES if request.headers.get("content-type", "").startswith("multipart/") else limit
    message = f"The request is over the limit of {stated if stated > 0 else limit:,} bytes. Nothing was done."
    error = FtranError(Code.TOO_LARGE, message, "Send it in smaller parts, or drop a large file on SFTP.")
    if limit and int(request.headers.get("content-length", 0)) > limit:
        raise error
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        part = await receive()
        received += len(part.get("body", b""))
        if received > limit:
            # FastAPI lets only this kind out while it reads a body.
            raise HTTPException(413) from error
        return part

    return receive_within_limit

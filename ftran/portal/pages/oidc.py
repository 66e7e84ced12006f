"""Signing in through OpenID Connect: the code flow, with state, nonce and PKCE.

One random secret in a cookie gives all three, so only the browser that began can finish.
"""

import hmac
import io
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any, cast
from urllib.parse import quote, unquote

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.base_client.errors import MismatchingIssuerError
from authlib.integrations.requests_client import OAuth2Session
from fastapi import APIRouter, Request
from requests.adapters import BaseAdapter
from starlette.responses import RedirectResponse, Response

from ftran.config.home import Home
from ftran.config.settings import Oidc, is_protected
from ftran.errors import Code, FtranError
from ftran.portal.access import accounts, sessions
from ftran.portal.access.visit import Visit, visit_of
from ftran.portal.needs import PUBLIC
from ftran.services import http_client

_CALLBACK_PATH = "/oidc/callback"

_COOKIE = "ftran_oidc"
_COOKIE_LIFE = timedelta(minutes=10)
_TIMEOUT_SECONDS = 10
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_EMAIL_CLAIMS = ("email", "email_verified")
_AGAIN = "Go back to the sign-in page, and try again."

_Claims = Mapping[str, Any]

log = logging.getLogger("ftran")


class _Provider(OAuth2Mixin, OpenIDMixin, BaseApp):
    pass


class _ClientAdapter(BaseAdapter):
    """Sends Authlib's requests through ftran's client, for its authorities, proxy rule and limits."""

    def __init__(self, home: Home, settings: Oidc) -> None:
        self._home, self._settings = home, settings

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        url = http_client.usable_url(str(request.url))
        if not url or not is_protected(str(url)):
            raise _misconfigured()
        body = request.body.encode() if isinstance(request.body, str) else cast(bytes | None, request.body)
        headers = cast(dict[str, str], dict(request.headers))
        with (
            closing(http_client.Client(self._home, self._settings, url, _TIMEOUT_SECONDS)) as client,
            client.request(str(request.method), body, headers) as answer,
        ):
            response = requests.Response()
            content = client.body_of(answer)
        if not answer.is_redirect and not _is_json_object(content):
            raise _unusable(f"{url.path} answered {answer.status_code}, and not with a JSON object")
        response.raw = io.BytesIO(content)
        response.request, response.url, response.status_code = request, str(url), answer.status_code
        response.headers.update(answer.headers)
        return response

    def close(self) -> None:
        pass


def _is_json_object(content: bytes) -> bool:
    """A proxy or a gateway may answer in the provider's place, with a page."""
    try:
        return isinstance(json.loads(content), dict)
    except (ValueError, RecursionError):
        return False


def _provider(home: Home, settings: Oidc) -> _Provider:
    class OidcSession(OAuth2Session):
        def get_adapter(self, url: str) -> BaseAdapter:
            return _ClientAdapter(home, settings)

    provider = _Provider(
        FrameworkIntegration("oidc"),
        client_id=settings.client_id,
        client_secret=home.secret(settings.client_secret_file, settings.client_secret_env) or None,
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "trust_env": False},
    )
    provider.client_cls = OidcSession
    return provider


def router_for(home: Home, settings: Oidc) -> APIRouter:
    router = APIRouter(dependencies=[PUBLIC], include_in_schema=False)
    provider = _provider(home, settings)

    @router.get(sessions.OIDC_PATH)
    def start_oidc(request: Request, next: str = "/") -> Response:
        visit, seed = visit_of(request), accounts.new_secret()
        with _asking(provider, settings):
            there = provider.create_authorization_url(visit.origin + _CALLBACK_PATH, **_proofs(seed))
        visit.set_cookie(_COOKIE, f"{seed}.{quote(sessions.local_path(next), safe='')}", _COOKIE_LIFE)
        return RedirectResponse(there["url"], 303)

    @router.get(_CALLBACK_PATH)
    def finish_oidc(request: Request, state: str = "", code: str = "") -> Response:
        visit = visit_of(request)
        seed, _, wanted = visit.cookie(_COOKIE).partition(".")
        proofs = _proofs(seed)
        if not (seed and state.isascii() and hmac.compare_digest(state, proofs["state"])):
            raise FtranError(
                Code.NOT_SIGNED_IN, "This browser did not begin that sign-in, or too long ago.", _AGAIN
            )
        visit.set_cookie(_COOKIE, "")
        if not code:
            raise FtranError(Code.NOT_SIGNED_IN, "The provider did not sign you in.", _AGAIN)
        with _asking(provider, settings):
            token = provider.fetch_access_token(
                visit.origin + _CALLBACK_PATH, code=code, code_verifier=proofs["code_verifier"]
            )
            claims: _Claims = provider.parse_id_token(token, proofs["nonce"]) or {}
            account = _account(visit, provider, settings, token, claims) if claims.get("sub") else None
        _admit(visit, account)
        return RedirectResponse(sessions.local_path(unquote(wanted)), 303)

    return router


def _proofs(seed: str) -> dict[str, str]:
    return {name: accounts.digest(name, seed).hex() for name in ("state", "nonce", "code_verifier")}


def _account(
    visit: Visit, provider: _Provider, settings: Oidc, token: _Claims, claims: _Claims
) -> accounts.Account | None:
    def find(email: str | None) -> accounts.Account | None:
        with visit.engines.connection() as connection:
            return accounts.of_oidc(connection, f"{settings.issuer} {claims['sub']}", email)

    # Only a first sign-in needs the address.
    return find(None) or find(_verified_email(settings, _statements(provider, token, claims)))


def _statements(provider: _Provider, token: _Claims, claims: _Claims) -> list[_Claims]:
    """The ID token's claims and, unless those are enough, UserInfo's: the standard puts the address there."""
    is_enough = all(claims.get(name) is not None for name in _EMAIL_CLAIMS)
    if is_enough or not provider.load_server_metadata().get("userinfo_endpoint"):
        return [claims]
    # Authlib compares the subjects. Given the expiry, it would refuse a token that lives for only a minute.
    bearer = {"access_token": token.get("access_token"), "token_type": "Bearer", "userinfo": claims}
    return [claims, provider.userinfo(token=bearer)]


def _verified_email(settings: Oidc, statements: list[_Claims]) -> str | None:
    """The latest address. What was said of another address does not verify it, and any denial counts."""
    email = next((one["email"] for one in reversed(statements) if one.get("email")), None)
    verdicts = [
        one["email_verified"] in (True, "true")
        for one in statements
        if "email_verified" in one and one.get("email") in (None, email)
    ]
    is_verified = all(verdicts) if verdicts else settings.trust_email
    return email if is_verified and isinstance(email, str) and email.isprintable() else None


def _admit(visit: Visit, account: accounts.Account | None) -> None:
    if account is None or account.disabled:
        hint = "Ask whoever runs ftran for one. The provider must give your email address, as verified."
        raise sessions.refuse(visit, account, "You have no account here.", hint)
    sessions.admit(visit, account, "oidc")


@contextmanager
def _asking(provider: _Provider, settings: Oidc) -> Iterator[None]:
    try:
        metadata = provider.load_server_metadata()
        endpoints = [str(metadata.get(name)) for name in _ENDPOINTS]
        if metadata.get("issuer") != settings.issuer or not all(map(is_protected, endpoints)):
            raise _misconfigured()
        yield
    except MismatchingIssuerError:
        raise _misconfigured() from None
    except http_client.UntrustedError as reason:
        raise _unusable(f"its certificate was refused: {reason}") from None
    except http_client.NoAnswerError as fault:
        raise _unusable(str(fault)) from None
    except requests.RequestException as error:
        raise _unusable(type(error).__name__) from None
    except AuthlibBaseError as error:
        log.warning("The OpenID provider's answer was refused: %s.", error.error)
        raise FtranError(Code.NOT_SIGNED_IN, "The provider's answer could not be accepted.", _AGAIN) from None


def _misconfigured() -> FtranError:
    return FtranError(
        Code.INVALID_CONFIG,
        "The OpenID provider calls itself by another issuer, or has an endpoint without https.",
        "Write issuer under [portal.oidc] exactly as its /.well-known/openid-configuration does.",
    )


def _unusable(why: str) -> FtranError:
    hint = "Check issuer, ca_file and use_proxy under [portal.oidc]."
    return FtranError(Code.INTERRUPTED, f"The OpenID provider gave no usable answer: {why}.", hint)

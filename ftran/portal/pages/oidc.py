"""Signing in through OpenID Connect: the code flow, with state, nonce and PKCE.

One random secret in a cookie gives all three, so only the browser that began can finish.
"""

import hmac
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import quote, unquote

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from ftran.config.home import Home
from ftran.config.portal import Oidc, is_protected
from ftran.errors import Code, FtranError
from ftran.portal.access import accounts, secret, signing_in
from ftran.portal.access.visit import Visit, visit_of
from ftran.portal.needs import PUBLIC

CALLBACK_PATH = "/oidc/callback"

_COOKIE = "ftran_oidc"
_COOKIE_LIFE = timedelta(minutes=10)
_TIMEOUT_SECONDS = 10
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_AGAIN = "Go back to the sign-in page, and try again."

log = logging.getLogger("ftran")


class _Provider(OAuth2Mixin, OpenIDMixin, BaseApp):
    client_cls = OAuth2Session


def router_for(home: Home, settings: Oidc) -> APIRouter:
    router = APIRouter(dependencies=[PUBLIC], include_in_schema=False)
    session = {"scope": "openid email", "code_challenge_method": "S256", "default_timeout": _TIMEOUT_SECONDS}
    provider = _Provider(
        FrameworkIntegration("oidc"),
        client_id=settings.client_id,
        client_secret=settings.client_secret_file and home.secret(settings.client_secret_file),
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs=session | ({"verify": str(home.path / settings.ca_file)} if settings.ca_file else {}),
    )

    @router.get(signing_in.OIDC_PATH)
    def start_oidc(request: Request, next: str = "/") -> Response:
        visit, seed = visit_of(request), secret.new()
        with _asking(provider, settings):
            there = provider.create_authorization_url(visit.origin + CALLBACK_PATH, **_proofs(seed))
        visit.set_cookie(_COOKIE, f"{seed}.{quote(signing_in.local_path(next), safe='')}", _COOKIE_LIFE)
        return RedirectResponse(there["url"], 303)

    @router.get(CALLBACK_PATH)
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
                visit.origin + CALLBACK_PATH, code=code, code_verifier=proofs["code_verifier"]
            )
            claims = provider.parse_id_token(token, proofs["nonce"])
        _admit(visit, settings, claims or {})
        return RedirectResponse(signing_in.local_path(unquote(wanted)), 303)

    return router


def _proofs(seed: str) -> dict[str, str]:
    return {name: secret.digest(name, seed).hex() for name in ("state", "nonce", "code_verifier")}


def _admit(visit: Visit, settings: Oidc, claims: dict[str, Any]) -> None:
    is_verified = claims.get("email_verified", settings.trust_email) in (True, "true")
    account = None
    if subject := claims.get("sub"):
        email = claims.get("email") if is_verified else None
        with visit.engines.connection() as connection:
            account = accounts.of_oidc(connection, f"{settings.issuer} {subject}", email)
    if account is None or account.disabled:
        hint = "Ask whoever runs ftran for one. The provider must give your email address, as verified."
        raise signing_in.refuse(visit, account, "You have no account here.", hint)
    signing_in.admit(visit, account, "oidc")


@contextmanager
def _asking(provider: _Provider, settings: Oidc) -> Iterator[None]:
    try:
        metadata = provider.load_server_metadata()
        endpoints = [str(metadata.get(name)) for name in _ENDPOINTS]
        if metadata.get("issuer") != settings.issuer or not all(map(is_protected, endpoints)):
            raise FtranError(
                Code.INVALID_CONFIG,
                f"The OpenID provider is {metadata.get('issuer')}, or has an endpoint without https.",
                "Write issuer under [portal.oidc] exactly as the provider does.",
            )
        yield
    except requests.RequestException as error:
        message = f"The OpenID provider gave no usable answer ({type(error).__name__})."
        raise FtranError(Code.INTERRUPTED, message, "Check issuer and ca_file under [portal.oidc].") from None
    except AuthlibBaseError as error:
        log.warning("The OpenID provider's answer was refused: %s.", error.error)
        raise FtranError(Code.NOT_SIGNED_IN, "The provider's answer could not be accepted.", _AGAIN) from None

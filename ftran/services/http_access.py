"""Where an `http` service posts, whom it trusts, and its credentials. No message quotes a secret."""

import base64
import os
import re
import ssl
from contextlib import suppress

import httpx

from ftran.config.home import Home
from ftran.config.service import Service
from ftran.errors import Code, FtranError


def _mistake(problem: str, hint: str) -> FtranError:
    return FtranError(Code.INVALID_CONFIG, f"The http service {problem}.", hint)


def usable_url(text: str) -> httpx.URL | None:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text)
        has_host = url.host and url.raw_host.decode().encode("idna")
        if url.scheme in ("http", "https") and has_host and (url.port or 0) < 2**16:
            return url
    return None


def url_of(service: Service) -> httpx.URL:
    if not (url := usable_url(str(service.url))):
        raise _mistake("has a url that is not valid", "Write it as https://host:port/path.")
    if url.userinfo:
        raise _mistake("has credentials in its url", "Use username, with token_file or token_env.")
    return url


def trust(service: Service, home: Home) -> ssl.SSLContext:
    return trusting(home, service.ca_file, str(service.url))


def trusting(home: Home, ca_file: str | None, url: str = "") -> ssl.SSLContext:
    """Whom a server's certificate must come from."""
    if url.startswith("http:"):
        # It is never used, and loading the system's authorities takes time.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=ca_file and home.path / ca_file)
    except OSError:
        raise FtranError(
            Code.INVALID_CONFIG, f"Cannot read {ca_file}.", "ca_file must hold certificates, as PEM."
        ) from None


def authorization(service: Service, home: Home) -> dict[str, str]:
    if service.token_file and service.token_env:
        raise _mistake("has both token_file and token_env", "Keep one.")
    source = service.token_file or service.token_env
    if not source:
        if service.username:
            raise _mistake("has a username and no password", "Give it in token_file or token_env.")
        return {}
    secret = home.secret(source) if service.token_file else os.environ.get(source, "")
    if not secret:
        raise _mistake(f"finds no secret in {source}", "Put the token or the password there.")
    if service.username:
        pair = f"{service.username}:{secret}".encode(errors="surrogateescape")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
    if not re.fullmatch(r"[!-~]+", secret.strip()):
        raise _mistake(f"finds more than a token in {source}", "Give it alone, without the word Bearer.")
    return {"Authorization": f"Bearer {secret.strip()}"}

"""Where an `http` service posts, and its credentials. No message quotes a secret."""

import base64
import os
import re

import httpx

from ftran.config.home import Home
from ftran.config.service import Service
from ftran.errors import Code, FtranError
from ftran.services.http_client import usable_url


def _mistake(problem: str, hint: str) -> FtranError:
    return FtranError(Code.INVALID_CONFIG, f"The http service {problem}.", hint)


def url_of(service: Service) -> httpx.URL:
    if not (url := usable_url(str(service.url))):
        raise _mistake("has a url that is not valid", "Write it as https://host:port/path.")
    if url.userinfo:
        raise _mistake("has credentials in its url", "Use username, with token_file or token_env.")
    return url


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

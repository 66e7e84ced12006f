"""The one way out over HTTP: for `http` services, webhooks, subscribers and the OpenID provider.

No message quotes a URL, which may hold a token, or anything that either side sent.
"""

import logging
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Protocol

import httpx

from ftran.config.home import Home
from ftran.config.settings import is_protected
from ftran.errors import Code, FtranError

_MAX_ANSWER_BYTES = 8 * 2**20
# 409 is the usual answer while an earlier post with the same key is still at work.
_TRANSIENT = (408, 409, 425, 429)
# A compressed answer could unpack to any size.
_HEADERS = {"User-Agent": "ftran", "Accept-Encoding": "identity"}

# It would log each URL.
logging.getLogger("httpx").setLevel(logging.WARNING)


class Access(Protocol):
    """The keys that each table with a URL has."""

    @property
    def ca_file(self) -> str | None: ...

    @property
    def use_proxy(self) -> bool: ...


class NoAnswerError(Exception):
    """A transient error. The server may or may not have taken the request."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


class UntrustedError(Exception):
    """The server's certificate was refused, so nothing was sent."""


class RefusedError(Exception):
    """An answer that the same request would get again."""

    def __init__(self, status: int) -> None:
        super().__init__(_answered(status))
        self.status = status


class Client:
    """It follows no redirect, and takes a proxy from the environment only with use_proxy."""

    def __init__(self, home: Home, access: Access, url: httpx.URL, timeout: float) -> None:
        self.url, self._timeout = url, timeout
        # For plain http it is never used, and loading the system's authorities takes time.
        is_plain = url.scheme == "http"
        authorities = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else trusting(home, access.ca_file)
        try:
            self._client = httpx.Client(verify=authorities, timeout=timeout, trust_env=access.use_proxy)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise FtranError(
                Code.INVALID_CONFIG,
                "use_proxy is set, but https_proxy, http_proxy, all_proxy or no_proxy cannot be used.",
                "Write a proxy as http://host:port, and no_proxy as host names with commas between.",
            ) from None

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def request(
        self, method: str, content: bytes | None, headers: Mapping[str, str]
    ) -> Iterator[httpx.Response]:
        """The answer, whatever its status, with the body still unread."""
        sent = httpx.Headers(headers)
        sent.update(_HEADERS)
        try:
            with self._client.stream(method, self.url, content=content, headers=sent) as response:
                yield response
        except httpx.HTTPError as error:
            raise self._explained(error) from None

    def body_of(self, response: httpx.Response) -> bytes:
        # The client's time-out is for each read, so an answer that drips would never meet it.
        deadline, body = time.monotonic() + self._timeout, bytearray()
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > _MAX_ANSWER_BYTES:
                raise NoAnswerError(f"its answer is over {_MAX_ANSWER_BYTES // 2**20} MB")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
        return bytes(body)

    def _explained(self, error: httpx.HTTPError) -> Exception:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, OSError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return UntrustedError(f"{cause.verify_message.rstrip('.')} ({cause.reason})")
        match error:
            case httpx.TimeoutException():
                return NoAnswerError(f"no answer in {self._timeout:g} seconds")
            case httpx.ProxyError():
                return NoAnswerError("the proxy did not connect to it")
            case httpx.ConnectError():
                reason = f" ({cause.strerror})" if cause and cause.strerror else ""
                return NoAnswerError(f"it cannot be reached{reason}")
        return NoAnswerError("the connection broke")


def require_protected(url: httpx.URL, sending: str) -> None:
    """`sending` says who would send which secret."""
    if not is_protected(str(url)):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{sending} to {url.host} unencrypted.",
            "Use https. On a network that you trust, set allow_plain_http = true beside the URL.",
        )


def require_success(response: httpx.Response) -> None:
    status = response.status_code
    if status in _TRANSIENT or status >= 500:
        raise NoAnswerError(f"it {_answered(status)}", retry_after(response.headers.get("Retry-After", "")))
    if not response.is_success:
        raise RefusedError(status)


def retry_after(header: str) -> float:
    """Seconds, from a number or a date. Zero where it is neither."""
    if re.fullmatch(r"[0-9]+", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        # HTTP's dates are in GMT, even in the form that names no zone.
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    return 0


def usable_url(text: str) -> httpx.URL | None:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text)
        has_host = url.host and url.raw_host.decode().encode("idna")
        if url.scheme in ("http", "https") and has_host and (url.port or 0) < 2**16:
            return url
    return None


def trusting(home: Home, ca_file: str | None) -> ssl.SSLContext:
    """Whom a server's certificate must come from: those in the file, or else the system's authorities."""
    try:
        return ssl.create_default_context(cafile=ca_file and home.path / ca_file)
    except OSError:
        raise FtranError(
            Code.INVALID_CONFIG, f"Cannot read {ca_file}.", "ca_file must hold certificates, as PEM."
        ) from None


def _answered(status: int) -> str:
    return f"answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()

"""Gets a post to its endpoint: time-outs, retries, and knowing when to stop trying."""

import logging
import random
import re
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from ftran.config.home import Home
from ftran.config.service import Service
from ftran.errors import Code, FtranError
from ftran.services.http_access import authorization, trust, url_of
from ftran.services.http_body import Result

_MAX_ANSWER_BYTES = 8 * 2**20
_FIRST_WAIT_SECONDS = 0.5
_MAX_WAIT_SECONDS = 60
_DOWN_AFTER_POSTS = 3
_LEFT_ALONE_SECONDS = 60
# 409 is the usual answer while an earlier post with the same key is still at work.
_PASSING = (408, 409, 425, 429)
_HINTS = {
    401: "Check the service's token_file or token_env, and its username.",
    403: "Have the endpoint's owner give these credentials the right to post.",
    413: "Raise the endpoint's limit, or lower unit_records so that posts are smaller.",
}

Read = Callable[[bytes], list[Result] | None]

log = logging.getLogger("ftran")
# It would log each URL, whose query may hold a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)


class NoAnswerError(Exception):
    """The endpoint may or may not have taken the post. The text quotes nothing that either side sent."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


class Endpoint:
    def __init__(self, service: Service, home: Home, media_type: str) -> None:
        self._service = service
        self._url = url_of(service)
        # A compressed answer could unpack to any size.
        headers = {"Content-Type": media_type, "Accept": media_type, "Accept-Encoding": "identity"}
        self._client = httpx.Client(
            headers=headers | {"User-Agent": "ftran"} | authorization(service, home),
            verify=trust(service, home),
            timeout=service.timeout_seconds,
            follow_redirects=False,
            trust_env=False,
        )
        self._failed_posts = 0
        self._down_until = 0.0

    def close(self) -> None:
        self._client.close()

    def require_up(self) -> None:
        if time.monotonic() < self._down_until:
            raise NoAnswerError("it was down, so the record was not posted")

    def post(self, content: bytes, key: str, read: Read, count: int) -> list[Result]:
        """Once a post has used up its attempts, later ones get one each, until one is answered."""
        attempts = 1 if self._failed_posts else self._service.attempts
        attempt = 0
        while True:
            attempt += 1
            try:
                results = read(self._exchange(content, key))
                if results is None or len(results) != count:
                    raise NoAnswerError("its answer does not hold one result for each record")
            except NoAnswerError as fault:
                log.warning("%s, attempt %d of %d: %s.", self._service.label, attempt, attempts, fault)
                if attempt == attempts:
                    self._note_failure(fault)
                    raise
                time.sleep(wait_seconds(attempt, fault.retry_after))
            else:
                self._failed_posts = 0
                return results

    def _note_failure(self, fault: NoAnswerError) -> None:
        self._failed_posts += 1
        rest = _LEFT_ALONE_SECONDS if self._failed_posts >= _DOWN_AFTER_POSTS else fault.retry_after
        self._down_until = time.monotonic() + min(rest, _LEFT_ALONE_SECONDS)

    def _exchange(self, content: bytes, key: str) -> bytes:
        headers = {"Idempotency-Key": key}
        try:
            with self._client.stream("POST", self._url, content=content, headers=headers) as response:
                self._require_success(response)
                # The client's time-out is for each read, so an answer that drips would never meet it.
                deadline, answer = time.monotonic() + self._service.timeout_seconds, bytearray()
                for chunk in response.iter_raw():
                    answer += chunk
                    if len(answer) > _MAX_ANSWER_BYTES:
                        raise NoAnswerError(f"its answer is over {_MAX_ANSWER_BYTES // 2**20} MB")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                return bytes(answer)
        except httpx.TimeoutException:
            raise NoAnswerError(f"no answer in {self._service.timeout_seconds:g} seconds") from None
        except httpx.TransportError as error:
            if distrust := _distrust(error):
                raise FtranError(
                    Code.SETUP_FAULT,
                    f"The certificate of {self._service.label} was refused: {distrust}.",
                    "Check the url. For a private authority, name its certificate in ca_file.",
                ) from None
            connected = not isinstance(error, httpx.ConnectError)
            raise NoAnswerError("the connection broke" if connected else "it cannot be reached") from None

    def _require_success(self, response: httpx.Response) -> None:
        status = response.status_code
        if response.is_success:
            return
        said = f"{status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        if status in _PASSING or status >= 500:
            raise NoAnswerError(f"it answered {said}", retry_after(response.headers.get("Retry-After", "")))
        hint = _HINTS.get(status, "Check the service's url, and its template if it has one.")
        if status < 400:
            hint = "Redirects are not followed: give the final address as the url."
        raise FtranError(Code.SETUP_FAULT, f"{self._service.label} answered {said}.", hint)


def wait_seconds(attempt: int, asked: float) -> float:
    """With jitter, so that threads which failed together do not come back together."""
    backoff = min(_FIRST_WAIT_SECONDS * 2.0 ** min(attempt - 1, 10), _MAX_WAIT_SECONDS)
    return min(max(random.uniform(backoff / 2, backoff), asked), _MAX_WAIT_SECONDS)


def retry_after(header: str) -> float:
    """Seconds, from a number or a date. Zero where it is neither."""
    if re.fullmatch(r"[0-9]+", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return 0


def _distrust(error: BaseException | None) -> str | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error.verify_message.rstrip(".") if error else None

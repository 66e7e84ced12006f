"""Gets a post to its endpoint: retries, and knowing when to stop trying."""

import logging
import random
import time
from collections.abc import Callable

from ftran.backoff import backoff
from ftran.config.home import Home
from ftran.config.service import Service
from ftran.errors import Code, FtranError
from ftran.services.http_access import authorization, url_of
from ftran.services.http_body import Result
from ftran.services.http_client import Client, NoAnswerError, RefusedError, UntrustedError, require_success

_FIRST_WAIT_SECONDS = 0.5
_MAX_WAIT_SECONDS = 60
_DOWN_AFTER_POSTS = 3
_LEFT_ALONE_SECONDS = 60
_HINTS = {
    401: "Check the service's token_file or token_env, and its username.",
    403: "Have the endpoint's owner give these credentials the right to post.",
    407: "Give the proxy's user and password in its variable: http://user:password@host:port.",
    413: "Raise the endpoint's limit, or lower unit_records so that posts are smaller.",
}

Read = Callable[[bytes], list[Result] | None]

log = logging.getLogger("ftran")


class Endpoint:
    def __init__(self, service: Service, home: Home, media_type: str) -> None:
        self._service = service
        self._headers = {"Content-Type": media_type, "Accept": media_type} | authorization(service, home)
        self._client = Client(home, service, url_of(service), service.timeout_seconds)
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
        label = self._service.label
        try:
            with self._client.request("POST", content, self._headers | {"Idempotency-Key": key}) as response:
                require_success(response)
                return self._client.body_of(response)
        except UntrustedError as reason:
            raise FtranError(
                Code.SETUP_FAULT,
                f"The certificate of {label} was refused: {reason}.",
                "Check the url. For a private authority, name its certificate in ca_file.",
            ) from None
        except RefusedError as refusal:
            hint = _HINTS.get(refusal.status, "Check the service's url, and its template if it has one.")
            if refusal.status < 400:
                hint = "Redirects are not followed: give the final address as the url."
            raise FtranError(Code.SETUP_FAULT, f"{label} {refusal}.", hint) from None


def wait_seconds(attempt: int, asked: float) -> float:
    """With jitter, so that threads which failed together do not come back together."""
    wait = backoff(attempt, _FIRST_WAIT_SECONDS, _MAX_WAIT_SECONDS)
    return min(max(random.uniform(wait / 2, wait), asked), _MAX_WAIT_SECONDS)

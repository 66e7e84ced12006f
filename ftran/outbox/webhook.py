"""Signed JSON posts. No message quotes a URL, which may hold a token."""

import hmac
import json
import time

import httpx

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.outbox.deliveries import Delivery
from ftran.outbox.trust import trusting
from ftran.store.database import Connection

_MIN_SECRET_LENGTH = 16


def send_alert(home: Home, connection: Connection, delivery: Delivery) -> None:
    name = delivery.channel.partition(":")[2]
    event = {
        "id": delivery.event_id,
        "kind": delivery.kind,
        "time": delivery.created_at.isoformat(),
        "subject": delivery.subject,
        "facts": delivery.facts,
    }
    body = json.dumps(event).encode()
    headers = signed_headers(_secret(home), delivery.event_id, body)
    hint = f"Check that it is up, and alerts.webhooks.{name} in ftran.toml."
    try:
        with (
            httpx.Client(
                verify=trusting(home, home.alerts.ca_file), timeout=home.alerts.timeout_seconds
            ) as client,
            # The answer's body is never read, so an endless one costs nothing.
            client.stream("POST", _url(home, name), content=body, headers=headers) as answer,
        ):
            status = answer.status_code
    except httpx.HTTPError as error:
        cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
        raise FtranError(Code.NOT_DELIVERED, f"The webhook {name} gave no answer: {cause}.", hint) from None
    if not httpx.codes.is_success(status):
        raise FtranError(Code.NOT_DELIVERED, f"The webhook {name} answered {status}.", hint)


def signed_headers(secret: str, event_id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    signature = hmac.new(secret.encode(), f"{event_id}.{now}.".encode() + body, "sha256").hexdigest()
    return {
        "Content-Type": "application/json",
        "Ftran-Event-Id": event_id,
        "Ftran-Timestamp": now,
        "Ftran-Signature": f"sha256={signature}",
    }


def check_webhooks(home: Home) -> str:
    """Read the URLs, the secret and the authorities. Posts nothing."""
    _secret(home)
    trusting(home, home.alerts.ca_file)
    return ", ".join(f"{name} at {_url(home, name).host}" for name in home.alerts.webhooks)


def _url(home: Home, name: str) -> httpx.URL:
    try:
        url = httpx.URL(home.alerts.webhooks[name])
        if url.raw_host.decode().encode("idna") and (url.port or 0) < 2**16:
            return url
    except (KeyError, httpx.InvalidURL, UnicodeError):
        pass
    raise FtranError(
        Code.INVALID_CONFIG,
        f"ftran.toml has no valid URL under alerts.webhooks.{name}.",
        "Write it as https://host/path, or give its deliveries up with `ftran outbox --dismiss`.",
    )


def _secret(home: Home) -> str:
    secret = home.secret(home.alerts.secret_file) if home.alerts.secret_file else ""
    if len(secret) < _MIN_SECRET_LENGTH:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"secret_file under [alerts] must hold at least {_MIN_SECRET_LENGTH} characters.",
            "Make a secret with `openssl rand -hex 32`.",
        )
    return secret

"""Signed JSON posts. No message quotes a URL, which may hold a token."""

import hmac
import json
import time
from contextlib import closing

import httpx

from ftran.config.alerts import Alerts
from ftran.config.entities import Subscriber
from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.outbox.deliveries import Delivery, UnavailableError
from ftran.services import http_client
from ftran.store.database import Connection

_MIN_SECRET_LENGTH = 16


class Receiver:
    """Making one reads the URL, the secret and the authorities. `key` and `table` are where they are set."""

    def __init__(
        self, home: Home, name: str, url: str, key: str, settings: Alerts | Subscriber, table: str
    ) -> None:
        self.url = _url(url, key)
        self._name = name
        self._hint = f"Check that it is up, and {key}, ca_file and use_proxy in ftran.toml."
        self._secret = _secret(home, settings.secret_file, table)
        self._client = http_client.Client(home, settings, self.url, settings.timeout_seconds)

    def post(self, event_id: str, body: bytes) -> None:
        try:
            # The answer's body is never read, so an endless one costs nothing.
            with self._client.request("POST", body, signed_headers(self._secret, event_id, body)) as answer:
                http_client.require_success(answer)
        except http_client.NoAnswerError as fault:
            message = f"The post to the {self._name} failed: {fault}."
            raise UnavailableError(message, self._hint, fault.retry_after) from None
        except http_client.RefusedError as refusal:
            raise FtranError(Code.NOT_DELIVERED, f"The {self._name} {refusal}.", self._hint) from None
        except http_client.UntrustedError as reason:
            message = f"The certificate of the {self._name} was refused: {reason}."
            raise FtranError(Code.NOT_DELIVERED, message, self._hint) from None

    def close(self) -> None:
        self._client.close()


def send_alert(home: Home, connection: Connection | None, delivery: Delivery) -> None:
    name = delivery.channel.partition(":")[2]
    event = {
        "id": delivery.event_id,
        "kind": delivery.kind,
        "time": delivery.created_at.isoformat(),
        "subject": delivery.subject,
        "facts": delivery.facts,
    }
    with closing(_webhook(home, name)) as webhook:
        webhook.post(delivery.event_id, json.dumps(event).encode())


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
    places = []
    for name in home.alerts.webhooks:
        with closing(_webhook(home, name)) as webhook:
            places.append(f"{name} at {webhook.url.host}")
    return ", ".join(places)


def _webhook(home: Home, name: str) -> Receiver:
    url = home.alerts.webhooks.get(name, "")
    return Receiver(home, f"webhook {name}", url, f"alerts.webhooks.{name}", home.alerts, "alerts")


def _url(text: str, key: str) -> httpx.URL:
    if url := http_client.usable_url(text):
        return url
    raise FtranError(
        Code.INVALID_CONFIG,
        f"ftran.toml has no valid URL under {key}.",
        "Write it as https://host/path, or give its deliveries up with `ftran outbox --dismiss`.",
    )


def _secret(home: Home, file: str | None, table: str) -> str:
    secret = home.secret(file) if file else ""
    if len(secret) < _MIN_SECRET_LENGTH:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"secret_file under [{table}] must hold at least {_MIN_SECRET_LENGTH} characters.",
            "Make a secret with `openssl rand -hex 32`.",
        )
    return secret

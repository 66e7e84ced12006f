"""The tables [portal] and [portal.oidc] of ftran.toml."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from ftran.config.settings import Positive
from ftran.config.toml import Mistake, Model, shaped, wrong_value

Origin = Annotated[
    str,
    shaped(
        r"^https?://(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?/?\Z",
        'an address without a path, such as "https://ftran.example.com"',
    ),
]
Minutes = Annotated[float, msgspec.Meta(gt=0, le=60 * 24 * 90)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_protected(url: str) -> bool:
    """Whether what is sent there is out of a network's sight."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


class Oidc(Model, frozen=True, kw_only=True):
    issuer: str
    client_id: str
    client_secret_file: str | None = None
    label: str = "single sign-on"
    """For the button: Sign in with ..."""
    ca_file: str | None = None
    use_proxy: bool = False
    trust_email: bool = False
    """For a provider that vouches for every address, but sends no email_verified."""

    def __post_init__(self) -> None:
        if not is_protected(self.issuer):
            raise wrong_value("portal.oidc.issuer", self.issuer, "an https address, as the provider gives it")


class Portal(Model, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, lt=2**16)] = 8738
    url: Origin | None = None
    """Where users reach it, if that is not this machine's loopback."""
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    trusted_proxies: tuple[str, ...] = ()
    max_upload_bytes: Positive = 100 * 2**20
    max_ingest_bytes: Positive = 16 * 2**20
    ingest_wait_seconds: Annotated[float, msgspec.Meta(ge=0, le=600)] = 10
    session_minutes: Minutes = 720
    idle_minutes: Minutes = 120
    sign_in_attempts: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 5
    connections: Annotated[int, msgspec.Meta(ge=2, le=24)] = 8
    oidc: Oidc | None = None

    def __post_init__(self) -> None:
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise Mistake("portal has only one of tls_cert_file and tls_key_file.", "Give both, or neither.")
        if self.url and not is_protected(self.url):
            raise Mistake(
                "portal.url is plain http, so passwords would cross the network in the clear.",
                "Use https. Set tls_cert_file and tls_key_file, or put a proxy in front and name it in "
                "trusted_proxies.",
            )
        for proxy in self.trusted_proxies:
            try:
                ipaddress.ip_network(proxy)
            except ValueError:
                hint = "Write an address or a network, such as 10.0.0.0/24."
                raise Mistake(f"portal.trusted_proxies cannot hold {proxy}.", hint) from None

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls_cert_file) or (self.url or "").startswith("https:")

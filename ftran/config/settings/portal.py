"""Where the portal listens, and how people sign in."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from ftran.config.environment import Variable, require_one_source
from ftran.config.settings.values import (
    Minutes,
    Origin,
    Positive,
)
from ftran.config.toml import Mistake, Model, wrong_value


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
    """Single sign-on with OpenID Connect.

    Register the portal's `url` plus `/oidc/callback` with the provider, and add each user with `ftran user
    add --oidc`.
    """

    issuer: str
    """The provider's https issuer URL."""
    client_id: str
    """The client id that the provider issued."""
    client_secret_file: str | None = None
    """A file with the client secret."""
    client_secret_env: Variable | None = None
    """Replaces `client_secret_file`."""
    label: str = "single sign-on"
    """The provider's name on the sign-in button."""
    ca_file: str | None = None
    """The CA certificates to trust instead of the system's, as PEM."""
    use_proxy: bool = False
    """Reach the provider through the environment's proxy."""
    trust_email: bool = False
    """Accept an address without `email_verified`. Use it only where people cannot choose their own address.
    """

    def __post_init__(self) -> None:
        require_one_source(self, "portal.oidc", "client_secret")
        if not is_protected(self.issuer):
            raise wrong_value("portal.oidc.issuer", self.issuer, "an https address, as the provider gives it")


class Portal(Model, frozen=True, kw_only=True):
    """Settings of `ftran portal`, which serves the web pages and the API."""

    host: str = "127.0.0.1"
    """The address to listen on. Anything but loopback needs an https `url`."""
    port: Annotated[int, msgspec.Meta(ge=0, lt=2**16)] = 8738
    """The port to listen on."""
    url: Origin | None = None
    """The public address, such as `"https://ftran.example.com"`. The portal answers only to this host name
    and to loopback."""
    tls_cert_file: str | None = None
    """A PEM certificate, with which the portal serves https itself."""
    tls_key_file: str | None = None
    """The certificate's private key, as PEM."""
    tls_key_env: Variable | None = None
    """Replaces `tls_key_file`."""
    trusted_proxies: tuple[str, ...] = ()
    """Addresses or networks whose `X-Forwarded-For` is trusted. Without it, all users behind a proxy share
    one address's sign-in limits."""
    max_upload_bytes: Positive = 100 * 2**20
    """The largest upload. `max_file_bytes` applies too."""
    max_ingest_bytes: Positive = 16 * 2**20
    """The largest post to the Ingest API."""
    ingest_wait_seconds: Annotated[float, msgspec.Meta(ge=0, le=600)] = 10
    """How long the Ingest API waits for records to be applied before it answers that they are still waiting.
    """
    session_minutes: Minutes = 720
    """How long a session lasts after sign-in."""
    idle_minutes: Minutes = 120
    """How long a session lasts after its last request."""
    sign_in_attempts: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 5
    """Failed sign-ins allowed in 15 minutes for one name from one address. A name or an address alone is
    allowed 20 times as many."""
    connections: Annotated[int, msgspec.Meta(ge=2, le=24)] = 8
    """Database connections for pages and the API. Access checks, posts and background work have their own."""
    oidc: Oidc | None = None

    def __post_init__(self) -> None:
        require_one_source(self, "portal", "tls_key")
        if bool(self.tls_cert_file) != bool(self.tls_key_file or self.tls_key_env):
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

"""Who gets alerts, and the changes of which entities."""

from typing import Annotated, Literal

import msgspec

from ftran.config.environment import Variable, require_one_source
from ftran.config.settings.values import FULL_HOST_NAME, Address, Seconds, SectionName, Timeout
from ftran.config.toml import Mistake, Model, shaped

_USUAL_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class Mail(Model, frozen=True, kw_only=True):
    """The SMTP server for alerts and upload reports. `ftran check` logs in to it without sending anything."""

    host: Annotated[str, shaped(r"^[^\s/@]+\Z", "the server's name alone, such as smtp.example.com")]
    """The mail server."""
    sender: Address
    """The From address."""
    port: Annotated[int, msgspec.Meta(gt=0, lt=2**16)] | None = None
    """The default follows `security`: 587 for STARTTLS, 465 for TLS, otherwise 25."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection is encrypted. ftran checks the certificate, and never falls back to plain text."""
    ca_file: str | None = None
    """The CA certificates to trust instead of the system's, as PEM."""
    username: str | None = None
    """The login, in ASCII. It needs a password and an encrypted connection."""
    password_file: str | None = None
    """A file with the password, in ASCII."""
    password_env: Variable | None = None
    """Replaces `password_file`."""
    ehlo_name: (
        Annotated[str, shaped(FULL_HOST_NAME, "a full host name, such as ftran.example.com")] | None
    ) = None
    """The name to give in EHLO. The default is this host's full name, or else its address."""
    timeout_seconds: Timeout = 20
    """How long to wait for each response from the server."""

    def __post_init__(self) -> None:
        require_one_source(self, "mail", "password")
        if bool(self.username) != bool(self.password_file or self.password_env):
            hint = "Give both, or neither. password_env may stand for password_file."
            raise Mistake("mail has only one of username and password_file.", hint)
        if self.username and self.security == "none":
            raise Mistake("mail would send its password unencrypted.", 'Set security to "starttls" or "tls".')

    @property
    def server_port(self) -> int:
        return self.port or _USUAL_PORTS[self.security]


class Posting(Model, frozen=True, kw_only=True):
    """How alerts, and a subscriber's changes, are sent and tried again."""

    ca_file: str | None = None
    """The CA certificates to trust for posts instead of the system's, as PEM."""
    use_proxy: bool = False
    """Post through the environment's proxy."""
    allow_plain_http: bool = False
    """Send a URL's password, or confidential values, over plain `http` to another host."""
    timeout_seconds: Timeout = 20
    """How long to wait for the response to a post."""
    max_tries: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 10
    """After this many attempts a delivery is flagged, and waits for you in `ftran outbox`."""
    retry_seconds: Seconds = 30
    """The first backoff after a failed delivery. It doubles each time, up to an hour, and `Retry-After` can
    lengthen it."""
    secret_file: str | None = None
    """A file with the secret that signs posts (HMAC-SHA256), of at least 16 characters. Posts need this or
    `secret_env`."""
    secret_env: Variable | None = None
    """Replaces `secret_file`."""


class Alerts(Posting, frozen=True, kw_only=True):
    """Who is told about refused, held and late files, failed records and outages.

    The retry settings apply to receipts and exports too.
    """

    email: tuple[Address, ...] = ()
    """Addresses that each get a copy of every alert. It needs `[mail]`."""
    webhooks: dict[str, str] = {}
    """URLs to post alerts to, by name: `{ pager = "https://..." }`. Only the name is stored and shown, since
    a URL may contain a token."""
    failed_records: bool = True
    """Alert when a file ends with failed records. If this is off, only records that run out of retries raise
    an alert."""
    outage_seconds: Seconds = 900
    """How long a transient fault, such as an unreachable server or database, may last before it raises an
    alert."""
    not_taken_seconds: Seconds = 3600
    """How long a file may sit in a drop folder without being picked up before it raises an alert."""

    def __post_init__(self) -> None:
        for name, url in self.webhooks.items():
            if not url.startswith(("https://", "http://")):
                raise Mistake(f"alerts.webhooks.{name} is not a URL.", "Write it as https://host/path.")
        require_one_source(self, "alerts", "secret")
        if self.webhooks and not (self.secret_file or self.secret_env):
            raise Mistake(
                "alerts has webhooks, but no secret_file or secret_env to sign their posts with.",
                "Make one with `openssl rand -hex 32 > keys/webhook_secret`, and name it there.",
            )

    @property
    def has_recipients(self) -> bool:
        return bool(self.email or self.webhooks)

    def require_server(self, mail: Mail | None) -> None:
        if self.email and mail is None:
            raise Mistake("alerts has email, but there is no [mail].", "Add [mail], with host and sender.")


class Section(Model, frozen=True, kw_only=True):
    """One table of an entity, such as `Address = { table = "address", code = "customer_code" }`.

    A section's name begins with a capital.
    """

    table: str
    """The table to track. ftran's database role must own it."""
    code: str
    """The column that holds the entity's code."""


class Entity(Model, frozen=True, kw_only=True):
    """A thing with a code, such as a customer, whose changes are kept as history.

    Undo and subscribers depend on it. Run `ftran db migrate` after an edit.
    """

    sections: Annotated[dict[SectionName, Section], msgspec.Meta(min_length=1)]
    """The tables that make up the entity."""


class Subscriber(Posting, frozen=True, kw_only=True):
    """A system to which the changes that files make to entities are posted, in order and at least once.

    Run `ftran db migrate` after you add or remove one, or change its `entities`.
    """

    url: str
    """Where to post. It is never stored or shown."""
    entities: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    """The entities whose changes it gets."""
    confidential_values: bool = False
    """Also send values that are sensitive or came from encrypted files. It needs an `https` URL."""
    withhold: tuple[str, ...] = ()
    """Columns whose values it never gets."""
    max_events: Annotated[int, msgspec.Meta(gt=0, le=100_000)] = 1000
    """The most events in one post."""
    max_bytes: Annotated[int, msgspec.Meta(gt=0, le=100_000_000)] = 1_000_000
    """The largest post. One row's events are never split, so a larger row is sent on its own."""

    def check(self, key: str) -> None:
        require_one_source(self, key, "secret")
        if not (self.secret_file or self.secret_env):
            hint = "Add secret_file or secret_env. Make a secret with `openssl rand -hex 32`."
            raise Mistake(f"{key} needs the key secret_file, to sign its posts with.", hint)

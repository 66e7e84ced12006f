"""The tables [mail], [alerts] and [retention] of ftran.toml."""

from typing import Annotated, Literal

import msgspec

from ftran.config.settings import Seconds
from ftran.config.toml import Mistake, Model, shaped
from ftran.errors import Code, FtranError

MAX_DAYS = 36_500
FULL_HOST_NAME = r"^([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z][A-Za-z0-9-]*\Z"

Address = Annotated[
    str,
    shaped(r"^[A-Za-z0-9.!#$%&'*+/=^_`{|}~-]+@[A-Za-z0-9.-]+\Z", "one bare address, such as ops@example.com"),
]
Timeout = Annotated[float, msgspec.Meta(gt=0, le=600)]

_USUAL_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def require_address(text: str, code: Code) -> str:
    """For one that is typed, rather than configured."""
    try:
        return str(msgspec.convert(text, Address))
    except (msgspec.ValidationError, UnicodeError):
        hint = "Give one bare address, such as name@example.com."
        raise FtranError(code, f"{text} is no email address.", hint) from None


class Mail(Model, frozen=True, kw_only=True):
    host: Annotated[str, shaped(r"^[^\s/@]+\Z", "the server's name alone, such as smtp.example.com")]
    sender: Address
    port: Annotated[int, msgspec.Meta(gt=0, lt=2**16)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: str | None = None
    username: str | None = None
    password_file: str | None = None
    ehlo_name: (
        Annotated[str, shaped(FULL_HOST_NAME, "a full host name, such as ftran.example.com")] | None
    ) = None
    timeout_seconds: Timeout = 20

    def __post_init__(self) -> None:
        if bool(self.username) != bool(self.password_file):
            raise Mistake("mail has only one of username and password_file.", "Give both, or neither.")
        if self.username and self.security == "none":
            raise Mistake("mail would send its password unencrypted.", 'Set security to "starttls" or "tls".')

    @property
    def server_port(self) -> int:
        return self.port or _USUAL_PORTS[self.security]


class Posting(Model, frozen=True, kw_only=True):
    """How alerts, and a subscriber's changes, are sent and tried again."""

    ca_file: str | None = None
    use_proxy: bool = False
    timeout_seconds: Timeout = 20
    max_tries: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 10
    retry_seconds: Seconds = 30


class Alerts(Posting, frozen=True, kw_only=True):
    email: tuple[Address, ...] = ()
    webhooks: dict[str, str] = {}
    """Each URL under a name. A URL may hold a token, so only the name is stored and shown."""
    secret_file: str | None = None
    failed_records: bool = True
    outage_seconds: Seconds = 900
    not_taken_seconds: Seconds = 3600

    def __post_init__(self) -> None:
        for name, url in self.webhooks.items():
            if not url.startswith(("https://", "http://")):
                raise Mistake(f"alerts.webhooks.{name} is not a URL.", "Write it as https://host/path.")
        if self.webhooks and not self.secret_file:
            raise Mistake(
                "alerts has webhooks, but no secret_file to sign their posts with.",
                "Make one with `openssl rand -hex 32 > keys/webhook_secret`, and name it there.",
            )

    @property
    def has_recipients(self) -> bool:
        return bool(self.email or self.webhooks)

    def require_server(self, mail: Mail | None) -> None:
        if self.email and mail is None:
            raise Mistake("alerts has email, but there is no [mail].", "Add [mail], with host and sender.")


class Retention(Model, frozen=True, kw_only=True):
    days: Annotated[int, msgspec.Meta(gt=0, le=MAX_DAYS)] = 90
    keep_failed: bool = False

"""The tables of ftran.toml."""

import ipaddress
import re
from collections.abc import Collection
from datetime import UTC, date, datetime
from string import Formatter
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from ftran.backoff import backoff
from ftran.config.environment import Variable, require_one_source
from ftran.config.toml import Mistake, Model, convert, nearest, shaped, wrong_value
from ftran.errors import Code, FtranError

_MAX_DAYS = 36_500
FULL_HOST_NAME = r"^([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z][A-Za-z0-9-]*\Z"

_USUAL_PORTS = {"starttls": 587, "tls": 465, "none": 25}

Positive = Annotated[int, msgspec.Meta(gt=0)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Timeout = Annotated[float, msgspec.Meta(gt=0, le=600)]

Pause = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Minutes = Annotated[float, msgspec.Meta(gt=0, le=60 * 24 * 90)]
Fingerprint = Annotated[
    str,
    shaped(
        r"^(?: *[0-9A-Fa-f]){40}(?:(?: *[0-9A-Fa-f]){24})? *$",
        "the key's whole fingerprint, as `gpg --fingerprint` prints it",
    ),
]

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
Clock = Annotated[str, shaped(r"^(?:[01][0-9]|2[0-3]):[0-5][0-9]$", 'hours and minutes, such as "06:00"')]

Address = Annotated[
    str,
    shaped(r"^[A-Za-z0-9.!#$%&'*+/=^_`{|}~-]+@[A-Za-z0-9.-]+\Z", "one bare address, such as ops@example.com"),
]
Listen = Annotated[
    str,
    shaped(
        r"^(?:(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(?:[0-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}))?$",
        'an address and a port, such as "127.0.0.1:9738", or "" for none',
    ),
]

# In an event's JSON a section stands beside `date` and the like, which begin with a small letter.
SectionName = Annotated[str, shaped(r"^[A-Z]\w*$", "one word that begins with a capital, such as TaxNumbers")]

Origin = Annotated[
    str,
    shaped(
        r"^https?://(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?/?\Z",
        'an address without a path, such as "https://ftran.example.com"',
    ),
]


class Settings(Model, frozen=True, kw_only=True):
    """[master], which a request type's [file] and then a feed may override."""

    validate_checksum: bool = False
    encryption: bool = False
    gnupg_home: str = "keys/gnupg"
    passphrase_file: str | None = None
    passphrase_env: Variable | None = None
    signed_by: tuple[Fingerprint, ...] = ()
    audit_log: bool = False
    archive: bool = True
    archive_path: str = "@SHARED_DIR/archive"
    archive_error_path: str = "@SHARED_DIR/error"
    receipt_path: str = ""
    settle_seconds: Seconds = 5
    ready_suffix: str = ""
    max_file_bytes: Positive = 2**31
    unit_records: Positive = 50_000


SETTING_NAMES = Settings.__struct_fields__


def take_overrides(table: Any, where: str) -> dict[str, Any]:
    """Remove the [master] keys from another table, and return them checked."""
    if not isinstance(table, dict):
        return {}
    taken = {name: table.pop(name) for name in SETTING_NAMES if name in table}
    checked = convert(taken, Settings, where)
    require_one_source(checked, where, "passphrase")
    # Either source of the passphrase overrides both.
    sources = ("passphrase_file", "passphrase_env")
    return {name: getattr(checked, name) for name in (*taken, *(sources if taken.keys() & sources else ()))}


class Expectation(Model, frozen=True, kw_only=True):
    """When a feed's file is due."""

    by: Clock
    after: Clock = "00:00"
    """An earlier file does not count. Unless it is before `by`, it is on the expected day before."""
    days: Annotated[tuple[Weekday, ...], msgspec.Meta(min_length=1)] = WEEKDAYS[:5]
    holidays: tuple[date, ...] = ()


class Scheduled(Model, frozen=True, kw_only=True):
    """What a feed and an export share."""

    cron: str | None = None
    timezone: str | None = None

    @property
    def zone(self) -> ZoneInfo | None:
        """None stands for the host's own."""
        return None if self.timezone is None else ZoneInfo(self.timezone)

    def _check_zone(self, key: str) -> None:
        try:
            _ = self.zone
        except (ZoneInfoNotFoundError, ValueError, OSError):
            message = f"{key}.timezone is {self.timezone}, which is no time zone."
            raise Mistake(message, 'Write one such as "Europe/London".') from None


class Feed(Scheduled, frozen=True, kw_only=True):
    """A request type and a folder, under a name."""

    request_type: str
    path: str
    file_name: str = ""
    ignore: tuple[str, ...] = ()
    """Patterns of names that lie in its folder on purpose."""
    error_log_path: str | None = None
    values: dict[str, str | int] = {}
    thread_pool: str | None = None
    every_seconds: Positive | None = None
    checksum_wait_seconds: Seconds = 600
    sequence_gaps: Literal["hold", "allow"] = "hold"
    overlap: Literal["hold", "allow"] | None = None
    late_files: Literal["hold", "apply"] | None = None
    expect: Expectation | None = None

    def check(self, key: str) -> None:
        if self.every_seconds and self.cron is not None:
            raise Mistake(f"{key} has both every_seconds and cron.", "Give one of them, not both.")
        self._check_zone(key)

    @property
    def is_scheduled(self) -> bool:
        return bool(self.every_seconds) or self.cron is not None


class Export(Scheduled, frozen=True, kw_only=True):
    """A query, written in a request type's layout to a folder."""

    layout: str
    query: str
    path: str
    file_name: str
    after: str | None = None
    encrypt_to: tuple[Fingerprint, ...] = ()
    sign_with: Fingerprint | None = None
    checksum: bool = False
    if_empty: Literal["skip", "send", "error"] | None = None
    log_tables: tuple[str, ...] = ()

    def check(self, name: str, feeds: Collection[str]) -> None:
        key = f"exports.{name}"
        if not re.fullmatch(r"[\w.-]{1,63}", name):
            raise Mistake(f"{key} cannot be an export's name.", "Use letters, digits, dots, - and _.")
        if self.after is not None and self.cron is not None:
            raise Mistake(f"{key} has both after and cron.", "Give one of them, not both.")
        if self.after is not None and self.after not in feeds:
            raise Mistake(f"{key}.after is {self.after}, which is no feed.", nearest(self.after, feeds))
        self._check_zone(key)
        parts = "{sequence}, {sequence:04}, {date}, {date:%y%m%d}, {time}; with after, {file_name}, {file_id}"
        try:
            sample = self.name_for(1, datetime.now(UTC), "file", 1)
        except ValueError:
            raise Mistake(
                f"{key}.file_name has a part in braces that it cannot have.", f"Use {parts}."
            ) from None
        if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", sample):
            raise Mistake(
                f"{key}.file_name is no file's name.", "Begin it with no dot. A folder goes in path."
            )
        if re.search(r"\.(gz|zip)(\.gpg|\.pgp|\.asc)?\Z", sample.lower()):
            raise Mistake(f"{key}.file_name says that it is packed, and no export is.", "Change its ending.")
        if sample.lower().endswith((".gpg", ".pgp")) and not (self.encrypt_to or self.sign_with):
            raise Mistake(
                f"{key}.file_name says that it is encrypted, but it would go as plain text.",
                "Add encrypt_to, or change its ending.",
            )

    def name_for(self, sequence: int, moment: datetime, answered: str, file_id: int) -> str:
        """Raises ValueError for a part in braces that is not known."""
        parts: dict[str, object] = {"sequence": sequence, "date": moment, "time": moment}
        parts |= {"file_name": answered, "file_id": file_id} if self.after else {}
        usual, name = {"date": "%Y%m%d", "time": "%H%M%S"}, ""
        for text, part, form, _ in Formatter().parse(self.file_name):
            if part is not None and part not in parts:
                raise ValueError(part)
            name += text if part is None else text + format(parts[part], form or usual.get(part, ""))
        return name

    @property
    def when_empty(self) -> str:
        """A file that was refused has no records, and its sender needs the answer most."""
        return self.if_empty or ("send" if self.after else "skip")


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
    password_env: Variable | None = None
    ehlo_name: (
        Annotated[str, shaped(FULL_HOST_NAME, "a full host name, such as ftran.example.com")] | None
    ) = None
    timeout_seconds: Timeout = 20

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
    use_proxy: bool = False
    timeout_seconds: Timeout = 20
    max_tries: Annotated[int, msgspec.Meta(gt=0, le=1000)] = 10
    retry_seconds: Seconds = 30
    secret_file: str | None = None
    secret_env: Variable | None = None


class Alerts(Posting, frozen=True, kw_only=True):
    email: tuple[Address, ...] = ()
    webhooks: dict[str, str] = {}
    """Each URL under a name. A URL may hold a token, so only the name is stored and shown."""
    failed_records: bool = True
    outage_seconds: Seconds = 900
    not_taken_seconds: Seconds = 3600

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


class Retention(Model, frozen=True, kw_only=True):
    days: Annotated[int, msgspec.Meta(gt=0, le=_MAX_DAYS)] | None = None
    """Without it, the daemon purges no file."""
    history_days: Annotated[int, msgspec.Meta(gt=0, le=_MAX_DAYS)] | None = None
    keep_failed: bool = False


class Daemon(Model, frozen=True, kw_only=True):
    listen: Listen = "127.0.0.1:9738"
    """For /metrics and /health."""
    retry_seconds: Pause = 1
    """The first backoff after a fault. Each further one doubles."""
    retry_records_seconds: Pause = 60
    """The same, before RETRY records are tried again."""
    max_retry_seconds: Pause = 900
    stall_seconds: Pause = 3600
    """How long a batch may show no progress, or a file keep growing, before that is a fault."""
    stop_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 5
    """How long a unit gets to commit, once the daemon is told to stop."""
    max_connections: Annotated[int, msgspec.Meta(ge=3)] = 24
    """To the database, for all the feeds and request types of one process."""

    def backoff_after(self, faults: int) -> float:
        return backoff(faults, self.retry_seconds, self.max_retry_seconds)


class Section(Model, frozen=True, kw_only=True):
    table: str
    code: str
    """The column that holds the entity's code."""


class Entity(Model, frozen=True, kw_only=True):
    """A code, and the tracked tables that are its sections."""

    sections: Annotated[dict[SectionName, Section], msgspec.Meta(min_length=1)]


class Subscriber(Posting, frozen=True, kw_only=True):
    """Who is posted the changes of some entities."""

    url: str
    entities: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    confidential_values: bool = False
    """Whether it gets the values that an encrypted file, or one with sensitive fields, wrote."""
    withhold: tuple[str, ...] = ()
    """Columns whose values it never gets."""
    max_events: Annotated[int, msgspec.Meta(gt=0, le=100_000)] = 1000
    max_bytes: Annotated[int, msgspec.Meta(gt=0, le=100_000_000)] = 1_000_000

    def check(self, key: str) -> None:
        require_one_source(self, key, "secret")
        if not (self.secret_file or self.secret_env):
            hint = "Add secret_file or secret_env. Make a secret with `openssl rand -hex 32`."
            raise Mistake(f"{key} needs the key secret_file, to sign its posts with.", hint)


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
    client_secret_env: Variable | None = None
    label: str = "single sign-on"
    """For the button: Sign in with ..."""
    ca_file: str | None = None
    use_proxy: bool = False
    trust_email: bool = False
    """For a provider that vouches for every address, but sends no email_verified."""

    def __post_init__(self) -> None:
        require_one_source(self, "portal.oidc", "client_secret")
        if not is_protected(self.issuer):
            raise wrong_value("portal.oidc.issuer", self.issuer, "an https address, as the provider gives it")


class Portal(Model, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, lt=2**16)] = 8738
    url: Origin | None = None
    """Where users reach it, if that is not this machine's loopback."""
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    tls_key_env: Variable | None = None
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


class Sections(Model, frozen=True, kw_only=True):
    """The tables that a home takes just as they are written."""

    master: Settings = Settings()
    mail: Mail | None = None
    alerts: Alerts = Alerts()
    retention: Retention = Retention()
    entities: dict[str, Entity] = {}
    subscribers: dict[str, Subscriber] = {}
    exports: dict[str, Export] = {}
    daemon: Daemon = Daemon()
    portal: Portal = Portal()

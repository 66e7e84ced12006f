"""The files that come in and go out, their schedules, and how long their records are kept."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime
from string import Formatter
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from ftran.backoff import backoff
from ftran.config.environment import Variable, require_one_source
from ftran.config.settings.values import (
    WEEKDAYS,
    Clock,
    Fingerprint,
    Listen,
    Pause,
    Positive,
    Seconds,
    Weekday,
)
from ftran.config.toml import Mistake, Model, convert, nearest

_MAX_DAYS = 36_500


class Settings(Model, frozen=True, kw_only=True):
    """How files are picked up, verified and archived.

    A request type can override any of these under `[file]`, and a feed can override both.
    """

    validate_checksum: bool = False
    """Require `FILENAME.checksum` beside each dropped file, with the MD5, SHA-1, SHA-256 or SHA-512 of its
    bytes as dropped. The hash may be bare, or as `sha256sum`, `shasum --tag`, `openssl dgst` or `certutil`
    print it."""
    encryption: bool = False
    """Require dropped files to be OpenPGP-encrypted, and accept names that end in `.gpg`, `.pgp` or `.asc`.
    Uploads may still be plain. The values stay out of logs, alerts and receipts."""
    gnupg_home: str = "keys/gnupg"
    """The GnuPG keyring, with your secret key and your partners' public keys. Its `gpg.conf` is ignored."""
    passphrase_file: str | None = None
    """A file with the secret key's passphrase."""
    passphrase_env: Variable | None = None
    """Replaces `passphrase_file`."""
    signed_by: tuple[Fingerprint, ...] = ()
    """Require a valid signature from one of these keys, on uploads too, and refuse posts to the Ingest API.
    It needs `encryption`. Without it, signatures are not checked."""
    audit_log: bool = False
    """Record every change of a record's status in `ftran.file_request_audit`."""
    archive: bool = True
    """Move finished files out of the drop folder. If this is off, they stay and are skipped while unchanged,
    and the recovery journal goes to `var/archive/`."""
    archive_path: str = "@SHARED_DIR/archive"
    """Where COMPLETE files go, each in a folder named after its file id. It also holds the recovery journal.
    """
    archive_error_path: str = "@SHARED_DIR/error"
    """Where ERROR and REJECT files go."""
    receipt_path: str = ""
    """A folder in which to write `NAME.FILE_ID.receipt.json` for the sender when a file ends. It cannot be a
    drop folder."""
    settle_seconds: Seconds = 5
    """How long a file must stay unchanged before it is picked up, unless its checksum matches. Text that
    stops in mid-line waits twelve times as long. 0 turns all waiting off."""
    ready_suffix: str = ""
    """Wait for a marker file instead of `settle_seconds`. With `".done"`, `PAY.csv` is picked up once
    `PAY.csv.done` exists."""
    max_file_bytes: Positive = 2**31
    """The largest file accepted, both as dropped and after decrypting and unpacking."""
    unit_records: Positive = 50_000
    """The most records in one transaction. Large records make units smaller. Lowering it also affects a file
    that was interrupted."""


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
    """The daemon raises one alert for each deadline that passes without a file, even if the feed has no
    schedule.

    A refused file does not count.
    """

    by: Clock
    """The deadline in the feed's time zone, such as `"06:00"`."""
    after: Clock = "00:00"
    """Files that arrive earlier do not count. If this is not before `by`, it falls on the previous expected
    day."""
    days: Annotated[tuple[Weekday, ...], msgspec.Meta(min_length=1)] = WEEKDAYS[:5]
    """The days on which a file is expected."""
    holidays: tuple[date, ...] = ()
    """Dates on which no file is expected."""


class Scheduled(Model, frozen=True, kw_only=True):
    """What a feed and an export share."""

    cron: str | None = None
    """When the daemon runs it, in standard cron syntax such as `"30 6 * * mon-fri"`. A fixed time runs once
    when the clocks change."""
    timezone: str | None = None
    """The time zone of its schedule, such as `"Europe/London"`. The default is the host's."""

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
    """A request type and a drop folder, run by `ftran run --feed NAME` or by the daemon.

    It also takes any key of `[master]`. A `cron` time missed while the daemon was down is made up only within
    15 minutes.
    """

    request_type: str
    """The request type's code."""
    path: str
    """The drop folder, such as `"@SHARED_DIR/acme"`."""
    file_name: str = ""
    """Pick up only matching names, as `--file-name` does. Two feeds on one folder must not match the same
    file."""
    ignore: tuple[str, ...] = ()
    """Names that belong in the folder, such as `["NOTES%"]`, and should not be reported as not taken."""
    error_log_path: str | None = None
    """The default for `--error-log-path`."""
    values: dict[str, str | int] = {}
    """Constant fields that every record gets, such as `{ partner = "ACME" }`."""
    thread_pool: str | None = None
    """The default for `--thread-pool`."""
    every_seconds: Positive | None = None
    """How often the daemon polls the folder. A local folder is also watched, so its files start at once. Give
    this or `cron`, or the daemon picks up nothing."""
    checksum_wait_seconds: Seconds = 600
    """How long the daemon waits for a file's checksum before it rejects the file."""
    sequence_gaps: Literal["hold", "allow"] = "hold"
    """Whether a file waits, as `SEQUENCE_GAP`, when the previous sequence number is missing. Sequences that
    are text or begin with a date are never checked for gaps."""
    overlap: Literal["hold", "allow"] | None = None
    """Overrides the request type's `overlap`."""
    late_files: Literal["hold", "apply"] | None = None
    """Overrides the request type's `late_files`."""
    expect: Expectation | None = None

    def check(self, key: str) -> None:
        if self.every_seconds and self.cron is not None:
            raise Mistake(f"{key} has both every_seconds and cron.", "Give one of them, not both.")
        self._check_zone(key)

    @property
    def is_scheduled(self) -> bool:
        return bool(self.every_seconds) or self.cron is not None


class Export(Scheduled, frozen=True, kw_only=True):
    """An outbound file: a query's rows, written in a request type's layout and delivered to a folder.

    `timezone` also applies to the file's name and, if set, to the query. After downtime, the daemon makes one
    file for any missed `cron` times.
    """

    layout: str
    """The request type that describes the file."""
    query: str
    """A SQL file in `request_types/`, or else in the home, whose last statement returns a column for each
    field. It can read the view `ftran.this_export`, and its updates commit together with the file. If a
    record sums several marked rows, return their number as `marked_rows`."""
    path: str
    """The folder to deliver to. A missing one is created only in `@SHARED_DIR` and `@INSTALL_DIR`."""
    file_name: str
    """The name, which may contain `{sequence}`, `{date}` and `{time}`, optionally formatted as in
    `{sequence:04}` or `{date:%y%m%d}`. With `after`, it may also contain `{file_id}` and `{file_name}`
    (without extensions)."""
    after: str | None = None
    """A feed, each of whose files gets one acknowledgement when it ends, even if it was refused. Use it
    instead of `cron`."""
    encrypt_to: tuple[Fingerprint, ...] = ()
    """The partner's keys. End `file_name` in `.gpg`, or in `.asc` for ASCII armour. Without this, the file is
    plain text, even where the query reads tables that encrypted files filled."""
    plain_text: bool = False
    """Allow the acknowledgement of an encrypted feed to go without `encrypt_to`."""
    sign_with: Fingerprint | None = None
    """Your key to sign with."""
    checksum: bool = False
    """Follow each file with `NAME.checksum`, which holds the SHA-256 of the bytes sent."""
    if_empty: Literal["skip", "send", "error"] | None = None
    """What to do when the query returns no rows. The default is `"skip"`, which uses no sequence number, or
    `"send"` with `after`."""
    log_tables: tuple[str, ...] = ()
    """Tables that the query writes and reads, but whose rows are not sent, such as a counter. Any other row
    that it marks must be in the file."""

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


class Retention(Model, frozen=True, kw_only=True):
    """How long records and history are kept. The daemon purges every hour, and `ftran purge` on demand."""

    days: Annotated[int, msgspec.Meta(gt=0, le=_MAX_DAYS)] | None = None
    """Purge a file's records this long after it was closed, last retried or last had its rejects written.
    Without it, the daemon purges no records."""
    history_days: Annotated[int, msgspec.Meta(gt=0, le=_MAX_DAYS)] | None = None
    """Purge history older than this, except that of files whose records are still kept. Without it, history
    is kept forever."""
    keep_failed: bool = True
    """Keep a file's records until its failed ones have been corrected or ignored. With `false`, failed
    records are purged too."""


class Daemon(Model, frozen=True, kw_only=True):
    """Settings of `ftran daemon`. How often it looks in a folder is set on each feed."""

    listen: Listen = "127.0.0.1:9738"
    """Where to serve `/health` and the Prometheus `/metrics`, which need no login."""
    retry_seconds: Pause = 1
    """The first backoff after a feed fails. It doubles each time."""
    retry_records_seconds: Pause = 60
    """The first backoff before RETRY records are tried again. It doubles each time."""
    max_retry_seconds: Pause = 900
    """The longest backoff."""
    stall_seconds: Pause = 3600
    """How long a batch may make no progress, or a file keep growing, before that counts as a fault. Set it
    above your slowest unit."""
    stop_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 5
    """How long a unit gets to commit after SIGTERM or Ctrl-C before it is rolled back."""
    max_connections: Annotated[int, msgspec.Meta(ge=3)] = 24
    """The database connections shared by a daemon's feeds, or by a portal's background work. Each active feed
    counts as three. Allow three more for the daemon, and one for each mail server, webhook and subscriber."""

    def backoff_after(self, faults: int) -> float:
        return backoff(faults, self.retry_seconds, self.max_retry_seconds)

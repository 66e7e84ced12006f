"""What a file writes, and the guards on that."""

import re
from typing import Annotated, Literal

import msgspec

from ftran.config.settings import Natural, Positive
from ftran.config.toml import Model, shaped
from ftran.config.type_spec.layout import (
    Function,
)

Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]

Kind = Literal["insert", "update", "upsert", "delete", "sql", "python", "http"]

_BUILT_IN_KEYS = ("table", "match", "columns", "writes", "each")
_HTTP_KEYS = (
    "url",
    "template",
    "token_file",
    "allow_plain_http",
    "token_env",
    "username",
    "ca_file",
    "use_proxy",
    "timeout_seconds",
    "attempts",
)

KEYS_OF_KIND: dict[Kind, tuple[str, ...]] = {
    "insert": (*_BUILT_IN_KEYS, "on_existing"),
    "update": (*_BUILT_IN_KEYS, "blank", "only_if_newer"),
    "upsert": (*_BUILT_IN_KEYS, "blank", "only_if_newer"),
    "delete": _BUILT_IN_KEYS,
    "sql": ("file", "handles_order", "undo", "writes", "tangled", "public_tables"),
    "python": ("function", "handles_order", "public_tables"),
    "http": _HTTP_KEYS,
}
"""The keys that each kind takes, besides kind, when and entity. It must have the first."""


class Service(Model, frozen=True, kw_only=True):
    """The steps that apply a record, in order.

    They all commit together with the record's status, or none does.
    """

    kind: Kind
    """A built-in write to a table, your own SQL or Python, or an HTTP post. `"http"` must come last, in a
    type that is not atomic."""
    when: str | None = None
    """A PostgreSQL condition on the fields. Where it is false or null, this service skips the record."""
    entity: str | None = None
    """For `service_logs`, a field that identifies what was touched, or a name for its kind. The default is
    the table and its `match`."""

    table: str = ""
    """The table or view, written as in SQL: `'billing."Order"'`."""
    each: str | None = None
    """Write a row for each of these children instead of one for the record. An upsert keeps the rows of
    children that are no longer sent."""
    match: tuple[str, ...] = ()
    """The columns that find a record's row, which should be indexed. The default is the primary key, or else
    a unique index, that the fields supply. All matching rows are changed."""
    columns: dict[str, str] = {}
    """The columns to write, as `{ column = "field" }`. By default, each field goes to the column of the same
    name."""
    on_existing: Literal["error", "skip"] = "error"
    """Whether an existing row fails the record, or is left alone while the record counts as PROCESSED."""
    blank: Literal["keep", "clear"] = "keep"
    """Whether an empty field keeps the column's value or sets it to null. With `"keep"`, the value `#CLEAR`
    sets it to null."""
    only_if_newer: str | None = None
    """A version or timestamp column. The row is changed only if the record's value is newer, and the record
    is PROCESSED either way."""

    file: str = ""
    """A script beside the TOML file, which reads the table `records` and must not commit. Rows of
    `(record_no, message)` from its last statement fail those records."""
    function: Function | None = None
    """A function of `(frame, connection)` that returns `(record_no, message)` rows for the records it
    refuses. It raises `ftran.PassingFault` for a transient fault. It may be called several times for a
    record."""
    handles_order: bool = False
    """Promise that your code keeps each key's records in order. It then gets a whole unit at once, rather
    than one record per key."""
    undo: bool = True
    """Turn this off to promise that the script writes nothing for the records it fails, which saves a
    rollback and a rerun."""
    writes: tuple[str, ...] | None = None
    """The only tables in which the script inserts or deletes rows, which lets `references` be checked sooner.
    For a built-in service, the tables to which a trigger redirects its rows."""
    tangled: str | None = None
    """A SQL file that selects the `record_no` of records that depend on other keys. In a `serial` type with
    this one service, only those run serially, after the rest."""
    public_tables: tuple[str, ...] = ()
    """Lists, such as of valid codes, that your messages may quote to senders and limited users. The first
    1,000 rows of each count."""

    url: Annotated[str, shaped(r"^https?://", "an address that begins with https:// or http://")] | None = (
        None
    )
    """The endpoint, which must apply each idempotency key only once. Redirects are not followed, and the
    query string is never logged."""
    template: str | None = None
    """An XML template beside the TOML file. Without one, posts are JSON, as for the Ingest API."""
    token_file: str | None = None
    """A file with a bearer token. It needs an `https` or loopback `url`."""
    token_env: str | None = None
    """An environment variable to use instead of `token_file`."""
    username: str | None = None
    """Use Basic authentication, with the token as the password."""
    allow_plain_http: bool = False
    """Send the token over plain `http` to another host, on a network that you trust."""
    ca_file: str | None = None
    """The CA certificates to trust instead of the system's, as PEM."""
    use_proxy: bool = False
    """Post through the proxy in the run's or worker's environment."""
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 30
    """How long to wait to connect, for each read and write, and for the whole response body."""
    attempts: Positive = 4
    """How often a post is tried, with exponential backoff, before its records become RETRY. Timeouts, lost
    connections, unreadable responses and 408, 409, 425, 429 and 5xx count as transient."""

    @property
    def built_in(self) -> bool:
        return self.kind in ("insert", "update", "upsert", "delete")

    @property
    def label(self) -> str:
        """How messages and service logs name it. A URL may hold a secret before its host or in its query."""
        url = re.sub(r"(?<=//)[^/]*@|\?.*", "", self.url or "")
        target = self.table or self.file or self.function or url
        return f"{self.kind} {target}"


class RowLimits(Model, frozen=True, kw_only=True):
    """Limits for one table, which override those in `[guards]`."""

    max_changed: Natural | None = None
    """The most rows of a table that a file may change."""
    max_changed_percent: Percent | None = None
    """The largest share of a table's rows that a file may change."""
    max_deleted: Natural | None = None
    """The most rows of a table that a file may delete. `TRUNCATE` trips any limit on deletes."""
    max_deleted_percent: Percent | None = None
    """The largest share of a table's rows that a file may delete."""


class Guards(RowLimits, frozen=True, kw_only=True):
    """A file that trips a guard is HELD, with nothing applied, until someone approves or declines it.

    Guards do not see what `python` and `http` services would do.
    """

    approval: bool = False
    """Hold every file for approval by someone other than the person who uploaded or ran it."""
    max_failed_percent: Percent | None = None
    """The largest share of a file's records that may fail."""
    max_count_change_percent: Annotated[float, msgspec.Meta(ge=0, le=10**6)] | None = None
    """How far the record count may be from the median of the feed's last ten complete files, not counting
    corrections. It needs three such files."""
    tables: dict[str, RowLimits] = {}

    @property
    def watches_writes(self) -> bool:
        limits = (self.max_changed, self.max_changed_percent, self.max_deleted, self.max_deleted_percent)
        return self.approval or bool(self.tables) or any(limit is not None for limit in limits)


class Snapshot(Model, frozen=True, kw_only=True):
    """Each file is a full snapshot of a table, so rows that it lacks are deleted or marked as ended.

    A failed record still counts as present. Corrections and API posts are never snapshots.
    """

    table: str
    """The table that the file lists in full."""
    match: tuple[str, ...] = ()
    """The columns that identify a row. The default is the `match` of the table's service, or else the primary
    key."""
    columns: dict[str, str] = {}
    """`{ column = "field" }`, where the names differ."""
    where: str | None = None
    """A PostgreSQL condition for the rows that one file covers. It can read header, footer and feed values,
    as in `region = file_values ->> 'region'`."""
    end_column: str | None = None
    """Set this column on missing rows instead of deleting them. To revive a row that returns, have a service
    reset it."""
    end_value: str | bool | int | None = None
    """The value that marks a row as ended, such as `false` or `"I"`. By default the column gets the current
    time, and any value means ended."""
    max_missing_percent: Percent = 5
    """Hold a file that lacks a larger share of the live rows."""

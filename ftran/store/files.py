"""The table file_request, and the versions of request types that its rows point at."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from typing import Any, Literal

import msgspec
from psycopg import Cursor
from psycopg.rows import args_row
from psycopg.types.json import Jsonb

from ftran.config.home import Home
from ftran.config.request_type import RequestType, TypeSource, template_names
from ftran.errors import Code, FtranError, Particulars
from ftran.statuses import State
from ftran.store import details, locks, queries, seals
from ftran.store.database import Connection
from ftran.store.groups import GroupCounts
from ftran.wording import storable

_SQL = queries.load(__package__, "files.sql")

Kind = Literal["regular", "rejects", "whole", "correction"]
"""The last is for a correction that was refused before its kind was known, or is older than kinds."""

NOW = object()
"""As a column's value: the database's clock or, for a tick, its counter."""
_IDS = "file ids"
_NOW_OF = {False: "clock_timestamp()", True: "nextval('ftran.file_tick')"}


@dataclass(frozen=True)
class File:
    file_id: int
    request_type: str
    file_name: str
    status: str
    state: State
    kind: Kind
    error_code: str | None
    error_message: str | None
    error_hint: str | None
    error_particulars: Particulars | None
    total: int
    processed: int
    failed: int
    skipped: int
    pending: int
    rows_inserted: int
    rows_changed: int
    rows_left: int
    rows_deleted: int
    version: str
    services_version: str
    batch_id: int | None
    actor: str
    feed: str | None
    feed_name: str | None
    origin: str | None
    origin_stamp: str | None
    corrects_file_id: int | None
    member_of: int | None
    """The zip that it came in."""
    member_count: int
    """Above 0 for a zip of several files, which has no records of its own."""
    grew_from: int | None
    cut_record: int | None
    plain_name: str
    size_bytes: int | None
    sha256: str | None
    records_sha256: str | None
    compared_by: str | None
    ids_by: str | None
    allow_duplicate: bool
    record_bytes: int
    sequence: str | None
    file_key: str | None
    group_counts: GroupCounts | None
    layout: dict[str, Any] | None
    feed_values: dict[str, str]
    constants: dict[str, str | None]
    encrypted: bool
    confidential: bool
    """Its values, or rows within its services' reach, are secret: nothing that may quote them is logged."""
    error_log_path: str | None
    error_log: str | None
    archived_to: str | None
    accepted_at: datetime
    started_at: datetime | None
    start_tick: int | None
    """Its place in the order of applying, once it has been let through."""
    end_tick: int | None
    screened_at: datetime | None
    ended_at: datetime | None
    closed_at: datetime | None
    rejects_written_at: datetime | None
    purged_at: datetime | None
    erased_at: datetime | None
    """When an entity that it held was last erased."""
    sealed_at: datetime | None
    """Since then its hashes are stored sealed. Here they are open, if this host has the key."""
    uploaded: bool
    ticket: str | None
    merge_seconds: int
    merged_into: int | None
    """The first file of its job, which may be itself."""
    untracked_writes: list[str]
    """The tables that it wrote while they kept no history."""
    undone_at: datetime | None
    undone_by: str | None
    undo_conflicts: int | None
    """How many its undo left as they were."""

    @property
    def counts(self) -> dict[str, int]:
        """They add up to `total`."""
        return {name: getattr(self, name) for name in ("processed", "failed", "skipped", "pending")}

    @property
    def is_wholly_undone(self) -> bool:
        return self.undo_conflicts == 0

    @property
    def waits_for_merge(self) -> bool:
        return self.state == "INIT"

    @property
    def as_job(self) -> str:
        """As its uploader knows it."""
        return f"{self.file_name} (job {self.file_id})"

    def __str__(self) -> str:
        return f"{self.file_name} (file {self.file_id})"


@dataclass(frozen=True)
class Tally:
    """What services did to the rows of their tables."""

    inserted: int = 0
    changed: int = 0
    left: int = 0
    deleted: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


_COLUMNS = ", ".join(field.name for field in fields(File))
SEALED_COLUMNS = ("sha256", "records_sha256", "origin_stamp")
"""An object's stamp in a bucket has a hash of its bytes."""
SINCE_RESTART = _SQL["since_restart"]
UPLOADS_FEED, POSTS_FEED = "upload", "ingest"
"""The lines in which the files that lie in no folder wait."""

_SOURCES: dict[str, TypeSource] = {}
"""By the hash of their text, so they hold for any database."""

_COUNTED_AS = {"processed": ("PROCESSED",), "failed": details.FAILED, "skipped": details.SKIPPED}


def _cursor(connection: Connection) -> Cursor[File]:
    """For `_COLUMNS`. By their places: reading so many names takes longer than the query does."""

    def opened(*values: Any) -> File:
        if not (file := File(*values)).sealed_at:
            return file
        texts: dict[str, Any] = {name: getattr(file, name) for name in SEALED_COLUMNS}
        for name, text in texts.items():
            texts[name] = seals.opened_text(connection, text, must=False)
        return replace(file, **texts)

    return connection.cursor(row_factory=args_row(opened))


def where(connection: Connection, clauses: str, **parameters: Any) -> list[File]:
    """The files that the clauses choose."""
    cursor = _cursor(connection)
    return cursor.execute(f"SELECT {_COLUMNS} FROM ftran.file_request {clauses}", parameters).fetchall()


def _values(columns: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
    marks = [
        _NOW_OF[name.endswith("_tick")] if value is NOW else f"%({name})s" for name, value in columns.items()
    ]
    return marks, {
        name: Jsonb(value) if isinstance(value, dict) else value for name, value in columns.items()
    }


def next_id(connection: Connection) -> int:
    return int(connection.execute(_SQL["next_id"], {"lock": locks.key_of(_IDS)}).fetchall()[0][0])


def give_back_ids(connection: Connection, tried: File) -> None:
    """Those of a file that was rolled back and of its members, unless another has been drawn since."""
    ids = {"first": tried.file_id, "last": tried.file_id + tried.member_count}
    connection.execute(_SQL["give_back_ids"], ids | {"lock": locks.key_of(_IDS)})


def insert(connection: Connection, **columns: Any) -> File:
    marks, parameters = _values(columns)
    statement = f"INSERT INTO ftran.file_request ({', '.join(columns)}) VALUES ({', '.join(marks)})"
    return _cursor(connection).execute(f"{statement} RETURNING {_COLUMNS}", parameters).fetchall()[0]


def update(connection: Connection, file_id: int, **columns: Any) -> File:
    """Set facts about a file. Its status changes only through `take_step`, and its counts through `count`."""
    marks, parameters = _values(columns)
    changes = ", ".join(f"{name} = {mark}" for name, mark in zip(columns, marks, strict=True))
    statement = f"UPDATE ftran.file_request SET {changes} WHERE file_id = %(file_id)s RETURNING {_COLUMNS}"
    return _cursor(connection).execute(statement, parameters | {"file_id": file_id}).fetchall()[0]


def note_rejects_written(connection: Connection, file: File) -> None:
    """From the first time on, a retry is warned that the records may come again in that copy."""
    update(connection, file.file_id, rejects_written_at=file.rejects_written_at or NOW)


def find(connection: Connection, file_id: int) -> File | None:
    return next(iter(where(connection, "WHERE file_id = %(file_id)s", file_id=file_id)), None)


def get(connection: Connection, file_id: int) -> File:
    found = find(connection, file_id)
    if not found:
        raise FtranError(Code.UNKNOWN_FILE, f"There is no file {file_id}.", "`ftran files` lists them.")
    return found


def unfinished(connection: Connection, request_type: str, feed: str | None) -> list[File]:
    return where(connection, _SQL["line"].format(only=""), request_type=request_type, feed=feed)


def first_unfinished(connection: Connection, request_type: str, feed: str) -> File | None:
    return _first_in_line(connection, request_type, feed, "")


def next_to_apply(connection: Connection, request_type: str, feed: str | None) -> File | None:
    """The first that is PENDING or HELD. A member counts only once it has started."""
    return _first_in_line(connection, request_type, feed, _SQL["to_apply"])


def _first_in_line(connection: Connection, request_type: str, feed: str | None, only: str) -> File | None:
    clauses = f"{_SQL['line'].format(only=only)} LIMIT 1"
    return next(iter(where(connection, clauses, request_type=request_type, feed=feed)), None)


def waiting_types(connection: Connection, feed: str) -> list[str]:
    """The request types with unfinished files in that line, the one that has waited longest first."""
    return [code for (code,) in connection.execute(_SQL["waiting_types"], {"feed": feed})]


def of_job(connection: Connection, job_id: int) -> list[File]:
    """A file, and those that were merged into it."""
    clauses = "WHERE file_id = %(job_id)s OR merged_into = %(job_id)s ORDER BY file_id"
    return where(connection, clauses, job_id=job_id)


def members(connection: Connection, zipped: File) -> list[File]:
    """In the order of applying. Any other file has none."""
    clauses = "WHERE member_of = %(file_id)s ORDER BY file_id"
    return where(connection, clauses, file_id=zipped.file_id) if zipped.member_count else []


def zip_of(connection: Connection, file: File) -> File | None:
    """None too while that is still being accepted."""
    return find(connection, file.member_of) if file.member_of else None


def is_in_atomic_zip(connection: Connection, file: File) -> bool:
    zipped = zip_of(connection, file)
    return zipped is not None and stored_type(connection, zipped.version).atomic


def of_batch(connection: Connection, batch_id: int) -> list[File]:
    clauses = "WHERE batch_id = %(batch_id)s ORDER BY coalesce(start_tick, end_tick), file_id"
    return where(connection, clauses, batch_id=batch_id)


def with_waiting_records(connection: Connection, request_type: str) -> list[File]:
    return where(connection, _SQL["with_waiting_records"], request_type=request_type)


def with_only_a_retrys_end_left(connection: Connection, request_type: str) -> list[File]:
    return where(connection, _SQL["with_only_a_retrys_end_left"], request_type=request_type)


def open_retry(connection: Connection, file: File) -> None:
    connection.execute(_SQL["open_retry"], [file.file_id])


def has_open_retry(connection: Connection, file: File) -> bool:
    return bool(connection.execute(_SQL["has_open_retry"], [file.file_id]).rowcount)


def close_retry(connection: Connection, file: File) -> None:
    connection.execute(_SQL["close_retry"], [file.file_id])


def with_those_waiting(connection: Connection, file: File) -> list[File]:
    """The file as it is now, and those of its type that are under way or have records that wait."""
    clauses = _SQL["with_those_waiting"].format(with_waiting_records=_SQL["with_waiting_records"])
    return where(connection, clauses, request_type=file.request_type, file_id=file.file_id)


def relatives(connection: Connection, file: File) -> list[File]:
    """The file that it corrects, and those that correct either, at any remove."""
    return where(connection, _SQL["relatives"], file_id=file.file_id)


def family(connection: Connection, file: File) -> list[File]:
    """With its relatives, the original first."""
    return sorted([file, *relatives(connection, file)], key=lambda one: one.file_id)


def applied_since(connection: Connection, file: File) -> list[File]:
    """Of any request type."""
    return where(connection, _SQL["applied_since"], file_id=file.file_id, start_tick=file.start_tick)


def search(
    connection: Connection,
    *,
    name: str | None = None,
    request_type: str | None = None,
    status: str | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
    limit: int | None = None,
) -> list[File]:
    """Newest first. In `name`, % stands for any text, and the extension may be left off."""
    like = name and storable(name).replace("\\", "\\\\").replace("_", "\\_")
    request_type = request_type and storable(request_type)
    filters = {"request_type": request_type, "status": status, "since": since, "before": before}
    return where(connection, _SQL["search"], name=like, limit=limit, **filters)


def count(connection: Connection, file_id: int, statuses: Mapping[str, int], tally: Tally) -> int:
    """Add records to the counts, by status, and return how many have failed in all.

    It also notes which untracked tables the open transaction wrote, so call it after a file's writes.
    """
    added = {name: sum(statuses.get(one, 0) for one in counted) for name, counted in _COUNTED_AS.items()}
    return int(
        connection.execute(_SQL["count"], {"file_id": file_id, **added, **asdict(tally)}).fetchall()[0][0]
    )


def change_state(
    connection: Connection, file: File, step: dict[str, Any], columns: dict[str, Any]
) -> File | None:
    """None if it is in none of the step's `sources`. Only `take_step` calls it."""
    marks, parameters = _values(columns)
    changes = ", ".join(f"{name} = {mark}" for name, mark in zip(parameters, marks, strict=True))
    statement = _SQL["change_state"].format(changes=changes, columns=_COLUMNS)
    return _cursor(connection).execute(statement, parameters | step | {"file_id": file.file_id}).fetchone()


def cause_columns(why: FtranError | None) -> dict[str, Any]:
    facts = why.particulars if why else None
    return {
        "error_particulars": facts and facts | {"quoted": storable(str(facts["quoted"]))},
        "error_code": why and why.code.value,
        "error_message": why and storable(why.text),
        "error_hint": why and why.hint,
    }


def keep_version(connection: Connection, source: TypeSource) -> str:
    parameters = {"hash": source.hash, "code": source.code, "toml": source.toml, "files": Jsonb(source.files)}
    connection.execute(_SQL["keep_version"], parameters)
    return source.hash


def version(connection: Connection, version_hash: str) -> TypeSource | None:
    row = connection.execute(_SQL["version"], {"hash": version_hash}).fetchone()
    return TypeSource(*row) if row else None


def list_request_type(connection: Connection, current: RequestType) -> None:
    """For SQL, which cannot read the home."""
    facts = {"code": current.code, "description": current.description, "columns": template_names(current)}
    connection.execute(_SQL["list_type"], facts)


def list_request_types(connection: Connection, home: Home) -> None:
    codes = home.request_type_codes()
    for code in codes:
        # A mistake in one is for its own run to report.
        with suppress(FtranError):
            list_request_type(connection, home.request_type(code))
    connection.execute(_SQL["unlist_other_types"], {"codes": codes})


def versions(connection: Connection, code: str) -> list[RequestType]:
    """Those that files were accepted under, the latest first."""
    rows = connection.execute(_SQL["versions"], [storable(code)])
    return [RequestType.stored(TypeSource(*row)) for row in rows]


def current_type(connection: Connection, home: Home, code: str) -> RequestType:
    """For questions about its files: the home's or, if that is gone or has a mistake, its latest version."""
    try:
        return home.request_type(code)
    except FtranError:
        for latest in versions(connection, code):
            return latest
        raise


def field_names(connection: Connection, home: Home, code: str) -> set[str]:
    """In any version of a request type."""
    of_feeds = (name for feed in home.feeds.values() if feed.request_type == code for name in feed.values)
    return {*of_feeds, *(field.name for one in versions(connection, code) for field in one.every_field)}


def stored_type(connection: Connection, version_hash: str) -> RequestType:
    if not (source := _SOURCES.get(version_hash)):
        source = TypeSource(*connection.execute(_SQL["version"], {"hash": version_hash}).fetchall()[0])
        _SOURCES[source.hash] = source
    return RequestType.stored(source)


def request_type(connection: Connection, file: File) -> RequestType:
    """The file's request type as it was when the file was accepted, with the services that it runs under."""
    accepted = stored_type(connection, file.version).for_file(file.file_name)
    if file.services_version != file.version:
        accepted = accepted.with_services_of(stored_type(connection, file.services_version))
    if is_in_atomic_zip(connection, file):
        accepted = msgspec.structs.replace(accepted, atomic=True)
    return accepted.with_feed_values(list(file.feed_values)).for_columns(
        (file.layout or {}).get("places", ())
    )

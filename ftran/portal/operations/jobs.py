"""The files that were taken or refused, each as a job."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from psycopg.rows import dict_row

from ftran.batch.engine import Engine
from ftran.errors import Code
from ftran.file_states import RETRIED
from ftran.history import timeline
from ftran.portal.access import rights
from ftran.portal.access.user import User
from ftran.portal.operations import errands
from ftran.portal.operations.downloads import MAX_WORKBOOK_ROWS
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import MAX_ID, SQL, wanted
from ftran.statuses import State
from ftran.store.files import Kind

PAGE_SIZE = 25

JobState = Literal[
    "INIT", "READY", "HELD", "RUNNING", "STOPPED", "COMPLETE", "FAILED", "CANCELLED", "DECLINED", "UNDONE"
]


@dataclass(frozen=True)
class Job:
    file_id: int
    request_type: str
    file_name: str
    actor: str
    ticket: str | None
    feed_name: str | None
    uploaded: bool
    status: str
    state: JobState
    """For the API: `file_state`, in which an approved file is READY, or COMPLETE if it had ended before."""
    file_state: State
    kind: Kind
    has_outstanding: bool
    """Whether it has records that failed, or that a cancel left, and that nothing has settled since."""
    error_code: str | None
    cause: str | None
    total: int
    processed: int
    failed: int
    skipped: int
    pending: int
    merged_into: int | None
    corrects_file_id: int | None
    corrected_by: list[int]
    accepted_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    purged_at: datetime | None
    undone_at: datetime | None
    undone_by: str | None
    undo_conflicts: int | None
    has_original: bool
    has_secrets: bool
    is_changing: bool

    @property
    def has_errors(self) -> bool:
        """Whether it has ended with records that are still to be mended."""
        return self.has_outstanding and self.is_open_to_retries

    @property
    def is_open_to_retries(self) -> bool:
        return self.file_state in RETRIED and not self.purged_at

    @property
    def is_queued(self) -> bool:
        """A correction that is kept, and waits for another file."""
        return self.file_state == "READY" and self.kind != "regular" and self.error_code == Code.FEED_BLOCKED

    @property
    def has_rejects(self) -> bool:
        """Whether `downloads.errors` is sure to give them. If not, there is `downloads.error_list`."""
        return self.has_errors and not self.has_secrets and self.failed <= MAX_WORKBOOK_ROWS


@dataclass(frozen=True)
class Filters:
    text: str | None = None
    """A file's id, or a part of its name, ticket, actor or feed."""
    request_type: str | None = None
    status: str | None = None
    states: Collection[str] = ()
    actor: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    with_errors: bool = False
    file_states: Collection[State] = ()


@dataclass(frozen=True)
class JobPage:
    jobs: list[Job]
    older: int | None
    """The `before` of the next page, if there is one."""
    newer: int | None
    """The `after` of the page before."""


def search(
    user: User,
    engine: Engine,
    filters: Filters,
    *,
    before: int | None = None,
    after: int | None = None,
    limit: int = PAGE_SIZE,
) -> JobPage:
    """Newest first."""
    since, until = timeline.days(filters.first_day, filters.last_day)
    texts = {name: wanted(getattr(filters, name)) for name in ("text", "request_type", "status", "actor")}
    before, after = (None if end is None else min(max(end, 0), MAX_ID) for end in (before, after))
    found = _select(
        user,
        engine,
        **texts,
        states=[wanted(state) for state in filters.states] or None,
        file_states=list(filters.file_states) or None,
        with_errors=filters.with_errors,
        since=since,
        until=until,
        before=before,
        after=after,
        limit=limit + 1,
    )
    jobs, has_more = sorted(found[:limit], key=lambda job: -job.file_id), len(found) > limit
    has_older, has_newer = (has_more, before is not None) if after is None else (True, has_more)
    if not jobs:
        return JobPage([], None, None)
    return JobPage(jobs, jobs[-1].file_id if has_older else None, jobs[0].file_id if has_newer else None)


def get(user: User, engine: Engine, file_id: int) -> Job:
    return _select(user, engine, file_id=rights.file_for(engine, user, file_id).file_id)[0]


def merged_with(user: User, engine: Engine, job: Job) -> list[Job]:
    """All the files of a merged job, in the order of applying."""
    return _select(user, engine, job_id=job.merged_into)[::-1] if job.merged_into else []


def _select(user: User, engine: Engine, **given: Any) -> list[Job]:
    names = "request_type status actor file_id job_id since until before after text states file_states limit"
    parameters = dict.fromkeys(names.split()) | {"with_errors": False, "allowed": user.request_types} | given
    query = SQL["jobs"].format(direction="DESC" if parameters["after"] is None else "ASC")
    rows = engine.connection.cursor(row_factory=dict_row).execute(query, parameters, prepare=False).fetchall()
    masking = Masking(user, engine)
    return [_job(engine, masking, **row) for row in rows]


def _job(engine: Engine, masking: Masking, *, confidential: bool, **row: Any) -> Job:
    has_secrets = bool(masking.fields(row["request_type"]))
    row["cause"] = masking.message(
        row["request_type"], row["error_code"], row["cause"], confidential=confidential
    )
    row["has_original"] &= not has_secrets
    is_changing = row["file_state"] in ("INIT", "READY", "APPROVED", "RUNNING") or errands.is_at_work(
        engine, row["file_id"]
    )
    return Job(**row, has_secrets=has_secrets, is_changing=is_changing)

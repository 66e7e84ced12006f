"""Files, each as a job: handing one in, the list, and how one stands."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, BinaryIO, Literal

from psycopg.rows import dict_row

from ftran.config.bank_formats import STRUCTURES
from ftran.config.request_type import RequestType, column_name, has_template
from ftran.engine.context import Engine
from ftran.engine.state import RETRIED
from ftran.errors import Code, FtranError
from ftran.features.corrections import fixes
from ftran.features.history import events
from ftran.features.uploads import previewed, uploads
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import background_tasks
from ftran.portal.operations.downloads import MAX_WORKBOOK_ROWS
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import MAX_ID, SQL, wanted
from ftran.reports import field_words
from ftran.statuses import State
from ftran.store import files, locks, marks
from ftran.store.files import File, Kind, Tally
from ftran.store.groups import in_words

PAGE_SIZE = 25

Shade = Literal["plain", "errors", "waiting", "unpublished", "partly", "queued", "dropped"]
"""What the pages say beside a state: with errors, with records waiting, not published, and so on."""

_JOB_NUMBER = re.compile(r"(?i)(?:\b(?:job|file)\s+#?|#)([0-9]{1,18})(?!\S)")
_MOST_WORDS = 10

JobState = Literal[
    "INIT", "READY", "HELD", "RUNNING", "STOPPED", "COMPLETE", "FAILED", "CANCELLED", "DECLINED", "UNDONE"
]

_FAILED_CHECKS = {
    Code.TOO_LARGE: "Too large",
    Code.CHECKSUM_FAILED: "The checksum is wrong or missing",
    Code.DECRYPTION_FAILED: "Could not be decrypted or verified",
    Code.WRONG_TEMPLATE: "The template of another type",
    Code.WRONG_NAME: "Not named as its type asks",
    Code.WRONG_MEMBERS: "Not the files that its type lists",
    Code.UNREADABLE: "Wrong format or columns",
    Code.NO_ROWS: "No rows",
    Code.NO_HEADER: "No header",
    Code.NO_FOOTER: "No footer",
    Code.COUNT_MISMATCH: "Not the stated number of records",
    Code.TOTAL_MISMATCH: "Not the stated totals",
    Code.VALIDATOR_REFUSED: "Refused by the type's own check",
    Code.CANNOT_CORRECT: "Cannot correct the file that it is for",
    Code.DUPLICATE_FILE: "Repeats an earlier file",
}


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
    member_of: int | None
    member_count: int
    has_failed_member: bool
    corrects_file_id: int | None
    corrected_by: list[int]
    unpublished_to: list[str]
    """The subscribers that lack some of its changes until a flagged post is sent again."""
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
    is_unattended: bool
    """It is unfinished, and no run is at work on its type: its own was killed, or has yet to begin."""
    may_be_fixed: bool = False
    """Whether the user is offered its rows in the grid. Only for pages."""

    @property
    def has_errors(self) -> bool:
        """Whether it has ended with records that are still to be mended, or has stopped short."""
        is_incomplete = self.file_state == "STOPPED" and self.error_code and (self.failed or self.pending)
        return bool(is_incomplete) or (self.has_outstanding and self.is_open_to_retries)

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
        return self.has_errors and not self.has_secrets and self.failed + self.pending <= MAX_WORKBOOK_ROWS


@dataclass(frozen=True)
class Filters:
    text: str | None = None
    """Words that must all be found: its id, its actor or feed, or a part of its name, ticket or type."""
    request_type: str | None = None
    status: str | None = None
    states: Collection[str] = ()
    actor: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    with_errors: bool = False
    file_states: Collection[State] = ()
    shade: Shade | None = None
    file_ids: list[int] | None = None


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
    since, until = events.days(filters.first_day, filters.last_day)
    texts = {name: wanted(getattr(filters, name)) for name in ("text", "request_type", "status", "actor")}
    before, after = (None if end is None else min(max(end, 0), MAX_ID) for end in (before, after))
    found = _select(
        user,
        engine,
        **texts,
        states=[wanted(state) for state in filters.states] or None,
        file_states=list(filters.file_states) or None,
        with_errors=filters.with_errors,
        shade=filters.shade,
        file_ids=filters.file_ids,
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
    return _select(user, engine, file_id=users.file_for(engine, user, file_id).file_id)[0]


def _merged_with(user: User, engine: Engine, job: Job) -> list[Job]:
    """All the files of a merged job, in the order of applying."""
    return _select(user, engine, job_id=job.merged_into)[::-1] if job.merged_into else []


def _select(user: User, engine: Engine, **given: Any) -> list[Job]:
    names = "request_type status actor file_id job_id since until before after text states file_states limit"
    parameters = (
        dict.fromkeys([*names.split(), "zip_id", "shade", "file_ids"])
        | {"with_errors": False, "allowed": user.request_types}
        | given
    )
    has_text, words = _having(given.get("text") or "")
    parameters |= words
    query = SQL["jobs"].format(direction="DESC" if parameters["after"] is None else "ASC", text=has_text)
    rows = engine.connection.cursor(row_factory=dict_row).execute(query, parameters, prepare=False).fetchall()
    masking = Masking(user, engine)
    return [_with_fix(user, engine, _job(engine, masking, **row)) for row in rows]


def _with_fix(user: User, engine: Engine, job: Job) -> Job:
    if not (user.is_on_page and job.has_outstanding and job.failed <= fixes.MAX_ROWS):
        return job
    return replace(job, may_be_fixed=users.may_fix(engine, user, files.get(engine.connection, job.file_id)))


def _having(text: str) -> tuple[str, dict[str, Any]]:
    """SQL for a search, and its parameters. "ann" finds ann and annual.csv, but not joanna."""
    tests, parameters = ["true"], dict[str, Any]()
    if numbered := _JOB_NUMBER.search(text):
        tests.append(
            "(%(number)s IN (file_id, merged_into) OR strpos(lower(file_name), lower(%(phrase)s)) > 0)"
        )
        parameters |= {"number": int(numbered[1]), "phrase": numbered[0]}
    for n, word in enumerate(_JOB_NUMBER.sub("", text, 1).split()[:_MOST_WORDS]):
        tests.append(SQL["has_word"].format(n=n))
        literal = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", word)
        part = f"(^|[^[:alpha:]]){literal}" if word.isalpha() and word.isascii() else literal
        whole = f"(^|[^[:alnum:]]){literal}($|[^[:alpha:]])"
        parameters |= {f"word{n}": word, f"part{n}": part, f"whole{n}": whole}
    return " AND ".join(tests), parameters


def _is_unattended(engine: Engine, row: dict[str, Any], state: State | None) -> bool:
    if state is None or locks.is_held(engine.connection, row["request_type"]):
        return False
    # Its run may have ended since the row was read.
    now = files.get(engine.connection, row["file_id"])
    return now.state == state and not now.closed_at


def _job(
    engine: Engine, masking: Masking, *, confidential: bool, left_to_a_run: State | None, **row: Any
) -> Job:
    row["is_unattended"] = _is_unattended(engine, row, left_to_a_run)
    has_secrets = bool(masking.fields(row["request_type"]))
    row["cause"] = masking.message(
        row["request_type"],
        row["error_code"],
        row["cause"],
        row.pop("error_particulars"),
        confidential=confidential,
    )
    row["has_original"] &= not has_secrets
    is_changing = row["file_state"] in (
        "INIT",
        "READY",
        "APPROVED",
        "RUNNING",
    ) or background_tasks.is_at_work(engine, row["file_id"])
    return Job(**row, has_secrets=has_secrets, is_changing=is_changing)


# How one file stands.


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool


@dataclass(frozen=True)
class FileReport:
    job: Job
    description: str
    hint: str | None
    checks: list[Check]
    merged: list[Job]
    members: list[Job]
    """Of a zip, those that the user may see."""
    changes: Tally
    size_bytes: int | None
    sha256: str | None
    archived_to: str | None
    """For operators only."""
    has_template: bool
    still_to_mend: list[Job]
    """For a correction: the earlier files of its family that have outstanding records."""
    groups: str
    """How many of each kind it has, and how many of those are empty, in words."""
    has_marks: bool


def report(user: User, engine: Engine, file_id: int) -> FileReport:
    file, job = users.file_for(engine, user, file_id), get(user, engine, file_id)
    request_type = files.request_type(engine.connection, file)
    family = files.relatives(engine.connection, file) if file.corrects_file_id else []
    earlier = sorted(other.file_id for other in family if other.file_id < file_id and other.total)
    return FileReport(
        job,
        request_type.description,
        Masking(user, engine).hint(file) if job.cause else None,
        _checks(file, request_type),
        _merged_with(user, engine, job),
        _select(user, engine, zip_id=file_id)[::-1] if file.member_count else [],
        Tally(file.rows_inserted, file.rows_changed, file.rows_left, file.rows_deleted),
        file.size_bytes,
        None if job.has_secrets else file.sha256,
        file.archived_to if user.has_role("operator") else None,
        has_template(request_type),
        [one for one in (get(user, engine, other) for other in earlier) if one.has_errors],
        in_words(file.group_counts),
        bool(marks.of_file(engine.connection, file_id)),
    )


def _checks(file: File, request_type: RequestType) -> list[Check]:
    """Only what is sure: the check that refused it, or those that every accepted file of its type passed."""
    if file.layout is None:
        return [Check(_FAILED_CHECKS.get(Code(str(file.error_code)), "Refused"), passed=False)]
    controls = request_type.controls
    passed = {
        "Within the size limit": True,
        "Decrypted": file.encrypted and not (file.uploaded or file.corrects_file_id),
        f"Readable as {request_type.file.format}": True,
        "Has the right columns": request_type.file.tabular and not request_type.whole,
        "Has its header": request_type.header,
        "Has its footer": request_type.footer,
        "Has the stated number of records": any(control.tallies for control in controls),
        "Adds up to the stated totals": any(control.totals for control in controls)
        or request_type.file.format in STRUCTURES,
        "Passed the type's own check": request_type.validator,
    }
    return [Check(name, passed=True) for name, was_made in passed.items() if was_made]


# Handing a file in.


@dataclass(frozen=True)
class UploadType:
    code: str
    description: str
    has_template: bool
    suffixes: list[str]
    required_columns: list[str]


def upload_types(user: User, engine: Engine) -> list[UploadType]:
    """The user's request types, those with a template first."""
    found = []
    for code in users.request_type_codes(engine.home, user):
        # A mistake in one is for `ftran check` to report.
        with suppress(FtranError):
            one = engine.home.request_type(code)
            required = [column_name(field) for field in one.located_fields if field_words.is_required(field)]
            found.append(
                UploadType(code, one.description, has_template(one), list(one.file.suffixes), required)
            )
    return sorted(found, key=lambda kind: (not kind.has_template, kind.code.lower()))


def upload(
    user: User, engine: Engine, request_type: str, stream: BinaryIO, name: str, ticket: str | None
) -> FileReport:
    """The file is checked and kept, and runs later. One that is refused is kept too, as FAILED."""
    code = users.request_type_for(engine.home, user, request_type, "uploader").code
    email = user.email if engine.home.mail else None
    file = uploads.upload(engine, stream, name, code, ticket, email=email)
    actions.note(file_id=file.file_id, request_type=code, ticket=file.ticket)
    return report(user, engine, file.file_id)


def upload_previewed(user: User, engine: Engine, token: str, ticket: str) -> FileReport:
    """Upload a previewed file. Asked again, it gives the same job."""
    if kept := previewed.find(engine.home, user.name, token):
        with kept.in_use:
            if not kept.stream.closed:
                kept.job_id = upload(
                    user, engine, kept.request_type, kept.stream, kept.name, ticket
                ).job.file_id
                kept.stream.close()
            if kept.job_id:
                return report(user, engine, kept.job_id)
    raise FtranError(
        Code.INVALID_UPLOAD,
        f"A previewed file is held for {previewed.KEPT_MINUTES} minutes, and this one is gone.",
        "If the audit history does not show it as a job, choose the file again.",
    )

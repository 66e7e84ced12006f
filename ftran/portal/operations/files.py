"""One file: how it stands, and the checks that it went through."""

from dataclasses import dataclass

from ftran.batch.engine import Engine
from ftran.config.request_type import RequestType
from ftran.config.template_columns import has_template
from ftran.errors import Code
from ftran.portal.access import rights
from ftran.portal.access.user import User
from ftran.portal.operations import jobs
from ftran.portal.operations.jobs import Job
from ftran.store import files
from ftran.store.files import File, Tally

_FAILED_CHECKS = {
    Code.TOO_LARGE: "Too large",
    Code.CHECKSUM_FAILED: "The checksum is wrong or missing",
    Code.DECRYPTION_FAILED: "Could not be decrypted or verified",
    Code.WRONG_TEMPLATE: "The template of another type",
    Code.UNREADABLE: "Wrong format or columns",
    Code.NO_HEADER: "No header",
    Code.NO_FOOTER: "No footer",
    Code.COUNT_MISMATCH: "Not the stated number of records",
    Code.TOTAL_MISMATCH: "Not the stated totals",
    Code.VALIDATOR_REFUSED: "Refused by the type's own check",
    Code.CANNOT_CORRECT: "Cannot correct the file that it is for",
    Code.DUPLICATE_FILE: "Repeats an earlier file",
}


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
    changes: Tally
    size_bytes: int | None
    sha256: str | None
    archived_to: str | None
    """For operators only."""
    has_template: bool
    still_to_mend: list[Job]
    """For a correction: the earlier files of its family that have outstanding records."""


def report(user: User, engine: Engine, file_id: int) -> FileReport:
    file, job = rights.file_for(engine, user, file_id), jobs.get(user, engine, file_id)
    request_type = files.request_type(engine.connection, file)
    family = files.relatives(engine.connection, file) if file.corrects_file_id else []
    earlier = sorted(other.file_id for other in family if other.file_id < file_id and other.total)
    return FileReport(
        job,
        request_type.description,
        file.error_hint if job.cause else None,
        _checks(file, request_type),
        jobs.merged_with(user, engine, job),
        Tally(file.rows_inserted, file.rows_changed, file.rows_left, file.rows_deleted),
        file.size_bytes,
        None if job.has_secrets else file.sha256,
        file.archived_to if user.has_role("operator") else None,
        has_template(request_type),
        [one for one in (jobs.get(user, engine, other) for other in earlier) if one.has_errors],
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
        "Has the stated number of records": any(control.count is not None for control in controls),
        "Adds up to the stated totals": any(control.totals for control in controls),
        "Passed the type's own check": request_type.validator,
    }
    return [Check(name, passed=True) for name, was_made in passed.items() if was_made]

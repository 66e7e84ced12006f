"""Statuses, numbers, times and next steps as people say them. A tone is a class of the stylesheet."""

import re
from datetime import datetime

from ftran import advice
from ftran.engine import state
from ftran.portal.access.users import User
from ftran.portal.operations.files import Job
from ftran.portal.operations.records import Record
from ftran.portal.pages import operator_steps
from ftran.wording import counted

_STATE_TONES = {"HELD": "warn", "RUNNING": "busy", "COMPLETE": "good", "STOPPED": "bad", "FAILED": "bad"}
RECORD_STATUSES = {
    "PENDING": ("Waiting", "idle"),
    "INPROGRESS": ("In progress", "busy"),
    "PROCESSED": ("Applied", "good"),
    "ERROR": ("Failed", "bad"),
    "SKIPPED": ("Skipped", "idle"),
    "RETRY": ("To retry", "warn"),
    "RETRYLIMITEXCEED": ("Out of retries", "bad"),
    "IGNORE": ("Ignored", "idle"),
}
EVENTS = {
    "insert": ("Added", "good"),
    "update": ("Changed", "busy"),
    "delete": ("Removed", "bad"),
    "truncate": ("Removed", "bad"),
}
ROW_ACTIONS = {
    "insert": ("Add", "good"),
    "change": ("Change", "busy"),
    "delete": ("Remove", "bad"),
}
FEED_STATES = {
    "ok": ("On track", "good"),
    "failing": ("Failing", "bad"),
    "held": ("Held", "warn"),
    "late": ("Late", "warn"),
    "stopped": ("Stopped", "warn"),
}
KINDS = {
    "regular": "Regular file",
    "rejects": "Fixed rejects",
    "whole": "The whole file again",
    "correction": "Correction",
}
_OVERLAP_CHOICES = {
    "new": ("Only the new records", "Those that the earlier files have are skipped."),
    "all": ("Every record", "Those that the earlier files have are applied a second time."),
}
_LATE_CHOICES = {
    "all": ("Apply it this once", "Its values go over the newer ones. The sequence stays where it is."),
    "restart_sequence": (
        "Apply it, and restart the sequence",
        "The sender has begun to count anew, so later files count on from this one.",
    ),
}
OVERRULED = {
    "SUPERSEDED": "a later record has set other values",
    "GIVEN_UP": "a person has ignored the same record",
    "PARTLY_UNDONE": "an undo has left a part of the same record applied",
}
"""What a forced retry goes against, for each cause that it overrules."""


def choices(reason: str) -> dict[str, tuple[str, str]]:
    """Each way to approve a hold: its name, and what comes of it. A guard's hold has just one."""
    return {"OVERLAP": _OVERLAP_CHOICES, "LATE_FILE": _LATE_CHOICES}.get(reason, {})


def job_state(job: Job) -> tuple[str, str]:
    if job.file_state == "COMPLETE" and (job.failed or job.has_failed_member):
        return "Completed with errors", "warn"
    if job.file_state == "COMPLETE" and job.pending:
        return "Completed, with records waiting", "warn"
    if job.file_state == "COMPLETE" and job.unpublished_to:
        return "Completed, not published", "warn"
    if job.file_state == "RUNNING" and job.is_unattended:
        return "Interrupted", "bad"
    if job.undo_conflicts:
        return "Partly undone", "warn"
    if job.is_queued:
        return "Queued", "idle"
    if job.file_state == "READY" and not job.uploaded:
        return "Waiting", "idle"
    return state.WORDS[job.file_state], _STATE_TONES.get(job.file_state, "idle")


def record_status(record: Record) -> tuple[str, str]:
    if record.undone:
        return ("Undone", "idle") if record.undone == "wholly" else ("Partly undone", "warn")
    return ("Replaced", "idle") if record.corrected_by else RECORD_STATUSES[record.status]


def next_step(code: str | None, own: str | None, user: User | None) -> str:
    """What a page advises for an error. `own` is the hint that came with it.

    The engine's hints name commands and settings, which are of no use on a page.
    """
    if isinstance(own, advice.Remedy) or not (user and user.has_role("operator")):
        return advice.for_sender(code, None, own).remedy
    return operator_steps.for_code(str(code), own or "")


def time_zone() -> str:
    return f"{datetime.now().astimezone():%Z}"


def number(value: int) -> str:
    return f"{value:,}"


def day(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local.day} {local:%b %Y}"


def clock(moment: datetime, *, seconds: bool = False) -> str:
    return moment.astimezone().strftime("%H:%M:%S" if seconds else "%H:%M")


def size(count: int) -> str:
    if count < 2**10:
        return counted(count, "byte")
    return f"{count / 2**10:.0f} KB" if count < 2**20 else f"{count / 2**20:,.1f} MB".replace(".0 ", " ")


def label(name: str) -> str:
    """postal_code, PostalCode and POSTAL_CODE are all Postal code."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).capitalize()


FILTERS = {function.__name__: function for function in (number, counted, day, clock, size, label)}

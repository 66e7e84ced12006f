"""Statuses, numbers and times as people say them. A tone is a class of the stylesheet."""

import re
from datetime import datetime

from ftran import file_states
from ftran.portal.access.user import User
from ftran.portal.operations.jobs import Job
from ftran.portal.operations.masking import MASK as MASK
from ftran.wording import counted

_STATE_TONES = {"HELD": "warn", "RUNNING": "busy", "COMPLETE": "good", "STOPPED": "bad", "FAILED": "bad"}
JOB_STATES = {state: (word, _STATE_TONES.get(state, "idle")) for state, word in file_states.WORDS.items()}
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
    "update": ("Change", "busy"),
    "delete": ("Remove", "bad"),
}
FEED_STATES = {
    "ok": ("On track", "good"),
    "failing": ("Failing", "bad"),
    "held": ("Held", "warn"),
    "late": ("Late", "warn"),
    "stopped": ("Stopped", "warn"),
}
FILE_TONES = {"PENDING": "busy", "HELD": "warn", "COMPLETE": "good", "ERROR": "bad", "REJECT": "bad"}

_FOR_THE_COMMAND_LINE = re.compile(r"`|--\w|\.toml|\b[a-z]+_[a-z_]+\b|\[\w+\]")


def job_state(job: Job) -> tuple[str, str]:
    if job.state == "COMPLETE" and job.failed:
        return "Completed with errors", "warn"
    if job.undo_conflicts:
        return "Partly undone", "warn"
    return JOB_STATES[job.state]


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


def hint_for(hint: str | None, user: User | None) -> str:
    """Only operators can act on advice about commands and settings."""
    if user and user.has_role("operator"):
        return hint or ""
    sentences = re.split(r"(?<=[.?]) ", hint or "")
    return " ".join(one for one in sentences if not _FOR_THE_COMMAND_LINE.search(one))


FILTERS = {function.__name__: function for function in (number, counted, day, clock, size, label, hint_for)}

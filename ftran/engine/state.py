"""A file's state: the steps that lead from one to another, and the word for each."""

from enum import Enum
from typing import Any

from ftran.errors import Code, FtranError
from ftran.statuses import State
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File

WORDS: dict[State, str] = {
    "INIT": "Uploaded",
    "READY": "Uploaded",
    "HELD": "Held",
    "APPROVED": "Approved",
    "RUNNING": "In progress",
    "STOPPED": "Incomplete",
    "COMPLETE": "Completed",
    "FAILED": "Failed",
    "CANCELLED": "Cancelled",
    "DECLINED": "Declined",
    "UNDONE": "Undone",
}

_OPEN: tuple[State, ...] = ("INIT", "READY", "APPROVED", "RUNNING", "STOPPED")
RETRIED: tuple[State, ...] = ("COMPLETE", "FAILED", "CANCELLED")
"""A file that has ended is judged, and may be rolled back, when its waiting records are applied."""


class Step(Enum):
    """The states that it starts from, the state that it leads to, and the `status` that goes with that."""

    MERGE = ("INIT",), "READY", "PENDING"
    HOLD = (*_OPEN, *RETRIED), "HELD", "HELD"
    APPROVE = ("HELD",), "APPROVED", "PENDING"
    DECLINE = ("HELD",), "DECLINED", "ERROR"
    START = _OPEN, "RUNNING", "PENDING"
    STOP = _OPEN, "STOPPED", "PENDING"
    RELEASE = ("STOPPED",), "READY", "PENDING"
    COMPLETE = ("RUNNING", "APPROVED", "FAILED"), "COMPLETE", "COMPLETE"
    ROLL_BACK = (*_OPEN, *RETRIED), "FAILED", "ERROR"
    CANCEL = _OPEN, "CANCELLED", "ERROR"
    UNDO = ("APPROVED", *RETRIED), "UNDONE", None

    def __init__(self, sources: tuple[State, ...], target: State, status: str | None) -> None:
        self.sources, self.target, self.status = sources, target, status

    @property
    def ends(self) -> bool:
        return self.status in ("COMPLETE", "ERROR")


def take_step(
    connection: Connection, file: File, step: Step, why: FtranError | None = None, **columns: Any
) -> File:
    """The one way in which a state changes. It expects one of the step's own, so a second call fails."""
    facts = {"sources": list(step.sources), "state": step.target, "status": step.status, "ends": step.ends}
    if not (changed := files.change_state(connection, file, facts, files.cause_columns(why) | columns)):
        raise FtranError(
            Code.INTERRUPTED, f"Another run is at work on {file}.", "Run the same command again."
        )
    return changed


def require_not_held(file: File) -> None:
    if file.status == "HELD":
        message = f"{file} is HELD, and stays as it is until it is approved or declined."
        raise FtranError(Code.WRONG_STATUS, message, str(file.error_hint))


def require_not_declined(file: File) -> None:
    """A retry or a correction is no whole file, so the guard that held it might let it through."""
    if file.state == "DECLINED":
        raise FtranError(
            Code.WRONG_STATUS,
            f"{file} was declined, so it can be neither tried again nor corrected.",
            "Send it again in the way that it first came. The same name is fine.",
        )


def require_no_zip(connection: Connection, file: File) -> None:
    if members := files.members(connection, file):
        raise FtranError(
            Code.WRONG_STATUS,
            f"{file} is a zip, and its records are those of its members.",
            f"Name one of those: {', '.join(map(str, members))}.",
        )

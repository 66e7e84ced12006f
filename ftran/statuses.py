"""The statuses of files and records, and the states of files, as the tables spell them."""

from typing import Literal

FileStatus = Literal["PENDING", "HELD", "COMPLETE", "ERROR", "REJECT"]
RecordStatus = Literal[
    "PENDING", "INPROGRESS", "PROCESSED", "ERROR", "SKIPPED", "RETRY", "RETRYLIMITEXCEED", "IGNORE"
]
State = Literal[
    "INIT",
    "READY",
    "HELD",
    "APPROVED",
    "RUNNING",
    "STOPPED",
    "COMPLETE",
    "FAILED",
    "CANCELLED",
    "DECLINED",
    "UNDONE",
]

"""The statuses of files and records, as the tables spell them."""

from typing import Literal

FileStatus = Literal["PENDING", "HELD", "COMPLETE", "ERROR", "REJECT"]
RecordStatus = Literal[
    "PENDING", "INPROGRESS", "PROCESSED", "ERROR", "SKIPPED", "RETRY", "RETRYLIMITEXCEED", "IGNORE"
]

"""Every error code, and the one exception that carries them."""

import errno
from enum import StrEnum, auto
from typing import Literal, Self

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The system's errors for a full disk, a spent quota and a limit on a file's size."""

Question = Literal["force", "overlap", "kind", "records"]
"""Whether to go on despite a doubt; new or all records; rejects or the whole file; which are replaced."""


class Code(StrEnum):
    """Why a command, a batch or a file failed."""

    INVALID_CONFIG = "INVALID_CONFIG"
    INVALID_PATH = "INVALID_PATH"
    INVALID_UPLOAD = "INVALID_UPLOAD"
    INVALID_ERROR_LOG_PATH = "INVALID_ERROR_LOG_PATH"
    NO_FILE = "NO_FILE"
    WRONG_EXTENSION = "WRONG_EXTENSION"
    UNKNOWN_REQUEST_TYPE = "UNKNOWN_REQUEST_TYPE"
    UNKNOWN_FEED = "UNKNOWN_FEED"
    UNKNOWN_FILE = "UNKNOWN_FILE"
    UNKNOWN_ENTITY = "UNKNOWN_ENTITY"
    WRONG_STATUS = "WRONG_STATUS"
    LOGIN_REFUSED = "LOGIN_REFUSED"
    HOST_KEY_REFUSED = "HOST_KEY_REFUSED"
    SETUP_FAULT = "SETUP_FAULT"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    SCHEMA_VERSION = "SCHEMA_VERSION"
    DATABASE_BEHIND = "DATABASE_BEHIND"
    CONFIG_CHANGED = "CONFIG_CHANGED"
    FEED_BLOCKED = "FEED_BLOCKED"
    SEQUENCE_GAP = "SEQUENCE_GAP"
    FILE_CHANGED = "FILE_CHANGED"
    OTHER_TAKER = "OTHER_TAKER"
    ARCHIVE_FAILED = "ARCHIVE_FAILED"
    NOT_DELIVERED = "NOT_DELIVERED"
    CANNOT_EXPORT = "CANNOT_EXPORT"
    UNKNOWN_EXPORT = "UNKNOWN_EXPORT"
    PURGED = "PURGED"
    CANNOT_UNDO = "CANNOT_UNDO"
    UNDO_CONFLICT = "UNDO_CONFLICT"
    UNDONE = "UNDONE"
    TOO_MANY_ERRORS = "TOO_MANY_ERRORS"
    INTERRUPTED = "INTERRUPTED"
    HELD = "HELD"
    OVERLAP = "OVERLAP"
    LATE_FILE = "LATE_FILE"
    GROWN_FILE = "GROWN_FILE"
    NEEDS_CHOICE = "NEEDS_CHOICE"
    QUEUED = "QUEUED"

    NOT_SIGNED_IN = "NOT_SIGNED_IN"
    FORBIDDEN = "FORBIDDEN"
    TOO_MANY_ATTEMPTS = "TOO_MANY_ATTEMPTS"
    INVALID_REQUEST = "INVALID_REQUEST"
    INVALID_ACCOUNT = "INVALID_ACCOUNT"
    NOT_FOUND = "NOT_FOUND"
    KEY_REUSED = "KEY_REUSED"
    BUSY = "BUSY"

    DUPLICATE_FILE = "DUPLICATE_FILE"
    CHECKSUM_FAILED = "CHECKSUM_FAILED"

    TOO_LARGE = "TOO_LARGE"
    DECRYPTION_FAILED = "DECRYPTION_FAILED"
    NO_HEADER = "NO_HEADER"
    NO_FOOTER = "NO_FOOTER"
    COUNT_MISMATCH = "COUNT_MISMATCH"
    TOTAL_MISMATCH = "TOTAL_MISMATCH"
    UNREADABLE = "UNREADABLE"
    NO_ROWS = "NO_ROWS"
    VALIDATOR_REFUSED = "VALIDATOR_REFUSED"
    ROLLED_BACK = "ROLLED_BACK"
    CANCELLED = "CANCELLED"
    DECLINED = "DECLINED"
    WRONG_TEMPLATE = "WRONG_TEMPLATE"
    WRONG_NAME = "WRONG_NAME"
    WRONG_MEMBERS = "WRONG_MEMBERS"
    CANNOT_CORRECT = "CANNOT_CORRECT"

    @property
    def file_status(self) -> str | None:
        """The status that ends a file with this code; None where the file is not at fault."""
        return _FILE_STATUS.get(self)

    @property
    def is_hold(self) -> bool:
        return self.file_status == "HELD"

    @property
    def exit(self) -> int:
        if self is Code.INTERRUPTED:
            return 75
        return 3 if self.file_status in ("ERROR", "HELD") else 1


_FILE_STATUS = {
    Code.DUPLICATE_FILE: "REJECT",
    Code.CHECKSUM_FAILED: "REJECT",
    Code.PURGED: "REJECT",
    Code.TOO_LARGE: "ERROR",
    Code.DECRYPTION_FAILED: "ERROR",
    Code.NO_HEADER: "ERROR",
    Code.NO_FOOTER: "ERROR",
    Code.COUNT_MISMATCH: "ERROR",
    Code.TOTAL_MISMATCH: "ERROR",
    Code.UNREADABLE: "ERROR",
    Code.NO_ROWS: "ERROR",
    Code.VALIDATOR_REFUSED: "ERROR",
    Code.ROLLED_BACK: "ERROR",
    Code.CANCELLED: "ERROR",
    Code.DECLINED: "ERROR",
    Code.HELD: "HELD",
    Code.OVERLAP: "HELD",
    Code.LATE_FILE: "HELD",
    Code.GROWN_FILE: "HELD",
    Code.WRONG_TEMPLATE: "ERROR",
    Code.WRONG_NAME: "ERROR",
    Code.WRONG_MEMBERS: "ERROR",
    Code.CANNOT_CORRECT: "ERROR",
}


class RecordCode(StrEnum):
    """Why one record was not applied."""

    MALFORMED = "MALFORMED"
    REQUIRED = "REQUIRED"
    INVALID_VALUE = "INVALID_VALUE"
    NOT_ALLOWED = "NOT_ALLOWED"
    WRONG_SUM = "WRONG_SUM"
    DOES_NOT_FIT = "DOES_NOT_FIT"
    UNKNOWN_REFERENCE = "UNKNOWN_REFERENCE"
    SEVERAL_MATCHES = "SEVERAL_MATCHES"
    NO_MATCH = "NO_MATCH"
    DATABASE_REFUSED = "DATABASE_REFUSED"
    SERVICE_REFUSED = "SERVICE_REFUSED"
    PASSING_FAULT = "PASSING_FAULT"
    HELD_BACK = "HELD_BACK"
    WORKER_CRASHED = "WORKER_CRASHED"
    DUPLICATE_RECORD = "DUPLICATE_RECORD"
    ROLLED_BACK = "ROLLED_BACK"
    ALREADY_APPLIED = "ALREADY_APPLIED"
    ID_REUSED = "ID_REUSED"
    ALREADY_CORRECTED = "ALREADY_CORRECTED"
    GIVEN_UP = "GIVEN_UP"
    PARTLY_UNDONE = "PARTLY_UNDONE"
    SUPERSEDED = "SUPERSEDED"


class FaultKind(StrEnum):
    """What is wrong, more closely than a code says it. `advice` words each for whoever sent the file."""

    ENCODING = auto()
    NOT_UTF8 = auto()
    PASSWORD = auto()
    NOT_A_WORKBOOK = auto()
    NOT_FIRST_SHEET = auto()
    SEVERAL_SHEETS = auto()
    NO_SHEET = auto()
    MISSING_COLUMNS = auto()
    COLUMN_TWICE = auto()
    ROW_ABOVE_NAMES = auto()
    OPEN_QUOTE = auto()
    SYNTAX = auto()
    ZERO_BYTES = auto()
    REPEATS = auto()
    OWN_CHECK = auto()
    WHICH_ROWS = auto()
    WENT_ON = auto()
    NOTHING_TO_FIX = auto()
    NOT_ENDED = auto()


Particulars = dict[str, str | int]
"""The `problem`, its facts, and the error's `values` as `quoted`."""


class FtranError(Exception):
    """A failure in the user's terms: what is wrong, and what to do next.

    `message` and `hint` never quote a file's content. A sentence that does goes in `values`,
    which is dropped for an encrypted file and for a request type with sensitive fields.
    """

    def __init__(self, code: Code, message: str, hint: str, values: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.values = values
        self._facts: Particulars = {}

    def about(self, problem: FaultKind, **facts: str | int) -> Self:
        """Like `message`, the facts never quote a file's content."""
        self._facts = {"problem": problem.value, **facts}
        return self

    @property
    def particulars(self) -> Particulars | None:
        return self._facts | {"quoted": self.values} if self._facts else None

    @property
    def text(self) -> str:
        return f"{self.message} {self.values}".rstrip()


class NeedsChoiceError(FtranError):
    """Nothing was done, and only a person can say how to go on. Each interface asks in its own way."""

    def __init__(self, code: Code, message: str, hint: str, asks: Question) -> None:
        super().__init__(code, message, hint)
        self.asks = asks


class PassingFault(Exception):
    """Raised by a `python` service for trouble that will pass. Its records become RETRY."""

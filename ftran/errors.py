"""Every exit and error code, and the one exception that carries them.

A code's docstring is its entry in the reference: what it means, and then what to do.
"""

import errno
from enum import IntEnum, StrEnum, auto
from typing import Literal, Self

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The system's errors for a full disk, a spent quota and a limit on a file's size."""

Question = Literal["force", "overlap", "kind", "records"]
"""Whether to go on despite a doubt; new or all records; rejects or the whole file; which are replaced."""


class ExitCode(IntEnum):
    """A refused file does not stop the others.

    A batch exits with the first of 75, 1, 3, 4 and 0 that occurred.
    """

    OK = 0
    """The command succeeded. Individual records may still have failed."""
    FAILED = 1
    """The command failed, and someone needs to act on its message."""
    USAGE = 2
    """The command line is wrong. See the command's `--help`."""
    REFUSED = 3
    """A file was refused for its content, or is held for a decision."""
    RECORD_ERRORS = 4
    """Some records failed, and `--fail-on-record-errors` was given."""
    TRANSIENT = 75
    """A transient fault or a signal interrupted the command. Run it again."""


class Code(StrEnum):
    """Why a command, batch or file failed.

    A code with a file status can end or hold a file in that status, and a refused file has nothing applied.
    """

    INVALID_CONFIG = "INVALID_CONFIG"
    """`ftran.toml`, a request type or the database URL has a mistake. Correct the key that the message names,
    and run `ftran check`."""
    INVALID_PATH = "INVALID_PATH"
    """A path is missing, is outside its location, or cannot be used for this purpose. Check the path and its
    `@LOCATION`."""
    INVALID_UPLOAD = "INVALID_UPLOAD"
    """An upload's file, name, ticket or email address is not acceptable, or its preview has expired. Correct
    it, and upload again."""
    INVALID_ERROR_LOG_PATH = "INVALID_ERROR_LOG_PATH"
    """The folder for error logs cannot be used, so no file was read. Create it, or correct the path."""
    NO_FILE = "NO_FILE"
    """No matching file was found. Check the folder and name, or pass `--if-no-file ok` if an empty folder is
    normal."""
    WRONG_EXTENSION = "WRONG_EXTENSION"
    """The file does not have the request type's extension. Rename it, or set `extension`, or `encryption` for
    a PGP file."""
    UNKNOWN_REQUEST_TYPE = "UNKNOWN_REQUEST_TYPE"
    """There is no such request type. Look in `request_types/`."""
    UNKNOWN_FEED = "UNKNOWN_FEED"
    """There is no such feed. Look in `ftran.toml`."""
    UNKNOWN_FILE = "UNKNOWN_FILE"
    """No file has this id. `ftran files` lists them."""
    UNKNOWN_ENTITY = "UNKNOWN_ENTITY"
    """There is no such entity. Add it to `ftran.toml`, and run `ftran db migrate`."""
    WRONG_STATUS = "WRONG_STATUS"
    """The status of the file, record or delivery does not allow this action. The hint says what to do
    instead."""
    LOGIN_REFUSED = "LOGIN_REFUSED"
    """The SFTP server, S3 or the database refused the login. Check the user, the key or password, and
    `pg_hba.conf`."""
    HOST_KEY_REFUSED = "HOST_KEY_REFUSED"
    """The SFTP server's host key is unknown or has changed. Confirm the fingerprint with its owner before you
    run the command in the hint."""
    SETUP_FAULT = "SETUP_FAULT"
    """A table, column, privilege, key or program is missing or unsuitable, or your SQL or Python is broken.
    No record is blamed, and an accepted file stays PENDING. Fix the cause, and rerun the command."""
    INTERNAL_ERROR = "INTERNAL_ERROR"
    """This is a bug in ftran. Report it with the traceback that `FTRAN_DEBUG=1` prints, after removing any
    record values."""
    SCHEMA_VERSION = "SCHEMA_VERSION"
    """The database schema belongs to another release. Run `ftran db migrate` if it is older, or upgrade ftran
    if it is newer."""
    DATABASE_BEHIND = "DATABASE_BEHIND"
    """The database was restored, and lacks work that the archive's journal records. Run `ftran recover`."""
    CONFIG_CHANGED = "CONFIG_CHANGED"
    """The services were edited after this unfinished file was accepted. Revert the edit, or rerun with
    `--accept-config`."""
    FEED_BLOCKED = "FEED_BLOCKED"
    """An earlier file has to go first. Finish, approve, decline or cancel that one."""
    SEQUENCE_GAP = "SEQUENCE_GAP"
    """The previous file in the sequence is missing or was refused, so this file and later ones wait. Ask the
    sender for it, or run `ftran release`."""
    FILE_CHANGED = "FILE_CHANGED"
    """The file changed after it was read, and was left in its folder. What was read counts. If the new
    content is right, use `ftran correct`."""
    OTHER_TAKER = "OTHER_TAKER"
    """A home with a different database takes this folder's files. Give a copied home its own folders. If you
    moved the database, delete the file that the message names."""
    ARCHIVE_FAILED = "ARCHIVE_FAILED"
    """A file could not be moved to the archive, or its journal could not be written. Fix the folder and rerun
    the command, which applies nothing twice."""
    NOT_DELIVERED = "NOT_DELIVERED"
    """A mail server, webhook, subscriber or folder did not accept a delivery. `ftran outbox` shows why, and
    can resend it."""
    CANNOT_EXPORT = "CANNOT_EXPORT"
    """A value does not fit the export's layout, the query marks a row that the file lacks, or an
    acknowledgement could not be made. Nothing was marked, and files already applied stand. Fix the row, query
    or layout, and run `ftran export`."""
    UNKNOWN_EXPORT = "UNKNOWN_EXPORT"
    """There is no such export. Look in `ftran.toml`."""
    PURGED = "PURGED"
    """The file's records or its original were purged or erased. To apply records that are still missing, send
    only those, under a new file name."""
    CANNOT_UNDO = "CANNOT_UNDO"
    """The file is unfinished, wrote to an untracked table, used a `python` or `http` service, or has been
    overtaken by a table change, purge or erasure. Cancel an unfinished file first. Otherwise, reverse it with
    a new file."""
    UNDO_CONFLICT = "UNDO_CONFLICT"
    """Rows have changed since the file was applied, so nothing was undone. Undo later files first, or pass
    `--skip-conflicts`."""
    UNDONE = "UNDONE"
    """The file has been undone, and cannot be retried or undone again. Send what you still need as a new
    file."""
    TOO_MANY_ERRORS = "TOO_MANY_ERRORS"
    """More records failed than `max_errors` allows. The file stays PENDING, and earlier units stay applied.
    Read `ftran records`, then rerun with a higher `--max-errors` or use `ftran cancel`."""
    INTERRUPTED = "INTERRUPTED"
    """A signal or a transient fault stopped the work: an unreachable or read-only server, a full disk, a
    timeout, an empty worker pool or a file that is still growing. Rerun the command to resume."""
    HELD = "HELD"
    """The file tripped a guard or needs approval, and other files of its type wait. Read `ftran preview`,
    then use `ftran approve` or `ftran decline`."""
    OVERLAP = "OVERLAP"
    """The file largely repeats earlier records, typically half of it or of an earlier file, and its feed
    waits. Read `ftran preview`, then approve it with `--new` or `--all`, or decline it."""
    LATE_FILE = "LATE_FILE"
    """A file with a higher sequence was already applied. Decline this one, unless it should overwrite newer
    values. If the sender restarted their numbering, approve it with `--restart-sequence`."""
    GROWN_FILE = "GROWN_FILE"
    """The sender stalled, the start of the file was applied, and the rest has now arrived. `ftran approve`
    applies only the rest. Check any record that was cut in two."""
    NEEDS_CHOICE = "NEEDS_CHOICE"
    """The action is ambiguous or risky, so nothing was done. Repeat it with the option that the hint names.
    """
    QUEUED = "QUEUED"
    """The correction is stored, and waits for another file. Finish or cancel that one and run the feed. Do
    not send the correction again."""

    NOT_SIGNED_IN = "NOT_SIGNED_IN"
    """The request has no valid session or token. Sign in, or send `Authorization: Bearer TOKEN`."""
    FORBIDDEN = "FORBIDDEN"
    """The user's role is not enough, the approver is the uploader, the type needs signed files, or a form has
    expired. The hint says who can do it, and how."""
    TOO_MANY_ATTEMPTS = "TOO_MANY_ATTEMPTS"
    """Too many sign-ins have failed. Wait 15 minutes, or set a new password with `ftran user passwd`."""
    INVALID_REQUEST = "INVALID_REQUEST"
    """The request has a missing or invalid value. Correct what the message names."""
    INVALID_ACCOUNT = "INVALID_ACCOUNT"
    """A change to a user or token was refused. Correct what the message names."""
    NOT_FOUND = "NOT_FOUND"
    """The page or item does not exist, or this user may not see it. Check the address and the user's limits.
    """
    KEY_REUSED = "KEY_REUSED"
    """An idempotency key was already used for different content, so the whole post was refused. Use a new key
    for new content."""
    BUSY = "BUSY"
    """The portal is overloaded, or another run is in the way. Nothing was done, so try again shortly."""

    DUPLICATE_FILE = "DUPLICATE_FILE"
    """The file repeats an earlier one, by `duplicate_file_by` or `file_key`. If it fixes that file, use
    `ftran correct`. If it really is new, drop it again and pass `--allow-duplicate`."""
    CHECKSUM_FAILED = "CHECKSUM_FAILED"
    """The checksum file is missing, empty or does not match. Ask the sender for both files again."""

    TOO_LARGE = "TOO_LARGE"
    """The file or request exceeds a size limit. Split it, or raise the limit if the message names a key."""
    DECRYPTION_FAILED = "DECRYPTION_FAILED"
    """The file is damaged, is not encrypted to your key with integrity protection, or lacks a valid signature
    from `signed_by`. Agree on the keys with the sender, and have it resent."""
    NO_HEADER = "NO_HEADER"
    """A required header is missing. Ask the sender for a complete file, or correct the header's `tag`."""
    NO_FOOTER = "NO_FOOTER"
    """A required footer is missing, often because the file was truncated. Ask the sender for a complete file.
    """
    COUNT_MISMATCH = "COUNT_MISMATCH"
    """The file or a group states a different record count from what it holds. Ask the sender to check it and
    resend. The same name is fine."""
    TOTAL_MISMATCH = "TOTAL_MISMATCH"
    """A control total does not match the records, or an amount in it is not a number. Ask the sender to check
    it and resend."""
    UNREADABLE = "UNREADABLE"
    """The file does not have the expected format, encoding or columns. Have it resent, or fix the request
    type and copy the file back from `archive_error_path`."""
    NO_ROWS = "NO_ROWS"
    """An upload has no records. Fill it in, or set `allow_empty` if that is normal."""
    VALIDATOR_REFUSED = "VALIDATOR_REFUSED"
    """The request type's `validator` refused the file. Fix what it reports, and resend."""
    ROLLED_BACK = "ROLLED_BACK"
    """A record of an atomic file failed, so none was applied. Fix the failed records, and resend the whole
    file."""
    CANCELLED = "CANCELLED"
    """An operator cancelled the file, and what was already applied stays. `ftran rejects` writes out the
    rest."""
    DECLINED = "DECLINED"
    """An operator declined the held file. It can be resent, but not retried or corrected."""
    WRONG_TEMPLATE = "WRONG_TEMPLATE"
    """The workbook is another request type's template. Choose that type, or copy the rows into the right
    template."""
    WRONG_NAME = "WRONG_NAME"
    """The file's name does not match `name_pattern`. Rename it, and resend."""
    WRONG_MEMBERS = "WRONG_MEMBERS"
    """A zip lacks one of its `members`, or has an unknown or repeated one. Have the whole zip resent."""
    CANNOT_CORRECT = "CANNOT_CORRECT"
    """The rows cannot be matched to the original's failed records, or a resent file changes a record that was
    applied. Start again from `ftran rejects`, without adding rows."""

    @property
    def file_status(self) -> str | None:
        """The status that ends a file with this code; None where the file is not at fault."""
        return _FILE_STATUS.get(self)

    @property
    def is_hold(self) -> bool:
        return self.file_status == "HELD"

    @property
    def exit(self) -> ExitCode:
        if self is Code.INTERRUPTED:
            return ExitCode.TRANSIENT
        return ExitCode.REFUSED if self.file_status in ("ERROR", "HELD") else ExitCode.FAILED

    @property
    def http_status(self) -> int:
        return next((status for status, codes in _HTTP_STATUS.items() if self in codes), USUAL_HTTP_STATUS)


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

USUAL_HTTP_STATUS = 422
_HTTP_STATUS = {
    401: (Code.NOT_SIGNED_IN,),
    403: (Code.FORBIDDEN,),
    404: (
        Code.NOT_FOUND,
        Code.UNKNOWN_FILE,
        Code.UNKNOWN_REQUEST_TYPE,
        Code.UNKNOWN_ENTITY,
        Code.UNKNOWN_FEED,
    ),
    409: (
        Code.WRONG_STATUS,
        Code.CONFIG_CHANGED,
        Code.FEED_BLOCKED,
        Code.TOO_MANY_ERRORS,
        Code.DUPLICATE_FILE,
        Code.HELD,
        Code.OVERLAP,
        Code.LATE_FILE,
        Code.GROWN_FILE,
        Code.NEEDS_CHOICE,
        Code.QUEUED,
        Code.CANNOT_UNDO,
        Code.UNDO_CONFLICT,
        Code.UNDONE,
    ),
    410: (Code.PURGED,),
    413: (Code.TOO_LARGE,),
    429: (Code.TOO_MANY_ATTEMPTS,),
    500: (Code.INTERNAL_ERROR, Code.INVALID_CONFIG, Code.SETUP_FAULT, Code.SCHEMA_VERSION),
    503: (Code.BUSY, Code.DATABASE_BEHIND, Code.INTERRUPTED, Code.LOGIN_REFUSED, Code.HOST_KEY_REFUSED),
}


class RecordCode(StrEnum):
    """Why one record was not applied.

    If its values are wrong, fix them with `ftran rejects` and `ftran correct`. If the cause was in your
    database or service, fix that and retry with `ftran mark` and `ftran process`.
    """

    MALFORMED = "MALFORMED"
    """The record cannot be parsed, as with too few cells or a broken JSON line. Correct it."""
    REQUIRED = "REQUIRED"
    """A value is missing that `required`, `required_with`, `record_id` or a NOT NULL column needs. Fill it
    in."""
    INVALID_VALUE = "INVALID_VALUE"
    """A value is not of its type, or is ambiguous. Correct it, or set the key that the message names, such as
    `format`."""
    NOT_ALLOWED = "NOT_ALLOWED"
    """A value breaks one of its field's rules, or the record has too few or too many children. Correct it."""
    WRONG_SUM = "WRONG_SUM"
    """The children do not add up as `sums` requires. Correct the amounts."""
    DOES_NOT_FIT = "DOES_NOT_FIT"
    """The target column would round, truncate or shift the value. Correct it, or widen the column and retry.
    """
    UNKNOWN_REFERENCE = "UNKNOWN_REFERENCE"
    """`references`, or a required `lookup`, found no row. Correct the value, or add the row and retry."""
    SEVERAL_MATCHES = "SEVERAL_MATCHES"
    """A `lookup` found more than one row. Remove the duplicates, and retry."""
    NO_MATCH = "NO_MATCH"
    """An update or delete found no row. Correct the key, or add the row and retry."""
    DATABASE_REFUSED = "DATABASE_REFUSED"
    """A constraint, type, trigger or policy refused the record or dropped its write, no partition takes it,
    or it made `when` fail. Fix the record or your data."""
    SERVICE_REFUSED = "SERVICE_REFUSED"
    """Your `sql`, `python` or `http` service refused the record. Act on its message."""
    PASSING_FAULT = "PASSING_FAULT"
    """A service had a transient fault. The daemon or `ftran process` retries the record, up to `max_retries`
    times."""
    HELD_BACK = "HELD_BACK"
    """The record waits for an earlier one with the same key or id. It follows once that one is applied, fails
    or is ignored."""
    WORKER_CRASHED = "WORKER_CRASHED"
    """The record repeatedly crashed its worker, and was set aside. Fix the service, and retry."""
    DUPLICATE_RECORD = "DUPLICATE_RECORD"
    """The record repeats another in its file, and was skipped. No action is needed."""
    ROLLED_BACK = "ROLLED_BACK"
    """Another record of this atomic file failed. Fix that one, and resend the whole file."""
    ALREADY_APPLIED = "ALREADY_APPLIED"
    """The record was applied earlier, and was skipped. No action is needed."""
    ID_REUSED = "ID_REUSED"
    """Its `record_id` was already applied with different values. Ask the sender which is right, and give a
    new record a new id. If they recycle ids, set `record_id_days`."""
    ALREADY_CORRECTED = "ALREADY_CORRECTED"
    """The record that this row replaces was already applied with different values. Send any further change as
    a new record."""
    GIVEN_UP = "GIVEN_UP"
    """Someone marked the original record as IGNORE. To apply it anyway, retry with `--force`."""
    PARTLY_UNDONE = "PARTLY_UNDONE"
    """An undo left some or all of the original record in effect. Check the rows, then retry with `--force` if
    it should apply again."""
    SUPERSEDED = "SUPERSEDED"
    """This retry or correction would overwrite what a later record has set. Ignore it, or use `--force` if
    its values should win."""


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

"""A file's or a request's error, worded for the person who sent it.

The engine's own words are for whoever runs ftran, and name keys, flags and tables. A sender's are made
from the error's code and particulars, so one that nobody has worded for them says less, and never too much.
"""

import re
from typing import NamedTuple

from ftran.errors import Code, FaultKind, FtranError, Particulars


class Remedy(str):
    """A next step that a sender can take."""

    __slots__ = ()


class Advice(NamedTuple):
    message: str
    remedy: Remedy


_OWN = "{own}"
"""As a message: the error's own, which for this code is always written for anyone."""

_NAMES_THE_SET_UP = re.compile(r"`|\b[a-z]+_[a-z_]+\b(?!\.\w)|\b(?:source|reader)\b")
"""A reader's message says where the file is wrong, and is for anyone unless it names a key or a field."""

_SEND_AGAIN = "Have the file put right, and send it again."
_SAVE_AS = "In Excel, choose File > Save As, and the type"
_DECIDE = "An operator approves or declines it. Do not send it again."
_INCOMPLETE = (
    "A fault of the system stopped it, so it is incomplete. Your file is not to blame.",
    "It goes on when the fault has been put right. If this lasts, tell an operator.",
)

_WRITTEN_FOR_ANYONE = (
    *(Code.BUSY, Code.FORBIDDEN, Code.INVALID_ACCOUNT, Code.INVALID_REQUEST, Code.INVALID_UPLOAD),
    *(Code.NOT_FOUND, Code.NOT_SIGNED_IN, Code.TOO_MANY_ATTEMPTS, Code.WRONG_EXTENSION, Code.WRONG_TEMPLATE),
    Code.DECLINED,
)
"""Both their message and their hint."""

_OF_CODES: dict[str | None, tuple[str, str]] = {
    Code.UNREADABLE: (
        "The file cannot be read as this type of update. {own}",
        "Check the type, and the file's format and columns. If the type has a template, copy your rows "
        "into it. An operator can see the details.",
    ),
    Code.NO_ROWS: (_OWN, "Fill in the first sheet, below the column names. Then save it, and send it again."),
    Code.WRONG_NAME: (
        "The file's name is not of the form that this type needs.",
        "Name it like the earlier files of its type, and send it again.",
    ),
    Code.WRONG_MEMBERS: (_OWN, "Zip one file of each kind that this type takes, and send that."),
    Code.UNKNOWN_EXPORT: (_OWN, "Look for it among the exports."),
    Code.TOO_LARGE: (_OWN, "Split it, or ask an operator how to move a file of this size."),
    Code.DUPLICATE_FILE: ("It repeats an earlier job.", "If it is not a repeat, ask an operator to take it."),
    Code.DECRYPTION_FAILED: (
        "The file could not be decrypted, or its signature is not accepted.",
        "Encrypt and sign it with the agreed keys, and send it again.",
    ),
    Code.CHECKSUM_FAILED: (_OWN, _SEND_AGAIN),
    Code.NO_HEADER: (_OWN, _SEND_AGAIN),
    Code.NO_FOOTER: (_OWN, _SEND_AGAIN),
    Code.COUNT_MISMATCH: (_OWN, _SEND_AGAIN),
    Code.TOTAL_MISMATCH: ("The rows do not add up to the total that the file states.", _SEND_AGAIN),
    Code.VALIDATOR_REFUSED: ("This type's own check refused the file.", _SEND_AGAIN),
    Code.CANNOT_CORRECT: (
        "Its rows cannot be matched to the failed rows of the job that it corrects. Nothing was applied.",
        "Download the errors again, and fix those rows without adding any. Or ask an operator.",
    ),
    Code.ROLLED_BACK: (
        "A row failed, and this type applies all of a file's rows or none.",
        "Fix the rows that failed, and send them all again.",
    ),
    Code.CANCELLED: (_OWN, "The rows that it left can be downloaded, fixed and sent again."),
    Code.UNDONE: ("It was undone.", "Send what you still want as a new file."),
    Code.TOO_MANY_ERRORS: (
        "More of its rows fail than this type allows, so it stops before its end.",
        "An operator can let it go on, or cancel it.",
    ),
    Code.HELD: ("It needs an operator's approval.", _DECIDE),
    Code.OVERLAP: ("It largely repeats the rows of earlier jobs.", _DECIDE),
    Code.LATE_FILE: ("A newer file was applied before it came.", _DECIDE),
    Code.GROWN_FILE: ("Its beginning was taken before the rest of it had come.", _DECIDE),
    Code.FEED_BLOCKED: (
        "It waits for an earlier job that is held or has stopped.",
        "It goes on when that job is out of the way. Do not send it again.",
    ),
    Code.SEQUENCE_GAP: (
        "An earlier file of its sequence has not come.",
        "Send that one, or ask an operator.",
    ),
    Code.FILE_CHANGED: ("The file was changed after it had been taken.", "Ask an operator which one counts."),
    Code.NEEDS_CHOICE: ("It is not clear which rows it replaces.", "Ask an operator to correct the job."),
    Code.NO_FILE: ("That file is not kept here.", "Ask an operator for it."),
    Code.PURGED: ("Its rows are no longer kept.", "Its counts are still among the files."),
    Code.WRONG_STATUS: ("That cannot be done as the job stands now.", "Its page shows how it stands."),
    Code.UNKNOWN_FILE: (_OWN, "Look for it among the files."),
    Code.UNKNOWN_REQUEST_TYPE: (_OWN, "Choose one of those listed for you."),
    Code.UNKNOWN_ENTITY: (_OWN, "Choose one of those listed for you."),
}

_OF_PROBLEMS: dict[str, tuple[str, str]] = {
    FaultKind.ENCODING: (
        "Row {line} has a letter or a sign, such as an accent, that was not saved as {encoding}.",
        "Save the file as {encoding}, and send it again.",
    ),
    FaultKind.NOT_UTF8: (
        "Row {line} has a letter or a sign, such as an accent, that cannot be read as the file was saved.",
        f'{_SAVE_AS} "CSV UTF-8 (Comma delimited)". Then send that file.',
    ),
    FaultKind.PASSWORD: (
        "The workbook has a password, or is an old .xls workbook under a new name.",
        "In Excel, choose File > Info > Protect Workbook > Encrypt with Password, and empty the box. "
        'Then save it with the type "Excel Workbook (.xlsx)", and send that file.',
    ),
    FaultKind.NOT_A_WORKBOOK: (
        "The file is damaged, or is no Excel workbook though it has the name of one.",
        f'{_SAVE_AS} "Excel Workbook (.xlsx)". Then send that file.',
    ),
    FaultKind.NOT_FIRST_SHEET: (
        "The rows are on sheet {sheet}, but only the first sheet is read. {quoted}",
        "In Excel, drag the tab of the sheet with the rows to the far left. Then save it, and send it again.",
    ),
    FaultKind.SEVERAL_SHEETS: (
        "Sheet {sheet} seems to have rows too, but only the first sheet is read. {quoted}",
        "In Excel, put all the rows on the first sheet and delete the other. Or send a file for each.",
    ),
    FaultKind.NO_SHEET: (
        "The workbook does not have the sheet that this type reads. {quoted}",
        "Copy your rows into the type's template, and send that.",
    ),
    FaultKind.MISSING_COLUMNS: (
        "The file has no column {columns} among the names in row {line}. {quoted}",
        "Check the type. Then add or rename the columns, or copy your rows into its template.",
    ),
    FaultKind.COLUMN_TWICE: (
        "The file has the column {column} twice, as columns {first} and {second}.",
        "Delete or rename one of them, and send it again.",
    ),
    FaultKind.ROW_ABOVE_NAMES: (
        "Row {line} is above the column names, but looks like a row to apply.",
        "Move it below the names, or delete it. Then send the file again.",
    ),
    FaultKind.OPEN_QUOTE: (
        "A quotation mark in row {line} is not closed where its cell ends.",
        f'Put that cell right. {_SAVE_AS} "CSV UTF-8 (Comma delimited)".',
    ),
    FaultKind.SYNTAX: ("The file is not valid {format} {where}", _SEND_AGAIN),
    FaultKind.ZERO_BYTES: ("The file is empty.", "Save it again, wait until that is done, and send it."),
    FaultKind.REPEATS: (
        "It has the same {what} as job {job}. Nothing was applied.",
        "To fix that job's failed rows, start from its page. If this is no repeat, ask an operator.",
    ),
    FaultKind.OWN_CHECK: ("This type's own check refused the file. {quoted}", _SEND_AGAIN),
    FaultKind.WHICH_ROWS: (
        "It has rows for which nothing shows the row of job {job} to replace. Nothing was applied.",
        "Download the errors again, and fix those rows without adding any. Or ask an operator.",
    ),
    FaultKind.WENT_ON: (
        "Job {job} has gone on since these rows were downloaded, so some may have been applied.",
        "Download its errors again, and fix those rows.",
    ),
    FaultKind.NOTHING_TO_FIX: (
        "Job {job} has no row that is still to be fixed.",
        "If it was corrected, look at the job that corrected it.",
    ),
    FaultKind.NOT_ENDED: ("Job {job} has not ended.", "Wait for it. Its page shows how far it is."),
}

_OF_GUARDS = {
    "approval": "Every job of this type needs a second person's approval.",
    "figures_moved": "The data has moved since it was approved.",
    "max_failed_percent": "More of its rows would fail than this type allows.",
    "max_count_change_percent": "It has far more or fewer rows than is usual.",
    "max_missing_percent": "It leaves out more of what is stored than this type allows.",
    "snapshot": "It cannot be taken as a full list.",
    **dict.fromkeys(("max_changed", "max_changed_percent"), "It would change more than this type allows."),
    **dict.fromkeys(("max_deleted", "max_deleted_percent"), "It would remove more than this type allows."),
}


def for_sender(
    code: str | None, message: str | None, hint: str | None, particulars: Particulars | None = None
) -> Advice:
    """From an error as it is raised or stored. Without a code, it is another file's of the same job."""
    if code in _WRITTEN_FOR_ANYONE or isinstance(hint, Remedy):
        return Advice(message or "", Remedy(hint or ""))
    words = _OF_PROBLEMS.get(str(particulars["problem"])) if particulars else None
    what, remedy = words or _OF_CODES.get(code, _INCOMPLETE)
    if code == Code.UNREADABLE and _NAMES_THE_SET_UP.search(message or ""):
        message = None
    facts = {**(particulars or {}), "own": message or ""}
    return Advice(what.format_map(facts).strip(), Remedy(remedy.format_map(facts)))


def reworded(error: FtranError) -> FtranError:
    return FtranError(error.code, *for_sender(error.code, error.text, error.hint, error.particulars))


def of_guard(guard: str, code: str | None) -> str:
    """Why a file is held. `code` is the hold's."""
    return _OF_GUARDS.get(guard) or _OF_CODES.get(code, _OF_CODES[Code.HELD])[0]

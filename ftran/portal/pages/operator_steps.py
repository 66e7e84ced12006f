"""What a page advises an operator, who has its buttons but may have no command line."""

import re

from ftran.errors import Code

_DECIDE = "The held file's page has its figures, and an operator approves or declines it there."
_FIRST = "Deal with that one first. The Overview lists it."

_ON_THE_PAGE: dict[str, str] = {
    Code.HELD: _DECIDE,
    Code.OVERLAP: _DECIDE,
    Code.LATE_FILE: _DECIDE,
    Code.GROWN_FILE: _DECIDE,
    Code.CANCELLED: "The records that it left can be downloaded, fixed and sent again.",
    Code.ROLLED_BACK: "Its page has the errors. Fix those, and send the file again.",
    Code.UNKNOWN_FILE: "Look for it among the files.",
    Code.UNKNOWN_REQUEST_TYPE: "Choose one of those listed for you.",
    Code.UNKNOWN_ENTITY: "Choose one of those listed for you.",
    Code.TOO_MANY_ERRORS: "Look at the errors. Then continue with a higher limit, or give the rest up.",
    Code.SEQUENCE_GAP: "Have the sender drop what is missing. If that will never come, release this file.",
    Code.CONFIG_CHANGED: "Continue the file under the new services, or have the old ones put back.",
    Code.INTERRUPTED: "Once the cause is gone, continue or repeat what you did. Nothing is applied twice.",
    Code.FEED_BLOCKED: _FIRST,
    Code.QUEUED: _FIRST,
    Code.NEEDS_CHOICE: "Cancel it, and send it again through Correct on the original's page.",
    Code.DUPLICATE_FILE: "If it is a repeat, dismiss it. If it fixes the earlier file, correct that one. "
    "If its records are new, take it anyway. If that is usual, have duplicate_file_by changed.",
    Code.UNDO_CONFLICT: "Choose Undo again, to see how its plan stands now.",
    Code.FILE_CHANGED: "If the new content is the right one, send it through Correct.",
    "NO_DAEMON": "Have whoever runs ftran start the daemon. Until then, run the feed from here.",
    "NOT_TAKEN": "Ask the sender about it, or have it removed from the folder.",
}
_WITHOUT_ITS_COMMAND: dict[str, str] = {
    Code.WRONG_STATUS: "The file's page shows how it stands now, and what can be done.",
    Code.PURGED: "Its counts are still among the files.",
    Code.CANNOT_CORRECT: "Send it through Correct on the original's page, which asks what it needs to know.",
    Code.CANNOT_UNDO: "Send a file that sets the right values. Entity history shows what they were.",
    Code.UNREADABLE: "Have the whole file put right, and sent again.",
    Code.TOO_LARGE: "Download the error list, or ask whoever runs ftran for the whole of it.",
}
_OF_AN_EXPORT: dict[str, str] = {
    Code.NOT_DELIVERED: "Its file is kept. If the Overview lists it as flagged, send it again there.",
    "NO_DAEMON": "Have whoever runs ftran start the daemon.",
}
_NAMES_A_COMMAND = re.compile(r"\bftran [a-z]+[ `]|\s--[a-z]|same command|COMMENT ON")


def for_export(code: str, own: str) -> str:
    """No page makes or renumbers an export, and a file's buttons are of no use for one."""
    return _OF_AN_EXPORT.get(code, "Tell whoever runs ftran." if _NAMES_A_COMMAND.search(own) else own)


def for_code(code: str, own: str) -> str:
    """`own` is the hint that came with the error. Only a fault of the set-up is left to the command line."""
    if code in _ON_THE_PAGE:
        return _ON_THE_PAGE[code]
    if not _NAMES_A_COMMAND.search(own):
        return own
    return _WITHOUT_ITS_COMMAND.get(code, f"For whoever runs ftran: {own}")

"""The next step that a page gives for an error, chosen by its code.

The engine's own hints name commands and settings, on which only an operator can act.
"""

from ftran.errors import Code
from ftran.portal.access.user import User

_SEND_AGAIN = "Have the file put right, and send it again."
_ASK_AN_OPERATOR = "An operator can see what to do about it."
_DECIDE = "The held file's page has its figures, and an operator approves or declines it there."

_PLAIN = (
    Code.BUSY,
    Code.FORBIDDEN,
    Code.INVALID_REQUEST,
    Code.INVALID_UPLOAD,
    Code.NOT_FOUND,
    Code.NOT_SIGNED_IN,
    Code.TOO_MANY_ATTEMPTS,
    Code.WRONG_EXTENSION,
    Code.WRONG_TEMPLATE,
    Code.DECLINED,
)
"""Their own hints are written for anyone."""

_FOR_ALL: dict[str, str] = {
    Code.HELD: _DECIDE,
    Code.OVERLAP: _DECIDE,
    Code.LATE_FILE: _DECIDE,
    Code.CANCELLED: "The records that it left can be downloaded, fixed and sent again.",
    Code.ROLLED_BACK: "Its page has the errors. Fix those, and send the file again.",
    Code.UNKNOWN_FILE: "Look for it among the files.",
    Code.UNKNOWN_REQUEST_TYPE: "Choose one of those listed for you.",
    Code.UNKNOWN_ENTITY: "Choose one of those listed for you.",
}

_FOR_SENDERS: dict[str, str] = {
    Code.UNREADABLE: "Check the type, and the file's format and columns. Then send it again.",
    Code.TOO_LARGE: "Ask an operator how to move a file of this size.",
    Code.DUPLICATE_FILE: "If it is not a repeat, ask an operator to take it.",
    Code.DECRYPTION_FAILED: "Encrypt and sign it with the agreed keys, and send it again.",
    Code.CANNOT_CORRECT: "Download the errors again, and fix those rows without adding any. "
    "Or ask an operator to correct the file.",
    Code.PURGED: "Its counts are still among the files.",
    Code.WRONG_STATUS: "Its page shows how it stands now.",
    Code.CHECKSUM_FAILED: _SEND_AGAIN,
    Code.NO_HEADER: _SEND_AGAIN,
    Code.NO_FOOTER: _SEND_AGAIN,
    Code.COUNT_MISMATCH: _SEND_AGAIN,
    Code.TOTAL_MISMATCH: _SEND_AGAIN,
    Code.VALIDATOR_REFUSED: _SEND_AGAIN,
}


def next_step(code: str | None, own: str | None, user: User | None, *, has_template: bool = False) -> str:
    """`own` is the hint that came with the error."""
    if code == Code.UNREADABLE and has_template:
        return "Check the type. Then copy your rows into its template, and upload that."
    if code in _FOR_ALL:
        return _FOR_ALL[code]
    if code in _PLAIN or (user and user.has_role("operator")):
        return own or ""
    return _FOR_SENDERS.get(str(code), _ASK_AN_OPERATOR)

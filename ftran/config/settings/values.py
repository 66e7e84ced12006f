"""The kinds of value that several tables take."""

from typing import Annotated, Literal, get_args

import msgspec

from ftran.config.toml import shaped
from ftran.errors import Code, FtranError

FULL_HOST_NAME = r"^([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z][A-Za-z0-9-]*\Z"

Positive = Annotated[int, msgspec.Meta(gt=0)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Timeout = Annotated[float, msgspec.Meta(gt=0, le=600)]

Pause = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Minutes = Annotated[float, msgspec.Meta(gt=0, le=60 * 24 * 90)]
Fingerprint = Annotated[
    str,
    shaped(
        r"^(?: *[0-9A-Fa-f]){40}(?:(?: *[0-9A-Fa-f]){24})? *$",
        "the key's whole fingerprint, as `gpg --fingerprint` prints it",
    ),
]

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
Clock = Annotated[str, shaped(r"^(?:[01][0-9]|2[0-3]):[0-5][0-9]$", 'hours and minutes, such as "06:00"')]

Address = Annotated[
    str,
    shaped(r"^[A-Za-z0-9.!#$%&'*+/=^_`{|}~-]+@[A-Za-z0-9.-]+\Z", "one bare address, such as ops@example.com"),
]
Listen = Annotated[
    str,
    shaped(
        r"^(?:(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(?:[0-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}))?$",
        'an address and a port, such as "127.0.0.1:9738", or "" for none',
    ),
]

# In an event's JSON a section stands beside `date` and the like, which begin with a small letter.
SectionName = Annotated[str, shaped(r"^[A-Z]\w*$", "one word that begins with a capital, such as TaxNumbers")]

Origin = Annotated[
    str,
    shaped(
        r"^https?://(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?/?\Z",
        'an address without a path, such as "https://ftran.example.com"',
    ),
]


def require_address(text: str, code: Code) -> str:
    """For one that is typed, rather than configured."""
    try:
        return str(msgspec.convert(text, Address))
    except (msgspec.ValidationError, UnicodeError):
        hint = "Give one bare address, such as name@example.com."
        raise FtranError(code, f"{text} is no email address.", hint) from None

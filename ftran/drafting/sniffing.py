"""Tells a sample's format, and its delimiter, from how it starts."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from ftran.drafting.shape import Shape, no_records
from ftran.errors import FtranError
from ftran.formats.delimited import SEP_LINE
from ftran.formats.pieces import unreadable
from ftran.formats.table import SAMPLE_ROWS
from ftran.formats.text import head_of
from ftran.formats.xml_markup import encoding_of

_USUAL_DELIMITERS = "\t|;,"  # Where two fit alike, the comma is the likeliest to be part of a value.
_RARE_DELIMITER = r"""[^\w\s"'.,/@+()$%&\0-]|[\x1c-\x1f]"""
_DELIMITED_EXTENSIONS = (".csv", ".psv", ".tsv")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FIXED_WIDTH = (
    'write its request type by hand, with format = "fixed" under [file] and positions such as '
    'source = "11-20" for each field. request_types/NACHA.toml is an example.'
)


def sniff(stream: BinaryIO, extension: str, encoding: str) -> tuple[Shape, str]:
    """A shape with only its [file] keys, and the sample's first characters."""
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    if start in _WORKBOOKS:
        return Shape({"format": "xlsx"}), ""
    try:
        head = head_of(stream, encoding_of(stream, encoding))
    except FtranError as error:
        hint = "Name the sender's encoding, as in --encoding cp1252. If it is encrypted, decrypt it first."
        message = error.message.replace(", the encoding that `encoding` names", "")
        raise unreadable(message, f"{hint} If it is fixed width, {_FIXED_WIDTH}") from None
    if not head.strip():
        raise no_records()
    if head.startswith("-----BEGIN PGP"):
        raise unreadable("The sample is encrypted.", "Decrypt it with gpg, and draft from the plain file.")
    file = {} if encoding == "utf-8" else {"encoding": encoding}
    delimited = extension in _DELIMITED_EXTENSIONS
    if not delimited and re.match(r"\s*<[^\W\d]|\s*<[?!]", head):
        return Shape({"format": "xml", **file}), head
    if not delimited and re.match(r'\s*(?:\{\s*["}]|\[\s*[\[\]{"0-9-])', head):
        return Shape({"format": "json", **file}), head
    delimiter = _delimiter(head)
    if not delimiter and (not delimited or re.search(r"\S {3,}\S", head)):
        raise unreadable(
            "The sample has no delimiter, and is not JSON, XML or xlsx. If it is fixed width, "
            "a sample cannot show where its fields begin and end.",
            f"For fixed width, {_FIXED_WIDTH} For a single column, name the sample NAME.csv.",
        )
    kind = "psv" if delimiter == "|" else "csv"
    return Shape({"format": kind, "delimiter": delimiter or ",", **file}), head


def _delimiter(head: str) -> str | None:
    lines = [line + "\n" for line in re.split(r"\r\n?|\n", head) if line.strip()]
    if stated := SEP_LINE.fullmatch(lines[0].rstrip("\n")):
        return stated[1]
    rare = dict.fromkeys(re.findall(_RARE_DELIMITER, lines[0]))
    for marks, share in ((_USUAL_DELIMITERS, 0.5), (rare, 0.9)):
        fits = {mark: _fit(lines, mark, share) for mark in marks}
        if any(fits.values()):
            return max(fits, key=fits.__getitem__)
    return None


def _fit(lines: list[str], mark: str, share: float) -> int:
    """How many rows it splits into the same number of cells; 0 unless it splits that share of the rows."""
    widths: list[int] = []
    with suppress(csv.Error):  # This is only a look: the reader proper reports what is wrong.
        for row in islice(csv.reader(lines, delimiter=mark, skipinitialspace=True), SAMPLE_ROWS):
            widths.append(len(row))
    split = Counter(width for width in widths if width > 1)
    return max(split.values()) if split and split.total() >= share * len(widths) else 0

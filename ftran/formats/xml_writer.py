"""Joins XML pieces, and leaves out the elements that have lost all their records."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from ftran.formats.pieces import FILLER, MAX_RECORD_BYTES, TAG
from ftran.formats.xml_markup import ASIDE, PREFIX, REST_OF_TAG, is_open, tags_in
from ftran.records.columns import TEXT


def joined(frames: Iterable[pl.DataFrame], holders: set[str]) -> Iterator[str]:
    """An element named in `holders` is written only once a record or a tagged piece turns up in it."""
    names = "|".join(map(re.escape, holders)) or "(?!)"
    holder_tags = re.compile(rf"<(?:{ASIDE}|(/?){PREFIX}(?:{names}){REST_OF_TAG})")
    parts: list[str] = []
    empty: list[int] = []
    """Where in `parts` each open holder starts that is empty so far."""
    after_filler = True
    for frame in frames:
        for tag, text in frame.select(TAG, TEXT).iter_rows():
            if tag != FILLER:
                if tag and is_open(text):
                    parts[-1] = parts[-1][: parts[-1].rindex("<")]  # The filler that stands for its start.
                parts.append(text if after_filler else "\n" + text)
                empty.clear()
            else:
                at = 0
                for holder in tags_in(text, holder_tags, 0, len(text)):
                    if holder[1] and empty:
                        del parts[empty.pop() :]
                        at = holder.end()
                    elif not holder[1] and not holder[0].endswith("/>"):
                        before = text[at : holder.start()].rstrip(" \t\n")
                        parts.append(before)
                        at += len(before)
                        empty.append(len(parts))
                parts.append(text[at:])
            after_filler = tag == FILLER
        if not empty or sum(map(len, parts[empty[0] :])) > MAX_RECORD_BYTES:
            empty.clear()
        settled = min([len(parts) - 1, *empty[:1]])
        if settled > 0:
            yield "".join(parts[:settled])
            del parts[:settled]
            empty = [start - settled for start in empty]
    yield "".join(parts) + "\n" * (not "".join(parts).endswith("\n"))

"""A hash of a file's records that line ends, quotes, padding and the order of columns do not change.

It is stored, and later files are compared with it: what goes into it must never change.
"""

import hashlib
import io

import polars as pl

from ftran.config.request_type import RequestType
from ftran.records.columns import TEXT, cell
from ftran.records.layout import Layout


class Fingerprint:
    def __init__(self, request_type: RequestType) -> None:
        self._type = request_type
        self._hash = hashlib.sha256()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def add(self, records: pl.DataFrame, layout: Layout) -> None:
        names = ["".join(filter(str.isalnum, name.casefold())) for name in layout.columns]
        # A separator at the end of each line makes a column without a name, which no field reads.
        read = {place.cell for place in layout.places.values()}
        kept = [index for index, name in enumerate(names) if name or index in read or not any(names)]
        columns = [cell(index) for index in sorted(kept, key=names.__getitem__)]
        if self._type.whole and not columns:
            columns = [TEXT]
        text = io.BytesIO()
        values = records.select(pl.col(columns).str.strip_chars())
        values.write_csv(
            text, include_header=False, separator="\x1f", line_terminator="\x1e", quote_style="never"
        )
        self._hash.update(text.getbuffer())

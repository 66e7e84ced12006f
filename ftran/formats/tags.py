"""The rule that, with a `record_tag`, every line has a tag that the request type names."""

import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.pieces import TAG, unreadable
from ftran.records.columns import LINE, TEXT


def refuse_unknown_tags(pieces: pl.DataFrame, has_record_tag: pl.Expr, request_type: RequestType) -> None:
    for line, text in pieces.filter(pl.col(TAG).is_null() & ~has_record_tag).select(LINE, TEXT).iter_rows():
        tags = [str(request_type.file.record_tag), *(kind.tag for kind in request_type.tagged)]
        raise unreadable(
            f"Line {line} of the file starts with none of the tags {', '.join(tags)}.",
            "Name its tag as a header, footer, group or addendum, or match the line with ignore_lines.",
            f"It starts with {text[:20]!r}.",
        )

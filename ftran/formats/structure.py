"""The order of a file's header, groups, records, addenda and footer, and the values that records inherit."""

import polars as pl
from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Control
from ftran.errors import Code, FtranError
from ftran.formats.attached import with_attached
from ftran.formats.pieces import FILLER, TAG, located, unreadable
from ftran.records.columns import LINE, Layout, Place, cell

_RESEND = "Ask the sender to check the export and drop the file again."
_CHECK_TAG = "If the line is there, check its `tag` in the request type."


class Level(Struct, frozen=True):
    """The file, at depth 0, or a kind of group."""

    depth: int
    name: str
    header: Control | None
    footer: Control | None

    @property
    def controls(self) -> list[Control]:
        return [control for control in (self.header, self.footer) if control]

    @property
    def scope(self) -> str:
        """The column that says which of the level's groups began last, from 1. The file is always 1."""
        return f"#scope{self.depth}"


def levels_of(request_type: RequestType) -> list[Level]:
    groups = enumerate(request_type.groups, 1)
    return [
        Level(0, "file", request_type.header, request_type.footer),
        *(Level(depth, group.name, group.header, group.footer) for depth, group in groups),
    ]


def no_header(header: Control) -> FtranError:
    return FtranError(
        Code.NO_HEADER,
        f"The file has no header ({header.tag}) before its records.",
        f"{_RESEND} {_CHECK_TAG}",
    )


class Scopes:
    """Adds each level's `scope` column to a file's frames of pieces, taken in order."""

    def __init__(self, request_type: RequestType) -> None:
        self._levels = levels_of(request_type)
        self._begun = [1] + [0] * len(request_type.groups)

    def number(self, pieces: pl.DataFrame) -> pl.DataFrame:
        for level in self._levels:
            scope = pl.lit(self._begun[level.depth], pl.Int64)
            if level.depth and level.header:
                begins = pieces[TAG].eq_missing(level.header.tag)
                scope += begins.cum_sum()
                self._begun[level.depth] += int(begins.sum())
            pieces = pieces.with_columns(scope.alias(level.scope))
        return pieces


class StructureCheck:
    """Whether a piece may stand where it does depends only on its tag and the one before it."""

    def __init__(self, request_type: RequestType) -> None:
        self._levels = levels = levels_of(request_type)
        self._headers = {level.header.tag: level for level in levels if level.header}
        self._footers = {level.footer.tag: level for level in levels if level.footer}
        self._addenda = {addendum.tag: "addendum" for addendum in request_type.addenda}
        self._addenda |= {child.tag: f"line of {child.name}" for child in request_type.children if child.tag}
        self._file_tags = [control.tag for control in levels[0].controls]
        self._seen: set[str] = set()
        self._keys_in_any_order = request_type.file.format == "json"
        self._last: str | None = FILLER

    def check(self, pieces: pl.DataFrame) -> None:
        tag = pl.col(TAG)
        pieces = pieces.select(TAG, LINE).filter(tag.ne_missing(FILLER))
        of_file = tag.is_in(self._file_tags).fill_null(False) if self._file_tags else pl.lit(False)
        for file_tag, line in pieces.filter(of_file).iter_rows():
            if file_tag in self._seen:
                part = "header" if file_tag in self._headers else "footer"
                raise unreadable(
                    f"The file has a second {part}, on line {line}.",
                    "If two files were joined, have them dropped one by one.",
                )
            self._seen.add(file_tag)
        if self._keys_in_any_order:
            pieces = pieces.filter(~of_file)
        if pieces.is_empty():
            return
        if pieces[TAG].null_count() == pieces.height:
            pieces = pieces.head(1)
        steps = pieces.with_columns(before=tag.shift(fill_value=pl.lit(self._last, pl.String)))
        for current, line, before in steps.unique([TAG, "before"], keep="first", maintain_order=True).rows():
            self._check_step(before, current, line)
        self._last = pieces[TAG][-1]

    def finish(self) -> None:
        file = self._levels[0]
        if file.header and file.header.tag not in self._seen:
            raise no_header(file.header)
        if file.footer and file.footer.tag not in self._seen:
            raise FtranError(
                Code.NO_FOOTER,
                f"The file has no footer ({file.footer.tag}), so it may have been cut short.",
                f"{_RESEND} {_CHECK_TAG}",
            )
        self._check_ended(1, self._depth_after(self._last), "at its end")

    def _check_step(self, before: str | None, tag: str | None, line: int) -> None:
        file, depth = self._levels[0], self._depth_after(before)
        if before == FILLER and file.header and tag != file.header.tag and not self._keys_in_any_order:
            raise no_header(file.header)
        if depth < 0:
            raise unreadable(
                f"The file goes on after its footer, on line {line}.",
                f"{_RESEND} If such lines are only padding, match them with ignore_lines.",
            )
        if tag in self._addenda:
            if before is not None and before not in self._addenda:
                raise unreadable(
                    f"The {self._addenda[tag]} ({tag}) on line {line} of the file follows no record.", _RESEND
                )
        elif tag is None:
            self._check_begun(len(self._levels) - 1, depth, line)
        elif tag in self._headers:
            self._check_begun(self._headers[tag].depth - 1, depth, line)
            self._check_ended(max(1, self._headers[tag].depth), depth, f"before line {line}")
        else:
            self._check_begun(self._footers[tag].depth, depth, line)
            self._check_ended(self._footers[tag].depth + 1, depth, f"before line {line}")

    def _depth_after(self, tag: str | None) -> int:
        if tag in self._headers:
            return self._headers[tag].depth
        if tag in self._footers:
            return self._footers[tag].depth - 1
        return 0 if tag == FILLER else len(self._levels) - 1

    def _check_begun(self, needed: int, depth: int, line: int) -> None:
        for level in self._levels[depth + 1 : needed + 1]:
            if level.header:
                raise FtranError(
                    Code.NO_HEADER,
                    f"The file lacks a {level.name} header ({level.header.tag}) before line {line}.",
                    f"{_RESEND} {_CHECK_TAG}",
                )

    def _check_ended(self, outermost: int, depth: int, where: str) -> None:
        for level in reversed(self._levels[outermost : depth + 1]):
            if level.footer:
                raise FtranError(
                    Code.NO_FOOTER,
                    f"The file lacks a {level.name} footer ({level.footer.tag}) {where}.",
                    f"{_RESEND} {_CHECK_TAG}",
                )


def _added_cells(request_type: RequestType) -> list[str]:
    return [*request_type.inherited_names, *(child.name for child in request_type.children)]


def with_inherited(own: Layout, request_type: RequestType) -> Layout:
    names = _added_cells(request_type)
    places = {name: Place(index) for index, name in enumerate(names, len(own.columns))}
    return Layout((*own.columns, *names), own.places | places, own.dialect)


def without_inherited(layout: Layout, request_type: RequestType) -> Layout:
    names = _added_cells(request_type)
    places = {name: place for name, place in layout.places.items() if name not in names}
    return Layout(layout.columns[: len(layout.columns) - len(names)], places, layout.dialect)


class Inheritance:
    """Gives records their children, and the values of their groups' headers and addenda, as extra cells."""

    def __init__(self, request_type: RequestType) -> None:
        self._type = request_type
        self._current: dict[str, str | None] = {}

    def give(self, pieces: pl.DataFrame, layout: Layout) -> pl.DataFrame:
        """The pieces come in order, and have RECORD_NO: for other pieces, that of the record above."""
        for header in (group.header for group in self._type.groups):
            begins = pieces[TAG].eq_missing(header.tag)
            for name, locator in header.values.items():
                # Gathered, the records of a group share one copy of its value.
                values = pl.Series([self._current.get(name)], dtype=pl.String)
                values.append(pieces[located(locator)].filter(begins).fill_null(""))
                column = values.gather(begins.cum_sum()).alias(cell(layout.places[name].cell))
                pieces = pieces.with_columns(column)
                self._current[name] = values[-1]
        return with_attached(pieces, self._type, layout)

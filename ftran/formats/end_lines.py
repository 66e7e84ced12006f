"""A header or a footer without a tag: the file's first line, and its last."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Control
from ftran.errors import Code, FtranError
from ftran.formats.pieces import FILLER, MAX_RECORD_BYTES, TAG, unreadable
from ftran.records.columns import FAULT, LINE, TEXT, size_of
from ftran.records.transform import Transform

_COUNTS = pl.col(TAG).ne_missing(FILLER)


def with_end_lines(frames: Iterable[pl.DataFrame], request_type: RequestType) -> Iterable[pl.DataFrame]:
    """Gives the first and the last piece that is no filler its TAG, where the type wants that."""
    header, footer = request_type.header, request_type.footer
    if header and not header.has_tag:
        frames = _with_first(frames, header.tag)
    if footer and not footer.has_tag:
        frames = _with_last(frames, footer.tag, header.tag if header else FILLER)
    return frames


def _with_first(frames: Iterable[pl.DataFrame], tag: str) -> Iterator[pl.DataFrame]:
    frames = iter(frames)
    for frame in frames:
        row = frame.select(_COUNTS.arg_true().first()).item()
        yield frame if row is None else _tagged(frame, row, tag)
        if row is not None:
            break
    yield from frames


def _with_last(frames: Iterable[pl.DataFrame], tag: str, header_tag: str) -> Iterator[pl.DataFrame]:
    held: list[pl.DataFrame] = []
    row, filler_bytes = None, 0
    for frame in frames:
        last = frame.select((_COUNTS & pl.col(TAG).ne_missing(header_tag)).arg_true().last()).item()
        if last is not None or row is None:
            yield from held
            held, row, filler_bytes = [], last, 0
        elif (filler_bytes := filler_bytes + size_of(frame.select(LINE, TEXT))) > MAX_RECORD_BYTES:
            raise unreadable(
                f"Over {MAX_RECORD_BYTES // 2**20} MB of ignored lines follow line {held[0][LINE][row]} of "
                "the file, which may be its footer.",
                "Give the footer a `tag`.",
            )
        held.append(frame)
    yield from held if row is None else [_tagged(held[0], row, tag), *held[1:]]


def _tagged(frame: pl.DataFrame, row: int, tag: str) -> pl.DataFrame:
    return frame.with_columns(frame[TAG].clone().scatter(row, tag))


def missing(control: Control, request_type: RequestType, line: int, what: str) -> FtranError:
    is_header = control is request_type.header
    return FtranError(
        Code.NO_HEADER if is_header else Code.NO_FOOTER,
        f"The file's {control.tag} (line {line}) should be its {'header' if is_header else 'footer'}, "
        f"but {what}.",
        "Ask the sender to check the export and drop the file again. If the file is right, have the line "
        "checked by a `count`, `totals` or a `validator`.",
    )


class LookAlikes:
    """Where nothing checks such a line, a file that lacks it would lose a record in its place."""

    def __init__(self, request_type: RequestType) -> None:
        self._type = request_type
        controls = request_type.file_controls
        is_checked = request_type.validator or any(one.tallies or one.totals for one in controls)
        fields = request_type.located_fields
        self._typed = [field.name for field in fields if field.type != "text"]
        self._compared = list(dict.fromkeys([*(field.name for field in fields[:1]), *self._typed]))
        self.controls = [one for one in controls if not one.has_tag and self._typed and not is_checked]
        self._lines: dict[str, pl.DataFrame] = {}
        self._first: pl.DataFrame | None = None
        self._last: pl.DataFrame | None = None

    def add(self, pieces: pl.DataFrame) -> None:
        for control in self.controls:
            if (line := pieces.filter(pl.col(TAG) == control.tag)).height:
                self._lines[control.tag] = line
        if self.controls and (records := pieces.filter(pl.col(TAG).is_null())).height:
            self._first, self._last = records[:1] if self._first is None else self._first, records[-1:]

    def finish(self, transform: Transform) -> None:
        for control in self.controls:
            line = self._lines[control.tag]
            neighbour = self._first if control is self._type.header else self._last
            if neighbour is None:
                continue
            line = pl.concat([neighbour.clear(), line], how="diagonal_relaxed")
            if (shape := self._shape(line, transform)) and shape == self._shape(neighbour, transform):
                raise missing(control, self._type, line[LINE][0], "is written like the record beside it")

    def _shape(self, piece: pl.DataFrame, transform: Transform) -> list[str] | None:
        """Where its values have letters, digits and signs. None if it could be no record."""
        parsed = transform.values(piece, self._compared)
        if piece[FAULT][0] or any(one.problem is not None for one in parsed.values()):
            return None
        texts = (re.sub(r"[^\W\d]+", "a", one.text[0] or "").lstrip("-") for one in parsed.values())
        return [re.sub(r"\d+", "9", text) for text in texts]

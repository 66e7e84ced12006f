"""`format = "python"`: each dict that the `reader` yields becomes a line of JSON, and is read as one.

Nothing can write the sender's format again, so rejects are those lines, under a first line that says so.
"""

import codecs
import io
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any, BinaryIO
from uuid import UUID

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.errors import Code, FtranError
from ftran.formats.documents import Document, layout_of, refuse_options
from ftran.formats.json import format as json_format
from ftran.formats.json.scanner import frames_of
from ftran.formats.pieces import BLOCK_BYTES, MAX_NESTING, TAG, unreadable
from ftran.formats.text import write_text
from ftran.records.columns import LINE, TEXT, Layout
from ftran.records.transform import CRASHES, crashed, load_function

_REJECTS = "# ftran rejects: the records as their reader gave them, one to a line. Keep this line."
_DIALECT = {"encoding": "utf-8", "bom": "", "newline": "\n"}
_PLAIN = frozenset({str, int, bool, type(None), Decimal, date, datetime, time, UUID})

restate = json_format.restate


def check(request_type: RequestType) -> None:
    file = request_type.file
    if not file.reader:
        raise Mistake('format = "python" needs a reader.', 'Add reader = "module:function" under [file].')
    if file.extension is None:
        raise Mistake(
            'format = "python" needs an extension.', 'Add that of its files under [file]: extension = "edi".'
        )
    refuse_options(file, "records_path", "record_tag", "root_tag")
    json_format.check(request_type)


class PythonReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._stream, self._type, self._block_bytes = stream, request_type, block_bytes
        self._name = str(request_type.file.reader)
        self.layout = layout_of(request_type, _DIALECT)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        start = self._stream.read(len(codecs.BOM_UTF8) + len(_REJECTS))
        self._stream.seek(0)
        are_rejects = start.removeprefix(codecs.BOM_UTF8).startswith(_REJECTS.encode())
        frames = self._of_rejects() if are_rejects else self._of_function()
        return json_format.pieces_of(frames, self._type, lines=True)

    def _of_rejects(self) -> Iterator[pl.DataFrame]:
        file = msgspec.structs.replace(self._type.file, encoding=_DIALECT["encoding"])
        source = Document(self._stream, msgspec.structs.replace(self._type, file=file), self._block_bytes)
        return (frame.filter(pl.col(LINE) > 1) for frame in frames_of(source, lines=True))

    def _of_function(self) -> Iterator[pl.DataFrame]:
        """A record's LINE is its place among the dicts."""
        lines, first = self._lines(), 1
        while block := _next_block(lines, self._block_bytes):
            numbers = pl.int_range(first, first + len(block), eager=True)
            texts = pl.Series(block, dtype=pl.Binary).cast(pl.String)
            yield pl.DataFrame({LINE: numbers, TAG: texts.clear(len(block)), TEXT: texts})
            first += len(block)

    def _lines(self) -> Iterator[bytes]:
        """Each is encoded at once, since a reader may fill one dict again and again."""
        function, count = load_function(self._name), 0
        encode = msgspec.json.Encoder(decimal_format="number").encode
        try:
            records = function(io.BufferedReader(_ReadOnly(self._stream), 2**16))
            if not isinstance(records, Iterable) or isinstance(records, Mapping | str | bytes):
                raise _NoRecordError(f"returned {_kind(records)}", "Have it yield a dict for each record.")
            for count, record in enumerate(records, 1):  # noqa: B007
                if type(record) is dict and _PLAIN.issuperset(map(type, record.values())):
                    yield encode(record)
                elif isinstance(record, Mapping):
                    yield encode(_exact(record, "", 0))
                else:
                    raise _NoRecordError(f"yielded {_kind(record)}", "Have it yield a dict for each record.")
        except _NoRecordError as error:
            where = f" as record {count:,}" * bool(count)
            raise FtranError(
                Code.SETUP_FAULT, f"{self._name} {error.args[0]}{where}.", error.args[1]
            ) from None
        except ValueError as error:
            raise unreadable(
                f"The reader {self._name} refused the file, after {count:,} of its records.",
                "Have the file corrected and dropped again.",
                str(error)[:1000],
            ) from None
        except CRASHES as error:
            raise crashed(self._name, error) from error


reader = PythonReader


def _next_block(lines: Iterator[bytes], most_bytes: int) -> list[bytes]:
    block, size = [], 0
    for line in islice(lines, 1 + most_bytes // 16):
        block.append(line)
        if (size := size + len(line)) >= most_bytes:
            break
    return block


class _NoRecordError(Exception):
    """What the reader did, and the cure."""


def _exact(value: Any, path: str, depth: int) -> Any:
    """As plain types. msgspec would write a float's NaN as null, bytes as Base64, and a set in any order."""
    if type(value) in _PLAIN:
        return value
    if depth > MAX_NESTING:
        raise _NoRecordError(f"yielded more than {MAX_NESTING} levels", "No dict or list may hold itself.")
    if isinstance(value, Mapping):
        return {str(key): _exact(item, f"{path}.{key}", depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_exact(item, path, depth + 1) for item in value]
    if isinstance(value, Enum):
        return _exact(value.value, path, depth + 1)
    if isinstance(value, date | time):
        return value.isoformat()
    for kind in (kind for kind in (str, int, Decimal) if isinstance(value, kind)):
        return kind(value)
    hint = "Yield text, an int, a Decimal, a bool, a date, a datetime or None, or lists and dicts of those."
    if isinstance(value, float):
        hint = "A float may have lost digits already. Yield the file's own text, or a Decimal of it."
    raise _NoRecordError(f"yielded {_kind(value)} under the key {path[1:101]}", hint)


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


class _ReadOnly(io.RawIOBase):
    """The file, which the function may close, as a TextIOWrapper does when it is dropped."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    write_text(stream, [f"{_REJECTS}\n"], layout.dialect)
    json_format.write(stream, pieces, request_type, layout)

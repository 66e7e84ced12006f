"""Moves through JSON text of any size, one value at a time."""

import json
import re
from collections.abc import Iterator

import polars as pl

from ftran.errors import FtranError
from ftran.formats.json_xml_frames import PIECE_SCHEMA, Piece, is_too_long, too_deep, too_long
from ftran.formats.pieces import BLOCK_BYTES, MAX_NESTING, MAX_RECORD_BYTES, MAX_VALUES, TAG, unreadable
from ftran.records.columns import LINE, TEXT

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
RUN_AFTER = 256
"""An array is cut up a frame at a time once it has shown this many elements."""

_SPACE = re.compile(r"[ \t\n]*")
# Unless told never to go back, `re` keeps a note of every escape in a string.
_LONG_STRING = STRING.replace("*", "*+")
_BRACKETS = re.compile(rf'{_LONG_STRING}|".*|([\[{{])|([\]}}])', re.DOTALL)
_FIRST_KEY = re.compile(rf"\{{[ \t\n]*(?:{_LONG_STRING})?")
_HINT = "If the records are inside it, set records_path under [file]."
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_SKIPPER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)


def _balanced(depth: int) -> str:
    inner = rf"|[\[{{]{_balanced(depth - 1)}[\]}}]" if depth else ""
    return rf'(?:[^"\[\]{{}}]|{STRING}{inner})*'


_ONE_OBJECT = rf"\A\{{{_balanced(8)}\}}\z"


def has_more_values(text: str, most: int = MAX_VALUES) -> bool:
    """The text may stop anywhere. Each value but the first comes after a comma or an opening bracket."""
    if len(text) <= most or sum(map(text.count, ",[{")) <= most:
        return False
    outside_strings = pl.Series([text]).str.replace_all(f"{STRING}?", "")
    return bool(outside_strings.str.count_matches(r"[,\[{]").item() > most)


def check_bounds(text: str, line: int) -> None:
    if has_more_values(text):
        raise too_long("JSON value", line, _HINT)
    if len(text) <= MAX_NESTING or text.count("[") + text.count("{") <= MAX_NESTING:
        return
    depth = 0
    for token in _BRACKETS.finditer(text):
        depth += bool(token[1]) - bool(token[2])
        if depth > MAX_NESTING:
            raise too_deep(line)


def broken(line: int, problem: str) -> FtranError:
    return unreadable(
        f"The file is not valid JSON at line {line}: {problem}.",
        "Ask the sender to check the export and drop the file again.",
    )


def problem_of(error: json.JSONDecodeError) -> str:
    return error.msg[0].lower() + re.sub(r"(?: starting)? at$", "", error.msg[1:])


class Cursor:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self._at = 0
        self.line = 1

    def peek(self) -> str:
        """Skip white space and give the next character; empty at the file's end."""
        while (character := self._text[self._at : self._at + 1]) in " \t\n":
            if character:
                self._move_to(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            elif not self._load():
                break
        return character

    def take(self, expected: str) -> str:
        """Step over the next character, which must be one of these."""
        character = self.peek()
        if not character:
            raise self._cut_short()
        if character not in expected:
            raise broken(self.line, f"expecting {' or '.join(expected)}")
        self._at += 1
        return character

    def items(self, closer: str) -> Iterator[None]:
        """Stop before each item of the array or object that starts here. With no closer, of the file."""
        if not closer:
            while self.peek():
                yield
            return
        self.take("[{")
        if self.peek() == closer:
            self._at += 1
            return
        yield
        while self.take("," + closer) == ",":
            yield

    def value(self) -> str:
        text = self.value_within_limit()
        if text is None:
            raise too_long("JSON value", self.line, _HINT)
        return text

    def value_within_limit(self) -> str | None:
        """The next value as written. If it is too long: None, and the cursor stays."""
        self.peek()
        while (end := self._end_of_value()) is None:
            so_far = len(self._text) - self._at
            if so_far > MAX_RECORD_BYTES + _LONGEST_TOKEN or has_more_values(self._text[self._at :]):
                return None
            if not self._load():
                raise self._cut_short()
        text = self._text[self._at : end]
        if is_too_long(text) or has_more_values(text):
            return None
        check_bounds(text, self.line)
        self._move_to(end)
        return text

    def records(self, closer: str) -> Iterator[Piece | pl.DataFrame]:
        """The elements of the array that starts here. Those that come in frames may still be broken."""
        gap = re.compile(r"[ \t\n]*,[ \t\n]*(?=\{)" if closer else r"[ \t\n]*(?=\{)")
        wait = patience = RUN_AFTER
        size = 0
        for _ in self.items(closer):
            self.peek()
            line, text = self.line, self.value()
            yield Piece(line, None, text)
            size += len(text)
            wait -= 1
            if wait <= 0 and (between := gap.match(self._text, self._at)):
                size = min(size * 4, BLOCK_BYTES)
                run = self._run(text, between[0], size)
                yield run
                patience = RUN_AFTER if run.height * 8 >= RUN_AFTER else patience * 2
                wait = 0 if patience == RUN_AFTER else patience
                if len(self._text) - self._at < BLOCK_BYTES // 8:
                    self._load()

    def _run(self, previous: str, gap: str, size: int) -> pl.DataFrame:
        """Split what follows at each gap like this one, for as long as every part is one whole object."""
        start = self._at + len(gap)
        # The first key tells a gap between records from one between the objects inside them.
        first_key = _FIRST_KEY.match(self._text, start) if f"}}{gap}{{" in previous else None
        head = first_key[0] if first_key else "{"
        window = pl.Series(TEXT, [self._text[start + len(head) : start + size]])
        texts = head + window.str.split(f"}}{gap}{head}").item().head(-1) + "}"
        whole = texts.str.contains(_ONE_OBJECT)
        texts = texts if whole.all() else texts.head(whole.arg_min())
        inside = texts.str.count_matches("\n", literal=True).cast(pl.Int64)
        lines = (inside + gap.count("\n")).cum_sum() - inside + self.line
        self._move_to(self._at + int(texts.str.len_chars().sum()) + len(gap) * len(texts))
        run = pl.DataFrame({LINE: lines, TEXT: texts}).with_columns(pl.lit(None, pl.String).alias(TAG))
        return run.select(*PIECE_SCHEMA)

    def _end_of_value(self) -> int | None:
        """None if more text is needed to tell."""
        near_end = len(self._text) - _LONGEST_TOKEN
        try:
            end = _SKIPPER.raw_decode(self._text, self._at)[1]
        except RecursionError:
            raise too_deep(self.line) from None
        except json.JSONDecodeError as error:
            cut = error.pos >= len(self._text) or error.msg.startswith("Unterminated")
            if cut:
                return None
            line = self.line + self._text.count("\n", self._at, error.pos)
            if error.pos >= near_end and self._load():
                return self._end_of_value()
            raise broken(line, problem_of(error)) from None
        # A number may go on in the next block.
        return self._end_of_value() if end >= near_end and self._load() else end

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _load(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self._text, self._at = self._text[self._at :] + block, 0
        return block is not None

    def _cut_short(self) -> FtranError:
        return unreadable(
            f"The file ends before its JSON is complete, at line {self.line} or after it.",
            "It may have been cut short. Ask the sender to drop it again.",
        )

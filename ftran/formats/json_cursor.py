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
_ALL_BUT_BRACKETS = re.compile(rf'(?:[^"\[\]{{}}]++|{_LONG_STRING}|".*)++', re.DOTALL)
_TO_LAST_COMMA = re.compile(rf'(?:(?:[^",]++|{_LONG_STRING})*+,)*+')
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
    _check_nesting(text, line)


def _check_nesting(text: str, line: int) -> None:
    if len(text) > MAX_NESTING and text.count("[") + text.count("{") > MAX_NESTING:
        _left_open(text, line)


def _left_open(text: str, line: int) -> str:
    """The brackets that the text does not close."""
    opened = ""
    for bracket in _ALL_BUT_BRACKETS.sub("", text):
        opened = opened + bracket if bracket in "[{" else opened[:-1]
        if len(opened) > MAX_NESTING:
            raise too_deep(line)
    return opened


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
        self._all_loaded = False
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
        """The next value as written."""
        self.peek()
        while (end := self._end_of_value()) is None:
            if has_more_values(self._text[self._at :]):
                raise too_long("JSON value", self.line, _HINT)
            self._load_more_of_value()
        text = self._text[self._at : end]
        if is_too_long(text):
            raise too_long("JSON value", self.line, _HINT)
        check_bounds(text, self.line)
        self._move_to(end)
        return text

    def parts(self) -> Iterator[str]:
        """The next value, of any size, cut at some of its commas."""
        self.peek()
        lead = ""
        while (end := self._end_of_value()) is None:
            checked = max(self._at, len(self._text) - _LONGEST_TOKEN)
            taken = _TO_LAST_COMMA.match(self._text, self._at, checked)[0]  # type: ignore[index]
            if len(taken) > len(lead):
                opened = _left_open(taken, self.line)
                yield taken[len(lead) : -1]
                self._move_to(self._at + len(taken))
                # A few characters stand for all that was taken, so that nothing is parsed again.
                lead = opened.replace("{", '{"":') + "0,"
                self._text, self._at = lead + self._text[self._at :], 0
            self._load_more_of_value()
        taken = self._text[self._at : end]
        _check_nesting(taken, self.line)
        yield taken[len(lead) :]
        self._move_to(end)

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
        try:
            end = _SKIPPER.raw_decode(self._text, self._at)[1]
        except RecursionError:
            raise too_deep(self.line) from None
        except json.JSONDecodeError as error:
            cut = error.pos >= len(self._text) or error.msg.startswith("Unterminated")
            if cut or self._may_go_on(error.pos):
                return None
            raise broken(self.line + self._text.count("\n", self._at, error.pos), problem_of(error)) from None
        return None if self._text[end - 1].isdigit() and self._may_go_on(end) else end

    def _may_go_on(self, position: int) -> bool:
        """Whether the rest of a number, a word or an escape there may be in the next block."""
        return position >= len(self._text) - _LONGEST_TOKEN and not self._all_loaded

    def _load_more_of_value(self) -> None:
        if len(self._text) - self._at > MAX_RECORD_BYTES + _LONGEST_TOKEN:
            raise too_long("JSON value", self.line, _HINT)
        if self._all_loaded:
            raise self._cut_short()
        self._load()

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _load(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self._text, self._at = self._text[self._at :] + block, 0
        self._all_loaded = block is None
        return block is not None

    def _cut_short(self) -> FtranError:
        return unreadable(
            f"The file ends before its JSON is complete, at line {self.line} or after it.",
            "It may have been cut short. Ask the sender to drop it again.",
        )

"""The tables of a request type that say how its files are laid out."""

import re
from typing import Annotated, Literal

import msgspec

from ftran.config.settings import Natural, Positive
from ftran.config.toml import Mistake, Model, shaped

Locator = Positive | str
"""Where a value is: a column's name or number, "11-20", an XPath or a dotted path."""

Character = Annotated[str, shaped(r"(?s)^.\Z", 'one character; a tab is "\\t", in double quotes')]
Tag = Annotated[str, msgspec.Meta(min_length=1)]
Format = Literal["csv", "psv", "fixed", "json", "xml", "xlsx"]


def span_of(locator: Locator) -> range:
    """The characters of a fixed-width line that "11-20" means."""
    match = re.fullmatch(r" *([0-9]{1,9}) *- *([0-9]{1,9}) *", str(locator))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise Mistake(
            f"{locator} is not a range of positions.",
            'Give the first and the last, from 1: "11-20", or "5-5" for one character.',
        )
    return range(int(match[1]) - 1, int(match[2]))


class FileFormat(Model, frozen=True, kw_only=True):
    format: Format = "csv"
    also: tuple[Literal["csv", "psv", "xlsx"], ...] = ()
    """Other formats of the same table. A file's extension says which it is."""
    extension: str | None = None
    column_names: bool = True
    allow_empty: bool = False
    encoding: str = "utf-8"
    delimiter: Character | None = None
    quote: Annotated[str, msgspec.Meta(max_length=1)] = '"'
    decimal_mark: Literal[".", ","] | None = None
    thousands_mark: Literal["", ",", ".", " ", "'"] | None = None
    null_values: tuple[str, ...] = ()
    skip_lines: Natural = 0
    ignore_lines: str | None = None
    record_length: Positive | None = None
    sheet: Positive | str | None = None
    record_tag: Tag | None = None
    root_tag: Tag | None = None
    records_path: str | None = None
    merge_seconds: Natural = 0
    """How long an upload waits for others, to run as one job with them."""

    @property
    def suffix(self) -> str:
        """The extension with its dot, in lower case; empty where files have none."""
        usual = "txt" if self.format == "fixed" else self.format
        extension = (usual if self.extension is None else self.extension).lstrip(".").lower()
        return f".{extension}" if extension else ""

    @property
    def formats(self) -> tuple[Format, ...]:
        return (self.format, *self.also)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return (self.suffix, *(f".{other}" for other in self.also))

    def format_of(self, file_name: str) -> Format:
        named = re.search(r"\.(\w+)(\.gz|\.zip)?(\.gpg|\.pgp|\.asc)?\Z", file_name.lower())
        return next((other for other in self.also if named and named[1] == other), self.format)

    @property
    def may_be_empty(self) -> bool:
        """Whether a file of zero bytes is one without records, rather than one that was never written."""
        if self.allow_empty or self.format == "fixed":
            return True
        if self.format == "json":
            return self.suffix in (".jsonl", ".ndjson") and not (self.records_path or self.root_tag)
        return self.format in ("csv", "psv") and not self.column_names

    @property
    def tabular(self) -> bool:
        return self.format in ("csv", "psv", "xlsx")


class Total(Model, frozen=True, kw_only=True):
    field: str
    source: Locator
    when: str | None = None
    last_digits: Positive | None = None
    """For hash totals, which keep only the sum's last digits."""


class Control(Model, frozen=True, kw_only=True):
    """A header or a footer, of the file or of a group."""

    tag: Tag
    sequence: Locator | None = None
    count: Locator | None = None
    count_of: tuple[Tag, ...] = ()
    totals: dict[str, Locator | Total] = {}
    values: dict[str, Locator] = {}

    @property
    def sums(self) -> dict[str, Total]:
        """The totals, with the short form spelled out."""
        return {
            name: total if isinstance(total, Total) else Total(field=name, source=total)
            for name, total in self.totals.items()
        }

    @property
    def locators(self) -> list[Locator]:
        found = [
            self.sequence,
            self.count,
            *(total.source for total in self.sums.values()),
            *self.values.values(),
        ]
        return [locator for locator in dict.fromkeys(found) if locator is not None]


class Group(Model, frozen=True, kw_only=True):
    name: str
    header: Control
    footer: Control | None = None


class Addendum(Model, frozen=True, kw_only=True):
    tag: Tag
    values: dict[str, Locator] = {}

    @property
    def locators(self) -> list[Locator]:
        return list(dict.fromkeys(self.values.values()))

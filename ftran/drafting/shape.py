"""What a sample shows of its layout, and reading it with that layout as a run would."""

from dataclasses import dataclass, field
from typing import Any, BinaryIO

from ftran.config.field import Field
from ftran.config.layout import Control, FileFormat, Locator
from ftran.config.request_type import RequestType
from ftran.config.type_source import TypeSource
from ftran.errors import FtranError
from ftran.formats.pieces import MAX_COLUMNS, unreadable
from ftran.formats.reading import Reading

HEADER_WORDS = r"hdr|header|(?:file|group|grp)[-_ ]?(?:hdr|header)"
FOOTER_WORDS = r"trl|tlr|trlr|ftr|eof|(?:file[-_ ]?)?(?:trailer|footer)"


@dataclass(frozen=True)
class SampleColumn:
    label: str
    """What the sample calls it; empty if nothing."""
    source: Locator
    native: bool = False
    """The format itself says that it holds numbers, so their marks are in no doubt."""


@dataclass(frozen=True)
class Tagged:
    """A header or a footer, and the text at each of its places."""

    tag: str
    texts: dict[Locator, str]


@dataclass
class Shape:
    file: dict[str, Any]
    """The keys of [file]."""
    columns: list[SampleColumn] = field(default_factory=list)
    header: Tagged | None = None
    footer: Tagged | None = None
    notes: list[str] = field(default_factory=list)
    """What the user has to know or decide. They hold names, never values."""

    def request_type(self) -> RequestType:
        """One that reads every column as text, into a field named after its place."""
        fields = tuple(Field(name=f"c{n}", source=column.source) for n, column in enumerate(self.columns))
        return RequestType(
            file=FileFormat(**self.file),
            header=Control(tag=self.header.tag) if self.header else None,
            footer=Control(tag=self.footer.tag) if self.footer else None,
            fields=fields,
            source=TypeSource("", "", {}),
            overrides={},
            whole=not fields,
        )

    def reading(self, stream: BinaryIO) -> Reading:
        stream.seek(0)
        return Reading(stream, self.request_type(), {})


def no_records() -> FtranError:
    return unreadable("The sample has no records to draft from.", "Give a file with a few typical records.")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise unreadable(
            f"The sample has values in more than {MAX_COLUMNS:,} places, the limit for columns.",
            "Write the request type by hand, with a [[fields]] table for each value that you need. "
            "`ftran init` puts examples in a new home's request_types/.",
        )

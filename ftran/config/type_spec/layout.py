"""How a file is laid out: its format, headers, footers, groups and addenda."""

import re
from typing import Annotated, Literal

import msgspec

from ftran.config.settings import Natural, Positive
from ftran.config.toml import Mistake, Model, shaped

Locator = Positive | str
"""Where a value is: a column's name or number, "11-20", an XPath or a dotted path."""

Delimiter = Annotated[
    str,
    shaped(
        r"(?s)^(.|[^A-Za-z0-9\\].{1,7})\Z",
        'one character, or up to 8 that start with a sign, such as "||"; a tab is "\\t", in double quotes',
    ),
]
Escape = Annotated[str, shaped(r"^[^\w\s]\Z", "one sign; a backslash is '\\', in single quotes")]
Tag = Annotated[str, msgspec.Meta(min_length=1)]
Format = Literal["csv", "psv", "fixed", "json", "xml", "xlsx", "bai2", "mt940", "python", "zip"]
Usage = Literal["display", "packed", "binary", "unsigned_binary"]
Function = Annotated[str, shaped(r"^[\w.]+:\w+$", "module:function")]
SEQUENCE = "sequence"
"""The group of a `name_pattern` that numbers the files."""
FIRST_LINE, LAST_LINE = "first line", "last line"
"""These stand for the tags of a header and a footer that have none."""


class FileFormat(Model, frozen=True, kw_only=True):
    """How the files are laid out. This table also takes any key of `[master]`."""

    format: Format = "csv"
    """The file format. `"psv"` is pipe-separated, `"fixed"` is fixed width, and `"python"` uses your
    `reader`. A type with `members` is a zip without saying so."""
    also: tuple[Literal["csv", "psv", "xlsx"], ...] = ()
    """Other formats in which the same table may arrive. Each file's extension decides."""
    extension: str | None = None
    """The extension of the files, in any letter case, or `""` for none. The default is the format's name, or
    `txt` for fixed width. `.gz` or `.zip` may follow it."""
    reader: Function | None = None
    """With `format = "python"`, a function that takes a binary stream and yields a dict for each record,
    without floats. Raising `ValueError` refuses the file. It needs an `extension`."""
    name_pattern: str | None = None
    """A regular expression that the whole file name must match, with or without its extension. Named groups
    become fields, and one named `sequence` is the file's sequence number."""
    column_names: bool = True
    """Whether a row of a delimited file or sheet names the columns. Without one, fields take the columns in
    order."""
    allow_empty: bool = False
    """Treat a file of zero bytes as having no records. Fixed-width files, JSON Lines and files without column
    names may always be empty."""
    encoding: str = "utf-8"
    """Any Python codec, such as `cp1252`, or `cp037` for EBCDIC. A byte-order mark or an XML declaration
    overrides it. It is never guessed."""
    delimiter: Delimiter | None = None
    """What separates the cells. If it is unset, ftran uses whichever of comma, semicolon, tab and pipe fits
    the column names."""
    quote: Annotated[str, msgspec.Meta(max_length=1)] | None = None
    """The quote character, or `""` for no quoting. If it is unset, double quotes are used, and a file is
    refused when stray quotes seem to enclose whole records."""
    escape: Escape | None = None
    r"""The escape character of a delimited file, as written by MySQL's `INTO OUTFILE` or PostgreSQL's `COPY`.
    `\N` is then an empty cell."""
    decimal_mark: Literal[".", ","] | None = None
    """The decimal separator. Ambiguous numbers such as `1,234` fail until this or `thousands_mark` is set."""
    thousands_mark: Literal["", ",", ".", " ", "'"] | None = None
    """The thousands separator, or `""` for none."""
    null_values: tuple[str, ...] = ()
    """Values that count as empty in every field, such as `"N/A"`."""
    skip_lines: Natural = 0
    """How many lines to skip at the top."""
    ignore_lines: str | None = None
    """A regular expression, without look-around, for lines to skip anywhere in the file."""
    record_length: Positive | None = None
    """The length of a fixed-width record, needed if there are no line ends or there is binary data. With
    `record_prefix`, it is the maximum."""
    record_prefix: Literal["rdw"] | None = None
    """Each fixed-width record starts with a mainframe record descriptor word. Spanned records and block
    descriptor words are not supported."""
    positions: Literal["characters", "bytes"] | None = None
    """What fixed-width positions count. If it is unset, they count characters, and a file that might count
    bytes is refused."""
    tag_positions: tuple[str, ...] = ()
    """Where a fixed-width line's tag is, if not at its start: `["8-8", "14-14"]`. The parts are joined in
    order."""
    sheet: Positive | str | None = None
    """The worksheet, by name or by number from 1, counting hidden ones. The default is the first visible
    sheet, and the file is refused if another seems to hold records too."""
    record_tag: Tag | None = None
    """What each record's line starts with, or the record's element in XML. A line with an unknown tag then
    makes the file unreadable."""
    root_tag: Tag | None = None
    """The root element that an XML file must have."""
    records_path: str | None = None
    """The dotted path to the records in a JSON document. It may cross arrays."""
    # These five only say how an export writes the file.
    line_end: Literal["lf", "crlf", "none"] | None = None
    """The line ending of an export. The default is LF, or none with binary data. `"none"` needs
    `record_length`."""
    block_lines: Annotated[int, msgspec.Meta(gt=0, le=10_000)] | None = None
    """Pad a fixed-width export to a multiple of this many lines."""
    padding: Annotated[str, shaped(r"^[ -~]\Z", "one letter, digit, sign or space")] = " "
    """The character that fills those lines. Match them with `ignore_lines`."""
    namespace: str | None = None
    """The namespace of an XML export."""
    parents: tuple[Tag, ...] = ()
    """The elements between the root and a record in an XML export, outermost first."""
    merge_seconds: Natural = 0
    """How long an upload waits for others of its type, to run as one job with them. Dropped files are never
    merged."""

    @property
    def quote_mark(self) -> str:
        return '"' if self.quote is None else self.quote

    @property
    def suffix(self) -> str:
        """The extension with its dot, in lower case; empty where files have none."""
        usual = "txt" if self.format == "fixed" else self.format
        extension = (usual if self.extension is None else self.extension).lstrip(".").lower()
        return f".{extension}" if extension else ""

    @property
    def name_value_names(self) -> list[str]:
        """The fields that a file's name gives."""
        return list(re.compile(self.name_pattern).groupindex) if self.name_pattern else []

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

    @property
    def is_nested(self) -> bool:
        """Whether a record holds its children, rather than has them on the lines below it."""
        return self.format in ("json", "xml", "python")


class Total(Model, frozen=True, kw_only=True):
    """The long form of a control total."""

    field: str
    """The field to sum."""
    source: Locator
    """Where the line states the total."""
    when: str | None = None
    """Sum only the records that meet this polars SQL condition."""
    last_digits: Positive | None = None
    """Compare only this many final digits, as for a hash total."""
    optional: bool = False
    """Skip the check if the total or its `opening` is absent."""
    opening: Locator | None = None
    """Where the same line has an opening balance that the sum starts from."""
    sign: Locator | None = None
    """Where the total's sign is, if it is separate from the number."""
    opening_sign: Locator | None = None
    """Where the opening balance's sign is."""
    signs: Annotated[tuple[str, ...], msgspec.Meta(min_length=2, max_length=2)] = ("+", "-")
    """How plus and minus are written there, such as `["CRDT", "DBIT"]`."""


class Count(Model, frozen=True, kw_only=True):
    """A further count to check."""

    source: Locator
    """Where the line states the count."""
    of: tuple[Tag, ...] = ()
    """Tags of the lines to count instead of the records. Include `record_tag` to count those too."""
    when: str | None = None
    """Count only the records that meet this polars SQL condition."""
    per: Positive | None = None
    """Count blocks of this many lines. Blocks filled with ignored lines may be counted or not."""
    optional: bool = False
    """Skip the check if the count is absent."""


class Control(Model, frozen=True, kw_only=True):
    """A header or footer line, which the file must then have.

    Its values are located as by a field's `source`. A blank count or total means zero.
    """

    tag: Tag = ""
    """What marks the line: its first cell or characters, or its XML element or JSON key. Without one, the
    header is the first line and the footer the last. A group's lines need a tag."""
    sequence: Locator | None = None
    """Where the file's sequence number is. It orders a feed's files, and reveals gaps, duplicates and late
    files. If the header and footer both have one, they must agree."""
    count: Locator | None = None
    """Where the record count is. It includes records that fail."""
    count_of: tuple[Tag, ...] = ()
    """Tags of other lines that `count` includes, which may be the header's and footer's own."""
    counts: dict[str, Count] = {}
    totals: dict[str, Locator | Total] = {}
    """Control totals by field, such as `{ amount = 3 }`, or `{ "lines.price" = 4 }` for a child's field. They
    must match exactly."""
    usage: dict[str, Usage] = {}
    """How `count`, `sequence` or a total is stored: `{ count = "binary" }`. By default a total follows its
    field, and the others are text."""
    values: dict[str, Locator] = {}
    """Fields that every record gets from this line. To give one a type or rules, also declare it in
    `[[fields]]` without a `source`."""
    order: tuple[str, ...] = ()
    """The order in which an export writes this line's XML elements or JSON keys. The rest follow."""
    notes: dict[str, Locator] = {}
    """Values to keep for the `validator` and the view `ftran.file_group`, without making them fields."""

    @property
    def has_tag(self) -> bool:
        return self.tag not in (FIRST_LINE, LAST_LINE)

    @property
    def tallies(self) -> dict[str, Count]:
        """`count`, and the further counts."""
        return ({"count": Count(source=self.count)} if self.count else {}) | self.counts

    @property
    def sums(self) -> dict[str, Total]:
        """The totals, with the short form spelled out."""
        return {
            name: total if isinstance(total, Total) else Total(field=name, source=total)
            for name, total in self.totals.items()
        }

    @property
    def figures(self) -> dict[str, Locator]:
        """Where it states its sequence number, its counts and its totals, by name."""
        found = {name: count.source for name, count in self.tallies.items()}
        found |= {"sequence": self.sequence} if self.sequence else {}
        for name, total in self.sums.items():
            parts = {"_sign": total.sign, "_opening": total.opening, "_opening_sign": total.opening_sign}
            found |= {name: total.source} | {name + part: at for part, at in parts.items() if at}
        return found

    @property
    def stated(self) -> dict[str, Locator]:
        return self.figures | self.notes | self.values

    @property
    def locators(self) -> list[Locator]:
        return list(dict.fromkeys([*self.figures.values(), *self.notes.values(), *self.values.values()]))


class Group(Model, frozen=True, kw_only=True):
    """A run of records with its own header and footer, such as a deposit.

    List groups outermost first. Every record must be inside one of each kind.
    """

    name: str
    """What messages and the view `ftran.file_group` call the group."""
    header: Control
    """Takes the keys of `[header]`. Its `values` become fields of the group's records, and its `sequence` is
    not used."""
    footer: Control | None = None
    """Takes the keys of `[footer]`. Without one, the group ends at the next header of its own kind or an
    outer one."""


class Addendum(Model, frozen=True, kw_only=True):
    """A line that adds fields to the record above it."""

    tag: Tag
    """What marks the line."""
    values: dict[str, Locator] = {}
    """The fields that it gives, and where they are. They are empty for a record without this line."""
    join: str | None = None
    """The separator with which to join values from several such lines. Without it, a second line fails the
    record."""

    @property
    def locators(self) -> list[Locator]:
        return list(dict.fromkeys(self.values.values()))


def span_of(locator: Locator) -> range:
    """The characters of a fixed-width line that "11-20" means."""
    match = re.fullmatch(r" *([0-9]{1,9}) *- *([0-9]{1,9}) *", str(locator))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise Mistake(
            f"{locator} is not a range of positions.",
            'Give the first and the last, from 1: "11-20", or "5-5" for one character.',
        )
    return range(int(match[1]) - 1, int(match[2]))

"""The tables of a request type's TOML."""

import re
from typing import Annotated, Any, Literal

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

FieldType = Literal["text", "integer", "decimal", "date", "timestamp", "timestamptz", "boolean"]
Usage = Literal["display", "packed", "binary", "unsigned_binary"]

Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]

Kind = Literal["insert", "update", "upsert", "delete", "sql", "python", "http"]
Function = Annotated[str, shaped(r"^[\w.]+:\w+$", "module:function")]

PAYLOAD = "payload"
SEQUENCE = "sequence"
"""The group of a `name_pattern` that numbers the files."""
FIRST_LINE, LAST_LINE = "first line", "last line"
"""These stand for the tags of a header and a footer that have none."""

CHILD_NO = "child_no"

_BUILT_IN_KEYS = ("table", "match", "columns", "writes", "each")
_HTTP_KEYS = (
    "url",
    "template",
    "token_file",
    "token_env",
    "username",
    "ca_file",
    "use_proxy",
    "timeout_seconds",
    "attempts",
)

KEYS_OF_KIND: dict[Kind, tuple[str, ...]] = {
    "insert": (*_BUILT_IN_KEYS, "on_existing"),
    "update": (*_BUILT_IN_KEYS, "blank", "only_if_newer"),
    "upsert": (*_BUILT_IN_KEYS, "blank", "only_if_newer"),
    "delete": _BUILT_IN_KEYS,
    "sql": ("file", "handles_order", "undo", "writes", "tangled"),
    "python": ("function", "handles_order"),
    "http": _HTTP_KEYS,
}
"""The keys that each kind takes, besides kind, when and entity. It must have the first."""


class FileFormat(Model, frozen=True, kw_only=True):
    """[file]: how the files are laid out."""

    format: Format = "csv"
    also: tuple[Literal["csv", "psv", "xlsx"], ...] = ()
    """Other formats of the same table. A file's extension says which it is."""
    extension: str | None = None
    reader: Function | None = None
    name_pattern: str | None = None
    column_names: bool = True
    allow_empty: bool = False
    encoding: str = "utf-8"
    delimiter: Delimiter | None = None
    quote: Annotated[str, msgspec.Meta(max_length=1)] | None = None
    escape: Escape | None = None
    decimal_mark: Literal[".", ","] | None = None
    thousands_mark: Literal["", ",", ".", " ", "'"] | None = None
    null_values: tuple[str, ...] = ()
    skip_lines: Natural = 0
    ignore_lines: str | None = None
    record_length: Positive | None = None
    record_prefix: Literal["rdw"] | None = None
    positions: Literal["characters", "bytes"] | None = None
    tag_positions: tuple[str, ...] = ()
    sheet: Positive | str | None = None
    record_tag: Tag | None = None
    root_tag: Tag | None = None
    records_path: str | None = None
    # These five only say how an export writes the file.
    line_end: Literal["lf", "crlf", "none"] | None = None
    block_lines: Annotated[int, msgspec.Meta(gt=0, le=10_000)] | None = None
    padding: Annotated[str, shaped(r"^[ -~]\Z", "one letter, digit, sign or space")] = " "
    namespace: str | None = None
    parents: tuple[Tag, ...] = ()
    """The XML elements between the root and a record."""
    merge_seconds: Natural = 0
    """How long an upload waits for others, to run as one job with them."""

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
    field: str
    source: Locator
    when: str | None = None
    last_digits: Positive | None = None
    """For hash totals, which keep only the sum's last digits."""
    optional: bool = False
    opening: Locator | None = None
    """Where the same line has the balance that the sum starts from."""
    sign: Locator | None = None
    opening_sign: Locator | None = None
    signs: Annotated[tuple[str, ...], msgspec.Meta(min_length=2, max_length=2)] = ("+", "-")
    """What stands at `sign` and `opening_sign` for plus, and for minus."""


class Count(Model, frozen=True, kw_only=True):
    source: Locator
    of: tuple[Tag, ...] = ()
    """The tags of the lines that it counts, in place of the records."""
    when: str | None = None
    per: Positive | None = None
    """It counts blocks of so many lines."""
    optional: bool = False


class Control(Model, frozen=True, kw_only=True):
    """A header or a footer, of the file or of a group."""

    tag: Tag = ""
    sequence: Locator | None = None
    count: Locator | None = None
    count_of: tuple[Tag, ...] = ()
    counts: dict[str, Count] = {}
    totals: dict[str, Locator | Total] = {}
    usage: dict[str, Usage] = {}
    """How `count`, `sequence` and the totals are stored, by name."""
    values: dict[str, Locator] = {}
    order: tuple[str, ...] = ()
    """Of the elements or keys that an export writes."""
    notes: dict[str, Locator] = {}
    """Values that are kept with the file or the group, and are no fields."""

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
    name: str
    header: Control
    footer: Control | None = None


class Addendum(Model, frozen=True, kw_only=True):
    tag: Tag
    values: dict[str, Locator] = {}
    join: str | None = None

    @property
    def locators(self) -> list[Locator]:
        return list(dict.fromkeys(self.values.values()))


class Lookup(Model, frozen=True, kw_only=True):
    table: str
    match: dict[str, str]
    """For each column, the field that it must equal."""
    take: str


class Field(Model, frozen=True, kw_only=True):
    """A field of a record, and its rules."""

    name: str
    description: str = ""
    """What it means, for those who fill in a template."""
    source: Locator | Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None
    optional: bool = False
    """Whether a file may lack its column."""
    join: str | None = None
    """What goes between its values, where the file may repeat it."""
    type: FieldType = "text"
    required: bool = False
    required_with: str | tuple[str, ...] = ()
    pattern: str | None = None
    expects: str | None = None
    """What `pattern` allows, in words, for messages."""
    max_length: Positive | None = None
    scale: Annotated[int, msgspec.Meta(ge=0, le=38)] | None = None
    """The most decimal places that a value may need."""
    # These four hold any TOML scalar: text, a number, a date or a boolean.
    values: tuple[Any, ...] | None = None
    min: Any = None
    max: Any = None
    default: Any = None
    apply_only: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None
    """A record with another value fails, unless the `when` of every service names the field."""
    null_values: tuple[str, ...] | None = None
    """In place of those under [file]."""
    format: str | None = None
    first_year: Annotated[int, msgspec.Meta(ge=1000, le=9900)] | None = None
    """The first of the hundred years that %y can mean."""
    implied_decimals: Annotated[int, msgspec.Meta(ge=0, le=18)] | None = None
    usage: Usage = "display"
    references: Annotated[str, shaped(r"^.+\..+$", "table.column")] | None = None
    lookup: Lookup | None = None
    expr: str | None = None
    sensitive: bool | None = None
    compare: bool = True
    """Off for what differs between two copies of one record, such as a row's number."""
    about: tuple[str, ...] = ()
    """The fields that, with the key, say which thing a script sets with this one."""

    @property
    def locator(self) -> Locator:
        return self.locators[0]

    @property
    def locators(self) -> tuple[Locator, ...]:
        """There are several where its column has other names."""
        if isinstance(self.source, tuple):
            return self.source
        return (self.name if self.source is None else self.source,)

    def nulls_in(self, file: FileFormat) -> tuple[str, ...]:
        return file.null_values if self.null_values is None else self.null_values

    @property
    def partners(self) -> tuple[str, ...]:
        """The fields that make this one required when they have a value."""
        return (self.required_with,) if isinstance(self.required_with, str) else self.required_with

    @property
    def referent(self) -> str:
        """What `references` asks for, in words: "a known country" for mdm.country.country_code."""
        table = str(self.references).split(".")[-2].strip('"')
        return f"a known {table.replace('_', ' ')}"

    @property
    def computed(self) -> bool:
        """Whether `expr` or `lookup` makes it from other fields alone, so the file needs no place for it."""
        if self.lookup:
            return True
        if self.expr is None or self.source is not None:
            return False
        return not self.expr_names(self.name)

    @property
    def may_be_quoted(self) -> bool:
        """In a record's cause. A looked-up value is the database's, which a sender has no right to read."""
        return not (self.sensitive or self.lookup)

    def expr_names(self, name: str) -> bool:
        return mentions(self.expr or "", unqualified(name))

    @property
    def named_fields(self) -> list[str]:
        """Those that its rules and its lookup need."""
        return [*self.partners, *(self.lookup.match.values() if self.lookup else ())]


class Child(Model, frozen=True, kw_only=True):
    """A kind of children: rows that belong to a record, and pass or fail with it."""

    name: str
    tag: Tag | None = None
    source: str | None = None
    fields: tuple[Field, ...]
    sums: dict[str, str] = {}
    """For some of its fields, the record's field to which they must add up."""
    min: Natural = 0
    max: Positive | None = None

    @property
    def located_fields(self) -> list[Field]:
        return [field for field in self.fields if not field.computed]

    @property
    def compared_fields(self) -> list[Field]:
        return sorted((field for field in self.located_fields if field.compare), key=lambda field: field.name)

    @property
    def line(self) -> Addendum:
        """As a kind of line, where it has a tag."""
        values = {qualified(self.name, field.name): field.locator for field in self.located_fields}
        return Addendum(tag=str(self.tag), values=values)

    @property
    def qualified_fields(self) -> list[Field]:
        """Its fields as they are named beside the record's."""
        names = {field.name: qualified(self.name, field.name) for field in self.fields}

        def of_lookup(lookup: Lookup) -> Lookup:
            match = {column: names.get(name, name) for column, name in lookup.match.items()}
            return msgspec.structs.replace(lookup, match=match)

        return [
            msgspec.structs.replace(
                field,
                name=names[field.name],
                source=field.source if field.computed else field.locator,
                required_with=tuple(names.get(name, name) for name in field.partners),
                lookup=field.lookup and of_lookup(field.lookup),
            )
            for field in self.fields
        ]

    @property
    def looked_up_fields(self) -> list[Field]:
        return [field for field in self.fields if field.lookup]

    @property
    def number(self) -> Field:
        return Field(name=qualified(self.name, CHILD_NO), type="integer", required=True)


def qualified(child: str, field: str) -> str:
    """A child's field, as it is named beside the record's: allocations.part."""
    return f"{child}.{field}"


def unqualified(name: str) -> str:
    return name.rpartition(".")[2]


def child_of(name: str) -> str | None:
    """The children whose field has this name. None for a record's own field."""
    return name.rpartition(".")[0] or None


def span_of(locator: Locator) -> range:
    """The characters of a fixed-width line that "11-20" means."""
    match = re.fullmatch(r" *([0-9]{1,9}) *- *([0-9]{1,9}) *", str(locator))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise Mistake(
            f"{locator} is not a range of positions.",
            'Give the first and the last, from 1: "11-20", or "5-5" for one character.',
        )
    return range(int(match[1]) - 1, int(match[2]))


def mentions(sql: str, name: str) -> bool:
    """Outside its quoted texts."""
    return bool(re.search(rf"\b{re.escape(name)}\b", re.sub(r"'[^']*'", "", sql)))


class Service(Model, frozen=True, kw_only=True):
    kind: Kind
    when: str | None = None
    entity: str | None = None

    table: str = ""
    each: str | None = None
    """The children for each of which it writes a row. Without it, it writes one for each record."""
    match: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    on_existing: Literal["error", "skip"] = "error"
    blank: Literal["keep", "clear"] = "keep"
    only_if_newer: str | None = None

    file: str = ""
    function: Function | None = None
    handles_order: bool = False
    undo: bool = True
    """Whether a script may have written something for the records that it fails."""
    writes: tuple[str, ...] | None = None
    """The only tables to which a script adds rows, or from which it removes them.

    For a built-in service, those to which a trigger sends a record's one row instead.
    """
    tangled: str | None = None
    """A query for the records of a serial type that depend on other keys. The rest run on many threads."""

    url: Annotated[str, shaped(r"^https?://", "an address that begins with https:// or http://")] | None = (
        None
    )
    template: str | None = None
    token_file: str | None = None
    token_env: str | None = None
    username: str | None = None
    ca_file: str | None = None
    use_proxy: bool = False
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = 30
    attempts: Positive = 4

    @property
    def built_in(self) -> bool:
        return self.kind in ("insert", "update", "upsert", "delete")

    @property
    def label(self) -> str:
        """How messages and service logs name it. A URL may hold a secret before its host or in its query."""
        url = re.sub(r"(?<=//)[^/]*@|\?.*", "", self.url or "")
        target = self.table or self.file or self.function or url
        return f"{self.kind} {target}"


class RowLimits(Model, frozen=True, kw_only=True):
    max_changed: Natural | None = None
    max_changed_percent: Percent | None = None
    max_deleted: Natural | None = None
    max_deleted_percent: Percent | None = None


class Guards(RowLimits, frozen=True, kw_only=True):
    """Its row limits hold for each table, unless `tables` gives that table another."""

    approval: bool = False
    max_failed_percent: Percent | None = None
    max_count_change_percent: Annotated[float, msgspec.Meta(ge=0, le=10**6)] | None = None
    tables: dict[str, RowLimits] = {}

    @property
    def watches_writes(self) -> bool:
        limits = (self.max_changed, self.max_changed_percent, self.max_deleted, self.max_deleted_percent)
        return self.approval or bool(self.tables) or any(limit is not None for limit in limits)


class Snapshot(Model, frozen=True, kw_only=True):
    table: str
    match: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    where: str | None = None
    end_column: str | None = None
    """Without one, missing rows are deleted."""
    end_value: str | bool | int | None = None
    """Without one, the column gets the time, and a row in which it is set has ended."""
    max_missing_percent: Percent = 5


class Member(Model, frozen=True, kw_only=True):
    """A file in a zip."""

    name: Tag
    """% stands for any text."""
    request_type: str
    optional: bool = False


class TypeSpec(Model, frozen=True, kw_only=True):
    """The top level of a request type's TOML."""

    description: str = ""
    atomic: bool = False
    process: bool = True
    key: tuple[str, ...] | None = None
    serial: bool = False
    skip_duplicates: bool = False
    duplicate_key: tuple[str, ...] = ()
    duplicate_file_by: tuple[Literal["name", "content", "sequence"], ...] = ("name", "content", "sequence")
    file_key: tuple[str, ...] = ()
    record_id: tuple[str, ...] = ()
    record_id_days: Positive | None = None
    reconcile: tuple[str, ...] = ()
    """The fields whose sums are kept for each file."""
    effect: Literal["adds", "sets"] | None = None
    overlap: Literal["hold", "allow"] = "hold"
    late_files: Literal["hold", "apply"] = "hold"
    service_logs: bool = False
    max_errors: Natural | None = None
    max_retries: Natural = 3
    transform: Function | None = None
    validator: Function | None = None
    file: FileFormat = FileFormat()
    header: Control | None = None
    footer: Control | None = None
    groups: tuple[Group, ...] = ()
    addenda: tuple[Addendum, ...] = ()
    fields: tuple[Field, ...] = ()
    children: tuple[Child, ...] = ()
    services: tuple[Service, ...] = ()
    guards: Guards | None = None
    snapshot: Snapshot | None = None
    members: tuple[Member, ...] = ()

    def __post_init__(self) -> None:
        for part, control, tag in (("header", self.header, FIRST_LINE), ("footer", self.footer, LAST_LINE)):
            if control and not control.tag:
                msgspec.structs.force_setattr(self, part, msgspec.structs.replace(control, tag=tag))

    @property
    def sets(self) -> bool:
        """Whether a repeat is harmless and staleness the danger. Otherwise it adds, and a repeat is."""
        if self.effect:
            return self.effect == "sets"
        return bool(self.services) and all(
            one.kind in ("update", "upsert", "delete") for one in self.services
        )

    @property
    def posts(self) -> bool:
        return any(service.kind == "http" for service in self.services)

    @property
    def file_controls(self) -> list[Control]:
        return [control for control in (self.header, self.footer) if control]

    @property
    def controls(self) -> list[Control]:
        """Every header and footer: the file's, then those of the groups."""
        of_groups = [control for group in self.groups for control in (group.header, group.footer) if control]
        return self.file_controls + of_groups

    @property
    def tagged(self) -> list[Control | Addendum]:
        """Every kind of line, other than a record, that a tag names."""
        return [*self.controls, *self.attached]

    @property
    def attached(self) -> list[Addendum]:
        """Every kind of line that belongs to the record above it."""
        return [*self.addenda, *(child.line for child in self.children if child.tag)]

    @property
    def every_field(self) -> list[Field]:
        """The record's, and then its children's under their qualified names."""
        return [*self.fields, *(field for child in self.children for field in child.qualified_fields)]

    def child(self, name: str) -> Child:
        return next(child for child in self.children if child.name == name)

    def names_for(self, each: str | None) -> dict[str, str]:
        """The fields that a service sees, by the names that it uses. A child's field hides the record's."""
        fields = [*self.fields]
        for child in (child for child in self.children if child.name == each):
            fields += [child.number, *child.qualified_fields]
        names = {unqualified(field.name).lower(): field.name for field in fields}
        return {unqualified(name): name for name in names.values()}

    @property
    def written_tags(self) -> list[str]:
        """Their tags, as far as a file shows them."""
        return [line.tag for line in self.tagged if line.tag not in (FIRST_LINE, LAST_LINE)]

    @property
    def inherited_names(self) -> list[str]:
        """The fields that a record takes from its groups' headers and from its addenda."""
        givers: list[Control | Addendum] = [*(group.header for group in self.groups), *self.addenda]
        return [name for giver in givers for name in giver.values]

    @property
    def file_value_names(self) -> list[str]:
        """The fields that every record takes from the file's name, header and footer."""
        stated = (name for control in self.file_controls for name in control.values)
        return [*self.file.name_value_names, *stated]

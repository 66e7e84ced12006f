"""The top level of a request type's TOML."""

from typing import Literal

import msgspec

from ftran.config.settings import Natural, Positive
from ftran.config.toml import Model
from ftran.config.type_spec.fields import Child, Field, unqualified
from ftran.config.type_spec.layout import (
    FIRST_LINE,
    LAST_LINE,
    Addendum,
    Control,
    FileFormat,
    Function,
    Group,
    Tag,
)
from ftran.config.type_spec.services import Guards, Service, Snapshot


class Member(Model, frozen=True, kw_only=True):
    """The files in a zip, in the order in which they are applied.

    All are checked first. Such a type otherwise takes only `description`, `atomic`, `duplicate_file_by` and,
    under `[file]`, `extension`, `name_pattern` and the keys of `[master]`.
    """

    name: Tag
    """The file's name, in any folder and letter case, with `%` for any text. The extension is optional."""
    request_type: str
    """The request type that reads and applies it."""
    optional: bool = False
    """Allow the zip to lack it."""


class TypeSpec(Model, frozen=True, kw_only=True):
    """These keys go above the first table."""

    description: str = ""
    """What the type is for, as shown in the portal."""
    atomic: bool = False
    """Apply each file in one transaction, so that one failed record rolls back all of them."""
    process: bool = True
    """Turn this off for upload only: files are checked and stored, and their records wait for `ftran
    process`."""
    key: tuple[str, ...] | None = None
    """Records that share these fields are applied in file order, and setting it promises that others are
    independent. The default is the services' `match`, and `[]` keeps no order. A `sql`, `python` or `http`
    service requires it."""
    serial: bool = False
    """Apply all records in file order, on one thread. Set it if a trigger, view or script makes records with
    different keys depend on each other."""
    skip_duplicates: bool = False
    """Skip a valid record that repeats an earlier valid record of the same file, even if the database then
    refuses the earlier one."""
    duplicate_key: tuple[str, ...] = ()
    """The fields that `skip_duplicates` compares. The default is every field with `compare` on."""
    duplicate_file_by: tuple[Literal["name", "content", "sequence"], ...] = ("name", "content", "sequence")
    """What makes a file a duplicate: the same name or sequence number within a feed, or the same records
    within the request type. Leave out `"name"` for a sender who reuses names."""
    file_key: tuple[str, ...] = ()
    """Values from the file's name, header or footer that form the sender's id for it. A file that repeats
    them in its feed is a duplicate."""
    record_id: tuple[str, ...] = ()
    """The fields that form the sender's id for a record, which become required. It makes loading idempotent,
    even after a purge: an id that was applied is skipped if it comes again with the same values, and fails as
    `ID_REUSED` with others."""
    record_id_days: Positive | None = None
    """How long after its file arrived an id stays taken, for senders who recycle ids. The default is forever.
    """
    reconcile: tuple[str, ...] = ()
    """Number fields whose sums are stored for each file, so that `ftran reconcile` shows them even after a
    purge."""
    effect: Literal["adds", "sets"] | None = None
    """Whether records add something, so that repeats are the risk, or set values, so that stale data is. The
    default is `"sets"` if every service is an update, upsert or delete."""
    overlap: Literal["hold", "allow"] = "hold"
    """Whether to hold a file that largely repeats earlier records. It applies to types that add and have no
    `record_id`. `"allow"` suits files that repeat on purpose, such as a payroll."""
    late_files: Literal["hold", "apply"] = "hold"
    """Whether to hold a file whose sequence is lower than one already applied in its feed. It applies to
    types that set values."""
    service_logs: bool = False
    """Log each record and service in `ftran.file_request_dtl_service`."""
    max_errors: Natural | None = None
    """Stop a file, as `TOO_MANY_ERRORS`, once more than this many records have failed over all its runs."""
    max_retries: Natural = 3
    """How often a record is retried after a transient fault before it becomes RETRYLIMITEXCEED."""
    transform: Function | None = None
    """A Python function that takes and returns a polars frame of records, as text, before `expr` and the
    rules. It must keep the rows and their order, and each row's result must depend only on that row."""
    validator: Function | None = None
    """A Python function of `(header, footer, totals)` that runs after the file's other checks. It returns
    `None` to accept the file, and returns a message or raises `ValueError` to refuse it."""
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

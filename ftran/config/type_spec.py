"""The top level of a request type's TOML."""

from typing import Literal

from ftran.config.field import Field
from ftran.config.guards import Guards, Snapshot
from ftran.config.layout import Addendum, Control, FileFormat, Group
from ftran.config.service import Function, Service
from ftran.config.settings import Natural, Positive
from ftran.config.toml import Model


class TypeSpec(Model, frozen=True, kw_only=True):
    description: str = ""
    atomic: bool = False
    process: bool = True
    key: tuple[str, ...] | None = None
    serial: bool = False
    skip_duplicates: bool = False
    duplicate_key: tuple[str, ...] = ()
    duplicate_file_by: tuple[Literal["name", "content", "sequence"], ...] = ("name", "content", "sequence")
    record_id: tuple[str, ...] = ()
    record_id_days: Positive | None = None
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
    services: tuple[Service, ...] = ()
    guards: Guards | None = None
    snapshot: Snapshot | None = None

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
        return [*self.controls, *self.addenda]

    @property
    def inherited_names(self) -> list[str]:
        """The fields that a record takes from its groups' headers and from its addenda."""
        givers: list[Control | Addendum] = [*(group.header for group in self.groups), *self.addenda]
        return [name for giver in givers for name in giver.values]

    @property
    def file_value_names(self) -> list[str]:
        """The fields that every record takes from the file's header and footer."""
        return [name for control in self.file_controls for name in control.values]

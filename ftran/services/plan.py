"""How a request type's services will run on this database, worked out from its catalog."""

from dataclasses import dataclass

from ftran.config.field import mentions
from ftran.config.request_type import RequestType
from ftran.records.validation import Demands
from ftran.services.demands import demands_of, typed_by_columns, zoned_fields
from ftran.services.order import Order, order_of
from ftran.services.references import Reference
from ftran.services.snapshot_target import SnapshotTarget
from ftran.services.target import Target, bind
from ftran.store import catalog
from ftran.store.database import Connection


@dataclass(frozen=True)
class Plan:
    request_type: RequestType
    """With untyped fields typed as their columns are."""
    targets: dict[int, Target]
    """For the built-in services, by their number from 1."""
    references: dict[str, Reference]
    demands: Demands
    order: Order
    zoned: set[str]
    can_defer: bool
    snapshot: SnapshotTarget | None

    @classmethod
    def make(cls, connection: Connection, request_type: RequestType) -> "Plan":
        """Raises SETUP_FAULT for a table, a column or a right that is missing."""
        targets = [
            bind(number, service, catalog.table(connection, service.table), request_type)
            for number, service in enumerate(request_type.services, 1)
            if service.built_in
        ]
        references = {f.name: Reference.of(connection, f) for f in request_type.fields if f.references}
        uses = [(name, column) for target in targets for column, name in target.fields.items()]
        snapshot = None
        if spec := request_type.snapshot:
            snapshot = SnapshotTarget.bind(spec, catalog.table(connection, spec.table), request_type, targets)
        for name in request_type.guards.tables if request_type.guards else ():
            catalog.table(connection, name)
        written = {name for name, _ in uses}
        uses += [(name, reference.column) for name, reference in references.items() if name not in written]
        request_type = typed_by_columns(request_type, uses)
        references = {
            name: Reference(request_type.field(name), reference.table, reference.column)
            for name, reference in references.items()
        }

        # Where the file itself may add the row that is referred to, it is looked up as the record is applied.
        growing = {target.table.name for target in targets if target.service.kind != "update"}
        scripts = [service for service in request_type.services if service.kind in ("sql", "python")]
        opaque = [script for script in scripts if script.writes is None]
        declared = {catalog.table(connection, name).name for s in scripts for name in s.writes or ()}
        early = [
            n for n, one in references.items() if one.table.name not in growing | declared and not opaque
        ]
        self_made = any(reference.table.name in growing for reference in references.values())
        texts = " ".join(request_type.source.files.get(script.file, "") for script in opaque).lower()
        by_script = any(
            one.table.name in declared
            or mentions(texts, one.table.name.rpartition(".")[2].strip('"').lower())
            for name, one in references.items()
            if (name,) != request_type.key
        )
        return cls(
            request_type,
            {target.number: target for target in targets},
            references,
            demands_of(request_type, targets, early),
            order_of(request_type, targets, late_references=self_made, by_script=by_script),
            zoned_fields(request_type, targets),
            catalog.can_defer(connection),
            snapshot,
        )

    @property
    def late_references(self) -> list[Reference]:
        return [one for name, one in self.references.items() if name not in self.demands.references]

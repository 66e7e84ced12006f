"""How a request type's services will run on this database, worked out from its catalog."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import polars as pl
from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field, FieldType, child_of, mentions
from ftran.errors import Code, FtranError
from ftran.records import column_rules
from ftran.records.children import count_of
from ftran.records.column_rules import fit_rules, needed_by, not_clearable
from ftran.records.keys import Key
from ftran.records.rules import Rule
from ftran.records.validation import Requirements
from ftran.services.lookups import ChangingTables, LookupTable
from ftran.services.staging import Reference
from ftran.services.target import SnapshotTarget, Target, bind
from ftran.store import catalog
from ftran.store.catalog import Capacity, Column
from ftran.store.database import Connection

_FAMILIES: dict[FieldType | None, FieldType] = {"integer": "decimal", "timestamptz": "timestamp"}


class Order(Struct, frozen=True):
    """Which records must keep their order, by the request type and the tables' constraints."""

    key: Key
    apart: list[Key]
    """Records that share one of these are never applied in one statement."""
    serial: bool
    """One lane, in file order."""
    spans_keys: bool
    """Records of different keys can decide each other's fate."""
    singly: bool
    """One record at a time: applied as a set, some would succeed where one at a time they fail."""
    of_children: list[tuple[str, Key]]
    """As `apart`, for the children of that name."""


@dataclass(frozen=True)
class Plan:
    request_type: RequestType
    """With untyped fields typed as their columns are."""
    targets: dict[int, Target]
    """For the built-in services, by their number from 1."""
    references: dict[str, Reference]
    lookups: list[LookupTable]
    requirements: Requirements
    order: Order
    zoned: set[str]
    can_defer: bool
    snapshot: SnapshotTarget | None
    changing: ChangingTables | None = None
    is_tied_by_trigger: bool = False

    @classmethod
    def make(cls, connection: Connection, request_type: RequestType) -> "Plan":
        """Raises SETUP_FAULT for a table, a column or a right that is missing."""
        targets = [
            bind(number, service, catalog.table(connection, service.table), request_type)
            for number, service in enumerate(request_type.services, 1)
            if service.built_in
        ]
        references = {f.name: Reference.of(connection, f) for f in request_type.every_field if f.references}
        uses = [(name, column) for target in targets for column, name in target.fields.items()]
        snapshot = None
        if spec := request_type.snapshot:
            snapshot = SnapshotTarget.bind(spec, catalog.table(connection, spec.table), request_type, targets)
        public = [name for service in request_type.services for name in service.public_tables]
        for name in (*public, *(request_type.guards.tables if request_type.guards else ())):
            catalog.table(connection, name)
        written = {name for name, _ in uses}
        uses += [(name, reference.column) for name, reference in references.items() if name not in written]
        sought = (use for one in LookupTable.of_type(connection, request_type) for use in one.uses)
        uses += [(name, column) for name, column in sought if name not in written]
        request_type = _typed_by_columns(request_type, uses)
        lookups = LookupTable.of_type(connection, request_type)  # Anew, now that their fields are typed.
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
            lookups,
            _requirements_of(request_type, targets, early),
            _order_of(request_type, targets, late_references=self_made, by_script=by_script),
            _zoned_fields(request_type, targets),
            catalog.can_defer(connection),
            snapshot,
        )

    @property
    def late_references(self) -> list[Reference]:
        return [one for name, one in self.references.items() if name not in self.requirements.references]


def _typed_by_columns(request_type: RequestType, uses: Iterable[tuple[str, Column]]) -> RequestType:
    """Read an untyped field as its column's type: PostgreSQL's own reading would guess and round."""
    types: dict[str, set[FieldType]] = defaultdict(set)
    for name, column in uses:
        if column.capacity.type:
            types[name].add(column.capacity.type)
    untyped = (field for field in request_type.every_field if field.type == "text")
    return request_type.amended(
        "type", {f.name: _type_of(f, types[f.name]) for f in untyped if types[f.name]}
    )


def _type_of(field: Field, types: set[FieldType]) -> FieldType:
    families = {_FAMILIES.get(one, one) for one in types}
    if len(families) > 1:
        raise FtranError(
            Code.SETUP_FAULT,
            f"The text field {field.name} goes to columns of different types: {', '.join(sorted(types))}.",
            "Give it a type, or add a second field with the same source for the other column.",
        )
    return "integer" if types == {"integer"} else families.pop()


def _zoned_fields(request_type: RequestType, targets: list[Target]) -> set[str]:
    """The fields that SQL must see as timestamptz."""
    by_column = {name for t in targets for column, name in t.fields.items() if column.type == "timestamptz"}
    return {
        field.name
        for field in request_type.every_field
        if field.type == "timestamptz"
        or (field.type == "timestamp" and (field.name in by_column or "%z" in (field.format or "")))
    }


def _requirements_of(
    request_type: RequestType, targets: list[Target], early_references: list[str]
) -> Requirements:
    """What the target columns ask of the fields."""
    clearable = {t.fields[column] for t in targets if t.service.blank == "keep" for column in t.updated}
    always: dict[str, list[Rule]] = defaultdict(list)
    when: dict[int, dict[str, list[Rule]]] = defaultdict(lambda: defaultdict(list))
    for target in targets:
        for column, name in target.fields.items():
            is_absent = name in request_type.absent_names
            for rule in _of_column(request_type.field(name), column, target, is_absent=is_absent):
                if target.service.when:
                    when[target.number][name].append(rule)
                elif (each := target.service.each) and not child_of(name):
                    # A record without children gives this table nothing.
                    always[name].append(
                        Rule(rule.code, rule.broken & (pl.col(count_of(each)) > 0), rule.message)
                    )
                else:
                    always[name].append(rule)
    zoned = _zoned_fields(request_type, targets)
    typed_in_sql = {name for t in targets for name in t.fields.values()}
    has_script = any(service.kind == "sql" for service in request_type.services)
    for field in request_type.every_field:
        if (
            field.type == "timestamp"
            and field.name not in zoned
            and (has_script or field.name in typed_in_sql)
        ):
            always[field.name] += fit_rules(
                field, Capacity("timestamp"), 'a timestamp: use type = "timestamptz"'
            )
    return Requirements(dict(always), dict(when), sorted(clearable), early_references)


def _of_column(field: Field, column: Column, target: Target, *, is_absent: bool) -> Iterator[Rule]:
    where = f"{target.table.name}.{column.name}"
    described = f"{where} ({column.shown_type})"
    yield from fit_rules(field, column.capacity, described)
    yield from column_rules.part_rules(field, column.parts, described)
    if column == target.stamp and not field.required:
        yield needed_by(field, where)
    # A trigger may fill in what is missing.
    elif column.not_null and not target.table.has_triggers and not field.required:
        keeps = column in target.updated and target.service.blank == "keep"
        if not (is_absent and column in target.updated):
            yield not_clearable(field, where) if keeps else needed_by(field, where)


def _order_of(
    request_type: RequestType, targets: list[Target], *, late_references: bool, by_script: bool
) -> Order:
    """The flags say whether a built-in service, or a script, adds rows that `references` looks for."""
    loose = {name for t in targets for column, name in t.fields.items() if column.compares_loosely}
    loose &= {field.name for field in request_type.every_field if field.type == "text"}

    def key_of(names: Collection[str]) -> Key:
        return Key([request_type.field(name) for name in names], loose)

    names = _shared_match(targets) if request_type.key is None else request_type.key
    disagree = not names and any(target.match for target in targets) and request_type.key is None
    clashes = any(_clashes(target, names) for target in targets)
    depends = late_references or disagree or any(_depends(target, targets, names) for target in targets)
    spans_keys = request_type.key != () and (clashes or depends or by_script)

    looking_up = [target for target in targets if target.looks_up]
    apart = [target.match_fields for target in looking_up if not target.service.each]
    of_children = [(each, key_of(one.match_fields)) for one in looking_up if (each := one.service.each)]
    by_sets = all(service.built_in or service.handles_order for service in request_type.services)
    if names and (
        looking_up or depends or not by_sets or any(target.table.has_triggers for target in targets)
    ):
        # Records that differ in a part of the key differ in the key.
        apart = [names, *(match for match in apart if not {*names} <= {*match})]
    singly = spans_keys and any(_frees_unseen(target, targets, names) for target in targets)
    singly |= spans_keys and any(_meet_unseen(*pair, names) for pair in combinations(targets, 2))
    singly |= request_type.serial and (depends or (clashes and any(target.looks_up for target in targets)))
    apart_keys = [key_of(one) for one in dict.fromkeys(apart)]
    # Lanes are chosen as a file is read, before anything is looked up.
    serial = request_type.serial or spans_keys or any(request_type.field(name).lookup for name in names)
    return Order(key_of(names), apart_keys, serial, spans_keys, singly, of_children)


def _shared_match(targets: list[Target]) -> tuple[str, ...]:
    matching = [target for target in targets if target.match]
    matches = [one.match_fields for one in [one for one in matching if not one.service.each] or matching]
    shared = (name for name in matches[0] if all(name in match for match in matches)) if matches else ()
    return tuple(name for name in shared if not child_of(name))


def _covers(target: Target, columns: tuple[str, ...], key: Collection[str]) -> bool:
    return bool(key) and {*key} <= {*target.fields_of(columns)}


def _clashes(target: Target, key: Collection[str]) -> bool:
    """Whether records of different keys can compete for one unique value."""
    written = {column.name for column in target.written}
    return any(
        index.unique
        and (written & {*index.columns} or not index.plain)
        and not _covers(target, index.columns, key)
        for index in target.table.indexes
        if written
    )


def _depends(target: Target, targets: list[Target], key: Collection[str]) -> bool:
    """Whether a record can need a row that one of another key adds, changes or removes."""
    if target.looks_up and not {*key} <= {*target.match_fields}:
        return True
    growing = {other.table.name for other in targets if other.service.kind != "update"}
    return any(
        constraint.parent in growing
        and (constraint.parent == target.table.name or not _covers(target, constraint.columns, key))
        for constraint in target.table.constraints
    )


def _meet_unseen(one: Target, other: Target, key: Collection[str]) -> bool:
    """Whether two services can reach one row by different fields, so that no key parts their records."""
    if one.table.name != other.table.name or not (one.looks_up or other.looks_up):
        return False
    alike = {column for column, name in one.fields.items() if other.fields.get(column) == name}
    matches = [{*target.match} for target in (one, other) if target.looks_up]
    # A row that is added with an id of the database's choosing is none that the file can name.
    adds_unnamed = any(not t.looks_up and not matches[0] <= t.fields.keys() for t in (one, other))
    by_key = _covers(one, tuple(column.name for column in alike), key)
    return not (adds_unnamed or by_key or all(match <= alike for match in matches))


def _frees_unseen(target: Target, targets: list[Target], key: Collection[str]) -> bool:
    """Whether a later record can clear an earlier one's way, unseen by any look-up before the set."""
    on_table = [other for other in targets if other.table.name == target.table.name]
    if any(index.unique and not index.on_columns for index in target.table.indexes) and (
        target.updated or (target.service.kind == "delete" and any(other.written for other in on_table))
    ):
        return True
    return any(
        constraint.parent == parent.table.name
        and (
            parent.service.kind == "delete" or {c.name for c in parent.updated} & {*constraint.parent_columns}
        )
        and (parent in on_table or not _covers(target, constraint.columns, key))
        for constraint in target.table.constraints
        for parent in targets
    )

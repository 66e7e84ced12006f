"""Works out which records must keep their order, from the request type and the tables' constraints."""

from collections.abc import Collection
from dataclasses import dataclass

from ftran.config.request_type import RequestType
from ftran.records.keys import Key
from ftran.services.target import Target


@dataclass(frozen=True)
class Order:
    key: Key
    apart: list[Key]
    """Records that share one of these are never applied in one statement."""
    serial: bool
    """One lane, in file order."""
    spans_keys: bool
    """Records of different keys can decide each other's fate."""
    singly: bool
    """One record at a time: applied as a set, some would succeed where one at a time they fail."""


def order_of(
    request_type: RequestType, targets: list[Target], *, late_references: bool, by_script: bool
) -> Order:
    """The flags say whether a built-in service, or a script, adds rows that `references` looks for."""
    loose = {name for t in targets for column, name in t.fields.items() if column.compares_loosely}
    loose &= {field.name for field in request_type.fields if field.type == "text"}

    def key_of(names: Collection[str]) -> Key:
        return Key([request_type.field(name) for name in names], loose)

    names = _shared_match(targets) if request_type.key is None else request_type.key
    disagree = not names and any(target.match for target in targets) and request_type.key is None
    clashes = any(_clashes(target, names) for target in targets)
    depends = late_references or disagree or any(_depends(target, targets, names) for target in targets)
    spans_keys = request_type.key != () and (clashes or depends or by_script)

    apart = [target.match_fields for target in targets if target.looks_up]
    by_sets = all(service.built_in or service.handles_order for service in request_type.services)
    if names and (apart or depends or not by_sets or any(target.table.has_triggers for target in targets)):
        # Records that differ in a part of the key differ in the key.
        apart = [names, *(match for match in apart if not {*names} <= {*match})]
    singly = spans_keys and any(_frees_unseen(target, targets, names) for target in targets)
    singly |= request_type.serial and (depends or (clashes and any(target.looks_up for target in targets)))
    apart_keys = [key_of(one) for one in dict.fromkeys(apart)]
    return Order(key_of(names), apart_keys, request_type.serial or spans_keys, spans_keys, singly)


def _shared_match(targets: list[Target]) -> tuple[str, ...]:
    matches = [target.match_fields for target in targets if target.match]
    return tuple(name for name in matches[0] if all(name in match for match in matches)) if matches else ()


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

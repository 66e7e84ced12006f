"""What the target columns ask of the fields."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from ftran.config.field import Field, FieldType
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.records import containers
from ftran.records.fit import fit_rules, needed_by, not_clearable
from ftran.records.rules import Rule
from ftran.records.validation import Demands
from ftran.services.target import Target
from ftran.store.catalog import Capacity, Column

_FAMILIES: dict[FieldType | None, FieldType] = {"integer": "decimal", "timestamptz": "timestamp"}


def typed_by_columns(request_type: RequestType, uses: Iterable[tuple[str, Column]]) -> RequestType:
    """Read an untyped field as its column's type: PostgreSQL's own reading would guess and round."""
    types: dict[str, set[FieldType]] = defaultdict(set)
    for name, column in uses:
        if column.capacity.type:
            types[name].add(column.capacity.type)
    fields = [
        _typed(field, types[field.name]) if field.type == "text" else field for field in request_type.fields
    ]
    return msgspec.structs.replace(request_type, fields=tuple(fields))


def _typed(field: Field, types: set[FieldType]) -> Field:
    families = {_FAMILIES.get(one, one) for one in types}
    if len(families) > 1:
        raise FtranError(
            Code.SETUP_FAULT,
            f"The text field {field.name} goes to columns of different types: {', '.join(sorted(types))}.",
            "Give it a type, or add a second field with the same source for the other column.",
        )
    if not types:
        return field
    return msgspec.structs.replace(field, type="integer" if types == {"integer"} else families.pop())


def zoned_fields(request_type: RequestType, targets: list[Target]) -> set[str]:
    """The fields that SQL must see as timestamptz."""
    by_column = {name for t in targets for column, name in t.fields.items() if column.type == "timestamptz"}
    return {
        field.name
        for field in request_type.fields
        if field.type == "timestamptz"
        or (field.type == "timestamp" and (field.name in by_column or "%z" in (field.format or "")))
    }


def demands_of(request_type: RequestType, targets: list[Target], early_references: list[str]) -> Demands:
    clearable = {t.fields[column] for t in targets if t.service.blank == "keep" for column in t.updated}
    always: dict[str, list[Rule]] = defaultdict(list)
    when: dict[int, dict[str, list[Rule]]] = defaultdict(lambda: defaultdict(list))
    for target in targets:
        for column, name in target.fields.items():
            for rule in _of_column(request_type.field(name), column, target):
                (when[target.number] if target.service.when else always)[name].append(rule)
    zoned = zoned_fields(request_type, targets)
    typed_in_sql = {name for t in targets for name in t.fields.values()}
    has_script = any(service.kind == "sql" for service in request_type.services)
    for field in request_type.fields:
        if (
            field.type == "timestamp"
            and field.name not in zoned
            and (has_script or field.name in typed_in_sql)
        ):
            always[field.name] += fit_rules(
                field, Capacity("timestamp"), 'a timestamp: use type = "timestamptz"'
            )
    return Demands(dict(always), dict(when), sorted(clearable), early_references)


def _of_column(field: Field, column: Column, target: Target) -> Iterator[Rule]:
    where = f"{target.table.name}.{column.name}"
    described = f"{where} ({column.shown_type})"
    yield from fit_rules(field, column.capacity, described)
    yield from containers.rules(field, column.parts, described)
    if column == target.stamp and not field.required:
        yield needed_by(field, where)
    # A trigger may fill in what is missing.
    elif column.not_null and not target.table.has_triggers and not field.required:
        keeps = column in target.updated and target.service.blank == "keep"
        yield not_clearable(field, where) if keeps else needed_by(field, where)

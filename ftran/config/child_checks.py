"""Checks of [[children]], and of `each` and `join`."""

import re

from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import CHILD_NO, Child, TypeSpec

_NAME = re.compile(r"(?!ftran_|records\Z|record_no\Z)[^\W\d]\w*", re.IGNORECASE)
_MAX_NAME_BYTES = 48  # It ends the names of temporary tables.


def check_children(spec: TypeSpec) -> None:
    names = [child.name for child in spec.children]
    if names and not spec.fields:
        raise Mistake("it has [[children]], but no [[fields]].", "Add the record's own fields.")
    for child in spec.children:
        if not _NAME.fullmatch(child.name) or len(child.name.encode()) > _MAX_NAME_BYTES:
            raise Mistake(
                f"{child.name} cannot be the name of children.",
                f"Use up to {_MAX_NAME_BYTES} letters, digits and _, other than records or ftran_….",
            )
        if not child.fields:
            raise Mistake(f"the children {child.name} have no fields.", "List at least one.")
        _check_place(child, spec)
        if child.max is not None and child.min > child.max:
            raise Mistake(f"the min of {child.name} is above its max.", "Correct one of them.")
    for number, service in enumerate(spec.services, 1):
        if service.each is not None and service.each not in names:
            raise Mistake(
                f'services[{number}] has each = "{service.each}", but no [[children]] have that name.',
                nearest(service.each, names),
            )
    _check_joins(spec)


def _check_place(child: Child, spec: TypeSpec) -> None:
    if spec.file.is_nested and (child.tag or not child.source):
        example = "NtryDtls/TxDtls" if spec.file.format == "xml" else "lines"
        raise Mistake(
            f"in {spec.file.format.upper()}, the children {child.name} need a source, and no tag.",
            f'Give their path from the record, such as source = "{example}".',
        )
    if not spec.file.is_nested and (child.source or not child.tag):
        raise Mistake(
            f"in {spec.file.format}, the children {child.name} need a tag, and no source.",
            'Give what their lines start with, such as tag = "4".',
        )
    for field in child.located_fields:
        if field.optional or isinstance(field.source, tuple):
            raise Mistake(
                f"field {field.name} of {child.name} is optional or has several sources.",
                "Give it one source. A value that a child lacks is empty.",
            )
        if field.source is None and spec.file.format == "fixed":
            raise Mistake(
                f"field {field.name} of {child.name} has no source.",
                'Give its positions, such as source = "2-11".',
            )


def _check_joins(spec: TypeSpec) -> None:
    of_addenda = {name for addendum in spec.addenda for name in addendum.values}
    by_addenda = {name for addendum in spec.addenda if addendum.join is not None for name in addendum.values}
    for field in spec.every_field:
        if field.join is None and field.name not in by_addenda:
            continue
        if field.type != "text" or field.computed:
            raise Mistake(
                f"field {field.name} is joined, but is not text that the file gives.",
                "Take the `join` out. Repeated numbers and dates need [[children]].",
            )
        is_inherited = field.name in (*spec.inherited_names, *spec.file_value_names)
        if field.name not in of_addenda and (is_inherited or not spec.file.is_nested):
            raise Mistake(
                f"field {field.name} has a join, but its value cannot be repeated.",
                "`join` is for a path in a JSON or XML record, and for [[addenda]].",
            )


def check_child_names(spec: TypeSpec) -> None:
    """Once the record has all its fields."""
    taken = [field.name.lower() for field in spec.fields]
    for child in spec.children:
        if child.name.lower() in taken:
            raise Mistake(f"{child.name} names children, and something else too.", "Give each its own name.")
        taken.append(child.name.lower())
        if CHILD_NO in (field.name.lower() for field in (*spec.fields, *child.fields)):
            raise Mistake(
                f"{CHILD_NO} cannot be a field's name.", "It is the number that ftran gives a child."
            )
        for part, whole in child.sums.items():
            for name, fields, whose in ((part, child.fields, child.name), (whole, spec.fields, "the record")):
                types = {field.name: field.type for field in fields}
                if name not in types:
                    raise Mistake(
                        f"sums of {child.name} names {name}, which is no field of {whose}.",
                        f'Write sums = {{ child_field = "record_field" }}. {nearest(name, types)}',
                    )
                if types[name] not in ("integer", "decimal"):
                    raise Mistake(
                        f"sums of {child.name} names {name}, which is no number.", 'Give it type = "decimal".'
                    )

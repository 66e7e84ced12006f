"""A request type's fields and rules as the JSON Schema of a posted record."""

from typing import Any

from ftran.config.request_type import RequestType, column_name
from ftran.config.type_spec import Child, Field
from ftran.features.ingest.body import for_posts

Schema = dict[str, Any]

_JSON_TYPES = {
    "integer": ["string", "integer"],
    "decimal": ["string", "number"],
    "boolean": ["string", "boolean"],
}
_FORMATS = {"date": "date", "timestamptz": "date-time"}


def schema_of(request_type: RequestType) -> Schema:
    """What JSON Schema has no word for is under `x-ftran`. A record that fits may still be refused."""
    posted = for_posts(request_type)
    own = {
        "request_type": request_type.code,
        "key": list(request_type.key or ()),
        "record_id": list(request_type.record_id),
    }
    headings = {
        field.name: column_name(field) for field in request_type.located_fields if request_type.file.tabular
    }
    record = _object(posted.located_fields or list(posted.fields), headings)
    record["properties"] |= {child.name: _children(child) for child in posted.children}
    record["required"] += [child.name for child in posted.children if child.min]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": request_type.code,
        **_given(description=request_type.description),
        **record,
        "x-ftran": _given(**own),
    }


def _object(fields: list[Field], headings: dict[str, str]) -> Schema:
    return {
        "type": "object",
        "properties": {field.name: _property(field, headings.get(field.name)) for field in fields},
        "required": [field.name for field in fields if _is_required(field)],
    }


def _children(child: Child) -> Schema:
    sums = [f"{part} adds up to {whole}" for part, whole in child.sums.items()]
    return _given(
        type=["array", *["null"] * (not child.min)],
        items=_object(child.located_fields, {}),
        minItems=child.min or None,
        maxItems=child.max,
    ) | {"x-ftran": _given(type="children", min=child.min or None, max=child.max, sums=sums)}


def _is_required(field: Field) -> bool:
    """`expr` may make a value where none is given."""
    return field.required and field.default is None and not field.expr


def _property(field: Field, heading: str | None) -> Schema:
    may_be_null, is_text = not _is_required(field), field.type == "text"
    allowed = None if field.values is None or field.sensitive else list(map(_plain, field.values))
    # The rules are for the value that `expr` makes, which JSON Schema never sees.
    as_given = not field.expr
    is_number = as_given and field.type in ("integer", "decimal")
    rules = _given(
        type=field.type,
        heading=heading,
        values=allowed,
        pattern=field.pattern,
        expects=field.expects,
        max_length=field.max_length,
        scale=field.scale,
        min=_plain(field.min),
        max=_plain(field.max),
        required_with=list(field.partners),
        references=field.references and field.referent,
        sensitive=field.sensitive or None,
    )
    return _given(
        description=field.description,
        type=[*_JSON_TYPES.get(field.type, ["string"]), *["null"] * may_be_null],
        format=_FORMATS.get(field.type) if as_given else None,
        enum=[*allowed, *[None] * may_be_null] if allowed and is_text and as_given else None,
        pattern=f"^(?:{field.pattern})$" if field.pattern and is_text and as_given else None,
        maxLength=field.max_length if is_text and as_given else None,
        minimum=_number(field.min) if is_number else None,
        maximum=_number(field.max) if is_number else None,
        default=None if field.sensitive else _plain(field.default),
    ) | {"x-ftran": rules}


def _number(limit: object) -> int | None:
    """Only a whole one: any other would pass through a float, so it is left to `x-ftran`, as text."""
    return limit if type(limit) is int else None


def _plain(value: object) -> object:
    return value if value is None or isinstance(value, bool) else str(value)


def _given(**parts: object) -> Schema:
    return {name: part for name, part in parts.items() if part not in (None, "", [])}

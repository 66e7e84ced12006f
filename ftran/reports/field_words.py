"""A field's rules in words, for templates, grids and causes."""

from datetime import datetime

from ftran.config.request_type import RequestType, column_name
from ftran.config.type_spec import Field
from ftran.records.numbers import decimal_mark
from ftran.wording import counted

_MAX_LISTED = 12
_EXAMPLE = datetime.fromisoformat("2025-01-31T14:30:00+01:00")
_ISO = {"date": "%Y-%m-%d", "timestamp": "%Y-%m-%d %H:%M:%S", "timestamptz": "%Y-%m-%d %H:%M:%S%z"}


def choices_of(field: Field) -> list[str]:
    if field.values is None:
        return ["true", "false"] if field.type == "boolean" else []
    return [str(value).lower() if isinstance(value, bool) else str(value) for value in field.values]


def need_in_words(field: Field, request_type: RequestType) -> str:
    if is_required(field):
        return "Required"
    partners = [column_name(request_type.field(name)) for name in field.partners]
    return f"Required with {' or '.join(partners)}" if partners else "Optional"


def is_required(field: Field) -> bool:
    return field.required and field.default is None


def allowed_in_words(field: Field, request_type: RequestType) -> str:
    listed = choices_of(field)
    parts = [
        _listed(listed) if listed else kind_in_words(field, request_type),
        field.expects or (field.pattern and f"must match the pattern {field.pattern}"),
        field.max_length and f"at most {field.max_length} characters",
        field.scale is not None and f"at most {counted(field.scale, 'decimal place')}",
        field.min is not None and f"at least {field.min}",
        field.max is not None and f"at most {field.max}",
        field.references and f"must be {field.referent}",
        field.default is not None and f"empty means {field.default}",
    ]
    sentences = [f"{part[0].upper()}{part[1:]}." for part in parts if part and isinstance(part, str)]
    return " ".join(sentences) or "Any text."


def _listed(values: list[str]) -> str:
    return "one from the drop-down list" if len(values) > _MAX_LISTED else f"one of: {', '.join(values)}"


def kind_in_words(field: Field, request_type: RequestType) -> str:
    if field.type in _ISO:
        what = "a date" if field.type == "date" else "a date and time"
        return f"{what}, written like {_EXAMPLE.strftime(field.format or _ISO[field.type])}"
    if field.implied_decimals:
        return f"a number whose last {field.implied_decimals} digits are its decimals"
    kinds = {
        "boolean": "true or false",
        "integer": "a whole number",
        "decimal": f"a number, written like 1234{decimal_mark(request_type.file)}5",
    }
    return kinds.get(field.type, "")

"""The columns of a request type's template."""

from itertools import count

from ftran.config.field import Field
from ftran.config.request_type import RequestType


def has_template(request_type: RequestType) -> bool:
    """Whether a sheet with just column names and records is a whole file of the type."""
    file = request_type.file
    is_plain = file.column_names and not (request_type.tagged or file.record_tag)
    return "xlsx" in file.formats and is_plain and bool(request_type.located_fields)


def column_name(field: Field) -> str:
    return field.source if isinstance(field.source, str) else field.name


def template_fields(request_type: RequestType) -> list[Field | None]:
    """For each column, the first field that reads it. One that is found by number keeps its place."""
    by_locator = {field.locator: field for field in reversed(request_type.located_fields)}
    placed = {locator: field for locator, field in by_locator.items() if isinstance(locator, int)}
    free = (number for number in count(1) if number not in by_locator)
    for field in request_type.located_fields:
        if isinstance(field.locator, str) and by_locator[field.locator] is field:
            placed[next(free)] = field
    return [placed.get(number) for number in range(1, max(placed, default=0) + 1)]


def template_names(request_type: RequestType) -> list[str]:
    return [column_name(field) if field else "" for field in template_fields(request_type)]

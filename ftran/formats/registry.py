"""Finds the module that handles a request type's format."""

import importlib
from typing import cast

import polars as pl

from ftran.config import toml
from ftran.config.layout import Total
from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.formats.pieces import Format
from ftran.formats.tallies import condition_names, included

_MODULES = {
    "csv": "delimited",
    "psv": "delimited",
    "fixed": "fixed",
    "json": "json_format",
    "xml": "xml_format",
    "xlsx": "xlsx_format",
}


def format_of(request_type: RequestType) -> Format:
    # Imported only now, so that a CSV run does not wait for lxml to load.
    return cast(Format, importlib.import_module(f"ftran.formats.{_MODULES[request_type.file.format]}"))


def check(request_type: RequestType) -> None:
    """Raise INVALID_CONFIG for what no file could satisfy. The request type has had `for_feed`."""
    with toml.naming(request_type.file_name):
        _check_ignore_lines(request_type.file.ignore_lines)
        _check_controls(request_type)
        for each in map(request_type.in_format, request_type.file.formats):
            format_of(each).check(each)


def _check_ignore_lines(pattern: str | None) -> None:
    try:
        pl.Series([""]).str.contains(pattern or "")
    except pl.exceptions.PolarsError:
        raise Mistake(
            f"file.ignore_lines, '{pattern}', is not a valid pattern.",
            "Write a regular expression without look-around or back-references, in 'single quotes'.",
        ) from None


def _check_controls(request_type: RequestType) -> None:
    tags = [line.tag for line in request_type.tagged]
    for control in request_type.controls:
        for tag in control.count_of:
            if tag not in tags and tag != request_type.file.record_tag:
                raise Mistake(f"count_of names {tag}, which is no line's tag.", nearest(tag, tags))
        for name, total in control.sums.items():
            _check_condition(name, total, request_type)
    for group in request_type.groups:
        if group.footer and group.footer.values:
            raise Mistake(
                f"the footer of group {group.name} has values, which no record can take.",
                "Take them from the group's header.",
            )
    given = [*request_type.inherited_names, *request_type.file_value_names]
    for name in given:
        if given.count(name) > 1:
            raise Mistake(f"two `values` tables give {name}.", "Give each value its own name.")


def _check_condition(name: str, total: Total, request_type: RequestType) -> None:
    # A footer's values come after the records that the total has to choose from.
    too_late = request_type.footer.values if request_type.footer else {}
    values = {field.name: pl.Series([None], dtype=pl.String) for field in request_type.fields}
    try:
        for used in condition_names(total):
            if used not in values or used in too_late:
                hint = nearest(used, values.keys() - too_late.keys())
                raise Mistake(f"the `when` of total {name} names {used}, which no record has.", hint)
        if included(total, values, request_type).dtype != pl.Boolean:
            raise Mistake(f"the `when` of total {name} is no condition.", "Compare a field with a value.")
    except pl.exceptions.PolarsError as error:
        raise Mistake(
            f"the `when` of total {name} does not work: {str(error).splitlines()[0]}",
            "It is polars SQL over the typed fields, such as code IN ('27', '37').",
        ) from None

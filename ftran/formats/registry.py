"""Finds the module that handles a request type's format."""

import importlib
from typing import cast

import polars as pl

from ftran.config import toml
from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.formats.pieces import Format

_MODULES = {
    "csv": "delimited",
    "psv": "delimited",
    "fixed": "fixed",
    "json": "json_format",
    "xml": "xml_format",
    "xlsx": "xlsx_format",
}


def format_of(request_type: RequestType) -> Format:
    # Imported only now, so that a CSV run does not wait for lxml and calamine to load.
    return cast(Format, importlib.import_module(f"ftran.formats.{_MODULES[request_type.file.format]}"))


def check(request_type: RequestType) -> None:
    """Raise INVALID_CONFIG for what no file could satisfy. The request type has had `for_feed`."""
    with toml.naming(request_type.file_name):
        _check_ignore_lines(request_type.file.ignore_lines)
        _check_controls(request_type)
        format_of(request_type).check(request_type)


def _check_ignore_lines(pattern: str | None) -> None:
    try:
        pl.Series([""]).str.contains(pattern or "")
    except pl.exceptions.PolarsError:
        raise Mistake(
            "ignore_lines is not a valid pattern.",
            "Write a regular expression without look-around or back-references, in 'single quotes'.",
        ) from None


def _check_controls(request_type: RequestType) -> None:
    tags = [line.tag for line in request_type.tagged]
    for control in request_type.controls:
        for tag in control.count_of:
            if tag not in tags and tag != request_type.file.record_tag:
                raise Mistake(f"count_of names {tag}, which is no line's tag.", nearest(tag, tags))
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

"""Finds a request type's mistakes early, since a file keeps the fields that it was accepted under."""

import msgspec
import polars as pl

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.type_spec import child_of
from ftran.formats import reading
from ftran.records.columns import RECORD_NO, Layout
from ftran.records.transform import Transform
from ftran.records.validation import NO_REQUIREMENTS, Validator


def checked(request_type: RequestType, feed_values: dict[str, str]) -> RequestType:
    request_type = request_type.for_feed(list(feed_values))
    reading.check(request_type)
    Validator(request_type, Layout(), {}, NO_REQUIREMENTS)
    with toml.naming(request_type.file_name):
        _read_expressions(request_type)
    return request_type


def checked_for_all_feeds(home: Home, request_type: RequestType) -> RequestType:
    """With every field that one of its feeds gives, which its template then leaves out."""
    feeds = [feed for feed in home.feeds.values() if feed.request_type == request_type.code]
    return checked(request_type, {name: "" for feed in feeds for name in feed.values})


def try_expressions(request_type: RequestType) -> None:
    """On one empty record. Give it a plan's request type, whose fields have their columns' types."""
    flat = (request_type, *map(request_type.type_of, request_type.children))
    for one in (one for one in flat if any(field.expr for field in one.fields)):
        without_function = msgspec.structs.replace(one, transform=None)
        Transform(without_function, Layout(), {}).values(pl.DataFrame({RECORD_NO: [1]}))


def _read_expressions(request_type: RequestType) -> None:
    for field in (field for field in request_type.every_field if field.expr):
        names = request_type.names_for(child_of(field.name))
        try:
            used = pl.sql_expr(field.expr).meta.root_names() if field.expr else []
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            hint = 'Write one SQL expression over the fields, such as "upper(name)".'
            raise toml.Mistake(f"the expr of {field.name} is not polars SQL: {cause}", hint) from None
        for name in used:
            if name not in names:
                message = f"the expr of {field.name} names {name}, which is no field."
                raise toml.Mistake(message, toml.nearest(name, names))

"""Finds a request type's mistakes before any file depends on it."""

from ftran.config.request_type import RequestType
from ftran.formats import registry
from ftran.records.layout import Layout
from ftran.records.validation import NO_DEMANDS, Validator


def checked(request_type: RequestType, feed_values: dict[str, str]) -> RequestType:
    request_type = request_type.for_feed(list(feed_values))
    registry.check(request_type)
    Validator(request_type, Layout(), {}, NO_DEMANDS)
    return request_type

"""The parameters for days, and those of a reconciliation, which pages, downloads and the API share."""

from datetime import date
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BeforeValidator

from ftran.portal.operations.reconciliation import Period

Day = Annotated[date | None, BeforeValidator(lambda typed: typed or None)]
"""A form sends a date that was left empty as empty text."""
FromDay = Annotated[Day, Query(alias="from", description="The first day.")]
ToDay = Annotated[Day, Query(alias="to", description="The last day.")]


def _period(
    first_day: FromDay = None,
    last_day: ToDay = None,
    request_type: str | None = None,
    more: Annotated[list[str] | None, Query(alias="sum", description="Also add up this field.")] = None,
) -> Period:
    return Period.of(first_day, last_day, request_type, more or [])


ThePeriod = Annotated[Period, Depends(_period)]

"""The parameters of a reconciliation, which the API and its download share."""

from datetime import date
from typing import Annotated

from fastapi import Depends, Query

from ftran.portal.operations.reconciliation import Period


def _period(
    first_day: Annotated[
        date | None, Query(alias="from", description="Default: the first of the month.")
    ] = None,
    last_day: Annotated[date | None, Query(alias="to", description="Default: today.")] = None,
    request_type: str | None = None,
    more: Annotated[list[str] | None, Query(alias="sum", description="Also add up this field.")] = None,
) -> Period:
    return Period.of(first_day, last_day, request_type, more or [])


ThePeriod = Annotated[Period, Depends(_period)]

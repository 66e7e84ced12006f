"""The service `http`: posts records, and reads a result for each."""

from collections.abc import Sequence

import polars as pl

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.service import Service
from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.services import staging
from ftran.services.http_body import Body, JsonBody, Result
from ftran.services.http_client import NoAnswerError
from ftran.services.http_endpoint import Endpoint
from ftran.services.plan import Plan
from ftran.services.post_keys import digest, post_keys
from ftran.services.stages import Applied, Stage
from ftran.store.database import Connection
from ftran.store.files import File

_CAUSES = {
    "ERROR": (RecordCode.SERVICE_REFUSED, "was refused by"),
    "RETRY": (RecordCode.PASSING_FAULT, "met a passing fault in"),
}
"""SKIPPED is no failure: the endpoint has the record, perhaps from a post whose answer was lost."""


class HttpStage(Stage):
    most_records = 1000

    def __init__(self, plan: Plan, service: Service, home: Home, file: File) -> None:
        self._service = service
        self._names = [field.name for field in plan.request_type.fields]
        self._body = body_of(plan.request_type, service)
        self._endpoint = Endpoint(service, home, self._body.media_type)
        self._file = file
        self._accepted: set[int] = set()

    def apply(
        self, connection: Connection, records: pl.DataFrame, starts: Sequence[int], *, check_deferred: bool
    ) -> Applied:
        taken = staging.taken_by(connection, records, self._service.when).sort(RECORD_NO)
        # After a refusal, the earlier services run again for the rest, which the endpoint already has.
        self._accepted &= set(taken[RECORD_NO])
        unsent = taken.filter(~pl.col(RECORD_NO).is_in(self._accepted))
        if unsent.is_empty():
            return Applied(failures.NONE)
        unfit = self._body.unfit(unsent)
        # Nothing is posted while the earlier services have yet to run again without these.
        return Applied(unfit if unfit.height else self._post(connection, unsent))

    def close(self) -> None:
        self._endpoint.close()

    def _post(self, connection: Connection, records: pl.DataFrame) -> pl.DataFrame:
        try:
            self._endpoint.require_up()
            keys = post_keys(connection, self._file, records[RECORD_NO].to_list())
            content = self._body.write(records, keys)
            results = self._endpoint.post(
                content, digest("".join(keys).encode() + content), self._body.read, records.height
            )
        except NoAnswerError as fault:
            message = f"got no result from {self._service.label}: {fault}"
            return failures.of(records, RecordCode.PASSING_FAULT, message)
        causes = []
        for number, result in zip(records[RECORD_NO], results, strict=True):
            if result.status in _CAUSES:
                causes.append(self._cause(number, result))
            else:
                self._accepted.add(number)
        return pl.DataFrame(causes, schema=failures.SCHEMA, orient="row")

    def _cause(self, number: int, result: Result) -> tuple[int | str | None, ...]:
        """The endpoint's own words may quote the record, so they are only ever the detail."""
        code, words = _CAUSES[result.status]
        field = result.error_field if result.error_field in self._names else None
        detail = ": ".join(filter(None, [None if field else result.error_field, result.error_message]))
        return number, field, code.value, f"{words} {self._service.label}", None, detail or None


def body_of(request_type: RequestType, service: Service) -> Body:
    """Raises INVALID_CONFIG for a mistake in the template."""
    names = [field.name for field in request_type.fields]
    if service.template is None:
        return JsonBody(names)
    from ftran.services.http_xml import XmlBody

    return XmlBody(service.template, request_type.source.files[service.template], names)

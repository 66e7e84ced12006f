"""Pieces of PL/pgSQL that the services' steps share. stage.sql declares the variables that they use."""

from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Service
from ftran.errors import RecordCode
from ftran.records.columns import unfit
from ftran.services import child_staging, staging
from ftran.store import queries
from ftran.store.frames import quote_text

SQL = queries.load(__package__, "stage.sql")

MISUSE = "42FT0"
"""The SQLSTATE of a script that breaks ftran's rules. Its message holds no data."""

READ_VALUE = "pg_temp.ftran_read"

INSERTED, CHANGED, LEFT, DELETED = (f"ftran_tally[{place}]" for place in (1, 2, 3, 4))


def current(request_type: RequestType, each: str | None, when: str | None = None, *, few: bool = True) -> str:
    """The records being applied, or with `each` their children, as the relation `r`.

    With their bounds hidden from it, the planner expects few records and looks each up in the target's
    index. Where there is no index, it must expect many, or it would read the table once for each.
    """
    bounds = '"#position" BETWEEN (SELECT ftran_first) AND (SELECT ftran_last)'
    conditions = [bounds if few else staging.condition(bounds), *([staging.condition(when)] if when else [])]
    source = child_staging.source(request_type, each)
    return f"(SELECT * FROM {source} AS records WHERE {' AND '.join(conditions)}) AS r"


def by_index(statements: list[str]) -> list[str]:
    """A plan made for an empty table would read all of it for each record, while another lane fills it."""
    return [
        "ftran_seqscan := current_setting('enable_seqscan');",
        "ftran_ignored := set_config('enable_seqscan', 'off', true);",
        *statements,
        "ftran_ignored := set_config('enable_seqscan', ftran_seqscan, true);",
    ]


def add(counter: str, amount: str) -> str:
    return f"{counter} := {counter} + {amount};"


def counting_left(number: int, statements: list[str]) -> list[str]:
    """Keeps the service's own part of LEFT in a further place of the tally."""
    own = f"ftran_tally[{4 + number}]"
    return [f"{own} := coalesce({own}, 0) - {LEFT};", *statements, add(own, LEFT)]


class Refusals(Struct, frozen=True):
    """Writes the steps that fail the records that a query finds."""

    undo: bool
    """Whether an earlier service may have written something for them."""
    spans_keys: bool

    def where(self, source: str, number: int, cause: str, *, of_other_rows: bool = True) -> str:
        """`cause` is SQL for the field, code, message and value."""
        row = f"ROW(r.record_no, {number}, {cause}, NULL, NULL, NULL, NULL)::pg_temp.ftran_failures"
        if of_other_rows and self.spans_keys:
            # An earlier record of the same set may be about to add the row, so each is tried alone, in order.
            then = "RAISE SQLSTATE 'FT002';"
        else:
            then = without_found(undo=self.undo)
        find = f"ftran_found := ARRAY(SELECT {row} FROM {source});"
        return f"{find}\nIF cardinality(ftran_found) > 0 THEN {then} END IF;"

    def of_unfit(self, records: str, number: int, each: str | None) -> str:
        """Those that a service with a `when` takes, and whose values its columns would change."""
        why = f'r."{unfit(number)}"'
        field, code, message, value = (
            f"{why}::json ->> '{key}'" for key in ("field", "code", "message", "value")
        )
        cause = f"{field}, {code}, {placed(each, message)}, {value}"
        return self.where(f"{records} WHERE {why} IS NOT NULL", number, cause, of_other_rows=False)


def without_found(*, undo: bool) -> str:
    """Fail the records that were found, and go on with the rest: from the start, if there is work to undo."""
    return "RAISE SQLSTATE 'FT001';" if undo else SQL["drop_found"]


def cause(each: str | None, field: str | None, code: RecordCode, message: str, value: str = "NULL") -> str:
    subject = quote_text(name) if (name := field or each) else "NULL"
    return f"{subject}, '{code}', {placed(each, quote_text(message))}, {value}"


def placed(each: str | None, message: str) -> str:
    """SQL for a message, which for a child says which one."""
    return f'({message}) || r."#place"' if each else message


def service_log(
    number: int, service: Service, result: str, entity: tuple[str | None, list[str]], source: str
) -> str:
    """Keep what the service is about to do to each record. It is rolled back if the service is."""
    kind, fields = entity
    key = (
        f"concat_ws(', ', {', '.join(f'r.{staging.column(name)}' for name in fields)})" if fields else "NULL"
    )
    return (
        "INSERT INTO ftran.file_request_dtl_service"
        f" SELECT (SELECT current_setting('ftran.file_id')::bigint), r.record_no, {number},"
        f" {quote_text(service.label)}, {result}, {quote_text(kind) if kind else 'NULL'}, {key}"
        f" FROM {source};"
    )

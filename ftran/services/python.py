"""The service `python`: a function that gets a frame of records and the connection."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import psycopg

from ftran.config.type_spec import Service, unqualified
from ftran.errors import Code, FtranError, PassingFault, RecordCode
from ftran.records import children, failures
from ftran.records.children import OWNER
from ftran.records.columns import RECORD_NO
from ftran.records.expressions import native
from ftran.records.transform import CRASHES, crashed, load_function
from ftran.services import refusal, staging
from ftran.services.plan import Plan
from ftran.services.stages import Applied, Stage
from ftran.store.database import Connection

# A held cursor is run to its end at COMMIT, and this one cannot be.
_FORBID_COMMIT = "DECLARE ftran_no_commit CURSOR WITH HOLD FOR SELECT 1 / (random() * 0)::integer"


class PythonStage(Stage):
    def __init__(self, plan: Plan, service: Service, *, confidential: bool) -> None:
        self._is_confidential = confidential
        self._plan = plan
        self._service = service
        self._name = str(service.function)
        self._function = load_function(self._name)
        self._check_deferred = False

    def prepare(self, connection: Connection) -> None:
        if self._is_confidential:
            refusal.require_silence(connection, self._name)

    def apply(
        self, connection: Connection, records: pl.DataFrame, starts: Sequence[int], *, check_deferred: bool
    ) -> Applied:
        self._check_deferred = check_deferred
        return Applied(self._settle(connection, staging.taken_by(connection, records, self._service.when)))

    def _settle(self, connection: Connection, records: pl.DataFrame) -> pl.DataFrame:
        """Call the function until it takes all that are left. Where it raises, halve them."""
        causes, parts = [], [records]
        while parts:
            if (part := parts.pop()).is_empty():
                continue
            try:
                with connection.transaction() as savepoint:
                    failed = self._call(connection, part)
                    if failed.height:
                        causes.append(failed)
                        parts.append(failures.without(part, failed))
                        raise psycopg.Rollback(savepoint)
            except PassingFault as fault:
                # Those not yet tried wait too: one of them may have the key of one of these.
                waiting, message = pl.concat([part, *parts]), f"met a passing fault in {self._name}"
                causes.append(failures.of(waiting, RecordCode.PASSING_FAULT, message, detail=str(fault)))
                break
            except (ValueError, psycopg.Error) as error:
                if isinstance(error, psycopg.Error) and not refusal.blames_a_record(error):
                    raise
                if half := part.height // 2:
                    parts += [part[half:], part[:half]]
                else:
                    # The database's own words may quote a whole row, and not every reader is given those.
                    by_database = isinstance(error, psycopg.Error)
                    code = RecordCode.DATABASE_REFUSED if by_database else RecordCode.SERVICE_REFUSED
                    causes.append(failures.of(part, code, self._refused, detail=str(error)))
        return failures.joined(causes)

    @property
    def _refused(self) -> str:
        return f"was refused by {self._name}"

    def _call(self, connection: Connection, records: pl.DataFrame) -> pl.DataFrame:
        fields = {field.name: native(records[field.name], field) for field in self._plan.request_type.fields}
        for child in self._plan.request_type.children:
            rows = children.exploded(records, child.name)
            typed = {unqualified(f.name): native(rows[f.name], f) for f in child.qualified_fields}
            fields[child.name] = children.lists(pl.DataFrame(typed).to_struct(), rows[OWNER], records.height)
        frame = pl.DataFrame({"record_no": records[RECORD_NO], **fields}).sort("record_no")
        with self._inside_the_transaction(connection):
            try:
                refused = _rows(self._function(frame, connection))
            except (ValueError, PassingFault, psycopg.OperationalError):
                raise
            except CRASHES as error:
                if isinstance(error, psycopg.Error) and error.sqlstate:
                    raise
                raise crashed(self._name, error) from error
        if self._check_deferred:
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
        return self._failures(refused, records)

    def _failures(self, refused: list[Any], records: pl.DataFrame) -> pl.DataFrame:
        given = set(records[RECORD_NO]) if refused else set()
        if not all(
            isinstance(row, tuple | list) and len(row) in (2, 3, 4) and row[0] in given for row in refused
        ):
            raise FtranError(
                Code.SETUP_FAULT,
                f"{self._name} returned something other than the records that it refuses.",
                "Return None, or (record_no, message) pairs for records in its frame.",
            )
        # A field's name is logged even where values are not, so nothing else may pass for one.
        names = list(self._plan.request_type.value_names)
        rows = [(row[0], str(row[1]), row[2] if row[2:] and row[2] in names else None) for row in refused]
        named = pl.DataFrame(
            rows, schema={RECORD_NO: pl.Int64, "why": pl.String, "at": pl.String}, orient="row"
        )
        causes = failures.of(
            named, RecordCode.SERVICE_REFUSED, self._refused, field=pl.col("at"), detail=pl.col("why")
        )
        numbers = pl.Series([row[3] if row[3:] else None for row in refused], dtype=pl.Int64, strict=False)
        return children.with_places(causes, numbers, records)

    @contextmanager
    def _inside_the_transaction(self, connection: Connection) -> Iterator[None]:
        connection.execute(_FORBID_COMMIT)
        try:
            yield
        finally:
            if connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                raise self._ended_the_transaction()
        if connection.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
            raise FtranError(
                Code.SETUP_FAULT,
                f"{self._name} caught an error of the database, which left the transaction failed.",
                "Let the error through, or put the statement in `with connection.transaction():`.",
            )
        try:
            connection.execute("CLOSE ftran_no_commit")
        except psycopg.errors.InvalidCursorName:
            raise self._ended_the_transaction() from None

    def _ended_the_transaction(self) -> FtranError:
        return FtranError(
            Code.SETUP_FAULT,
            f"{self._name} tried to end the transaction. Nothing of it was kept.",
            "Remove its COMMIT or ROLLBACK: ftran commits each unit itself.",
        )


def _rows(returned: Any) -> list[Any]:
    """The rows of what a function returned. Anything else becomes one row, which names no record."""
    if isinstance(returned, pl.DataFrame):
        # The frame that it was given, returned by habit, must not read as a list of refusals.
        return returned.rows() if returned.columns[:2] == ["record_no", "message"] else [None]
    return [] if returned is None else list(returned) if isinstance(returned, Iterable) else [None]

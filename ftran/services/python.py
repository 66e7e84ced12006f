"""The service `python`: a function that gets a frame of records and the connection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import psycopg

from ftran.config.service import Service
from ftran.errors import Code, FtranError, PassingFault, RecordCode
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.records.functions import crashed, load_function
from ftran.records.native import native
from ftran.services import refusal, staging
from ftran.services.plan import Plan
from ftran.services.stages import Applied, Stage
from ftran.store.database import Connection

# A held cursor is run to its end at COMMIT, and this one cannot be.
_FORBID_COMMIT = "DECLARE ftran_no_commit CURSOR WITH HOLD FOR SELECT 1 / (random() * 0)::integer"


class PythonStage(Stage):
    def __init__(self, plan: Plan, service: Service) -> None:
        self._plan = plan
        self._service = service
        self._name = str(service.function)
        self._function = load_function(self._name)
        self._check_deferred = False

    def apply(
        self, connection: Connection, records: pl.DataFrame, starts: Sequence[int], *, check_deferred: bool
    ) -> Applied:
        self._check_deferred = check_deferred
        return Applied(self._settle(connection, staging.taken_by(connection, records, self._service.when)))

    def _settle(self, connection: Connection, records: pl.DataFrame) -> pl.DataFrame:
        """Call the function until it takes all that are left. Where it raises, halve them."""
        if records.is_empty():
            return failures.NONE
        try:
            with connection.transaction() as savepoint:
                failed = self._call(connection, records)
                if failed.height:
                    raise psycopg.Rollback(savepoint)
        except PassingFault as fault:
            return failures.of(
                records, RecordCode.PASSING_FAULT, f"met a passing fault in {self._name}", detail=str(fault)
            )
        except (ValueError, psycopg.Error) as error:
            if isinstance(error, psycopg.Error) and not refusal.blames_a_record(error):
                raise
            if records.height == 1:
                return failures.of(records, RecordCode.SERVICE_REFUSED, self._refused, detail=str(error))
            half = records.height // 2
            return failures.joined(
                self._settle(connection, part) for part in (records[:half], records[half:])
            )
        if failed.is_empty():
            return failed
        return failures.joined([failed, self._settle(connection, failures.without(records, failed))])

    @property
    def _refused(self) -> str:
        return f"was refused by {self._name}"

    def _call(self, connection: Connection, records: pl.DataFrame) -> pl.DataFrame:
        fields = {field.name: native(records[field.name], field) for field in self._plan.request_type.fields}
        frame = pl.DataFrame({"record_no": records[RECORD_NO], **fields}).sort("record_no")
        with self._inside_the_transaction(connection):
            try:
                returned = self._function(frame, connection)
                refused = list(returned.iter_rows() if isinstance(returned, pl.DataFrame) else returned or [])
            except (ValueError, PassingFault, psycopg.Error):
                raise
            except Exception as error:
                raise crashed(self._name, error) from error
        if self._check_deferred:
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
        return self._failures(refused, records)

    def _failures(self, refused: list[Any], records: pl.DataFrame) -> pl.DataFrame:
        given = set(records[RECORD_NO]) if refused else set()
        if not all(
            isinstance(row, tuple | list) and len(row) in (2, 3) and row[0] in given for row in refused
        ):
            raise FtranError(
                Code.SETUP_FAULT,
                f"{self._name} returned something other than the records that it refuses.",
                "Return None, or (record_no, message) pairs for records in its frame.",
            )
        rows = [(row[0], str(row[1]), str(row[2]) if len(row) == 3 else None) for row in refused]
        named = pl.DataFrame(
            rows, schema={RECORD_NO: pl.Int64, "why": pl.String, "at": pl.String}, orient="row"
        )
        return failures.of(
            named, RecordCode.SERVICE_REFUSED, self._refused, field=pl.col("at"), detail=pl.col("why")
        )

    @contextmanager
    def _inside_the_transaction(self, connection: Connection) -> Iterator[None]:
        connection.execute(_FORBID_COMMIT)
        try:
            yield
        finally:
            if connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                raise FtranError(
                    Code.SETUP_FAULT,
                    f"{self._name} tried to end the transaction. Nothing of it was kept.",
                    "Remove its COMMIT or ROLLBACK: ftran commits each unit itself.",
                )
        connection.execute("CLOSE ftran_no_commit")

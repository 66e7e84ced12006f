"""Applies a unit's valid records through all the services. It never commits."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import cast

import polars as pl
import psycopg

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.type_spec import unqualified
from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.columns import POSITION
from ftran.records.keys import in_order, starts_of_runs
from ftran.services import child_staging, script, shortcuts, staging, table_checks
from ftran.services.plan import Plan
from ftran.services.sql_stage import SqlStage
from ftran.services.stages import Applied, Stage, Waiting, combined
from ftran.services.table_checks import UnitChecks
from ftran.store.database import Connection
from ftran.store.files import File, Tally
from ftran.store.frames import quote_text


class Applier:
    """Belongs to one connection, which must be outside a transaction when the applier is made.

    That is not so for a `dry_run`, which leaves out the services that may reach outside the database.
    """

    def __init__(
        self,
        connection: Connection,
        plan: Plan,
        home: Home,
        file: File,
        waiting: Waiting,
        dry_run: bool = False,
    ) -> None:
        self._connection = connection
        self._plan = plan
        self._file = file
        self.waiting = waiting
        every = range(1, len(plan.request_type.services) + 1)
        stages = _stages(plan, home, file)
        if dry_run and every:
            stages = iter([SqlStage(plan, every, dry_run=True, confidential=file.confidential)])
        self._stages: list[Stage] = list(stages)
        self._copy_targets = shortcuts.targets_for_copy(plan)
        self._collapse_target = shortcuts.target_to_collapse(plan)
        self._checks_deferred = plan.can_defer
        self._unit_checks = UnitChecks(connection, plan)
        with self._unit_checks.setting_up():
            table_checks.remember_fields(connection, plan)
            if self._copy_targets and file.confidential and not shortcuts.silence_server_log(connection):
                self._copy_targets = []
            if not self._copy_targets:
                self._prepare_staging()
        if not dry_run:
            guard_against_commits(connection, plan.request_type)

    def begin(self, *, check_deferred: bool = True) -> None:
        """Call it in each transaction, before `apply`. Unchecked deferred constraints wait for the caller."""
        self._checks_deferred = check_deferred and self._plan.can_defer
        self._unit_checks.begin(
            f"SET LOCAL ftran.file_id = {self._file.file_id}; SET LOCAL ftran.service = 0"
            f"; SET LOCAL ftran.record_ties = {quote_text(_record_ties(self._plan))}"
        )

    def apply(self, valid: pl.DataFrame, *, are_dependent: bool | None = None) -> Applied:
        """The records must be in file order. `are_dependent` is for those that are split already."""
        valid, held = self.waiting.split(valid)
        if valid.is_empty():
            return Applied(held)
        if not script.tangled_query(self._plan.request_type):
            return combined([Applied(held), self._apply(valid)])
        if are_dependent is None:
            independent, dependent = script.split_dependent(self._connection, self._plan, valid)
        else:
            independent, dependent = (valid.clear(), valid) if are_dependent else (valid, valid.clear())
        applied = [Applied(held)]
        for records, setting in ((independent, "off"), (dependent, "on")):
            if records.height:
                self._connection.execute(f"SET LOCAL ftran.tangled = {setting}")
                applied.append(self._apply(records))
        return combined(applied)

    def close(self) -> None:
        for stage in self._stages:
            stage.close()

    def _apply(self, valid: pl.DataFrame) -> Applied:
        if targets := self._copy_targets:
            stage = cast(SqlStage, self._stages[0])
            # Refusals come in numbers, so after a unit that had some, COPY would only be work to throw away.
            if not stage.refused_states:
                result = shortcuts.try_copy(
                    self._connection, targets, valid, check_deferred=self._checks_deferred
                )
                if isinstance(result, int):
                    return Applied(failures.NONE, Tally(inserted=result))
                stage.refused_states = [result]
            self._prepare_staging()
        if (
            self._collapse_target
            and (few := shortcuts.collapsed(valid, self._collapse_target, self._plan)) is not None
        ):
            with self._connection.transaction() as savepoint:
                applied = self._staged(few)
                if applied.failed.is_empty():
                    tally = applied.tally + Tally(left=valid.height - few.height)
                    return Applied(failures.NONE, tally, Counter({1: tally.left}))
                raise psycopg.Rollback(savepoint)
        return self._staged(valid)

    def _prepare_staging(self) -> None:
        plan = self._plan
        functions = [stage.body for stage in self._stages if isinstance(stage, SqlStage)]
        tables = [(target.table.oid, target.table.version) for target in plan.targets.values()]
        definition = (plan.request_type, sorted(plan.zoned), functions, tables, self._file.confidential)
        staging.keep_or_make(self._connection, definition, self._make_staging)

    def _make_staging(self) -> None:
        staging.create(self._connection, self._plan.request_type, self._plan.zoned)
        script.name_records(self._connection, self._plan.request_type)
        child_staging.create(self._connection, self._plan.request_type, self._plan.zoned)
        for stage in self._stages:
            stage.prepare(self._connection)

    def _staged(self, valid: pl.DataFrame) -> Applied:
        order = self._plan.order
        records = in_order(valid, order.key if order.apart and not order.serial else None)
        twins, repeats = child_staging.order_of(records, order.of_children)
        starts = starts_of_runs(records, order.apart, twins)
        has_script = any(service.kind == "sql" for service in self._plan.request_type.services)
        staging.load(self._connection, records, analyze=has_script)
        child_staging.load(self._connection, records, self._plan.request_type, repeats, analyze=has_script)
        if len(self._stages) == 1:
            return self._stages[0].apply(
                self._connection, records, starts, check_deferred=self._checks_deferred
            )
        most = 1 if order.singly else min(stage.most_records or records.height for stage in self._stages)
        return combined(
            [
                self._through_stages(part)
                for first, end in pairwise([1, *starts, records.height + 1])
                for part in records[first - 1 : end - 1].iter_slices(most)
            ]
        )

    def _through_stages(self, part: pl.DataFrame) -> Applied:
        """Where a later stage fails a record, what the earlier ones did is undone, and the rest run again."""
        records, failed = part, []
        while True:
            records, held = self.waiting.split(records)
            failed.append(held)
            if records.is_empty():
                return Applied(failures.joined(failed))
            staging.remove(self._connection, part.join(records, POSITION, how="anti"))
            with self._connection.transaction() as savepoint:
                tally = Tally()
                for stage in self._stages:
                    if records.is_empty():
                        break
                    applied = stage.apply(self._connection, records, [], check_deferred=self._checks_deferred)
                    tally += applied.tally
                    failed.append(applied.failed)
                    transient = applied.failed.filter(pl.col("code") == RecordCode.PASSING_FAULT.value)
                    self.waiting.add(failures.among(records, transient))
                    records = failures.without(records, applied.failed)
                    if applied.failed.height and stage is not self._stages[0]:
                        raise psycopg.Rollback(savepoint)
                return Applied(failures.joined(failed), tally)


def guard_against_commits(connection: Connection, request_type: RequestType) -> None:
    """Should a function end the transaction, what it writes next must not be kept. Call it before any."""
    if connection.read_only is None and any(service.kind == "python" for service in request_type.services):
        connection.execute("SET default_transaction_read_only = on")
        connection.read_only = False


def _record_ties(plan: Plan) -> str:
    """Tells the history trigger which fields identify the row that a record writes."""
    if any(service.kind == "python" for service in plan.request_type.services):
        return ""  # While a function runs, nothing in the database says which records it has.
    tables: dict[str, dict[str, str]] = {}
    views: dict[str, str | None] = {}
    for target in plan.targets.values():
        by_id = [column for column, name in target.fields.items() if name in plan.request_type.record_id]
        by_id = by_id if len(by_id) == len(plan.request_type.record_id) else []
        columns = target.match or by_id or target.fields
        pairs = {column.name: unqualified(target.fields[column]).lower() for column in columns}
        view = target.service.each and child_staging.view_name(target.service.each)
        name = target.table.sql
        if (tables.setdefault(name, pairs), views.setdefault(name, view)) != (pairs, view):
            tables[name] = {}
    fields = [field.name.lower() for field in plan.request_type.fields]
    key = [name.lower() for name in plan.order.key.names]
    return json.dumps({"key": key, "fields": fields, "tables": tables, "views": views})


def _stages(plan: Plan, home: Home, file: File) -> Iterator[Stage]:
    """A service outside the database follows an SQL stage, which writes its service log."""
    in_database = partial(SqlStage, plan, confidential=file.confidential)
    numbers: list[int] = []
    for number, service in enumerate(plan.request_type.services, 1):
        numbers.append(number)
        if service.kind == "python":
            from ftran.services.python import PythonStage

            yield from (in_database(numbers), PythonStage(plan, service, confidential=file.confidential))
            numbers = []
        elif service.kind == "http":
            from ftran.services.http import HttpStage

            yield from (in_database(numbers), HttpStage(plan, service, home, file))
            numbers = []
    if numbers:
        yield in_database(numbers)

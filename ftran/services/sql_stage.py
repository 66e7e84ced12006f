"""Runs consecutive built-in and `sql` services as one function in the database.

Repeated keys and refused records then cost no round trips, and no refusal reaches the server's log.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import polars as pl
import psycopg

from ftran.config.type_spec import child_of
from ftran.errors import Code, FtranError, RecordCode
from ftran.records import failures
from ftran.records.columns import POSITION, RECORD_NO
from ftran.records.transform import load_function
from ftran.services import built_in, child_staging, constraints, refusal, script, staging, steps
from ftran.services.built_in import TableSql
from ftran.services.plan import Plan
from ftran.services.script import split_statements
from ftran.services.stages import Applied, Stage
from ftran.store.database import Connection
from ftran.store.files import Tally
from ftran.store.frames import quote_text

_BUILT_IN = {
    "insert": (built_in.insert_result, built_in.insert_statements),
    "update": (built_in.update_result, built_in.update_statements),
    "upsert": (built_in.update_result, built_in.update_statements),
    "delete": (built_in.delete_result, built_in.delete_statements),
}

_CAN_BE_PLANNED = re.compile(r"(?:select|insert|update|delete|merge|with)\b", re.IGNORECASE)


class SqlStage(Stage):
    def __init__(
        self, plan: Plan, numbers: Sequence[int], *, dry_run: bool = False, confidential: bool = False
    ) -> None:
        """Of a service that runs outside the database, only the service log is written here."""
        self._plan = plan
        self._name = f"pg_temp.ftran_stage_{numbers[0]}"
        self.refused_states: list[str] = []
        """The SQLSTATEs with which the database refused the last records, and so may refuse the next."""
        is_alone = len(plan.request_type.services) == 1 and plan.targets
        self._decisive = constraints.decisive_index(plan.targets[1]) if is_alone else None
        statements = [*self._late_references(), *self._guards()] if numbers[0] == 1 else []
        for place, number in enumerate(numbers):
            if of_service := list(self._service(number, undo=place > 0)):
                of_service = child_staging.in_parts(plan.request_type.services[number - 1], of_service)
                of_service = steps.counting_left(number, of_service) if dry_run else of_service
                statements += [f"ftran_service := {number};", *of_service]
        self._is_idle = not statements
        if any(map(script.makes_tables, plan.request_type.source.files.values())):
            views = ["records", *(child.name.lower() for child in plan.request_type.children)]
            listed = f"ARRAY[{', '.join(map(quote_text, views))}]"
            statements.append(steps.SQL["drop_scratch_tables"].format(views=listed))
        looked_up = [index.name for t in plan.targets.values() if t.looks_up for index in t.match_indexes]
        searches = list(self._searches(numbers))
        foreseen = {state for state, _ in searches} | ({refusal.BREAKS_UNIQUE} if self._decisive else set())
        self.body = steps.SQL["function"].format(
            searches="\n".join(search for _, search in searches),
            foreseen="{" + ",".join(foreseen) + "}",
            steps="\n".join(statements),
            drop_found=steps.SQL["drop_found"],
            faults="{" + ",".join(refusal.FAULTS) + "}",
            raise_again=refusal.raise_again(confidential=confidential),
            looked_up=f"ARRAY[{', '.join(map(quote_text, looked_up))}]::text[]",
            **child_staging.in_stage(plan.request_type),
        )

    def prepare(self, connection: Connection) -> None:
        script.refuse_ambiguous_names(connection, self._plan.request_type)
        if steps.READ_VALUE in self.body:
            connection.execute(steps.SQL["read_value"])
        connection.execute(
            f"CREATE OR REPLACE FUNCTION {self._name}(ftran_first integer, ftran_end integer,"
            " ftran_starts integer[], ftran_singly boolean, ftran_checks boolean, ftran_wary text[])"
            f" RETURNS bigint[] LANGUAGE plpgsql AS {quote_text(self.body)}"
        )

    def apply(
        self, connection: Connection, records: pl.DataFrame, starts: Sequence[int], *, check_deferred: bool
    ) -> Applied:
        if self._is_idle:
            return Applied(failures.NONE)
        bounds = [records[POSITION][0], records[POSITION][-1], list(starts)]
        call = f"SELECT {self._name}(%s::integer, %s::integer, %s::integer[], %s, %s, %s::text[])"
        ways = [self._plan.order.singly, check_deferred, self.refused_states]
        try:
            ((tally,),) = connection.execute(call, [*bounds, *ways])
        except psycopg.Error as error:
            if error.sqlstate == steps.MISUSE:
                hint = "End it with SELECT record_no, message FROM records …, or with no rows returned."
                raise FtranError(Code.SETUP_FAULT, str(error.diag.message_primary), hint) from None
            raise
        raw = staging.take_failures(connection)
        self.refused_states = raw["state"].drop_nulls().unique().to_list()
        failed = refusal.explained(raw, self._plan, records) if raw.height else failures.NONE
        left = Counter({number: rows for number, rows in enumerate(tally[4:], 1) if rows})
        return Applied(failed, Tally(*tally[:4]), left)

    def _late_references(self) -> Iterator[str]:
        for reference in self._plan.late_references:
            field = reference.field
            each, value = child_of(field.name), f"r.{staging.column(field.name)}"
            message = f"is not {field.referent}"
            cause = steps.cause(
                each,
                field.name,
                RecordCode.UNKNOWN_REFERENCE,
                message,
                value if field.may_be_quoted else "NULL",
            )
            records = steps.current(self._plan.request_type, each)
            source = f"{records} WHERE {value} IS NOT NULL AND {reference.is_unknown(value)}"
            # Otherwise no earlier record of the same set can add the row.
            may_follow = self._plan.order.serial or any(
                s.handles_order for s in self._plan.request_type.services
            )
            yield steps.Refusals(undo=False, spans_keys=may_follow).where(source, 0, cause)

    def _guards(self) -> Iterator[str]:
        plan = self._plan
        for target in plan.targets.values() if plan.order.spans_keys else ():
            sql = TableSql(target, plan.request_type, steps.Refusals(undo=False, spans_keys=True))
            yield from constraints.unique_order_checks(sql, plan.targets.values())
            yield from constraints.foreign_key_order_checks(sql, plan)

    def _searches(self, numbers: Sequence[int]) -> Iterator[tuple[str, str]]:
        plan = self._plan
        for target in filter(None, map(plan.targets.get, numbers)):
            sql = TableSql(target, plan.request_type, steps.Refusals(undo=False, spans_keys=False))
            yield from constraints.violation_searches(sql, plan.targets.values(), beside=self._decisive)

    def _service(self, number: int, *, undo: bool) -> Iterator[str]:
        request_type = self._plan.request_type
        service = request_type.services[number - 1]
        target = self._plan.targets.get(number)
        result, statements = "'done'", []
        # With a log or earlier children to take back, even the first service has something to undo.
        undo = undo or request_type.service_logs or bool(service.each)
        if target:
            refusals = steps.Refusals(undo, self._plan.order.spans_keys)
            sql = TableSql(target, request_type, refusals)
            if number in self._plan.requirements.when:
                yield sql.refuse_unfit()
            yield from sql.refuse_cut()
            if self._decisive:
                yield constraints.refuse_taken(sql, self._decisive)
            result_of, statements_of = _BUILT_IN[service.kind]
            result, statements = result_of(sql), statements_of(sql)
            statements = constraints.failing_discarded_rows(
                sql, statements, steps.Refusals(undo=True, spans_keys=True)
            )
            if target.looks_up and target.match_is_indexed:
                statements = steps.by_index(statements)
        elif service.kind == "sql":
            if number in self._plan.requirements.when:
                taken = steps.current(request_type, None, service.when)
                yield steps.Refusals(undo, spans_keys=False).of_unfit(taken, number, None)
            statements = script.statements(
                number, service, request_type.source.files[service.file], undo=undo
            )
        if request_type.service_logs:
            yield steps.service_log(
                number,
                service,
                result,
                self._entity(number),
                steps.current(request_type, service.each, service.when),
            )
        yield from statements

    def _entity(self, number: int) -> tuple[str | None, list[str]]:
        """The kind of thing that a service touches, and the fields that say which one."""
        request_type = self._plan.request_type
        entity = request_type.services[number - 1].entity
        target = self._plan.targets.get(number)
        table = target.table.name if target else None
        if entity and entity in request_type.names_for(request_type.services[number - 1].each):
            return table, [entity]
        return entity or table, list(
            target.match_fields if target and target.match else self._plan.order.key.names
        )


def check_sql(connection: Connection, plan: Plan) -> None:
    """Have the database look over a request type's SQL, with no records. It keeps nothing."""
    request_type = msgspec.structs.replace(plan.request_type, service_logs=False)
    if not request_type.services:
        return
    no_record = pl.DataFrame({POSITION: [1]})
    with connection.transaction(force_rollback=True):
        connection.execute(
            "SET LOCAL ftran.file_id = 0; SET LOCAL ftran.service = 0; SET LOCAL lock_timeout = '5s'"
        )
        staging.create(connection, request_type, plan.zoned)
        script.name_records(connection, request_type)
        child_staging.create(connection, request_type, plan.zoned)
        stage = SqlStage(replace(plan, request_type=request_type), range(1, len(request_type.services) + 1))
        stage.prepare(connection)
        stage.apply(connection, no_record, [], check_deferred=False)
        if script.tangled_query(request_type):
            fields = {field.name: pl.String for field in request_type.fields}
            script.named_as_dependent(connection, plan, pl.DataFrame(schema={RECORD_NO: pl.Int64, **fields}))
        for name in plan.requirements.references:
            plan.references[name].unknown(connection, pl.Series([], dtype=pl.String))
        connection.execute("SET LOCAL ftran.first = 1; SET LOCAL ftran.last = 1")
        for service in request_type.services:
            staging.taken_by(connection, no_record, None if service.built_in else service.when)
            if service.function:
                load_function(service.function)
            for statement in (
                split_statements(request_type.source.files[service.file]) if service.file else ()
            ):
                if not _CAN_BE_PLANNED.match(statement):
                    break  # What follows may need what this one makes.
                connection.execute(f"EXPLAIN {statement}")

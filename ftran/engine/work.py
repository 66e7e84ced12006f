"""A file, with all that is needed to check and apply its records, and to set them beside other files'."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.config.type_spec import Field, child_of
from ftran.engine import planning
from ftran.engine.context import Engine
from ftran.errors import FtranError
from ftran.records import digests, failures, request
from ftran.records.children import OWNER
from ftran.records.columns import RECORD_NO, Layout, are_huge
from ftran.records.keys import Key
from ftran.records.transform import Transform
from ftran.records.validation import Checked, Validator
from ftran.records.values import Parsed, aliased
from ftran.reports import stored
from ftran.services.lookups import LookupTable, look_up, unless_applied
from ftran.services.plan import Plan
from ftran.services.stages import Waiting
from ftran.store import details, files, frames, units
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.units import Unit

_VERDICTS = """
SELECT record_no, NULL, code, message, NULL, detail FROM ftran.record_verdict
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s"""

_HELD_BACK = """
SELECT string_agg(record_no::text, ',') FROM ftran.record_verdict WHERE file_id = %s AND code = 'HELD_BACK'"""


@dataclass(frozen=True)
class Work:
    """Lanes share it, each with a connection of its own."""

    engine: Engine
    file: File
    request_type: RequestType
    settings: Settings
    layout: Layout

    @classmethod
    def of(cls, engine: Engine, file: File) -> "Work":
        request_type = files.request_type(engine.connection, file)
        settings = engine.home.settings(request_type, file.feed_name)
        return cls(engine, file, request_type, settings, Layout.stored(file.layout))

    @cached_property
    def plan(self) -> Plan:
        engine, file = self.engine, self.file
        # Only once: whoever asks again may have found a table altered.
        last, engine.last_accepted = engine.last_accepted, None
        if last and last[:3] == (file.batch_id, file.file_id, self.request_type):
            plan = last.plan
        else:
            plan = Plan.make(engine.connection, self.request_type)
        return planning.completed(engine.connection, plan, engine.home.path)

    @cached_property
    def validator(self) -> Validator:
        return Validator(self.plan.request_type, self.layout, self.file.constants, self.plan.requirements)

    @property
    def has_huge_records(self) -> bool:
        return are_huge(self.file.record_bytes, self.file.total)

    def applying_engine(self) -> AbstractContextManager[Engine]:
        """A user's SQL may change its session in any way, and their Python the connection itself."""
        services = self.request_type.services
        return self.engine.clone(
            reusable=all(service.kind != "python" for service in services),
            needs_reset=not all(service.built_in for service in services),
        )

    def units(self) -> list[Unit]:
        return units.of_file(self.engine.connection, self.file.file_id)

    def has_lost_its_lanes(self) -> bool:
        """Whether its units are in several lanes, though its records must now go in file order."""
        return self.plan.order.serial and len({unit.lane for unit in self.units()}) > 1

    def read(self, connection: Connection, unit: Unit) -> pl.DataFrame | None:
        block = units.read(connection, unit)
        return None if block is None else request.restored(block)

    def take(self, connection: Connection, unit: Unit) -> pl.DataFrame | None:
        block = units.take(connection, unit)
        return None if block is None else request.restored(block)

    def check(self, connection: Connection, records: pl.DataFrame, *, is_their_turn: bool = False) -> Checked:
        """Until it is their turn, what they would find in a table that the file changes fails none."""
        plan = self.plan
        return self.validator.check(
            records,
            lambda name, values: plan.references[name].unknown(connection, values),
            partial(look_up, connection, plan.lookups) if is_their_turn or not plan.changing else None,
        )

    def judged(self, connection: Connection, records: pl.DataFrame) -> Checked:
        """As `check`, with what other records have decided about these."""
        checked = self.check(connection, records)
        span = {
            "file_id": self.file.file_id,
            "first": records[RECORD_NO].min(),
            "last": records[RECORD_NO].max(),
        }
        verdicts = failures.among(frames.fetch(connection, _VERDICTS, span, failures.SCHEMA), records)
        if verdicts.is_empty():
            return checked
        failed = failures.joined([verdicts, failures.without(checked.failed, verdicts)])
        return Checked(failures.without(checked.valid, verdicts), failed)

    def planned(self, current: RequestType) -> RequestType:
        """Another version of its request type, with untyped fields typed as their columns are."""
        if current.source == self.request_type.source:
            return self.plan.request_type
        return Plan.make(self.engine.connection, current.for_feed(list(self.file.feed_values))).request_type


# The records of the type's other files.


def typed_by(request_type: RequestType, planned: RequestType) -> RequestType:
    """Fields that take their type from their column must take it in another file too."""
    return with_types(request_type, planned.every_field)


def with_types(request_type: RequestType, typed: Sequence[Field]) -> RequestType:
    """Its untyped fields take the types of those among these that have their names."""
    untyped = {field.name for field in request_type.every_field if field.type == "text"}
    return request_type.amended("type", {field.name: field.type for field in typed if field.name in untyped})


def as_accepted(connection: Connection, file: File) -> RequestType:
    """With the types that its fields took from their columns then. It needs no table to be there still."""
    return with_types(files.request_type(connection, file), digests.fields_in(file.compared_by))


def planned_type(connection: Connection, home: Home, request_type: RequestType) -> Plan | None:
    """With the fields that any of its feeds gives. A fault of the set-up is for a run to report."""
    feeds = (feed for feed in home.feeds.values() if feed.request_type == request_type.code)
    with suppress(FtranError), connection.transaction():
        names = [*request_type.feed_value_names, *(name for feed in feeds for name in feed.values)]
        return Plan.make(connection, request_type.for_feed(names))
    return None


def parsed_of(
    work: Work,
    other: File,
    fields: Sequence[Field],
    statuses: Collection[str],
    *,
    in_units: bool = True,
    numbers: pl.Series | None = None,
) -> Iterator[tuple[pl.DataFrame, dict[str, Parsed]]]:
    """A file's records and these fields of theirs, read as that file was. A field that it lacked is null.

    A record that was applied has what its lookups gave then, and any other what they give now.
    With fields of children, which must be of one kind, a record comes once for each such child.
    """
    connection = work.engine.connection
    request_type = typed_by(files.request_type(connection, other), work.plan.request_type)
    transform = Transform(
        request_type, Layout.stored(other.layout), other.constants, work.plan.requirements.clearable
    )
    known = request_type.value_names & {field.name for field in fields}
    each = next(filter(None, (child_of(field.name) for field in fields)), None)
    if each and each not in request_type.value_names:
        return
    own = {name for name in known if not child_of(name)}
    lookups: list[LookupTable] = []
    if any(request_type.field(name).lookup for name in known):
        own |= {field.name for field in request_type.fields}
        with suppress(FtranError):  # Its version may name a table that is gone.
            lookups = LookupTable.of_type(connection, request_type)
    near = None if numbers is None else numbers.sort()
    for records in (stored.everywhere if in_units else stored.in_rows)(
        connection, other, statuses, near=near
    ):
        if records.height:
            parsed = transform.values(records, own)
            parsed |= unless_applied(connection, lookups, records, parsed)
            if each:
                kind = transform.children(records, each, parsed)
                records, parsed = records[kind.rows[OWNER]], kind.beside(each, parsed)
                parsed |= unless_applied(connection, lookups, records, parsed, each)
            nulls = pl.Series(dtype=pl.String).clear(records.height)
            absent = {field.name: Parsed(nulls, nulls) for field in fields}
            yield records, absent | {name: parsed[name] for name in known}


def values_of(
    work: Work,
    other: File,
    key: Key,
    statuses: Collection[str],
    *,
    in_units: bool = True,
    numbers: pl.Series | None = None,
) -> Iterator[pl.DataFrame]:
    """The key's fields in another file's records."""
    for records, parsed in parsed_of(work, other, key.fields, statuses, in_units=in_units, numbers=numbers):
        yield records.select(RECORD_NO).with_columns(
            aliased({name: one.value for name, one in parsed.items()})
        )


def waiting_keys(work: Work) -> Waiting:
    """The keys of the records that wait in earlier files, and in this one's rows."""
    key = work.plan.order.key
    waiting = Waiting(key)
    if not key.fields:
        return waiting
    connection = work.engine.connection
    found = files.with_those_waiting(connection, work.file)
    file = next(one for one in found if one.file_id == work.file.file_id)
    earlier = [other for other in found if _started_before(other, file)]
    in_own_rows = file.pending > sum(unit.record_count for unit in work.units())
    for other in [*earlier, *([file] if in_own_rows else [])]:
        # The units of a PENDING file have yet to be tried, and hold back only its own feed.
        in_units = other.status != "PENDING" and other is not file
        for values in values_of(work, other, key, details.WAITING, in_units=in_units):
            waiting.add(values)
    behind_twins = details.as_numbers(connection.execute(_HELD_BACK, [file.file_id]).fetchall()[0][0])
    for values in (
        values_of(work, file, key, details.WAITING, numbers=behind_twins) if behind_twins.len() else ()
    ):
        waiting.add(values)
    return waiting


def _started_before(other: File, file: File) -> bool:
    return other.start_tick is not None and (file.start_tick is None or other.start_tick < file.start_tick)

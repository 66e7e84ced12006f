"""A file, with all that is needed to check and apply its records."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ftran.batch.engine import Engine
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.records import failures, request
from ftran.records.columns import RECORD_NO, are_huge
from ftran.records.layout import Layout
from ftran.records.validation import Checked, Validator
from ftran.services.plan import Plan
from ftran.store import files, frames, units
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.units import Unit

_VERDICTS = """
SELECT record_no, NULL, code, message, NULL, detail FROM ftran.record_verdict
 WHERE file_id = %(file_id)s AND record_no BETWEEN %(first)s AND %(last)s"""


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
        return Plan.make(self.engine.connection, self.request_type)

    @cached_property
    def validator(self) -> Validator:
        return Validator(self.plan.request_type, self.layout, self.file.constants, self.plan.demands)

    @property
    def has_huge_records(self) -> bool:
        return are_huge(self.file.record_bytes, self.file.total)

    def twin_engine(self) -> AbstractContextManager[Engine]:
        """For applying: services change their session, and a user's may do so in any way."""
        return self.engine.twin(reusable=all(service.built_in for service in self.request_type.services))

    def units(self) -> list[Unit]:
        return units.of_file(self.engine.connection, self.file.file_id)

    def read(self, connection: Connection, unit: Unit) -> pl.DataFrame | None:
        block = units.read(connection, unit)
        return None if block is None else request.restored(block)

    def take(self, connection: Connection, unit: Unit) -> pl.DataFrame | None:
        block = units.take(connection, unit)
        return None if block is None else request.restored(block)

    def check(self, connection: Connection, records: pl.DataFrame) -> Checked:
        references = self.plan.references
        return self.validator.check(
            records, lambda name, values: references[name].unknown(connection, values)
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

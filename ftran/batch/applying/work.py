"""A file, with all that is needed to check and apply its records."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ftran.batch.engine import Engine
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.records import request
from ftran.records.columns import are_huge
from ftran.records.layout import Layout
from ftran.records.validation import Checked, Validator
from ftran.services.plan import Plan
from ftran.store import files, units
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.units import Unit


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

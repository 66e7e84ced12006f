"""What a post holds and what its answer must: the Ingest API's JSON, and what XML shares with it."""

from typing import Literal, Protocol

import msgspec
import polars as pl

from ftran.records import failures


class Result(msgspec.Struct, frozen=True):
    status: Literal["PROCESSED", "SKIPPED", "ERROR", "RETRY"]
    error_field: str | None = None
    error_message: str | None = None


class Body(Protocol):
    media_type: str

    def unfit(self, records: pl.DataFrame) -> pl.DataFrame:
        """As failures, the records with a value that it cannot carry."""

    def write(self, records: pl.DataFrame, keys: list[str]) -> bytes: ...

    def read(self, answer: bytes) -> list[Result] | None:
        """None where the answer is not of the agreed form."""


class _Answer(msgspec.Struct):
    results: list[Result]


class JsonBody:
    media_type = "application/json"

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def unfit(self, records: pl.DataFrame) -> pl.DataFrame:
        return failures.NONE

    def write(self, records: pl.DataFrame, keys: list[str]) -> bytes:
        return msgspec.json.encode(
            {"records": records.select(self._names).to_dicts(), "idempotency_keys": keys}
        )

    def read(self, answer: bytes) -> list[Result] | None:
        try:
            return msgspec.json.decode(answer, type=_Answer).results
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None

"""A record's causes, as one reader may be told them. Every page, answer, log and mail takes them from here.

A cause's `message` never quotes anything. Its `value` is the record's own. Its `detail` is what a service
or the database said, which may quote the record and any row within their reach.
"""

import json
from collections.abc import Collection, Sequence
from functools import partial
from typing import TypedDict

import polars as pl
from msgspec import Struct

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.errors import RecordCode
from ftran.records import failures
from ftran.secrecy import own_words
from ftran.secrecy.columns import Secrecy
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.error_groups import Telling
from ftran.store.files import File

_NAME_OTHER_RECORDS = [
    RecordCode.ID_REUSED.value,
    RecordCode.ALREADY_CORRECTED.value,
    RecordCode.GIVEN_UP.value,
    RecordCode.PARTLY_UNDONE.value,
    RecordCode.SUPERSEDED.value,
    RecordCode.HELD_BACK.value,
]
"""Their detail is ftran's own, and has only the numbers of files and records and the names of fields."""


class Audience(Struct, frozen=True):
    request_types: Collection[str] | None = ()
    """Those whose encrypted values they may see. None: all."""
    tables: Collection[str] | None = None
    """Those whose rows they may see. None: all."""
    other_fields: bool = False
    """Whether a type's sensitive fields leave them the values of its other fields."""
    whole_messages: bool = False
    """Whether a script may tell them of rows outside those tables."""


LOG = Audience(other_fields=True)
"""A command's output, and an error log."""
SENDER = Audience(tables=())
"""A receipt or an acknowledgement."""


class Quoting(Struct, frozen=True):
    """What one reader may be shown of one file's causes."""

    values: bool
    service_words: bool
    database_words: bool
    sensitive_fields: Collection[str] = ()
    vocabulary: frozenset[str] | None = None
    """If set, a service's words are cut to these, as the others may come from rows that are not theirs."""

    @property
    def telling_codes(self) -> Telling:
        """Those under which a service's own words tell causes apart, since the reader may see them."""
        told = {
            RecordCode.SERVICE_REFUSED: self.service_words,
            RecordCode.DATABASE_REFUSED: self.database_words,
        }
        return Telling(tuple(code for code, is_told in told.items() if is_told), self.vocabulary)

    @property
    def cut_codes(self) -> dict[str, bool]:
        """Those whose detail is cut, and whether row numbers stay: a duplicate names its twin by one."""
        codes = (RecordCode.SERVICE_REFUSED, RecordCode.PASSING_FAULT, RecordCode.DUPLICATE_RECORD)
        is_cut = self.vocabulary is not None
        return {code.value: code is RecordCode.DUPLICATE_RECORD for code in codes if is_cut}

    def hidden_lookups(self, request_type: RequestType) -> list[str]:
        """A looked-up value is the database's, so it is for those to whom the database may quote its rows."""
        return [] if self.database_words else request_type.looked_up_names

    def has_detail(self, code: pl.Expr) -> pl.Expr:
        """Whether a cause with that code keeps its detail."""
        is_databases = code == RecordCode.DATABASE_REFUSED.value
        by_source = pl.when(is_databases).then(self.database_words).otherwise(self.service_words)
        return by_source | code.is_in(_NAME_OTHER_RECORDS)


EVERYTHING = Quoting(values=True, service_words=True, database_words=True)
"""For whoever runs a command that reads records out of the database, which they could query as well."""
NOTHING = Quoting(values=False, service_words=False, database_words=False)


class Cause(TypedDict):
    field: str | None
    code: str
    message: str
    value: str | None
    detail: str | None
    sentence: str


def quoting_for(reader: Audience, connection: Connection, home: Home, file: File) -> Quoting:
    return quoting_of_type(Secrecy(connection, home), reader, file.request_type, encrypted=file.encrypted)


def quoting_for_uploader(connection: Connection, home: Home, file: File) -> Quoting:
    """For a mail. It has a script's whole message, unless the uploader's account has limits."""
    query = (
        "SELECT FROM ftran.account WHERE name = %s AND (request_types IS NOT NULL OR entities IS NOT NULL)"
    )
    is_limited = connection.execute(query, [file.actor]).rowcount
    return quoting_for(Audience(tables=(), whole_messages=not is_limited), connection, home, file)


def quoting_of_type(secrecy: Secrecy, reader: Audience, code: str, *, encrypted: bool) -> Quoting:
    theirs = reader.request_types
    if encrypted and theirs is not None and code not in theirs:
        return NOTHING
    if fields := secrecy.fields(code):
        return Quoting(
            reader.other_fields, service_words=False, database_words=False, sensitive_fields=fields
        )
    of_others = set() if theirs is None else secrecy.encrypted_types.difference(theirs)
    sees_rows = reader.tables is None or (bool(reader.tables) and secrecy.stays_within(code, reader.tables))
    tables = None if reader.whole_messages else reader.tables
    return Quoting(
        values=True,
        service_words=not secrecy.reads(code, of_others),
        database_words=sees_rows and not secrecy.reaches(code, of_others),
        vocabulary=None if tables is None else secrecy.vocabulary(code, tables),
    )


def is_confidential(connection: Connection, home: Home, code: str) -> bool:
    """Whether an error about a type's plain file could quote a secret."""
    secrecy = Secrecy(connection, home)
    has_secrets = secrecy.has_sensitive or bool(secrecy.encrypted_types)
    return has_secrets and quoting_of_type(secrecy, LOG, code, encrypted=False) != EVERYTHING


def made_confidential_if_due(connection: Connection, home: Home, file: File) -> File:
    """Before a file's records are tried: a field may have been marked since it was accepted."""
    if file.confidential or not is_confidential(connection, home, file.request_type):
        return file
    # The cause of its last stop was written when it could quote anything.
    is_stopped = file.status == "PENDING"
    cause = files.cause_columns(None) if is_stopped else {}
    return files.update(connection, file.file_id, confidential=True, **cause)


def limit_to_sender(connection: Connection, home: Home, file_id: int | None) -> None:
    """For this transaction, the view file_request_record has causes as that file's sender is told them."""
    quotings = {"others": NOTHING}
    if file_id:
        quotings[str(file_id)] = quoting_for(SENDER, connection, home, files.get(connection, file_id))
    codes = pl.DataFrame({"code": [code.value for code in RecordCode]})
    allowed = {
        key: {"values": one.values, "details": codes.filter(one.has_detail(pl.col("code")))["code"].to_list()}
        | {"cut": one.cut_codes, "own_words": dict.fromkeys(one.vocabulary or ())}
        for key, one in quotings.items()
    }
    connection.execute("SELECT set_config('ftran.quoting', %s, true)", [json.dumps(allowed)])


def shown(records: pl.DataFrame, allowed: Quoting) -> pl.DataFrame:
    """A row for each cause in the column `errors`, without what may not be quoted."""
    causes = records.with_columns(failures.from_json(pl.col("errors"))).explode("errors").unnest("errors")
    code, has_value = pl.col("code"), pl.lit(allowed.values)
    if allowed.sensitive_fields:
        # The value of NO_MATCH is made of several fields.
        is_public = ~pl.col("field").is_in(list(allowed.sensitive_fields))
        has_value &= is_public & (code != RecordCode.NO_MATCH.value)
    detail = pl.col("detail")
    for its_code, keeps_row_numbers in allowed.cut_codes.items():
        said = causes.filter(code == its_code)["detail"].drop_nulls().unique()
        cut = partial(own_words.cut, known=allowed.vocabulary or (), keeps_row_numbers=keeps_row_numbers)
        told = pl.Series(map(cut, said), dtype=pl.String)
        detail = pl.when(code == its_code).then(pl.col("detail").replace(said, told)).otherwise(detail)
    return causes.filter(code.is_not_null()).with_columns(
        value=pl.when(has_value).then("value"), detail=pl.when(allowed.has_detail(code)).then(detail)
    )


def of_records(errors: Sequence[str | None] | pl.Series, allowed: Quoting) -> list[list[Cause]]:
    """As `shown`, from each record's `errors` to a list of its causes."""
    causes: list[list[Cause]] = [[] for _ in errors]
    rows = shown(pl.DataFrame({"errors": errors}, {"errors": pl.String}).with_row_index(), allowed)
    for cause in rows.with_columns(sentence=failures.sentence()).to_dicts():
        causes[cause.pop("index")].append(cause)
    return causes

"""Judges a file's waiting records by their twins: the other records that stand for the same thing.

Two records do so if they have one `record_id`, or are tied to one root. Only one of them ever takes effect.
No other file changes under the type lock, so this is done once for each run, and units read the verdicts.
"""

import polars as pl

from ftran.config.request_type import RequestType
from ftran.engine.outcomes import replace_outstanding
from ftran.engine.work import Work, parsed_of, typed_by
from ftran.features.corrections import superseded
from ftran.features.duplicates import record_ids
from ftran.features.duplicates.record_ids import PURGED_FATE
from ftran.records import digests
from ftran.records.columns import RECORD_NO
from ftran.records.digests import DIGEST, ID, ID_CHECK
from ftran.services.stages import post_keys
from ftran.store import details, files, frames, queries, seals
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "verdicts.sql")


def judge(work: Work, current: RequestType) -> bool:
    """Returns whether some of its waiting records share an id. `current` is the type as it is now."""
    connection = work.engine.connection
    if current.record_id:
        record_ids.take_in(connection, work.file, work.planned(current))
    elif not (current.sets or connection.execute(_SQL["has_any"], {"file_id": work.file.file_id}).rowcount):
        return False
    with connection.transaction():
        file = files.get(connection, work.file.file_id)
        forget(connection, file)
        has_repeats = _gather(work, file, current) and _decide(work, file, current)
        if current.sets:
            superseded.judge(work)
    return has_repeats


def conclude(work: Work) -> File:
    """Once its records have had their try. Call it in a transaction. Returns the file as it is then."""
    connection = work.engine.connection
    file = files.get(connection, work.file.file_id)
    if file.failed and connection.execute(_SQL["replace_repeats"], vars(file)).rowcount:
        replace_outstanding(work)
        file = files.get(connection, file.file_id)
    forget(connection, file)
    record_ids.index(connection, file)
    return file


def forget(connection: Connection, file: File) -> None:
    connection.execute(_SQL["forget"], {"file_id": file.file_id})


def _gather(work: Work, file: File, current: RequestType) -> bool:
    """Returns whether any record has a twin."""
    connection, found = work.engine.connection, False
    if connection.execute(_SQL["has_ties"], {"file_id": file.file_id}).rowcount:
        connection.execute(_SQL["create"])
        found = bool(connection.execute(_SQL["of_ties"], vars(file)).rowcount)
    for twins in record_ids.contested(connection, file, current.record_id_days) if current.record_id else ():
        if not found:
            connection.execute(_SQL["create"])
            found = True
        signed = {"one": ID, "two": ID_CHECK, "digest": DIGEST}
        hashes = {name: pl.col(column).reinterpret(signed=True) for name, column in signed.items()}
        kept = [PURGED_FATE] if PURGED_FATE in twins.columns else []
        frames.copy_into(
            connection, "ftran_met", twins.select("file_id", *kept, record_no=RECORD_NO, **hashes)
        )
    for pairs in record_ids.erased_twins(connection, file, current) if current.record_id else ():
        if not found:
            connection.execute(_SQL["create"])
            found = True
        # As a copy is tied to the record that it repeats.
        root = {"one": "twin_file", "two": "twin_no", "by_id": False}
        for rows in (
            pairs.select(**root, file_id="twin_file", record_no="twin_no").unique(),
            pairs.select(**root, file_id=file.file_id, record_no="record_no", equals_file_id="twin_file"),
        ):
            frames.copy_into(connection, "ftran_met", rows)
    return found


def _decide(work: Work, file: File, current: RequestType) -> bool:
    connection = work.engine.connection
    details.find_fates(connection, "ftran_met", "ftran_twins")
    # The whole file again takes the place of what waits in the old one.
    takes_over = file.kind == "whole" and not file.screened_at
    facts: dict[str, object] = {
        "file_id": file.file_id,
        "tick": file.start_tick,
        "taken_over": [one.file_id for one in files.relatives(connection, file)] if takes_over else [],
        "is_pending": file.status == "PENDING",
    }
    for step in ("weigh", "judge", "note_replacements", "note_repeats"):
        connection.execute(_SQL[step], facts, prepare=False)
    for file_id, listed in connection.execute(_SQL["to_compare"], facts).fetchall():
        _hash_fields(work, files.get(connection, file_id), details.as_numbers(listed), current)
    for step in ("note_verdicts", "drop_judged_repeats"):
        connection.execute(_SQL[step], facts, prepare=False)
    if work.request_type.posts:
        _pass_on_post_keys(connection, facts)
    connection.execute(_SQL["drop"])
    return bool(connection.execute(_SQL["has_repeats"], facts).rowcount)


def _hash_fields(work: Work, file: File, numbers: pl.Series, current: RequestType) -> None:
    connection = work.engine.connection
    fields = typed_by(files.request_type(connection, file), work.plan.request_type).compared_fields
    left_out = {field.name for field in current.fields if not field.compare}
    fields = [field for field in fields if field.name not in left_out]
    for records, parsed in parsed_of(work, file, fields, details.STATUSES, numbers=numbers):
        rows = records.select(
            file_id=file.file_id, record_no=RECORD_NO, hashes=digests.of_fields(parsed, fields)
        )
        frames.copy_into(connection, "ftran_fields", rows)


def _pass_on_post_keys(connection: Connection, facts: dict[str, object]) -> None:
    """An endpoint may have a record that it never answered, so its twins are posted under the same key."""
    for file_id, own, theirs in connection.execute(_SQL["unanswered"], facts).fetchall():
        keys = post_keys(connection, other := files.get(connection, file_id), theirs)
        if other.sealed_at and (key := seals.key_of(connection)):
            keys = list(map(key.seal_text, keys))
        connection.execute(_SQL["note_post_keys"], facts | {"records": own, "keys": keys})

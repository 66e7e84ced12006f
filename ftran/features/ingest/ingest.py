"""Records that are posted. Those not seen before become a file, which is accepted and advanced like any.

The keys are committed with that file, so each key's record is either in one file or nowhere.
"""

import hashlib
import io
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine.accept import Origin, accept
from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.features.approvals import holds
from ftran.features.ingest.body import IngestRequest, for_posts
from ftran.features.ingest.keys import require_field_names
from ftran.features.recovery.manifests import require_current
from ftran.intake.arrival import Arrival, settings_for_post
from ftran.secrecy.causes import Quoting, of_records
from ftran.store import batches, files, locks, queries, seals
from ftran.store.database import Connection
from ftran.store.files import POSTS_FEED, File

_SQL = queries.load(__package__, "ingest.sql")

_OPTIONS = Options(threads=1, allow_duplicate=True)


class RecordRef(NamedTuple):
    file_id: int
    record_no: int


class Answer(msgspec.Struct, omit_defaults=True):
    status: Literal["PROCESSED", "SKIPPED", "ERROR", "RETRY", "PENDING"]
    file_id: int
    record_no: int
    error_field: str | None = None
    error_message: str | None = None


def take(engine: Engine, request_type: RequestType, post: IngestRequest) -> list[RecordRef]:
    """Commit the new records, as the engine's actor, and say where each of the post's records is.

    Raises, and keeps nothing, for a key that was used for other content. Its batch writes its manifest.
    """
    settings = settings_for_post(engine.home.settings(request_type), request_type)
    connection = engine.connection
    keyed = _keyed(post, f"{request_type.code}\0{engine.actor}")
    with explaining():
        require_current(engine, request_type.code)
    with explaining(), connection.transaction():
        locks.lock_for_transaction(connection, f"ingest {request_type.code}")
        known = _known(connection, keyed) if post.has_keys else {}
        contents = {key: content for key, (content, _) in known.items()}
        new: dict[str, int] = {}
        for index, (key, content) in enumerate(keyed):
            if key not in contents and index < len(post.lines):
                new[key] = index
            if contents.setdefault(key, content) != content:
                raise _reused(post, index)
        # Only the new ones: a repeat gets the answer that it had.
        require_field_names(request_type, ((index + 1, post.records[index]) for index in new.values()))
        lines = [post.lines[index] for index in new.values()]
        file_id = _accept(engine, request_type, settings, lines).file_id if new else 0
        numbers = {key: number for number, key in enumerate(new, 1)}
        if post.has_keys:
            rows = [
                (key, content, numbers.get(key, 0)) for key, content in contents.items() if key not in known
            ]
            _remember(connection, file_id, rows)
    return [
        known[key][1] if key in known else RecordRef(file_id, numbers[key])
        for key, _ in keyed[: len(post.lines)]
    ]


def advance_posts(engine: Engine, code: str, asked_again: Collection[int] = ()) -> Batch | None:
    """Call it under the type lock. RETRY records in the files `asked_again` get another try first."""
    connection = engine.connection
    if holds.held_file(connection, code, POSTS_FEED):
        return None
    asked = [files.get(connection, file_id) for file_id in sorted(asked_again)]
    retries = [f for f in asked if f.closed_at and f.pending and files.request_type(connection, f).process]
    line = files.unfinished(connection, code, POSTS_FEED)

    def body(batch: Batch) -> None:
        batches.enter_feed(connection, int(batch.batch_id or 0), code, POSTS_FEED)
        for file in retries:
            batch.advance(engine, file, _OPTIONS, retry=True)
        for file in line:
            batch.advance(engine, file, _OPTIONS)

    return as_batch(engine, code, {"command": POSTS_FEED}, body) if retries or line else None


def answers(
    connection: Connection, places: Sequence[RecordRef], quoting: Callable[[], Quoting], *, has_keys: bool
) -> list[Answer]:
    """From each record's row, so a repeat is told how the record stands now.

    `quoting` is asked only if a record has a cause.
    """
    ids = list({place.file_id for place in places})
    rows = connection.execute(_SQL["outcomes"], {"ids": ids}).fetchall()
    found = {row[:2]: row[2:5] for row in rows}
    if failed := [row for row in rows if row[5]]:
        for row, causes in zip(failed, of_records([row[5] for row in failed], quoting()), strict=True):
            found[row[:2]] = (*row[2:4], "; ".join(cause["sentence"] for cause in causes))
    is_undone = any(found[file_id, 0][0] == "UNDONE" for file_id in ids)
    left = (
        {row[:2]: row[2] for row in connection.execute(_SQL["left_by_undo"], {"ids": ids})}
        if is_undone
        else {}
    )

    def answer(place: RecordRef) -> Answer:
        file_status, stopped_by, cause = found[place.file_id, 0]
        is_open = file_status in ("PENDING", "HELD")
        usual = "PENDING" if is_open else "PROCESSED"
        status, field, message = found.get(place) or (usual, None, None)
        in_part = left.get((place.file_id, 0), left.get(place)) if status == "PROCESSED" else None
        if in_part:
            return Answer(
                "ERROR", *place, None, f"{cause} A part of it may still apply, so do not post it again."
            )
        if file_status == "UNDONE" and status not in ("ERROR", "SKIPPED") and in_part is None:
            # Not applied anew: a sender's late repeat must not reverse the operator's decision.
            return Answer("ERROR", *place, None, f"{cause} To apply it again, post it under a new key.")
        if status in ("PROCESSED", "SKIPPED", "ERROR"):
            return Answer(status, *place, field, message)
        if status == "IGNORE":
            return Answer("ERROR", *place, field, message or "An operator gave it up.")
        # RETRYLIMITEXCEED too: an operator may yet apply it, so its sender must not send it anew.
        why = f", but its file has stopped: {stopped_by}" if is_open and stopped_by else ""
        message = message or f"It is stored and waits to be applied{why}."
        # Without a key, a sender who tried again would have it applied twice.
        return Answer("RETRY" if has_keys else "PENDING", *place, field, message)

    return [answer(place) for place in places]


def _keyed(post: IngestRequest, scope: str) -> list[tuple[str, str]]:
    """The hashes of key and content: for each record, then for the post if it has a key."""
    own = post.record_keys
    keys = [f"record {key}" for key in own] if own else [f"{n} of {post.key}" for n in range(len(post.lines))]
    keyed = [(_hash(f"{scope}\0{key}"), _hash(line)) for key, line in zip(keys, post.lines, strict=True)]
    if post.key is not None:
        keyed.append((_hash(f"{scope}\0post {post.key}"), _hash("".join(map("".join, keyed)))))
    return keyed


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _known(connection: Connection, keyed: list[tuple[str, str]]) -> dict[str, tuple[str, RecordRef]]:
    erasure_keys = seals.keyring_of(connection).all()
    plain = {one.keyed(digits): digits for one in erasure_keys for pair in keyed for digits in pair}
    sought = [key for key, _ in keyed] + [one.keyed(key) for one in erasure_keys for key, _ in keyed]
    facts = {"keys": _array(sought), "erasure_keys": [one.id for one in erasure_keys]}
    return {
        plain.get(key) or key: (plain.get(content) or content, RecordRef(file_id, record_no))
        for key, content, file_id, record_no in connection.execute(_SQL["known_keys"], facts)
    }


def _remember(connection: Connection, file_id: int, rows: list[tuple[str, str, int]]) -> None:
    if rows:
        columns = dict(
            zip(("keys", "contents", "numbers"), map(_array, zip(*rows, strict=True)), strict=True)
        )
        connection.execute(_SQL["add_keys"], columns | {"file_id": file_id})


def _array(plain: Collection[str | int]) -> str:
    """Hashes and numbers need no quoting, which is most of what adapting a list costs."""
    return "{" + ",".join(map(str, plain)) + "}"


def _accept(engine: Engine, request_type: RequestType, settings: Settings, lines: list[str]) -> File:
    content = "".join(f"{line}\n" for line in lines).encode()
    arrival = Arrival.of_stream(f"post-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.json", io.BytesIO(content))
    origin = Origin(feed=POSTS_FEED, encrypted=engine.home.settings(request_type).encryption)
    file = accept(engine, arrival, for_posts(request_type), settings, origin, _OPTIONS)
    if file.error_code:
        raise FtranError(Code(file.error_code), file.error_message or "", file.error_hint or "")
    # `accept` has listed the columns of the derived type, which are not those of the template.
    files.list_request_type(engine.connection, request_type)
    return file


def _reused(post: IngestRequest, index: int) -> FtranError:
    is_own = post.record_keys and index < len(post.lines)
    which = f"The idempotency key of record {index + 1}" if is_own else "The Idempotency-Key"
    return FtranError(
        Code.KEY_REUSED,
        f"{which} was used before, for other content. Nothing of this post was applied.",
        "Repeat a record just as it was sent. A new or corrected record needs a new key.",
    )

"""Records that are posted. Those not seen before become a file, which is accepted and advanced like any.

The keys are committed with that file, so each key's record is either in one file or nowhere.
"""

import hashlib
import io
from collections.abc import Collection
from datetime import UTC, datetime

from ftran.batch.accept import Origin, accept
from ftran.batch.engine import Engine, Options
from ftran.batch.ingesting.ingest_answers import RecordRef
from ftran.batch.ingesting.ingest_body import IngestRequest
from ftran.batch.ingesting.ingest_type import for_posts
from ftran.batch.manifests.behind import require_current
from ftran.batch.mishaps import explaining
from ftran.batch.result import Batch, as_batch
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.admission import posted
from ftran.intake.arrival import Arrival
from ftran.store import batches, files, holds, locks, queries
from ftran.store.database import Connection
from ftran.store.files import POSTS_FEED, File

_SQL = queries.load(__package__, "ingest.sql")

_OPTIONS = Options(threads=1, allow_duplicate=True)


def take(engine: Engine, request_type: RequestType, post: IngestRequest) -> list[RecordRef]:
    """Commit the new records, as the engine's actor, and say where each of the post's records is.

    Raises, and keeps nothing, for a key that was used for other content. Its batch writes its manifest.
    """
    settings = posted(engine.home.settings(request_type), request_type)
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
    """Call it with the type's turn. RETRY records in the files `asked_again` get another try first."""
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
    rows = connection.execute(_SQL["known_keys"], {"keys": _array([key for key, _ in keyed])})
    return {key: (content, RecordRef(file_id, record_no)) for key, content, file_id, record_no in rows}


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

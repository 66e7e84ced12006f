"""The idempotency key under which a record is posted."""

import hashlib
from collections.abc import Sequence
from datetime import UTC

from ftran.store.database import Connection
from ftran.store.files import File

_INHERITED = """
SELECT record_no, post_key FROM ftran.record_retry
 WHERE file_id = %s AND record_no = ANY(%s::integer[]) AND post_key IS NOT NULL"""


def post_keys(connection: Connection, file: File, numbers: Sequence[int]) -> list[str]:
    """Its own, unless it stands for a record that was posted and got no answer."""
    inherited: dict[int, str] = dict(connection.execute(_INHERITED, [file.file_id, list(numbers)]).fetchall())
    # The microsecond of acceptance tells databases apart, and survives a dump and restore.
    identity = f"{file.accepted_at.astimezone(UTC).isoformat()} {file.sha256} {file.file_id}"
    return [inherited.get(number) or digest(f"{identity} {number}".encode()) for number in numbers]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]

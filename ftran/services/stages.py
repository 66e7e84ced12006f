"""What a unit's records pass through: one stage for each run of SQL services, and one for each other."""

import hashlib
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC

import polars as pl

from ftran.errors import RecordCode
from ftran.records import failures
from ftran.records.keys import Key
from ftran.store import seals
from ftran.store.database import Connection
from ftran.store.files import File, Tally

_INHERITED = """
SELECT record_no, post_key FROM ftran.record_retry
 WHERE file_id = %s AND record_no = ANY(%s::integer[]) AND post_key IS NOT NULL"""


@dataclass(frozen=True)
class Applied:
    """What applying records did. Those that are not among the failed took effect."""

    failed: pl.DataFrame
    tally: Tally = field(default_factory=Tally)
    left: Counter[int] = field(default_factory=Counter)
    """The tally's `left`, by the number of the service. Only a dry run has it in full."""


class Stage(ABC):
    most_records: int | None = None
    """How many records it takes at a time, where that is limited."""

    def prepare(self, connection: Connection) -> None:  # noqa: B027
        """Make what it needs in the session, once the staging table is there."""

    @abstractmethod
    def apply(
        self, connection: Connection, records: pl.DataFrame, starts: Sequence[int], *, check_deferred: bool
    ) -> Applied:
        """Apply staged records, in the order of their POSITION. A new set must begin at each of `starts`.

        Afterwards, nothing that this stage did for a failed record remains.
        """

    def close(self) -> None:  # noqa: B027
        """Let go of what it holds outside the database."""


def combined(parts: Sequence[Applied]) -> Applied:
    return Applied(
        failures.joined(part.failed for part in parts),
        sum((part.tally for part in parts), Tally()),
        sum((part.left for part in parts), Counter()),
    )


class Waiting:
    """The keys of records that wait. A later record with one of those keys must wait too."""

    def __init__(self, key: Key) -> None:
        self._key = key
        # Sorted runs, each under half the size of the one before, so that adding never sorts them all anew.
        self._runs: tuple[pl.Series, ...] = ()
        self._lock = threading.Lock()

    def add(self, values: pl.DataFrame) -> None:
        if values.height and self._key.fields:
            hashes = values.select(self._key.hash().alias("hash")).to_series()
            with self._lock:
                runs = list(self._runs)
                while runs and len(runs[-1]) <= 2 * len(hashes):
                    hashes = pl.concat([runs.pop(), hashes])
                self._runs = (*runs, hashes.unique().sort())

    def split(self, valid: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records that are free to go, and as failures those that are held back."""
        runs = self._runs
        if not runs:
            return valid, failures.NONE
        own = valid.select(self._key.hash()).to_series()
        found = [run.gather(run.search_sorted(own).clip(upper_bound=len(run) - 1)) == own for run in runs]
        has_key = pl.any_horizontal(pl.col(self._key.names).is_not_null())
        held = valid.select(has_key & pl.any_horizontal(map(pl.lit, found))).to_series()
        message = "waits for an earlier record with the same key"
        return valid.filter(~held), failures.of(valid.filter(held), RecordCode.HELD_BACK, message)


def post_keys(connection: Connection, file: File, numbers: Sequence[int]) -> list[str]:
    """Each record's idempotency key: its own, unless it stands for one that was posted and got no answer."""
    inherited: dict[int, str] = dict(connection.execute(_INHERITED, [file.file_id, list(numbers)]).fetchall())
    inherited = {number: seals.opened_text(connection, key) for number, key in inherited.items()}
    sha256 = seals.opened_text(connection, file.sha256)
    # The microsecond of acceptance tells databases apart, and survives a dump and restore.
    identity = f"{file.accepted_at.astimezone(UTC).isoformat()} {sha256} {file.file_id}"
    return [inherited.get(number) or digest(f"{identity} {number}".encode()) for number in numbers]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]

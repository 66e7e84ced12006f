"""What a unit's records pass through: one stage for each run of SQL services, and one for each other."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from ftran.records import failures
from ftran.store.database import Connection
from ftran.store.files import Tally


@dataclass(frozen=True)
class Applied:
    """What applying records did. Those that are not among the failed took effect."""

    failed: pl.DataFrame
    tally: Tally = field(default_factory=Tally)
    left: Counter[int] = field(default_factory=Counter)
    """The tally's `left`, by the number of the service. Only a trial has it in full."""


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

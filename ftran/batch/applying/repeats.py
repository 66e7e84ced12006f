"""Records of one file that share a `record_id`: each is judged by what became of those before it."""

import json

import polars as pl
import psycopg

from ftran.batch.applying.outcomes import WAITS
from ftran.batch.applying.work import Work
from ftran.errors import RecordCode
from ftran.records import digests, failures
from ftran.records.columns import RECORD_NO
from ftran.records.values import Parsed
from ftran.services.applier import Applier
from ftran.services.stages import Applied, combined
from ftran.services.waiting import Waiting
from ftran.store import frames, queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "repeats.sql")

_FIRST = "first_no"
_REPEAT = {RECORD_NO: pl.Int64, _FIRST: pl.Int64}
_DECIDED = {_FIRST: pl.Int64, "twin": pl.Int64, "fate": pl.String, "theirs": pl.String}


class OnceApplier(Applier):
    """Applies each id once. A file's records of one id must be in one lane."""

    def __init__(self, work: Work, connection: Connection, waiting: Waiting, *, trial: bool = False) -> None:
        super().__init__(connection, work.plan, work.engine.home, work.file, waiting, trial)
        self._can_take_back = trial or all(
            one.kind not in ("python", "http") for one in work.request_type.services
        )

    def apply(self, valid: pl.DataFrame, *, are_tangled: bool | None = None) -> Applied:
        if valid.is_empty():
            return Applied(failures.NONE)
        span = {"file_id": self._file.file_id, "first": valid[RECORD_NO][0], "last": valid[RECORD_NO][-1]}
        repeats = failures.among(frames.fetch(self._connection, _SQL["within"], span, _REPEAT), valid)
        if repeats.is_empty():
            return super().apply(valid, are_tangled=are_tangled)
        fields = self._plan.request_type.compared_fields
        own = failures.among(valid, repeats)
        hashes = digests.of_fields({f.name: Parsed(own[f.name], own[f.name]) for f in fields}, fields)
        repeats = own.select(RECORD_NO, hashes=hashes).join(repeats, RECORD_NO, maintain_order="left")
        parts = [valid]
        done: list[Applied] = []
        while parts:
            part = parts.pop()
            if (cut := self._try(part, failures.among(repeats, part), done)) is not None:
                parts += [part[cut:], part[:cut]]
        return combined(done)

    def _try(self, part: pl.DataFrame, repeats: pl.DataFrame, done: list[Applied]) -> int | None:
        """Apply the first of each id, and judge the rest by it. Or else say where the part must be cut."""
        judged = self._judged(repeats)
        self.waiting.add(failures.among(part, judged.filter(pl.col("code").is_in(WAITS))))
        repeats = failures.without(repeats, judged)
        firsts, later = (
            repeats.filter(pl.col(_FIRST).is_first_distinct() == is_first) for is_first in (True, False)
        )
        if later.height and not self._can_take_back:
            return int(part[RECORD_NO].search_sorted(later[RECORD_NO][0]))
        with self._connection.transaction() as savepoint:
            applied = super().apply(failures.without(failures.without(part, judged), later))
            if failures.among(firsts, applied.failed).join(later, _FIRST, how="semi").height:
                raise psycopg.Rollback(savepoint)
            waiting = failures.among(firsts, applied.failed.filter(pl.col("code").is_in(WAITS)))
            for fate, records in (
                ("applied", failures.without(firsts, applied.failed)),
                ("waiting", waiting),
            ):
                lists = {"records": records[RECORD_NO].to_list(), "hashes": records["hashes"].to_list()}
                self._connection.execute(
                    _SQL["decide"], {"file_id": self._file.file_id, "fate": fate, **lists}
                )
            done += [Applied(judged), applied, Applied(self._judged(later))]
            return None
        return part.height // 2

    def _judged(self, repeats: pl.DataFrame) -> pl.DataFrame:
        """As failures, those whose id has been applied, or waits."""
        facts = {"file_id": self._file.file_id, "firsts": repeats[_FIRST].unique().to_list()}
        met = repeats.join(frames.fetch(self._connection, _SQL["decided"], facts, _DECIDED), _FIRST)
        twin = pl.format(f"record {{}} of file {self._file.file_id}", "twin")
        waiting = met.filter(pl.col("fate") == "waiting")
        same = met.filter(pl.col("fate") == "applied", pl.col("hashes") == pl.col("theirs"))
        other = met.filter(pl.col("fate") == "applied", pl.col("hashes") != pl.col("theirs"))
        fields = pl.Series(map(_differing, other["hashes"], other["theirs"]), dtype=pl.String)
        message = "has the id of a record that was applied with other values"
        return failures.joined(
            [
                failures.of(waiting, RecordCode.HELD_BACK, "has the id of a record that waits", detail=twin),
                failures.of(same, RecordCode.ALREADY_APPLIED, "was already applied, as " + twin),
                failures.of(
                    other, RecordCode.ID_REUSED, message, detail=twin + ", which differs in " + pl.lit(fields)
                ),
            ]
        )


def _differing(mine: str, theirs: str) -> str:
    other = json.loads(theirs)
    return ", ".join(name for name, value in json.loads(mine).items() if other[name] != value)

"""Applies one unit, in one transaction: the same way on a thread and on a worker."""

from contextlib import suppress

import psycopg

from ftran.batch.applying import outcomes
from ftran.batch.applying.ready import Ready, take
from ftran.batch.applying.repeats import OnceApplier
from ftran.batch.applying.work import Work
from ftran.records import failures
from ftran.services.waiting import Waiting
from ftran.store import locks
from ftran.store.database import Connection
from ftran.store.units import Unit

_ATTEMPTS = 5
_IN_THE_WAY = (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure)


class UnitRunner:
    """For one connection, whose session it changes. Close it when the file's units are done."""

    def __init__(self, work: Work, connection: Connection, waiting: Waiting, error_limit: int | None) -> None:
        self._work = work
        self.connection = connection
        self._error_limit = error_limit
        self._applier = OnceApplier(work, connection, waiting)

    def close(self) -> None:
        self._applier.close()

    def run(self, unit: Unit, ready: Ready | None = None) -> bool:
        """Returns False if the file has passed its limit of errors. A unit that is gone is done."""
        # A deadlock is no record's error: the unit runs again, with the file's other lanes held off.
        for attempt in range(_ATTEMPTS - 1):
            with suppress(*_IN_THE_WAY):
                return self._attempt(unit, ready, alone=attempt > 0)
        return self._attempt(unit, ready, alone=True)

    def _attempt(self, unit: Unit, ready: Ready | None, *, alone: bool) -> bool:
        work, connection = self._work, self.connection
        with connection.transaction() as transaction:
            locks.lock_for_transaction(connection, f"units {unit.file_id}", shared=not alone)
            if (ready := take(work, connection, unit, ready)) is None:
                return True
            self._applier.begin()
            applied = self._applier.apply(ready.checked.valid, are_tangled=ready.are_tangled)
            failed = failures.joined([ready.checked.failed, applied.failed])
            errors = outcomes.settle(connection, work, ready.records, failed, "PROCESSED", applied.tally)
            is_within_limit = self._error_limit is None or errors <= self._error_limit
            # What an endpoint has taken cannot be taken back, so it must stay on record.
            if is_within_limit or work.request_type.posts:
                return is_within_limit
            raise psycopg.Rollback(transaction)
        # The unit that passes the limit applies nothing, but its errors are kept to show why.
        with connection.transaction():
            outcomes.set_aside(connection, work, unit, outcomes.errors_among(failed))
        return False

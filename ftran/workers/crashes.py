"""What becomes of a unit whose worker was lost: it is split, down to the record that is the cause."""

import logging
import math
from collections import Counter
from dataclasses import replace

from ftran.engine import outcomes
from ftran.engine.outcomes import change_status
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.outbox.events import raise_alert
from ftran.records import failures, request
from ftran.records.columns import RECORD_NO
from ftran.store import frames, units
from ftran.store.units import Unit

_MOST_CRASHES = 3
_MOST_SET_ASIDE = 10
_PARTS = 16

log = logging.getLogger("ftran")


class Crashes:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._connection = work.engine.connection
        self._unplaced: Counter[int] = Counter()
        """For each unit, the crashes for which no record can be blamed."""
        self._records_set_aside = 0
        self._last = ""

    def blame(self, unit: Unit, worker: str, cause: str, *, had_begun: bool) -> None:
        """Call it in a transaction, with the unit that the lost job had reached."""
        self._last = f"worker {worker} {cause}"
        log.warning("%s, from record %d: %s.", self._work.file, unit.first_record, self._last)
        if self._work.request_type.atomic or not had_begun:
            self._unplaced[unit.unit_no] += 1
            units.set_crashes(self._connection, unit, max(unit.crashes, 1))
        elif unit.crashes and unit.record_count > 1:
            self._split(unit)
        elif unit.crashes + 1 < _MOST_CRASHES:
            units.set_crashes(self._connection, unit, unit.crashes + 1)
        else:
            self._set_aside(unit)

    def require_bearable(self) -> None:
        """Raise where the fault seems to be the set-up's, or cannot be narrowed down."""
        file = self._work.file
        if self._records_set_aside >= _MOST_SET_ASIDE:
            what = f"{self._records_set_aside} records of {file} have each crashed their worker"
        elif max(self._unplaced.values(), default=0) >= _MOST_CRASHES:
            what = f"{file} has crashed its worker {_MOST_CRASHES} times"
        else:
            return
        give_up = f"`ftran cancel {file.file_id}`" if file.status == "PENDING" else "`ftran mark`"
        raise FtranError(
            Code.SETUP_FAULT,
            f"{what}, so it has stopped. The last time, {self._last}.",
            "Check that worker's memory and the request type's Python modules, then run the same command "
            f"again. Or give up what is left with {give_up}.",
        )

    def _split(self, unit: Unit) -> None:
        connection = self._connection
        listed = self._work.units()
        if (records := self._work.take(connection, unit)) is None:
            return
        number = listed[-1].unit_no
        for part in records.iter_slices(math.ceil(records.height / _PARTS)):
            number += 1
            smaller = replace(unit, unit_no=number, first_record=part[RECORD_NO][0], record_count=part.height)
            units.add(connection, smaller, frames.pack(request.slim(part)))
        units.move_behind(connection, unit, listed[-1].unit_no, number)

    def _set_aside(self, unit: Unit) -> None:
        work, file, number = self._work, self._work.file, unit.first_record
        if (record := work.take(self._connection, unit)) is None:
            return
        message = f"crashed its worker again and again; the last time, {self._last}"
        failed = failures.of(record, RecordCode.WORKER_CRASHED, message)
        outcomes.settle(self._connection, work, record, failed, outcomes.WAIT)
        if work.request_type.posts:
            # The endpoint may have it, so it must never be posted again under another key.
            change_status(work, "ERROR", "RETRYLIMITEXCEED", records=[number])
        self._records_set_aside += 1
        subject = f"Record {number} of {file} was set aside"
        log.error("%s: it %s.", subject, message)
        hint = f"Remove the cause, then use `ftran mark {file.file_id}` and `ftran process` to apply it."
        facts = {"file_id": file.file_id, "record_no": number, "message": f"It {message}.", "hint": hint}
        key, home = f"file {file.file_id} record {number} set aside", work.engine.home
        raise_alert(self._connection, home, key, "record_set_aside", subject, facts, file_id=file.file_id)

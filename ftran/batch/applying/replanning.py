"""Takes up what has changed since a file was accepted: the shape of its tables, and the size of a unit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import msgspec

from ftran.batch.applying import requeue
from ftran.batch.applying.work import Work
from ftran.batch.engine import Engine
from ftran.config.request_type import RequestType
from ftran.errors import Code
from ftran.services.unit_checks import TableAlteredError
from ftran.store import files
from ftran.store.files import File

_PLANS = 5


def run(engine: Engine, file: File, apply: Callable[[File], File]) -> File:
    """Where a table is altered meanwhile, `apply` is called again for the records that are left."""
    for _ in range(_PLANS - 1):
        with suppress(TableAlteredError):
            return apply(file)
        file = files.get(engine.connection, file.file_id)
    return apply(file)


def with_unit_size(work: Work, current: RequestType, threads: int) -> Work:
    """With today's unit_records. A file that was interrupted, as by a time-out, is cut into such units."""
    size = work.engine.home.settings(current, work.file.feed_name).unit_records
    work = replace(work, settings=msgspec.structs.replace(work.settings, unit_records=size))
    if work.file.error_code == Code.INTERRUPTED:
        counts = [unit.record_count for unit in work.units()]
        # Keys fall unevenly into lanes, so a single unit may be larger than the setting.
        if sum(counts) > size * len(counts) or max(counts, default=0) > size * 1.25:
            requeue.deal_again(work, threads)
    return work

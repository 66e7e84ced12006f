"""Refuses a rejects file that is dropped after a correction has taken some of its records.

Nothing in it says that it is one, so its repeats are not skipped: an ordinary file would lose them.
"""

from ftran.batch.applying.screen import hashes_of, sameness
from ftran.batch.applying.work import Work
from ftran.batch.engine import Engine
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.store import details, files
from ftran.store.files import File


def refuse_if_corrected(engine: Engine, file: File, request_type: RequestType) -> None:
    if "content" not in request_type.duplicate_file_by:
        return
    if not (sources := files.corrected_whose_rejects_it_may_be(engine.connection, file)):
        return
    work = Work.of(engine, file)
    targets = work.plan.targets.values()
    if sum(target.looks_up for target in targets) == len(request_type.services):
        return  # Its services leave the same rows however often a record comes.
    key = sameness(work, of_rejects=True)
    own = hashes_of(work, file, key, details.STATUSES)
    for source in sources:
        for other in files.relatives(engine.connection, source):
            if not other.corrects_file_id or other.is_wholly_undone:
                continue
            taken = hashes_of(work, other, key, ("PROCESSED", *details.WAITING))
            if repeats := own.is_in(taken.implode()).sum():
                raise FtranError(
                    Code.DUPLICATE_FILE,
                    f"It looks like the rejects of {source}, and {repeats:,} of its records came already "
                    f"in the correction {other}. Nothing was applied.",
                    f"`ftran correct {source.file_id} FILE` applies only the others. If they are all new "
                    "records, drop it again and add --allow-duplicate.",
                )

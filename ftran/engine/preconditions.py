"""What must hold before a file's records are applied, for a run and for a plan alike."""

import shlex

from ftran.config.request_type import RequestType
from ftran.engine import partition
from ftran.engine.context import Engine, Options
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.approvals import holds
from ftran.features.snapshots import snapshot
from ftran.store import details, files
from ftran.store.files import File


def require_unblocked(work: Work) -> None:
    """By a held file, unless this one is under way; or by a snapshot that stopped halfway."""
    file = work.file
    if not (file.processed or (file.status == "PENDING" and file.start_tick)):
        holds.require_none_held(work.engine.connection, file)
    snapshot.require_none_stopped(work)


def error_limit(work: Work, current: RequestType, options: Options) -> int | None:
    """It is for records' first tries. A post's errors are each answered, so no number need stop its line."""
    file = work.file
    is_retry = file.status != "PENDING" and not details.has_untried(work.engine.connection, file.file_id)
    if file.feed == files.POSTS_FEED or (is_retry and options.max_errors is None):
        return None
    limit = current.max_errors if options.max_errors is None else options.max_errors
    return limit + file.failed if limit is not None and is_retry else limit


def require_first_in_feed(engine: Engine, file: File) -> None:
    """A member goes by its zip's place, and holds up no correction until it has started."""
    if file.member_of:
        return
    first = files.next_to_apply(engine.connection, file.request_type, file.feed) or file
    if first.file_id == file.file_id:
        return
    if first.status == "HELD":
        holds.require_none_held(engine.connection, file)
    raise FtranError(
        Code.FEED_BLOCKED,
        f"{file} waits for {first}, which is still PENDING.",
        f"Run the feed again to finish that one, or give it up with `ftran cancel {first.file_id}`.",
    )


def under_agreed_services(work: Work, current: RequestType, options: Options) -> Work:
    if work.request_type.same_services(current):
        return work
    if work.request_type.services and not options.accept_config:
        raise FtranError(
            Code.CONFIG_CHANGED,
            f"The services of {current.code} were edited after {work.file} was accepted. "
            f"{work.file.processed:,} of its records have been applied under the old ones.",
            "Put the old ones back, or add --accept-config to apply the rest under the new ones: "
            f"`ftran {_command_that_finishes(_with_its_zip(work))} --accept-config`.",
        )
    connection = work.engine.connection
    with connection.transaction():
        version = files.keep_version(connection, current.source)
        work = Work.of(work.engine, files.update(connection, work.file.file_id, services_version=version))
        # The key may have changed with them.
        partition.repartition(work, options.thread_count)
    return work


def _with_its_zip(work: Work) -> File:
    zipped = files.zip_of(work.engine.connection, work.file)
    return zipped if zipped and work.file.status == "PENDING" else work.file


def _command_that_finishes(file: File) -> str:
    """The daemon and the portal meet the edit too, and their operator has no command to add a flag to."""
    of_type = f"--request-type {file.request_type}"
    if file.status != "PENDING" or file.feed == files.POSTS_FEED:
        return f"process {of_type}"
    if file.feed == files.UPLOADS_FEED:
        return f"uploads {of_type}"
    place = f"{of_type} --file-path {shlex.quote(str(file.feed))}"
    return f"run --feed {shlex.quote(file.feed_name)}" if file.feed_name else f"run {place}"

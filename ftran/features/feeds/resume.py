"""A person has a file go on: one that has stopped, was cut off, or waits with no run to take it."""

from dataclasses import replace
from itertools import takewhile

from ftran.engine import operations, run
from ftran.engine.batch import Batch
from ftran.engine.context import Engine, Options
from ftran.engine.state import require_not_held
from ftran.errors import Code, FtranError
from ftran.features.approvals import holds
from ftran.features.feeds import backlog
from ftran.features.snapshots import snapshot
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File


def in_the_way_of(connection: Connection, file: File) -> File | None:
    """The held or stopped file that a PENDING one waits for."""
    if file.status != "PENDING":
        return None
    zipped = files.zip_of(connection, file)
    line = files.members(connection, zipped) if zipped else _line_of(connection, file)
    ahead = takewhile(lambda other: other.file_id != file.file_id, line)
    for other in (*ahead, *files.members(connection, file)):
        if other.state in ("HELD", "STOPPED"):
            return other
    if file.start_tick:
        return None
    held = holds.held_file(connection, file.request_type, file.feed)
    return held or (
        None
        if file.corrects_file_id
        else snapshot.stopped_beside(connection, file.request_type, file.file_id)
    )


def _line_of(connection: Connection, file: File) -> list[File]:
    """A zip stands for its members."""
    return [one for one in files.unfinished(connection, file.request_type, file.feed) if not one.member_of]


def go_on(
    engine: Engine, file_id: int, *, max_errors: int | None = None, accept_config: bool = False
) -> None:
    """Finish the file, and those that wait in its line. Call it under the type lock.

    `max_errors` and `accept_config` are for this file. Raises if it does not get to its end or to a hold.
    """
    connection = engine.connection
    file = files.get(connection, file_id)
    require_not_held(file)
    if file.closed_at and not file.pending:
        raise FtranError(
            Code.WRONG_STATUS, f"{file} has ended, and none of its records waits.", "Nothing more is needed."
        )
    if file.closed_at:
        options = Options(max_errors=max_errors, accept_config=accept_config)
        errors = operations.process(engine, file.request_type, options).errors
    else:
        errors = _finish_line(engine, file, max_errors, accept_config)
    now = files.get(connection, file_id)
    # A later file that stops says so itself.
    if errors and now.status != "HELD" and (file.closed_at or not now.closed_at):
        raise errors[0]


def _finish_line(
    engine: Engine, wanted: File, max_errors: int | None, accept_config: bool
) -> list[FtranError]:
    for file in _line_of(engine.connection, wanted):
        if file.waits_for_merge:
            break
        options = backlog.last_options(engine, file)
        if file.file_id == wanted.file_id:
            limit = options.max_errors if max_errors is None else max_errors
            options = replace(options, max_errors=limit, accept_config=accept_config)
        if backlog.lacks_its_place(file):
            return _run_its_folder(engine, file, options).errors
        if errors := backlog.resume_file(engine, file, options).errors:
            return errors
    return []


def _run_its_folder(engine: Engine, file: File, options: Options) -> Batch:
    if file.feed_name in engine.home.feeds:
        source = run.Source.of_feed(engine.home, str(file.feed_name), may_be_empty=True)
    else:
        last = backlog.last_parameters(engine, file)
        names = last.get("file_name", "") if "file_path" in last else file.file_name
        source = run.Source(
            file.request_type, str(file.origin), names, None, file.feed_values, may_be_empty=True
        )
    return run.run(engine, source, options)

"""The commands that look before a file is applied: plan, preview, approve and decline."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ftran.cli.applying import Start, applying, leave
from ftran.cli.batches import require_one_source, source_of
from ftran.cli.opening import opened
from ftran.cli.options import (
    HERE,
    AcceptConfig,
    AllowDuplicate,
    FailOnRecordErrors,
    FeedName,
    FileId,
    FileName,
    FilePath,
    HomeOption,
    IfNoFile,
    JsonOption,
    MaxErrors,
    Threads,
    TypeCode,
    WhenNoFile,
)
from ftran.cli.output import say
from ftran.errors import Code, FtranError

if TYPE_CHECKING:
    from ftran.batch.guarding.preview import Choice

app = typer.Typer()

OfRunOnly = typer.Option(hidden=True)
"""So that `plan` can stand in for `run` in any command line."""


@app.command()
def plan(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Local files, in place of --file-path.", show_default=False)
    ] = None,
    request_type: TypeCode = None,
    file_path: FilePath = None,
    file_name: FileName = None,
    feed: FeedName = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    allow_duplicate: AllowDuplicate = False,
    accept_config: AcceptConfig = False,
    if_no_file: WhenNoFile = IfNoFile.ERROR,
    fail_on_record_errors: FailOnRecordErrors = False,
    error_log_path: Annotated[str | None, OfRunOnly] = None,
    thread_pool: Annotated[str | None, OfRunOnly] = None,
    wait_for_workers: Annotated[int | None, OfRunOnly] = None,
    file_chunks: Annotated[bool, OfRunOnly] = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Show what a run would do, and change nothing. It takes the options of `run`, and exits alike."""
    require_one_source(request_type, "" if paths and not feed else file_path, feed)
    import msgspec

    from ftran.batch import planning
    from ftran.batch.engine import Options
    from ftran.batch.result import worst
    from ftran.cli.preview import UNAVOIDABLE, preview_lines
    from ftran.intake.arrival import Arrival

    with opened(home) as engine, redirect_stdout(sys.stderr):
        source = source_of(engine, request_type, file_path, file_name, feed, if_no_file)
        options = Options(threads, max_errors, allow_duplicate=allow_duplicate, accept_config=accept_config)
        previews = planning.plan(engine, source, options, [Arrival.local(path) for path in paths or ()])
    code = worst(Code(one.error_code) for one in previews if one.error_code)
    if as_json:
        say(json.dumps({"error_code": code, "files": msgspec.to_builtins(previews)}))
    else:
        say(*(line for one in previews for line in preview_lines(one)), UNAVOIDABLE)
    leave(code, fail_on_record_errors and any(one.failed for one in previews))


@app.command()
def preview(file_id: FileId, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show why a file was held, and the figures that an approval is for."""
    import msgspec

    from ftran.batch.approval import preview_of
    from ftran.cli.preview import hold_lines

    with opened(home) as engine:
        if (hold := preview_of(engine, file_id)) is None:
            hint = "`ftran plan` shows what a file would do."
            raise FtranError(Code.WRONG_STATUS, f"File {file_id} has never been held.", hint)
    say(*([json.dumps(msgspec.to_builtins(hold))] if as_json else hold_lines(hold)))


@app.command()
@applying
def approve(
    file_id: FileId,
    new: Annotated[bool, typer.Option("--new", help="Only the records that are in no earlier file.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Every record, though earlier files had it.")] = False,
    restart_sequence: Annotated[
        bool, typer.Option("--restart-sequence", help="Count on from this late file's number.")
    ] = False,
) -> Start:
    """Apply the stored records of a HELD file, if the figures of its preview still hold."""
    if new + every + restart_sequence > 1:
        raise typer.BadParameter("give only one of --new, --all and --restart-sequence.")
    from ftran.batch import approval

    choice: Choice | None = (
        "new" if new else "all" if every else "restart_sequence" if restart_sequence else None
    )
    return lambda engine, options: approval.approve(engine, file_id, options, choice=choice)


@app.command()
def decline(file_id: FileId, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Give up a HELD file with nothing applied, so that the files after it can run."""
    from ftran.batch import approval, notices
    from ftran.cli import summary

    with opened(home) as engine:
        file = approval.decline(engine, file_id)
        say(*([json.dumps(summary.file_json(file))] if as_json else summary.file_lines(file, engine)))
        notices.deliver_before_exit(engine)

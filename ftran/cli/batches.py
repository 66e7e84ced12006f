"""The commands that apply records: run, process, correct and approve, and those that look first."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ftran.cli.opening import HERE, FileId, HomeOption, JsonOption, engine_of, opened
from ftran.cli.output import complain, say
from ftran.cli.worker import MAX_THREADS, ThreadPool, WaitForWorkers
from ftran.errors import Code, FtranError

if TYPE_CHECKING:
    from ftran.batch.engine import Engine
    from ftran.batch.result import Batch
    from ftran.batch.run import Source

app = typer.Typer()

_RECORD_ERRORS_EXIT = 4

ErrorLogPath = Annotated[str | None, typer.Option(help="The folder for error logs, such as @SHARED_DIR/log.")]
MaxErrors = Annotated[
    int | None, typer.Option(min=0, help="Stop a file that has more failed records than this.")
]
Threads = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_THREADS, help="Default: one for each core, up to 8. With a pool: all its threads."
    ),
]
AcceptConfig = Annotated[
    bool, typer.Option("--accept-config", help="Finish a file under services edited since.")
]
FailOnRecordErrors = Annotated[
    bool, typer.Option("--fail-on-record-errors", help="Exit 4 if any record failed.")
]


class IfNoFile(StrEnum):
    ERROR = "error"
    OK = "ok"


TypeCode = Annotated[str | None, typer.Option(help="The stem of a file in request_types/.")]
FilePath = Annotated[str | None, typer.Option(help="The folder of the files, such as @SHARED_DIR/in.")]
FileName = Annotated[str | None, typer.Option(help="A name, or CUST%, %CUST or %CUST%. Default: all.")]
FeedName = Annotated[str | None, typer.Option(help="A feed in ftran.toml, in place of the type and path.")]
AllowDuplicate = Annotated[bool, typer.Option("--allow-duplicate", help="Take a file that repeats one.")]
WhenNoFile = Annotated[IfNoFile, typer.Option(case_sensitive=False, help="With ok, exit 0.")]
OfRunOnly = typer.Option(hidden=True)
"""So that `plan` can stand in for `run` in any command line."""


@app.command()
def run(
    request_type: TypeCode = None,
    file_path: FilePath = None,
    file_name: FileName = None,
    feed: FeedName = None,
    error_log_path: ErrorLogPath = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    file_chunks: Annotated[
        bool, typer.Option("--file-chunks", help="Equal units, as many for each thread.")
    ] = False,
    allow_duplicate: AllowDuplicate = False,
    accept_config: AcceptConfig = False,
    if_no_file: WhenNoFile = IfNoFile.ERROR,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Take a folder's files and apply their records. To restart, run the same command."""
    _require_one_source(request_type, file_path, feed)

    def start(engine: "Engine") -> "Batch":
        from ftran.batch import run as runs
        from ftran.batch.engine import Options

        source = _source(engine, request_type, file_path, file_name, feed, if_no_file)
        pool = thread_pool or (engine.home.feed(feed).thread_pool if feed else None)
        options = Options(
            threads,
            max_errors,
            file_chunks,
            allow_duplicate,
            accept_config,
            error_log_path,
            pool,
            wait_for_workers,
        )
        return runs.run(engine, source, options)

    _report(home, start, as_json=as_json, fail_on_record_errors=fail_on_record_errors)


@app.command()
def process(
    request_type: Annotated[
        str, typer.Option(help="The stem of a file in request_types/.", show_default=False)
    ],
    error_log_path: ErrorLogPath = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    accept_config: AcceptConfig = False,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Apply the PENDING and RETRY records of files already taken."""

    def start(engine: "Engine") -> "Batch":
        from ftran.batch import operations
        from ftran.batch.engine import Options

        options = Options(
            threads,
            max_errors,
            accept_config=accept_config,
            error_log_path=error_log_path,
            thread_pool=thread_pool,
            wait_for_workers=wait_for_workers,
        )
        return operations.process(engine, request_type, options)

    _report(home, start, as_json=as_json, fail_on_record_errors=fail_on_record_errors)


@app.command()
def correct(
    file_id: FileId,
    path: Annotated[
        str, typer.Argument(help="A local file, or a dropped one such as @SHARED_DIR/in/PAY.csv.")
    ],
    error_log_path: ErrorLogPath = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    accept_config: AcceptConfig = False,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Apply a fixed rejects file, or the whole file sent again. Nothing is applied twice."""

    def start(engine: "Engine") -> "Batch":
        from ftran.batch import correct as corrections
        from ftran.batch.engine import Options

        options = Options(
            threads,
            max_errors,
            accept_config=accept_config,
            error_log_path=error_log_path,
            thread_pool=thread_pool,
            wait_for_workers=wait_for_workers,
        )
        return corrections.correct(engine, file_id, path, options)

    _report(home, start, as_json=as_json, fail_on_record_errors=fail_on_record_errors)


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
    _require_one_source(request_type, "" if paths and not feed else file_path, feed)
    import msgspec

    from ftran.batch import planning
    from ftran.batch.engine import Options
    from ftran.batch.result import worst
    from ftran.cli.preview import UNAVOIDABLE, preview_lines
    from ftran.intake.arrival import Arrival

    with opened(home) as engine, redirect_stdout(sys.stderr):
        source = _source(engine, request_type, file_path, file_name, feed, if_no_file)
        options = Options(threads, max_errors, allow_duplicate=allow_duplicate, accept_config=accept_config)
        previews = planning.plan(engine, source, options, [Arrival.local(path) for path in paths or ()])
    code = worst(Code(one.error_code) for one in previews if one.error_code)
    if as_json:
        say(json.dumps({"error_code": code, "files": msgspec.to_builtins(previews)}))
    else:
        say(*(line for one in previews for line in preview_lines(one)), UNAVOIDABLE)
    has_record_errors = fail_on_record_errors and any(one.failed for one in previews)
    raise typer.Exit(code.exit if code else _RECORD_ERRORS_EXIT * has_record_errors)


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
def approve(
    file_id: FileId,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    accept_config: AcceptConfig = False,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Apply the stored records of a HELD file, if the figures of its preview still hold."""

    def start(engine: "Engine") -> "Batch":
        from ftran.batch import approval
        from ftran.batch.engine import Options

        options = Options(
            threads,
            max_errors,
            accept_config=accept_config,
            thread_pool=thread_pool,
            wait_for_workers=wait_for_workers,
        )
        return approval.approve(engine, file_id, options)

    _report(home, start, as_json=as_json, fail_on_record_errors=fail_on_record_errors)


@app.command()
def decline(file_id: FileId, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Give up a HELD file with nothing applied, so that the files after it can run."""
    from ftran.batch import approval, notices
    from ftran.cli import summary

    with opened(home) as engine:
        file = approval.decline(engine, file_id)
        say(*([json.dumps(summary.file_json(file))] if as_json else summary.file_lines(file, engine)))
        notices.deliver_before_exit(engine)


def _require_one_source(request_type: str | None, file_path: str | None, feed: str | None) -> None:
    if [request_type is None, file_path is None] != [bool(feed)] * 2:
        raise typer.BadParameter("give --request-type and --file-path, or else --feed.")


def _source(
    engine: "Engine", code: str | None, path: str | None, name: str | None, feed: str | None, empty: IfNoFile
) -> "Source":
    from dataclasses import replace

    from ftran.batch.run import Source

    source = Source.of_feed(engine.home, feed) if feed else Source(str(code), path or "")
    name = source.file_name if name is None else name
    return replace(source, file_name=name, may_be_empty=empty is IfNoFile.OK)


def _report(
    home: Path, start: Callable[["Engine"], "Batch"], *, as_json: bool, fail_on_record_errors: bool
) -> NoReturn:
    from ftran.batch import notices
    from ftran.batch.mishaps import explaining
    from ftran.batch.result import Batch
    from ftran.cli import summary

    try:
        with explaining(), engine_of(home) as engine:
            # What a user's Python function prints must not end up in the JSON.
            with redirect_stdout(sys.stderr):
                batch = start(engine)
            lines = [] if as_json else summary.batch_lines(batch, engine)
            if batch.batch_id:
                notices.deliver_before_exit(engine)
    except FtranError as error:
        batch, lines = Batch(errors=[error]), []
    if as_json:
        lines = [json.dumps(summary.batch_json(batch))]
        for line in (
            line for file in batch.files.values() for line in summary.refusal_lines(file, named=True)
        ):
            typer.echo(line, err=True)
    say(*lines)
    has_said_held = any(file.status == "HELD" for file in batch.files.values())
    for problem in batch.errors:
        if not (has_said_held and problem.code is Code.HELD):
            complain(problem)
    has_record_errors = fail_on_record_errors and any(file.failed for file in batch.files.values())
    raise typer.Exit(batch.error_code.exit if batch.error_code else _RECORD_ERRORS_EXIT * has_record_errors)

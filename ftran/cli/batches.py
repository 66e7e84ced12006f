"""The commands that apply records, or look before they do: run, process, correct, plan, approve, recover."""

import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

import typer

from ftran.cli.common import (
    HERE,
    AcceptConfig,
    AllowDuplicate,
    ErrorLogPath,
    FailOnRecordErrors,
    FeedName,
    FileId,
    FileName,
    FilePath,
    HomeOption,
    IfNoFile,
    JsonOption,
    MaxErrors,
    Report,
    RequiredTypeCode,
    ThreadPool,
    Threads,
    TypeCode,
    WaitForWorkers,
    WhenNoFile,
    complain,
    engine_of,
    opened,
    reporting_any,
    say,
    table,
)
from ftran.errors import Code, ExitCode, FtranError
from ftran.wording import printable

if TYPE_CHECKING:
    from ftran.engine.batch import Batch
    from ftran.engine.context import Engine, Options
    from ftran.engine.run import Source
    from ftran.features.dry_run.preview import Choice


app = typer.Typer()

_Start = Callable[["Engine", "Options"], "Batch"]


_OfRunOnly = typer.Option(hidden=True)
"""So that `plan` can stand in for `run` in any command line."""


def _applying(command: Callable[..., _Start]) -> Callable[..., None]:
    """Gives a command the options of `_apply`, which runs the batch that the command returns."""
    own = inspect.signature(command).parameters
    _, *shared = inspect.signature(_apply).parameters.values()

    @wraps(command, assigned=("__name__", "__doc__"))
    def whole(**given: Any) -> None:
        start = command(**{name: given.pop(name) for name in own})
        _apply(start, **given)

    whole.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    return whole


def _apply(
    start: _Start,
    error_log_path: ErrorLogPath = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    accept_config: AcceptConfig = False,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    report_file: Report = None,
    home: HomeOption = HERE,
) -> NoReturn:
    from ftran.cli import summary
    from ftran.engine import notices
    from ftran.engine.batch import Batch
    from ftran.engine.context import Options
    from ftran.engine.error_mapping import explaining
    from ftran.features.exports import acknowledgements

    options = Options(
        threads,
        max_errors,
        accept_config=accept_config,
        error_log_path=error_log_path,
        thread_pool=thread_pool,
        wait_for_workers=wait_for_workers,
    )
    try:
        with explaining(), engine_of(home) as engine:
            # What a user's Python function prints must not end up in the JSON.
            with redirect_stdout(sys.stderr):
                batch = start(engine, options)
            lines = [] if as_json else summary.batch_lines(batch, engine)
            if batch.batch_id:
                batch.unanswered = acknowledgements.failures(engine, batch.batch_id)
                notices.deliver_before_exit(engine)
    except FtranError as error:
        batch, lines = Batch(errors=[error]), []
    _write_report(report_file, summary.batch_json(batch, in_full=True), batch.errors + batch.unanswered)
    report(batch, lines, as_json=as_json)
    leave(batch.error_code, fail_on_record_errors and any(file.failed for file in batch.files.values()))


def report(batch: "Batch", lines: list[str], *, as_json: bool) -> None:
    """The lines or the JSON on stdout, and on stderr what went wrong that they do not say."""
    from ftran.cli import summary

    for file in batch.files.values() if as_json else ():
        for line in summary.refusal_lines(file, named=True):
            typer.echo(line, err=True)
    say(*([json.dumps(summary.batch_json(batch))] if as_json else lines))
    has_said_held = any(file.status == "HELD" for file in batch.files.values())
    for problem in batch.errors + batch.unanswered:
        if not (has_said_held and problem.code.is_hold):
            complain(problem)


def _write_report(file: TextIO | None, result: dict[str, Any], errors: list[FtranError]) -> None:
    if file:
        problems = [{"code": one.code, "message": one.text, "hint": one.hint} for one in errors]
        with reporting_any():
            print(json.dumps(result | {"errors": problems}), file=file, flush=True)


def leave(code: Code | None, fails_for_records: bool = False) -> NoReturn:
    raise typer.Exit(code.exit if code else ExitCode.RECORD_ERRORS if fails_for_records else ExitCode.OK)


@app.command()
@_applying
def run(
    request_type: TypeCode = None,
    file_path: FilePath = None,
    file_name: FileName = None,
    feed: FeedName = None,
    file_chunks: Annotated[
        bool,
        typer.Option(
            "--file-chunks",
            help="Split each file into equal units, the same number for each thread. The result is the same.",
        ),
    ] = False,
    allow_duplicate: AllowDuplicate = False,
    if_no_file: WhenNoFile = IfNoFile.ERROR,
) -> _Start:
    """Pick up a folder's files and apply their records.

    It first finishes whatever the last run left, so after a crash, run the same command. Files go in order of
    sequence number, or else of name.
    """
    _require_one_source(request_type, file_path, feed)

    def start(engine: "Engine", options: "Options") -> "Batch":
        from ftran.engine import run

        options = replace(options, file_chunks=file_chunks, allow_duplicate=allow_duplicate)
        return run.run(
            engine, _source_of(engine, request_type, file_path, file_name, feed, if_no_file), options
        )

    return start


@app.command()
@_applying
def process(request_type: RequiredTypeCode) -> _Start:
    """Apply the PENDING and RETRY records of files that were already accepted.

    It tries each record once, oldest file first. Without a daemon, schedule it for retries.
    """
    from ftran.engine import operations

    return lambda engine, options: operations.process(engine, request_type, options)


@app.command()
@_applying
def correct(
    file_id: FileId,
    path: Annotated[
        str, typer.Argument(help="A local file, or a dropped one such as @SHARED_DIR/in/PAY.csv.")
    ],
    rejects: Annotated[
        bool, typer.Option("--rejects", help="The file has only records that were not applied.")
    ] = False,
    whole: Annotated[
        bool, typer.Option("--whole", help="The file is a complete new copy of the original.")
    ] = False,
    record: Annotated[
        list[int] | None,
        typer.Option(
            min=1, max=2**31 - 1, help="The number of the record that a row replaces, given in row order."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Apply it even over values that later records have set.")
    ] = False,
) -> _Start:
    """Apply a fixed rejects file, or a corrected copy of the whole file.

    Records that were already applied are skipped. If the kind of file, or the record that a row replaces, is
    unclear, it stops and asks.
    """
    if rejects and whole:
        raise typer.BadParameter("give --rejects or --whole, not both.")
    from ftran.features.corrections import correct
    from ftran.features.corrections.origin import Correction

    correction = Correction(
        file_id, "rejects" if rejects else "whole" if whole else "correction", tuple(record or ()), force
    )
    return lambda engine, options: correct.correct(engine, correction, path, options)


@app.command()
def plan(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Local files to plan, instead of --file-path.", show_default=False),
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
    error_log_path: Annotated[str | None, _OfRunOnly] = None,
    thread_pool: Annotated[str | None, _OfRunOnly] = None,
    wait_for_workers: Annotated[int | None, _OfRunOnly] = None,
    file_chunks: Annotated[bool, _OfRunOnly] = False,
    as_json: JsonOption = False,
    report_file: Report = None,
    home: HomeOption = HERE,
) -> None:
    """Do a dry run: show what a run would do, and roll it back.

    It accepts the options of `run`, and exits as the run would. It takes a run's locks, and does not call
    `python` or `http` services.
    """
    _require_one_source(request_type, "" if paths and not feed else file_path, feed)
    import msgspec

    from ftran.cli.summary import PLAN_SIDE_EFFECTS, preview_lines
    from ftran.engine.batch import worst
    from ftran.engine.context import Options
    from ftran.engine.error_mapping import explaining
    from ftran.features.dry_run import plan
    from ftran.intake.arrival import Arrival

    options = Options(threads, max_errors, allow_duplicate=allow_duplicate, accept_config=accept_config)
    try:
        with explaining(), engine_of(home) as engine, redirect_stdout(sys.stderr):
            source = _source_of(engine, request_type, file_path, file_name, feed, if_no_file)
            previews = plan.plan(engine, source, options, [Arrival.local(path) for path in paths or ()])
    except FtranError as error:
        _write_report(report_file, {"error_code": error.code, "files": []}, [error])
        complain(error)
        leave(error.code)
    code = worst(Code(one.error_code) for one in previews if one.error_code)
    result = {"error_code": code, "files": msgspec.to_builtins(previews)}
    _write_report(report_file, result, [])
    if as_json:
        say(json.dumps(result))
    else:
        say(*(line for one in previews for line in preview_lines(one)), PLAN_SIDE_EFFECTS)
    leave(code, fail_on_record_errors and any(one.failed for one in previews))


@app.command()
def preview(file_id: FileId, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show why a file is held, and what approving it would do."""
    import msgspec

    from ftran.cli.summary import hold_lines
    from ftran.features.approvals.decisions import latest_hold

    with opened(home) as engine:
        if (hold := latest_hold(engine, file_id)) is None:
            hint = "`ftran plan` shows what a file would do."
            raise FtranError(Code.WRONG_STATUS, f"File {file_id} has never been held.", hint)
    say(*([json.dumps(msgspec.to_builtins(hold))] if as_json else hold_lines(hold)))


@app.command()
@_applying
def approve(
    file_id: FileId,
    new: Annotated[
        bool,
        typer.Option("--new", help="For an overlap, apply only the records that are in no earlier file."),
    ] = False,
    every: Annotated[
        bool, typer.Option("--all", help="For an overlap, apply every record, including repeats.")
    ] = False,
    restart_sequence: Annotated[
        bool,
        typer.Option(
            "--restart-sequence", help="For a late file, continue the feed's sequence from its number."
        ),
    ] = False,
) -> _Start:
    """Apply a HELD file.

    If the figures have changed since its preview, it is held again. The approver is the operating system
    account, so use the portal to enforce a second person.
    """
    if new + every + restart_sequence > 1:
        raise typer.BadParameter("give only one of --new, --all and --restart-sequence.")
    from ftran.features.approvals import decisions

    choice: Choice | None = (
        "new" if new else "all" if every else "restart_sequence" if restart_sequence else None
    )
    return lambda engine, options: decisions.approve(engine, file_id, options, choice=choice)


@app.command()
def decline(file_id: FileId, as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Refuse a HELD file, so that the files behind it can run.

    Nothing of it is applied.
    """
    from ftran.cli import summary
    from ftran.engine import notices
    from ftran.features.approvals import decisions

    with opened(home) as engine:
        file = decisions.decline(engine, file_id)
        say(*([json.dumps(summary.file_json(file))] if as_json else summary.file_lines(file, engine)))
        notices.deliver_before_exit(engine)


@app.command()
def recover(
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Replay what is missing, in its original order.")
    ] = False,
    give_up: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="Continue without this listed entry, or a lost `erasure-key`. With `all`, start afresh.",
        ),
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """After a database restore, list the work that it lacks, or replay it from the archive.

    It exits 1 if the replay has to stop, and is safe to run again.
    """
    from ftran.features.recovery import recover

    with opened(home) as engine:
        done = recover.recover(engine, apply=yes, give_up=give_up or ())
        left = [one for one in done.missing if one.outcome == "missing"]
        if as_json:
            say(*(json.dumps(vars(one)) for one in done.missing))
        elif done.missing:
            rows = [
                (one.id, one.request_type, one.file_name, one.state, one.records, one.outcome)
                for one in done.missing
            ]
            say(*table(("ID", "Request type", "File", "State", "Records", "Outcome"), rows))
            say(*(printable(f"{one.id} cannot be replayed. {one.obstacle}") for one in left if one.obstacle))
        if done.error:
            raise done.error
        if not as_json:
            say(
                "`ftran recover --yes` replays it."
                if left
                else "The database is up to date with its archive."
            )


def _require_one_source(request_type: str | None, file_path: str | None, feed: str | None) -> None:
    if [request_type is None, file_path is None] != [bool(feed)] * 2:
        raise typer.BadParameter("give --request-type and --file-path, or else --feed.")


def _source_of(
    engine: "Engine", code: str | None, path: str | None, name: str | None, feed: str | None, empty: IfNoFile
) -> "Source":
    from ftran.engine.run import Source

    source = Source.of_feed(engine.home, feed) if feed else Source(str(code), path or "")
    name = source.file_name if name is None else name
    return replace(source, file_name=name, may_be_empty=empty is IfNoFile.OK)

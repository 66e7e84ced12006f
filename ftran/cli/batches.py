"""The commands that apply records: run, process and correct."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ftran.cli.opening import HERE, FileId, HomeOption, JsonOption, engine_of
from ftran.cli.output import complain, say
from ftran.cli.worker import MAX_THREADS, ThreadPool, WaitForWorkers
from ftran.errors import FtranError

if TYPE_CHECKING:
    from ftran.batch.engine import Engine
    from ftran.batch.result import Batch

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


@app.command()
def run(
    request_type: Annotated[str | None, typer.Option(help="The stem of a file in request_types/.")] = None,
    file_path: Annotated[
        str | None, typer.Option(help="The folder of the files, such as @SHARED_DIR/in.")
    ] = None,
    file_name: Annotated[
        str | None, typer.Option(help="A name, or CUST%, %CUST or %CUST%. Default: all.")
    ] = None,
    feed: Annotated[
        str | None, typer.Option(help="A feed in ftran.toml, in place of the type and path.")
    ] = None,
    error_log_path: ErrorLogPath = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    file_chunks: Annotated[
        bool, typer.Option("--file-chunks", help="Equal units, as many for each thread.")
    ] = False,
    allow_duplicate: Annotated[
        bool, typer.Option("--allow-duplicate", help="Take a file that repeats one.")
    ] = False,
    accept_config: AcceptConfig = False,
    if_no_file: Annotated[
        IfNoFile, typer.Option(case_sensitive=False, help="With ok, exit 0.")
    ] = IfNoFile.ERROR,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Take a folder's files and apply their records. To restart, run the same command."""
    if (
        (request_type is not None or file_path is not None)
        if feed
        else (request_type is None or file_path is None)
    ):
        raise typer.BadParameter("give --request-type and --file-path, or else --feed.")

    def start(engine: "Engine") -> "Batch":
        from dataclasses import replace

        from ftran.batch import run as runs
        from ftran.batch.engine import Options

        source = (
            runs.Source.of_feed(engine.home, feed) if feed else runs.Source(str(request_type), str(file_path))
        )
        name = source.file_name if file_name is None else file_name
        source = replace(source, file_name=name, may_be_empty=if_no_file is IfNoFile.OK)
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
    for problem in batch.errors:
        complain(problem)
    has_record_errors = fail_on_record_errors and any(file.failed for file in batch.files.values())
    raise typer.Exit(batch.error_code.exit if batch.error_code else _RECORD_ERRORS_EXIT * has_record_errors)

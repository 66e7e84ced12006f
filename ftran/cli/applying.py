"""What the commands that apply records share: their options, their report and their exit."""

import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from ftran.cli.opening import engine_of
from ftran.cli.options import (
    HERE,
    AcceptConfig,
    ErrorLogPath,
    FailOnRecordErrors,
    HomeOption,
    JsonOption,
    MaxErrors,
    ThreadPool,
    Threads,
    WaitForWorkers,
)
from ftran.cli.output import complain, say
from ftran.errors import Code, FtranError

if TYPE_CHECKING:
    from ftran.batch.engine import Engine, Options
    from ftran.batch.result import Batch

Start = Callable[["Engine", "Options"], "Batch"]

_RECORD_ERRORS_EXIT = 4


def applying(command: Callable[..., Start]) -> Callable[..., None]:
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
    start: Start,
    error_log_path: ErrorLogPath = None,
    max_errors: MaxErrors = None,
    threads: Threads = None,
    thread_pool: ThreadPool = None,
    wait_for_workers: WaitForWorkers = None,
    accept_config: AcceptConfig = False,
    fail_on_record_errors: FailOnRecordErrors = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> NoReturn:
    from ftran.batch import notices
    from ftran.batch.engine import Options
    from ftran.batch.mishaps import explaining
    from ftran.batch.result import Batch
    from ftran.cli import summary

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
                notices.deliver_before_exit(engine)
    except FtranError as error:
        batch, lines = Batch(errors=[error]), []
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
    for problem in batch.errors:
        if not (has_said_held and problem.code.is_hold):
            complain(problem)


def leave(code: Code | None, fails_for_records: bool = False) -> NoReturn:
    raise typer.Exit(code.exit if code else _RECORD_ERRORS_EXIT * fails_for_records)

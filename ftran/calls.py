"""`ftran.run` and `ftran.plan`: the commands, for a Python program.

Each runs its command in a child process. So the host's signals, logging, modules and memory stay its own,
and two homes whose modules have one name never get each other's code.
"""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from ftran.errors import Code, FtranError

T = TypeVar("T")
StrPath = str | os.PathLike[str]

_USAGE_EXIT = 2
_STOP_SECONDS = 30
_LOG_LINE = re.compile(r"\d{4}-\d\d-\d\dT\S+ (INFO|WARNING|ERROR) (.*)")
_AGAIN = "Call it again: it goes on from where this one stopped."

log = logging.getLogger("ftran")


class RunOptions(TypedDict, total=False):
    """Those of `ftran run`, with _ for -."""

    feed: str | None
    request_type: str | None
    file_path: str | None
    file_name: str | None
    error_log_path: str | None
    max_errors: int | None
    threads: int | None
    thread_pool: str | None
    wait_for_workers: int | None
    file_chunks: bool
    allow_duplicate: bool
    accept_config: bool
    if_no_file: Literal["error", "ok"]
    fail_on_record_errors: bool


@dataclass(frozen=True)
class RunError:
    code: str
    message: str
    hint: str


@dataclass(frozen=True)
class _FileFigures:
    file_name: str
    status: str
    error_code: str | None
    error_message: str | None
    error_hint: str | None
    total: int
    processed: int
    failed: int
    skipped: int
    pending: int
    rows_inserted: int
    rows_changed: int
    rows_deleted: int
    rows_left: int


@dataclass(frozen=True)
class FileResult(_FileFigures):
    file_id: int
    archived_to: str | None
    error_log: str | None


@dataclass(frozen=True)
class TableResult:
    table: str
    inserted: int
    changed: int
    deleted: int


@dataclass(frozen=True)
class FilePlan(_FileFigures):
    tables: tuple[TableResult, ...]
    details: dict[str, Any] = field(repr=False)
    """All that `ftran plan --json` says of it."""


@dataclass(frozen=True)
class _Outcome:
    exit_code: int
    error_code: str | None
    errors: tuple[RunError, ...]
    """What went wrong, other than a file being refused."""


@dataclass(frozen=True)
class RunResult(_Outcome):
    batch_id: int | None
    status: str
    files: tuple[FileResult, ...]


@dataclass(frozen=True)
class PlanResult(_Outcome):
    files: tuple[FilePlan, ...]


class CommandFailed(FtranError):
    """The command did not exit with 0. `result` has all that it did."""

    def __init__(self, result: RunResult | PlanResult) -> None:
        refusals = (
            RunError(str(f.error_code), f"{f.file_name}: {f.error_message}", f.error_hint or "")
            for f in result.files
        )
        of_records = RunError(Code.TOO_MANY_ERRORS, "Records failed.", "`ftran records FILE_ID` shows why.")
        why = next((one for one in (*result.errors, *refusals) if one.code == result.error_code), of_records)
        super().__init__(Code(why.code), why.message, why.hint)
        self.result = result

    def __str__(self) -> str:
        return f"{self.code}: {self.message} {self.hint}".rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        return CommandFailed, (self.result,)


def run(
    home: StrPath | None = None,
    *,
    check: bool = True,
    environment: Mapping[str, str] | None = None,
    **options: Unpack[RunOptions],
) -> RunResult:
    """As `ftran run`. With `check`, any exit but 0 raises CommandFailed. `environment` adds variables."""
    exit_code, report = _command("run", home, (), options, environment)
    files = tuple(_made(FileResult, file) for file in report["files"])
    known = {"batch_id": None, "status": "ERROR"} | report
    result = _made(RunResult, known, exit_code=exit_code, errors=_problems(report), files=files)
    if check and exit_code:
        raise CommandFailed(result)
    return result


def plan(
    home: StrPath | None = None,
    *,
    files: Sequence[StrPath] = (),
    check: bool = True,
    environment: Mapping[str, str] | None = None,
    **options: Unpack[RunOptions],
) -> PlanResult:
    """As `ftran plan`, for the folder's files or else the given local ones."""
    paths = [files] if isinstance(files, str | os.PathLike) else files
    exit_code, report = _command("plan", home, paths, options, environment)
    plans = tuple(
        _made(FilePlan, file, details=file, tables=tuple(_made(TableResult, one) for one in file["tables"]))
        for file in report["files"]
    )
    result = PlanResult(exit_code, report["error_code"], _problems(report), plans)
    if check and exit_code:
        raise CommandFailed(result)
    return result


def _made(kind: type[T], data: Mapping[str, Any], **given: object) -> T:
    names = [one.name for one in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: given[name] if name in given else data[name] for name in names})


def _problems(report: Mapping[str, Any]) -> tuple[RunError, ...]:
    return tuple(_made(RunError, one) for one in report["errors"])


def _command(
    name: str,
    home: StrPath | None,
    paths: Sequence[StrPath],
    options: Mapping[str, object],
    environment: Mapping[str, str] | None,
) -> tuple[int, dict[str, Any]]:
    for unknown in options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"ftran.{name}() takes no argument {unknown!r}")
    flags = [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
        for key, value in {"home": None if home is None else os.fspath(home), **options}.items()
        if value is not None and value is not False
    ]
    with tempfile.TemporaryFile() as report:
        # -P, or a file in the host's working folder could stand in for a library.
        command = [sys.executable, "-P", "-m", "ftran", name, f"--report=/dev/fd/{report.fileno()}", *flags]
        variables = {**os.environ, **(environment or {}), "PYTHONIOENCODING": "utf-8"}
        exit_code, last_line = _logged(
            [*command, "--", *(os.fspath(path) for path in paths)], variables, report.fileno()
        )
        report.seek(0)
        text = report.read()
    if text.endswith(b"\n"):
        return exit_code if exit_code >= 0 else Code.INTERRUPTED.exit, json.loads(text)
    if exit_code == _USAGE_EXIT:
        raise ValueError(last_line.removeprefix("Error: "))
    if exit_code < 0 or exit_code == Code.INTERRUPTED.exit:
        problem = RunError(Code.INTERRUPTED.value, "ftran's process was stopped by a signal.", _AGAIN)
    else:
        message = f"ftran's process exited with {exit_code}, and gave no result. It last said: {last_line}"
        problem = RunError(Code.SETUP_FAULT.value, message, "The logger ftran has all that it said.")
    return Code(problem.code).exit, {"error_code": problem.code, "errors": [vars(problem)], "files": []}


def _logged(command: list[str], environment: dict[str, str], descriptor: int) -> tuple[int, str]:
    """Returns its exit code and its last line."""
    line = ""
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[descriptor],
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            for line in map(str.rstrip, child.stdout or ()):
                level, words = found.groups() if (found := _LOG_LINE.fullmatch(line)) else ("INFO", line)
                log.log(logging.getLevelNamesMapping()[level], "%s", words)
            child.wait()
        except BaseException:
            # Such as the host's time-out. The run notes where it stands, as for any SIGTERM.
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=_STOP_SECONDS)
            child.kill()
            raise
    return child.returncode, line

"""What commands share: their options, the home and its engine, and how they speak."""

import logging
import os
import pwd
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from ftran.changes import ColumnChange, RowChange
from ftran.errors import FtranError
from ftran.wording import counted, printable

if TYPE_CHECKING:
    from ftran.engine.context import Engine

log = logging.getLogger("ftran")


# The options and arguments that several commands take.


MAX_ID = 2**63 - 1
MAX_DAYS = 36_500
MAX_THREADS = 64
HOME_HELP = "The home folder. The default is FTRAN_HOME, or else the current folder."
TYPE_HELP = "The request type, as its file in request_types/ is named."
_DAY = ["%Y-%m-%d"]

HomeOption = Annotated[
    Path,
    typer.Option(
        "--home",
        envvar="FTRAN_HOME",
        show_default=False,
        help=HOME_HELP,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Report = Annotated[
    typer.FileTextWrite | None,
    typer.Option(
        "--report",
        metavar="FILE",
        lazy=False,
        help="Also write the result to this file as JSON, with messages, hints and row counts.",
    ),
]
FileId = Annotated[
    int,
    typer.Argument(min=1, max=MAX_ID, help="The file's id, as `ftran files` shows it.", show_default=False),
]
HERE = Path()
Output = Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")]
Entity = Annotated[str, typer.Argument(help="An entity in ftran.toml, such as customer.", show_default=False)]
EntityCode = Annotated[str, typer.Argument(help="The entity's code, such as C1001.", show_default=False)]
FirstDay = Annotated[
    datetime | None, typer.Option("--from", formats=_DAY, help="The first day to include, in local time.")
]
LastDay = Annotated[
    datetime | None, typer.Option("--to", formats=_DAY, help="The last day to include, in local time.")
]
LogFormat = Annotated[
    Literal["text", "json"],
    typer.Option(
        envvar="FTRAN_LOG_FORMAT",
        case_sensitive=False,
        help="With json, log one object per line, with time, level, logger and message.",
    ),
]


def pool_name(name: str | None) -> str | None:
    # The name becomes part of a LISTEN channel, which holds 63 bytes.
    if name is not None and not re.fullmatch(r"[A-Za-z0-9_.-]{1,40}", name):
        raise typer.BadParameter("use 1 to 40 letters, digits, dots, hyphens and underscores.")
    return name


ThreadPool = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=pool_name, help="Apply the records on this pool's workers."),
]
WaitForWorkers = Annotated[
    int | None,
    typer.Option(
        metavar="SECONDS",
        min=0,
        help="Exit 75 once the pool has had no workers for this long. The default is 60.",
    ),
]


ErrorLogPath = Annotated[
    str | None,
    typer.Option(
        help="An existing folder, such as @SHARED_DIR/log, in which each file with errors gets "
        "NAME.FILE_ID.errors.csv."
    ),
]
MaxErrors = Annotated[
    int | None,
    typer.Option(
        min=0,
        help="Stop a file once more records than this have failed. It overrides `max_errors`, and also "
        "applies to retries.",
    ),
]
Threads = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_THREADS,
        help="How many units to apply at once. The default is one per core, up to 8, or all of a "
        "pool's threads.",
    ),
]
AcceptConfig = Annotated[
    bool,
    typer.Option(
        "--accept-config",
        help="Finish a file with the current services, `key` and `serial`, although they were edited "
        "after it was accepted.",
    ),
]
FailOnRecordErrors = Annotated[
    bool, typer.Option("--fail-on-record-errors", help="Exit 4 if any record failed.")
]


class IfNoFile(StrEnum):
    ERROR = "error"
    OK = "ok"


TypeCode = Annotated[str | None, typer.Option(help=TYPE_HELP)]
FilePath = Annotated[str | None, typer.Option(help="The drop folder, such as @SHARED_DIR/in.")]
FileName = Annotated[
    str | None,
    typer.Option(
        help="Pick up only this name or pattern. As in SQL, CUST% starts with CUST and %CUST ends with "
        "it. It is case-sensitive, and the extension is optional."
    ),
]
FeedName = Annotated[
    str | None, typer.Option(help="A feed in ftran.toml, instead of --request-type and --file-path.")
]
AllowDuplicate = Annotated[
    bool,
    typer.Option(
        "--allow-duplicate",
        help="Accept a duplicate or overlapping file and apply its records again. `record_id` still "
        "skips repeats.",
    ),
]
WhenNoFile = Annotated[
    IfNoFile, typer.Option(case_sensitive=False, help="With ok, exit 0 when there is no file to pick up.")
]
RequiredTypeCode = Annotated[str, typer.Option(help=TYPE_HELP, show_default=False)]


# Opening the home, and ending on an error.


@contextmanager
def opened(home: Path) -> Iterator["Engine"]:
    with reporting_any(), engine_of(home) as engine:
        yield engine


def engine_of(home: Path) -> "Engine":
    from ftran.config.home import Home
    from ftran.engine.context import Engine

    return Engine(Home.load(home), _actor(), _Progress())


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except FtranError as error:
        complain(error)
        raise typer.Exit(error.code.exit) from None


@contextmanager
def reporting_any() -> Iterator[None]:
    """As `reporting`, for whatever goes wrong. It loads the engine's libraries."""
    from ftran.engine.error_mapping import explaining

    usage = None
    with reporting(), explaining():
        try:
            yield
        except (typer.BadParameter, typer.Abort) as error:
            usage = error  # Typer answers these itself.
    if usage:
        raise usage


def _actor() -> str:
    """Anyone can set a variable, so only root, who could be anyone anyway, is believed about sudo."""
    uid = os.getuid()
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = f"uid {uid}"
    caller = os.environ.get("SUDO_USER") if uid == 0 else None
    return f"{caller} as {user}" if caller else user


# Results go to stdout, and logs and errors to stderr.

_COLOURS = {"COMPLETE": "green", "PROCESSED": "green", "ok": "green", "PENDING": "yellow", "RETRY": "yellow"}

_SECONDS_BETWEEN_LINES = 10
_STEPS_IN_FULL = 20


def say(*lines: str) -> None:
    for line in lines:
        typer.echo(line)


def coloured(status: str) -> str:
    return typer.style(status, fg=_COLOURS.get(status.strip(), "red"), bold=True)


def when(moment: datetime | None, *, seconds: bool = False) -> str:
    """In this machine's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M{':%S' * seconds}}" if moment else ""


def error_lines(code: str, text: str, hint: str | None) -> list[str]:
    return [f"{coloured(code)}: {printable(text)}", *([f"HINT: {printable(hint)}"] if hint else [])]


def complain(error: FtranError) -> None:
    for line in error_lines(error.code, error.text, error.hint):
        typer.echo(line, err=True)


def table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Aligned lines, with numbers to the right."""
    cells = [[_cell(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    right = [any(isinstance(row[index], int | Decimal) for row in rows) for index in range(len(heads))]
    return [
        "  ".join(
            cell.rjust(width) if is_number else cell.ljust(width)
            for cell, width, is_number in zip(row, widths, right, strict=True)
        ).rstrip()
        for row in cells
    ]


def _cell(value: object) -> str:
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else printable(value)


def row_line(row: RowChange) -> str:
    """Such as: change code 'C1': city 'Oslo' -> 'Bern'"""

    def shown(one: ColumnChange, *texts: str | None) -> str:
        quoted = ("null" if text is None else f"'{text}'" for text in texts)
        return f"{one.column} {'(hidden)' if one.hidden else ' -> '.join(quoted)}"

    key = ", ".join(shown(one, one.value) for one in row.key)
    values = ", ".join(
        shown(one, one.before, one.after) if row.action == "change" else shown(one, one.value)
        for one in row.values
    )
    return printable(f"{row.action} {': '.join(filter(None, [key, values]))}")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar takes stderr over while it is shown.
        print(printable(self.format(record)), file=sys.stderr, flush=True)


def start_logging() -> None:
    handler = _StderrHandler()
    if not sys.stderr.isatty():
        handler.setFormatter(
            logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
        )
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


class _Progress:
    """A bar on a terminal, and a plain log line now and then elsewhere."""

    def __init__(self) -> None:
        self._steps, self._last_line = 0, time.monotonic()

    def __call__(self, doing: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
        if sys.stderr.isatty():
            return _progress_bar(doing, total)
        self._steps += 1
        # Of many small files, a few are enough to show that the batch moves.
        if self._steps <= _STEPS_IN_FULL or time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("%s", doing if total is None else f"{doing}: {counted(total, 'record')}")
        return _progress_lines(doing, total)


@contextmanager
def _progress_bar(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f}" + (f" of {total:,}" if total else "") + " records"),
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(doing), total=total)
        yield lambda records: bar.advance(task, records)


@contextmanager
def _progress_lines(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    done, last_line, lock = 0, time.monotonic(), threading.Lock()
    of_total = "" if total is None else f" of {total:,}"

    def count(records: int) -> None:
        nonlocal done, last_line
        with lock:
            done += records
            if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info("%s: %s%s records", doing, f"{done:,}", of_total)

    yield count


# The lists of commands in --help.


TASKS = {
    "Set up": ("demo", "init", "check", "test", "db", "help"),
    "Apply files": ("run", "plan", "template", "upload", "uploads"),
    "Send files": ("export",),
    "See what happened": (
        "status",
        "files",
        "records",
        "find",
        "reconcile",
        "marks",
        "download",
        "history",
        "blame",
    ),
    "Decide on a held file": ("preview", "approve", "decline", "release"),
    "Put things right": ("rejects", "correct", "mark", "process", "cancel", "undo"),
    "Run as a service": ("daemon", "worker", "portal"),
    "Administer": ("user", "token", "outbox", "purge", "erase", "recover", "migrate-history"),
}


class WholeSentences(TyperGroup):
    """Lists each command in --help with the first sentence of its own help, on as many lines as that takes.

    Typer cuts a summary off at the line's end. Its panels would not, but they load rich, which is slow.
    """

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {"Commands": list(self.commands)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in self.sections().items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return re.split(r"(?<=\.)\s", self.commands[name].help or "")[0]


class CommandsByTask(WholeSentences):
    def sections(self) -> Mapping[str, Sequence[str]]:
        return TASKS


def require_days_in_order(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise typer.BadParameter("--from is after --to.")

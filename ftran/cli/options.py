"""The options and arguments that several commands take, each declared once."""

import re
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

MAX_ID = 2**63 - 1
MAX_DAYS = 36_500
MAX_THREADS = 64
TYPE_HELP = "The stem of a file in request_types/."
_DAY = ["%Y-%m-%d"]

HomeOption = Annotated[
    Path,
    typer.Option(
        "--home", envvar="FTRAN_HOME", show_default=False, help="The home. Default: the current folder."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
FileId = Annotated[
    int, typer.Argument(min=1, max=MAX_ID, help="As `ftran files` shows it.", show_default=False)
]
HERE = Path()
Output = Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")]
Entity = Annotated[str, typer.Argument(help="An entity in ftran.toml.", show_default=False)]
EntityCode = Annotated[str, typer.Argument(help="Its code.", show_default=False)]
FirstDay = Annotated[datetime | None, typer.Option("--from", formats=_DAY, help="The first day.")]
LastDay = Annotated[datetime | None, typer.Option("--to", formats=_DAY, help="The last day.")]
LogFormat = Annotated[
    Literal["text", "json"],
    typer.Option(envvar="FTRAN_LOG_FORMAT", case_sensitive=False, help="With json, an object a line."),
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
    typer.Option(metavar="SECONDS", min=0, help="Exit 75 once the pool is empty this long. Default: 60."),
]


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


TypeCode = Annotated[str | None, typer.Option(help=TYPE_HELP)]
FilePath = Annotated[str | None, typer.Option(help="The folder of the files, such as @SHARED_DIR/in.")]
FileName = Annotated[str | None, typer.Option(help="A name, or CUST%, %CUST or %CUST%. Default: all.")]
FeedName = Annotated[str | None, typer.Option(help="A feed in ftran.toml, in place of the type and path.")]
AllowDuplicate = Annotated[bool, typer.Option("--allow-duplicate", help="Take a file that repeats one.")]
WhenNoFile = Annotated[IfNoFile, typer.Option(case_sensitive=False, help="With ok, exit 0.")]
RequiredTypeCode = Annotated[str, typer.Option(help=TYPE_HELP, show_default=False)]

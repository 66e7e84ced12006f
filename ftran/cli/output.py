"""How commands speak: results on stdout, and logs and errors on stderr."""

import logging
import sys
from collections.abc import Sequence
from datetime import datetime

import typer

from ftran.changes import ColumnChange, RowChange
from ftran.errors import FtranError
from ftran.safe_text import printable

_COLOURS = {"COMPLETE": "green", "PROCESSED": "green", "ok": "green", "PENDING": "yellow", "RETRY": "yellow"}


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
    cells = [["" if value is None else printable(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    right = [any(isinstance(row[index], int) for row in rows) for index in range(len(heads))]
    return [
        "  ".join(
            cell.rjust(width) if is_number else cell.ljust(width)
            for cell, width, is_number in zip(row, widths, right, strict=True)
        ).rstrip()
        for row in cells
    ]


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


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar takes stderr over while it is shown.
        print(printable(self.format(record)), file=sys.stderr, flush=True)


def start_logging() -> None:
    handler = _Lines()
    if not sys.stderr.isatty():
        handler.setFormatter(
            logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
        )
    log = logging.getLogger("ftran")
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False

"""A row's TEXT: a JSON array of its cells, which also tells an error cell from the text #N/A."""

import msgspec
import polars as pl

from ftran.formats.xlsx_cells import TOO_LONG


class Unfit(msgspec.Struct, frozen=True, omit_defaults=True):
    """A cell that no field may take."""

    error: str | None = None
    number: str | None = None


Cell = str | Unfit | None

_DECODER = msgspec.json.Decoder(list[Cell])


def encode(row: list[Cell]) -> str:
    return msgspec.json.encode(row).decode()


def decode(text: str) -> list[Cell]:
    return _DECODER.decode(text)


def put(row: list[Cell], column: int, value: Cell) -> None:
    row.extend([""] * (column + 1 - len(row)))
    row[column] = value


def of_lines(lines: pl.Series, cells: pl.DataFrame) -> list[str]:
    """The TEXT of some rows of a sheet."""
    rows: dict[int, list[Cell]] = {line: [] for line in lines}
    wanted = cells.filter(pl.col("line").is_in(lines.implode()))
    for line, column, text, number, problem in wanted.select(
        "line", "column", "text", "number", "problem"
    ).rows():
        unfit = Unfit(number=number) if problem == TOO_LONG else Unfit(error=text)
        put(rows[line], column, unfit if problem else text)
    return [encode(row) for row in rows.values()]

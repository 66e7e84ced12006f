"""The table work_unit: records that are still to be applied, as blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from ftran.store import frames
from ftran.store.database import Connection

_ONE = "file_id = %s AND unit_no = %s"


@dataclass(frozen=True)
class Unit:
    file_id: int
    unit_no: int
    lane: int
    first_record: int
    record_count: int
    crashes: int = 0
    """How often a worker was lost at these records."""


def add(connection: Connection, unit: Unit, block: memoryview) -> None:
    statement = "INSERT INTO ftran.work_unit VALUES (%s, %s, %s, %s, %s, %b, %s)"
    *place, crashes = vars(unit).values()
    connection.execute(statement, [*place, block, crashes])


def of_file(connection: Connection, file_id: int) -> list[Unit]:
    """In the order in which each lane's units must run."""
    query = (
        "SELECT unit_no, lane, first_record, record_count, crashes FROM ftran.work_unit WHERE file_id = %s"
    )
    return [Unit(file_id, *row) for row in connection.execute(f"{query} ORDER BY unit_no", [file_id])]


def by_lane(listed: list[Unit], lanes: int) -> dict[int, list[Unit]]:
    """Each lane's units, in order. Where they are in more lanes than this, lanes are joined."""
    queues: dict[int, list[Unit]] = {}
    for unit in listed:
        queues.setdefault(unit.lane % lanes, []).append(unit)
    return queues


def set_crashes(connection: Connection, unit: Unit, crashes: int) -> None:
    statement = f"UPDATE ftran.work_unit SET crashes = %s WHERE {_ONE}"
    connection.execute(statement, [crashes, unit.file_id, unit.unit_no])


def move_behind(connection: Connection, unit: Unit, last: int, number: int) -> None:
    """Give the lane's units after this one, up to the number `last`, numbers above `number`."""
    connection.execute(
        "UPDATE ftran.work_unit SET unit_no = unit_no + %s"
        " WHERE file_id = %s AND lane = %s AND unit_no > %s AND unit_no <= %s",
        [number - unit.unit_no, unit.file_id, unit.lane, unit.unit_no, last],
    )


def idle(connection: Connection, file_id: int) -> set[int]:
    """The numbers of the units that no transaction has taken."""
    query = "SELECT unit_no FROM ftran.work_unit WHERE file_id = %s FOR KEY SHARE SKIP LOCKED"
    return {unit_no for (unit_no,) in connection.execute(query, [file_id])}


def read(connection: Connection, unit: Unit) -> pl.DataFrame | None:
    return _block(connection, f"SELECT block FROM ftran.work_unit WHERE {_ONE}", unit)


def take(connection: Connection, unit: Unit) -> pl.DataFrame | None:
    """Remove a unit, in the transaction that settles its records. None where another has done so."""
    return _block(connection, f"DELETE FROM ftran.work_unit WHERE {_ONE} RETURNING block", unit)


def remove_if_whole(connection: Connection, unit: Unit, record_count: int) -> bool:
    """As `take`, for a unit that was read before, if it still has that many records."""
    statement = f"DELETE FROM ftran.work_unit WHERE {_ONE} AND first_record = %s AND record_count = %s"
    return bool(
        connection.execute(statement, [unit.file_id, unit.unit_no, unit.first_record, record_count]).rowcount
    )


def _block(connection: Connection, statement: str, unit: Unit) -> pl.DataFrame | None:
    row = connection.execute(statement, [unit.file_id, unit.unit_no], binary=True).fetchone()
    return frames.unpack(row[0]) if row else None


def add_lines(connection: Connection, file_id: int, block_no: int, lines: pl.DataFrame) -> None:
    statement = "INSERT INTO ftran.file_request_lines VALUES (%s, %s, %b)"
    connection.execute(statement, [file_id, block_no, frames.pack(lines)])


def lines(connection: Connection, file_id: int) -> Iterator[pl.DataFrame]:
    query = (
        "SELECT block_no, block FROM ftran.file_request_lines"
        " WHERE file_id = %s AND block_no > %s ORDER BY block_no LIMIT 1"
    )
    block_no = -1
    while row := connection.execute(query, [file_id, block_no], binary=True).fetchone():
        block_no = row[0]
        yield frames.unpack(row[1])

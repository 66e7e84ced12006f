"""What is left of an erased record: its ticket, and the digest by which a correction knows it."""

from collections.abc import Sequence

import polars as pl

from ftran.config.type_spec import Field, child_of
from ftran.errors import Code, FtranError
from ftran.features.duplicates import hash_index
from ftran.records import digests
from ftran.records.columns import RECORD_NO
from ftran.records.digests import DIGEST
from ftran.store import details, queries
from ftran.store.database import Connection
from ftran.store.files import File

SQL = queries.load(__package__, "erase.sql")


def digests_of(connection: Connection, file: File, fields: Sequence[Field]) -> dict[int, int]:
    """By number, the digest that each erased record had, as a signed number. For a correction."""
    ((listed,),) = connection.execute(SQL["erased_numbers"], [file.file_id]) if file.erased_at else [(None,)]
    numbers = details.as_numbers(listed).unique().cast(pl.Int32)
    found: dict[int, int] = {}
    compared = [one for one in digests.fields_in(file.compared_by) if not child_of(one.name)]
    is_comparable = numbers.len() and digests.basis(compared) == digests.basis(fields)
    for block in hash_index.digests(connection, file.file_id, str(file.compared_by)) if is_comparable else ():
        own = block.filter(pl.col(RECORD_NO).is_in(numbers.implode()))
        found |= dict(own.select(RECORD_NO, pl.col(DIGEST).reinterpret(signed=True)).iter_rows())
    if len(found) < numbers.len():
        raise FtranError(
            Code.CANNOT_CORRECT,
            f"Some records of {file} were erased, and nothing shows whether a correction repeats them.",
            "Send just the records that are still missing, as a new file under a new name.",
        )
    return found


def ticket_of(connection: Connection, file: File, record_no: int) -> str | None:
    """That under which the record was erased, if it was."""
    row = connection.execute(SQL["ticket"], [file.file_id, record_no]).fetchone() if file.erased_at else None
    return row[0] if row else None

"""What has become of records, whichever file they are in."""

from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "fates.sql")


def find(connection: Connection, source: str, into: str) -> None:
    """Copy a temporary table with `file_id` and `record_no` to another, with the columns of fates.sql."""
    connection.execute(f"ANALYZE {source}")
    ((listed,),) = connection.execute(_SQL["with_units"].format(source=source))
    connection.execute(_SQL["find"].format(source=source, into=into, with_units=listed))
    connection.execute(f"DROP TABLE {source}; ANALYZE {into}")

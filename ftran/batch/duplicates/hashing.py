"""Makes the hashes of a file's records: as it is read, or later from those that are kept."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from ftran.batch.applying.other_files import typed_by
from ftran.batch.type_check import checked_for_all_feeds
from ftran.config.field import Field
from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.errors import FtranError
from ftran.records import digests
from ftran.records.columns import RECORD_NO
from ftran.records.digests import DIGEST, ID
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.reports import stored
from ftran.services.plan import Plan
from ftran.store import details, files, hash_blocks, queries
from ftran.store.database import Connection
from ftran.store.files import File

SQL = queries.load(__package__, "duplicates.sql")

_DIGESTS_IN_A_BLOCK = 2**18
_IDS_IN_A_BLOCK = 2**16  # One id that is found again has its whole block read.


class Hasher:
    """Stores the digests of a file's records, their ids, or both."""

    def __init__(
        self,
        connection: Connection,
        file_id: int,
        request_type: RequestType,
        id_fields: Sequence[Field] = (),
        *,
        keeps_digests: bool = True,
    ) -> None:
        self._connection, self._file_id = connection, file_id
        self._fields, self._id_fields = request_type.compared_fields, id_fields
        self._keeps_digests = keeps_digests
        self.compared_by = digests.basis(self._fields)
        self._held: list[pl.DataFrame] = []
        self._blocks = self._count = self._sum = 0

    def add(self, records: pl.DataFrame, transform: Transform) -> None:
        parsed = transform.values(records, {field.name for field in (*self._fields, *self._id_fields)})
        hashes = (
            digests.of_ids(records, parsed, self._id_fields) if self._id_fields else records.select(RECORD_NO)
        )
        self._held.append(hashes.with_columns(digests.of_records(records, parsed, self._fields)))
        if sum(part.height for part in self._held) >= _DIGESTS_IN_A_BLOCK:
            self._store()

    def finish(self) -> str | None:
        """The file's `records_sha256`. Files without records have none."""
        if self._held:
            self._store()
        return digests.of_file(self.compared_by, self._count, self._sum) if self._count else None

    def _store(self) -> None:
        hashes = pl.concat(self._held).cast({RECORD_NO: pl.Int32})
        self._held = []
        self._count += hashes.height
        self._sum += int(hashes[DIGEST].cast(pl.Int128).sum())
        if self._keeps_digests:
            block = hashes.select(RECORD_NO, DIGEST)
            hash_blocks.add_digests(self._connection, self._file_id, self.compared_by, self._blocks, block)
            self._blocks += 1
        for block in hashes.drop_nulls(ID).iter_slices(_IDS_IN_A_BLOCK) if self._id_fields else ():
            hash_blocks.add_ids(self._connection, self._file_id, block)


def kept_records(
    connection: Connection, file: File, request_type: RequestType
) -> Iterator[tuple[pl.DataFrame, Transform]]:
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    return ((records, transform) for records in stored.everywhere(connection, file, details.STATUSES))


def digest_older_files(connection: Connection, typed: RequestType) -> None:
    """Those from before there were digests. `typed` is the request type of a plan."""
    for file in files.where(connection, SQL["undigested"], request_type=typed.code):
        request_type = typed_by(files.request_type(connection, file), typed)
        with connection.transaction():
            if not connection.execute(SQL["claim_undigested"], [file.file_id]).rowcount:
                continue
            hasher = Hasher(connection, file.file_id, request_type)
            for records, transform in kept_records(connection, file, request_type):
                hasher.add(records, transform)
            files.update(
                connection, file.file_id, records_sha256=hasher.finish(), compared_by=hasher.compared_by
            )


def digest_all_older_files(connection: Connection, home: Home) -> None:
    """At an upgrade, so that no run has to. A broken request type is left for its own run to report."""
    for (code,) in connection.execute(SQL["types_undigested"]).fetchall():
        with suppress(FtranError):
            plan = Plan.make(connection, checked_for_all_feeds(home, home.request_type(code)))
            digest_older_files(connection, plan.request_type)

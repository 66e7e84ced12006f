"""A file's errors, grouped by cause: for summaries, alerts, reports, previews and the portal."""

import json
from collections.abc import Collection, Iterable
from typing import TypeVar

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from ftran.errors import RecordCode
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.frames import quote_text
from ftran.wording import ANY_CHILD_PLACE, cause_clause

_SQL = queries.load(__package__, "error_groups.sql")
_IN_A_SUMMARY = 5

# The parts of a record's first cause: in its row, and where `of_file` has parsed them once.
_IN_ROW = {name: f"(errors #>> '{{0,{name}}}')" for name in ("code", "message", "detail")}
_PARSED = {name: name for name in _IN_ROW}

LEFT_BY_CANCEL = "left"
"""The `cause_id` of the records that are IGNORE though no person ignored them."""
UNSETTLED = ("ERROR", "RETRYLIMITEXCEED", "RETRY")
COUNTED_AT_ONCE = 10_000


class Telling(Struct, frozen=True):
    """The codes under which a service's own words tell causes apart, and the words to which those are cut."""

    codes: tuple[RecordCode, ...] = ()
    vocabulary: frozenset[str] | None = None


BY_CODE_ALONE = Telling()


class ErrorGroup(Struct, frozen=True):
    """Records that fail for one cause."""

    count: int
    first_line: int
    field: str | None
    code: str
    message: str

    @property
    def summary(self) -> str:
        """To follow "line" or "row"."""
        more = f" and {self.count - 1:,} more" * (self.count > 1)
        return f"{self.first_line}{more}: {cause_clause(self.field, self.message)}"


class StoredErrorGroup(ErrorGroup, frozen=True):
    """Of records with rows in one status, each under its first cause."""

    status: str
    cause_id: str
    first_record: int
    detail: str | None
    """The words in which a service refused the first, if they were asked for."""
    words: str | None
    """What a service said of them all, where that tells causes apart."""


G = TypeVar("G", bound=ErrorGroup)


def combined(groups: Iterable[G]) -> list[G]:
    """One group for each cause, as its first record has it. The commonest come first."""
    found: dict[object, G] = {}
    for one in sorted(groups, key=lambda one: one.first_line):
        cause = (one.field, one.code, one.message, isinstance(one, StoredErrorGroup) and one.words)
        first = found.get(cause)
        found[cause] = replace(first, count=first.count + one.count) if first else one
    return sorted(found.values(), key=lambda one: -one.count)


def of_frame(errors: pl.DataFrame, line: pl.Expr) -> list[ErrorGroup]:
    """From a row for each error, with its field, code and message. They quote no record."""
    message = pl.col("message").str.replace(ANY_CHILD_PLACE, "")
    grouped = errors.group_by("field", "code", message).agg(count=pl.len(), first_line=line.min())
    return [ErrorGroup(**row) for row in grouped.iter_rows(named=True)]


def of_file(
    connection: Connection,
    file_id: int,
    limit: int | None,
    *,
    quoting: bool = False,
    statuses: Collection[str] = UNSETTLED,
    by_words: Telling = BY_CODE_ALONE,
) -> list[StoredErrorGroup]:
    """Among its first `limit` records in those statuses. The commonest come first."""
    parameters = {"file_id": file_id, "limit": limit, "quoting": quoting, "statuses": list(statuses)}
    parts = _grouping(_PARSED, by_words)
    query = _SQL["of_file"].format(cause_id=_SQL["cause_id"].format(**parts | {"words": "words"}), **parts)
    return [StoredErrorGroup(*row) for row in connection.execute(query, parameters, prepare=False)]


def cause_id_sql(by_words: Telling) -> str:
    """Of a row of file_request_detail. Under the codes `by_words`, a service's own words tell causes apart.

    Give only those whose words the reader may see: they could be guessed from the id.
    """
    return _SQL["cause_id"].format(**_grouping(_IN_ROW, by_words))


def _grouping(cause: dict[str, str], by_words: Telling) -> dict[str, str]:
    if by_words.vocabulary is not None:
        # The statements have parameters, so a % must not stand in them.
        known = quote_text(json.dumps(dict.fromkeys(by_words.vocabulary)).replace("%", r"\u0025"))
        cause = cause | {"detail": f"ftran.in_own_words({cause['detail']}, {known}, false)"}
    codes = f"'{{{','.join(by_words.codes)}}}'"
    words = _SQL["words"].format(codes=codes, **cause) if by_words.codes else "NULL::text"
    # Records fail for one cause whichever of their children gives it.
    message = f"regexp_replace({cause['message']}, {quote_text(ANY_CHILD_PLACE)}, '')"
    return {"left": LEFT_BY_CANCEL, "words": words, "message": message, "detail": cause["detail"]}


def words_by_record(connection: Connection, file_id: int, by_words: Telling) -> dict[int, str | None]:
    """What tells apart the first causes of the first COUNTED_AT_ONCE records that failed."""
    query = _SQL["words_by_record"].format(**_grouping(_IN_ROW, by_words))
    parameters = {"file_id": file_id, "limit": COUNTED_AT_ONCE}
    return dict(connection.execute(query, parameters, prepare=False).fetchall())


def commonest(
    connection: Connection,
    file_id: int,
    *,
    quoting: bool = False,
    vocabulary: frozenset[str] | None = None,
    most: int = _IN_A_SUMMARY,
    limit: int | None = COUNTED_AT_ONCE,
) -> list[ErrorGroup]:
    """They hold no values, unless `quoting` adds the words in which a service refused a record."""
    by_words = Telling((RecordCode.SERVICE_REFUSED,), vocabulary)
    groups = of_file(connection, file_id, limit, quoting=quoting, by_words=by_words)
    own = combined(one for one in groups if one.message and one.code != RecordCode.ROLLED_BACK)
    # A script may have other words for each record. Those that find no room still count, as one cause.
    room = most if len(own) <= most else most - 1
    listed = combined([*own[:room], *(replace(one, words=None) for one in own[room:])])[:most]
    return [replace(one, message=_in_a_summary(one, listed[:at])) for at, one in enumerate(listed)]


def _in_a_summary(group: StoredErrorGroup, earlier: list[StoredErrorGroup]) -> str:
    if group.detail is not None:
        return f"was refused{'. The first' * (group.count > 1)}: {group.detail}"
    is_another = any((one.field, one.message) == (group.field, group.message) for one in earlier)
    return f"{group.message}, for another reason" if is_another else group.message


def records_of(
    connection: Connection,
    file_id: int,
    status: str,
    cause_id: str | None,
    by_words: Telling = BY_CODE_ALONE,
) -> list[int]:
    parameters = {"file_id": file_id, "status": status, "cause_id": cause_id}
    query = _SQL["records_of"].format(cause_id=cause_id_sql(by_words))
    return list(connection.execute(query, parameters, prepare=False, binary=True).fetchall()[0][0])

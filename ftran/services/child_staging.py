"""The temporary tables from which services read the children of a unit's records."""

from collections.abc import Collection

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Child, Service
from ftran.records import children
from ftran.records.children import CHILD_NO, OWNER
from ftran.records.columns import CLEARED, POSITION, RECORD_NO, unfit
from ftran.records.keys import Key
from ftran.services import staging
from ftran.store import frames, queries
from ftran.store.database import Connection
from ftran.store.frames import quote_name, quote_text
from ftran.wording import CHILD_PLACE

_SQL = queries.load(__package__, "child_staging.sql")

REPEATS = "#repeats"
"""Whether a child is for the same row as an earlier one of its record, and so needs another statement."""
_IN_HAND = "AND child_no BETWEEN (SELECT ftran_first_child) AND (SELECT ftran_last_child)"


def table(name: str) -> str:
    return "pg_temp." + quote_name(f"ftran_children_{name.lower()}")


def view_name(name: str) -> str:
    """Of the view that has a row for each child, with its record's fields."""
    return f"ftran_each_{name.lower()}"


def long_name(child: Child) -> str:
    """Of the view that scripts read. It has the children's own name too, unless a table has that."""
    return f"ftran_records_{child.name.lower()}"


def namesake(connection: Connection, name: str) -> str | None:
    """The table that a view of that name would hide from scripts and triggers."""
    found = connection.execute(_SQL["would_hide"], [name.lower()]).fetchone()
    return str(found[0]) if found else None


def _add_short_name(connection: Connection, child: Child) -> None:
    if not namesake(connection, child.name):
        short, long = staging.column(child.name), quote_name(long_name(child))
        connection.execute(f"CREATE TEMP VIEW {short} AS TABLE pg_temp.{long}")


def create(connection: Connection, request_type: RequestType, zoned: Collection[str]) -> None:
    """Once the records' own table is there."""
    has_script = any(service.kind == "sql" for service in request_type.services)
    if has_script and request_type.children:
        connection.execute(_SQL["index_records"])
    for child in request_type.children:
        extras = (f"{quote_name(name)} text" for name in (CLEARED, *_unfit(request_type, child.name)))
        parts = {
            "table": table(child.name),
            "columns": ", ".join([*staging.definitions(child.qualified_fields, zoned), *extras]),
            "view": quote_name(view_name(child.name)),
            "rows": _with_records(request_type, child, ""),
            "name": quote_name(long_name(child)),
            "fields": ", ".join(f"c.{staging.column(field.name)}" for field in child.fields),
        }
        connection.execute(_SQL["create"].format(**parts))
        if has_script:
            connection.execute(_SQL["for_scripts"].format(**parts))
            _add_short_name(connection, child)


def source(request_type: RequestType, each: str | None) -> str:
    """What a step of a stage reads: the records, or those of their children that it has in hand."""
    return f"({_with_records(request_type, request_type.child(each), _IN_HAND)})" if each else staging.TABLE


def _with_records(request_type: RequestType, child: Child, condition: str) -> str:
    own = [staging.column(name) for name in ("child_no", *(field.name for field in child.fields))]
    around = (staging.column(field.name) for field in request_type.fields)
    columns = [
        *(f"s.{name}" for name in around if name not in own),
        *(f"c.{name}" for name in (*own, *map(quote_name, _unfit(request_type, child.name)))),
    ]
    return _SQL["with_records"].format(
        columns=", ".join(columns),
        place=quote_text(CHILD_PLACE.replace("{}", "%s")),
        table=table(child.name),
        condition=condition,
    )


def _unfit(request_type: RequestType, name: str) -> list[str]:
    services = enumerate(request_type.services, 1)
    return [unfit(number) for number, service in services if service.when and service.each == name]


def load(
    connection: Connection,
    records: pl.DataFrame,
    request_type: RequestType,
    repeats: dict[str, pl.Series],
    *,
    analyze: bool,
) -> None:
    """`repeats` is REPEATS, for the children that have any."""
    for child in request_type.children:
        rows = _rows(records, child.name)
        rows = rows.with_columns(repeats[child.name].alias(REPEATS)) if child.name in repeats else rows
        staging.fill(connection, table(child.name), rows, analyze=analyze)


def load_plainly(connection: Connection, records: pl.DataFrame, child: Child) -> None:
    """As `staging.load_plainly`, for the children of records that are not staged."""
    names = ["record_no", "child_no", *(field.name.lower() for field in child.fields)]
    name, columns = quote_name(long_name(child)), ", ".join(map(quote_name, names))
    connection.execute(_SQL["plain"].format(name=name, columns=columns, table=table(child.name)))
    _add_short_name(connection, child)
    if child.name in records.columns:
        frames.copy_into(connection, f"pg_temp.{name}", _rows(records, child.name).select(names))


def _rows(records: pl.DataFrame, name: str) -> pl.DataFrame:
    rows = children.exploded(records, name, RECORD_NO).drop(OWNER, CHILD_NO)
    return rows.rename({RECORD_NO: "record_no"}).rename(lambda one: one.rpartition(".")[2].lower())


def order_of(
    records: pl.DataFrame, matches: list[tuple[str, Key]]
) -> tuple[list[pl.DataFrame], dict[str, pl.Series]]:
    """No statement may write one row twice. The records are numbered, and the keys are those of rows.

    Returns frames that pair a POSITION with a `twin` that must be in an earlier set, and REPEATS.
    """
    pairs, repeats = [], dict[str, pl.Series]()
    for name, key in matches:
        own = [one for one in key.names if one in records.columns]
        rows = children.exploded(records, name, RECORD_NO, POSITION, *own)
        hashes = rows.select(key.hash()).to_series()
        if hashes.n_unique() == rows.height:
            continue
        twins = rows.select(POSITION, twin=pl.col(POSITION).shift().over(pl.lit(hashes)))
        within = (twins[POSITION] == twins["twin"]).fill_null(False)
        repeats[name] = within | repeats.get(name, False)
        # Only a record that is a set by itself has its children applied in parts.
        alone = twins[POSITION].filter(within).unique()
        alone = pl.concat([alone, alone.filter(alone < records.height) + 1])
        pairs += [
            twins.filter(~within).drop_nulls(),
            alone.to_frame().with_columns(twin=pl.col(POSITION) - 1),
        ]
    return pairs, repeats


def in_parts(service: Service, statements: list[str]) -> list[str]:
    """A service's statements, for all the children of a set, or for each part of one record's."""
    if not service.each:
        return statements
    return [_SQL["in_parts"].format(table=table(service.each), statements="\n".join(statements))]


def in_stage(request_type: RequestType) -> dict[str, str]:
    """What a stage's function needs where there are children, by its place there."""
    return {
        place: _SQL[place].format(place=quote_text(CHILD_PLACE.replace("{}", "%s")))
        * bool(request_type.children)
        for place in ("start_children", "narrow_children", "name_child")
    }

"""The lines that follow a record, which give it values or children, and the limit on a record's children."""

from collections.abc import Iterable, Iterator

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Addendum, Child, qualified
from ftran.errors import FtranError
from ftran.formats.pieces import (
    FILLER,
    MAX_CHILDREN,
    MAX_RECORD_BYTES,
    MAX_VALUES,
    TAG,
    children_in,
    located,
    unreadable,
)
from ftran.records import children
from ftran.records.children import OWNER
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, RECORD_NO, TEXT, Layout, cell

_TAG = pl.col(TAG)


def keeping_records_whole(
    frames: Iterable[pl.DataFrame], request_type: RequestType
) -> Iterator[pl.DataFrame]:
    """The same pieces, in frames that never part a record from the lines that follow it."""
    if not request_type.attached:
        yield from frames
        return
    attached = _TAG.is_in([FILLER, *(line.tag for line in request_type.attached)]).fill_null(False)
    held = pl.DataFrame()
    for frame in frames:
        frame = pl.concat([held, frame], how="diagonal_relaxed") if held.height else frame
        last = frame.select((~attached).arg_true().last()).item()
        cut = last if last is not None and frame[TAG][last] is None else frame.height
        held = frame[cut:]
        for child in request_type.children:
            if child.tag and (held[TAG] == child.tag).sum() > MAX_CHILDREN:
                raise _too_many(child, held[LINE][0])
        if held[TEXT].str.len_bytes().sum() > MAX_RECORD_BYTES or held.height > MAX_VALUES:
            raise unreadable(
                f"The record on line {held[LINE][0]} of the file and its "
                f"{'children' if request_type.children else 'addenda'} are longer than the limit "
                f"of {MAX_RECORD_BYTES // 2**20} MB or {MAX_VALUES:,} lines.",
                "Check the tags in the request type.",
            )
        yield frame[:cut]
    if held.height:
        yield held


def with_attached(pieces: pl.DataFrame, request_type: RequestType, layout: Layout) -> pl.DataFrame:
    """Add the cells that addenda and children give. A line has the RECORD_NO of the record above it."""
    for addendum in request_type.addenda:
        pieces = _with_addendum(pieces, addendum, request_type, layout) if addendum.values else pieces
    for child in request_type.children:
        if child.tag:
            owners = _TAG.is_null().cast(pl.UInt32) * pl.int_range(pl.len(), dtype=pl.UInt32)
            cells = (pl.col(located(f.locator)).alias(cell(n)) for n, f in enumerate(child.located_fields))
            rows = pieces.select(owners.cum_max().alias(OWNER), LINE, FAULT, FAULT_FIELD, *cells)
            pieces = with_children(pieces, child, rows.filter(pieces[TAG].eq_missing(child.tag)))
        own = cell(layout.places[child.name].cell)
        pieces = pieces.drop(own).rename({children_in(child.name): own})
    return pieces


def with_children(pieces: pl.DataFrame, child: Child, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` has OWNER, LINE, FAULT, FAULT_FIELD and then the cells. A child's fault becomes its record's."""
    if rows.height > MAX_CHILDREN:
        refuse_too_many(child, children.counts(rows[OWNER], pieces.height), pieces[LINE])
    cells = children.packed(rows.drop(FAULT, FAULT_FIELD), pieces.height)
    pieces = pieces.with_columns(cells.alias(children_in(child.name)))
    if rows[FAULT].null_count() == rows.height:
        return pieces
    number = pl.int_range(1, pl.len() + 1).over(OWNER)
    faults = rows.select(
        OWNER,
        fault=pl.col(FAULT).str.strip_suffix(".") + children.place(number, pl.col(LINE)) + ".",
        field=pl.col(FAULT_FIELD).fill_null(child.name),
    )
    first = faults.drop_nulls("fault").filter(pl.col(OWNER).is_first_distinct())
    fault, field = (
        pl.lit(children.spread(first[name], first[OWNER], pieces.height)) for name in ("fault", "field")
    )
    return _with_faults(pieces, fault, field)


def refuse_too_many(child: Child, counts: pl.Series, lines: pl.Series) -> None:
    for line in lines.filter(counts > MAX_CHILDREN):
        raise _too_many(child, line)


def names_of(child: Child) -> list[str]:
    """Of the fields that a reader finds in a child, as its faults name them."""
    return [qualified(child.name, field.name) for field in child.located_fields]


def joined(values: pl.Expr, between: str) -> pl.Expr:
    """From lists of texts. With nothing between them they are parts of one text, whose spaces count."""
    if between:
        values = values.list.eval(pl.element().str.strip_chars().replace("", None))
    return values.list.join(between, ignore_nulls=True)


def _too_many(child: Child, line: int) -> FtranError:
    return unreadable(
        f"The record on line {line} of the file has more than the limit of {MAX_CHILDREN:,} {child.name}.",
        "Have them sent as several records, or make each of them a record of the request type.",
    )


def _with_addendum(
    pieces: pl.DataFrame, addendum: Addendum, request_type: RequestType, layout: Layout
) -> pl.DataFrame:
    joins = {name: request_type.field(name).join for name in addendum.values}
    joins = {name: addendum.join if between is None else between for name, between in joins.items()}
    values = {}
    for name, locator in addendum.values.items():
        texts, between = pl.col(located(locator)), joins[name]
        values[cell(layout.places[name].cell)] = (
            texts.first() if between is None else joined(texts.implode(), between)
        )
    single = next((name for name, between in joins.items() if between is None), None)
    several = (pl.col("count") > 1) & (single is not None)
    too_many = (
        f"The record has several addenda ({addendum.tag}), and its fields can take only one. "
        "To keep them all, have them joined, or read as children."
    )
    is_faulty = pl.col(FAULT).is_not_null()
    found = (
        pieces.filter(_TAG.eq(addendum.tag))
        .group_by(pl.col(RECORD_NO).set_sorted())
        .agg(pl.col(LINE, FAULT, FAULT_FIELD).filter(is_faulty).first(), count=pl.len(), **values)
        .select(
            RECORD_NO,
            *values,
            fault=pl.when(several)
            .then(pl.lit(too_many))
            .otherwise(pl.format("In the addendum on line {}: {}", LINE, FAULT)),
            field=pl.when(several).then(pl.lit(single, pl.String)).otherwise(FAULT_FIELD),
        )
    )
    pieces = pieces.drop(*values, strict=False).join(found, RECORD_NO, how="left", maintain_order="left")
    return _with_faults(pieces, pl.col("fault"), pl.col("field")).drop("fault", "field")


def _with_faults(pieces: pl.DataFrame, fault: pl.Expr, field: pl.Expr) -> pl.DataFrame:
    """For the records that have none of their own."""
    fails = _TAG.is_null() & pl.col(FAULT).is_null()
    return pieces.with_columns(
        pl.when(fails).then(fault).otherwise(FAULT).alias(FAULT),
        pl.when(fails).then(field).otherwise(FAULT_FIELD).alias(FAULT_FIELD),
    )

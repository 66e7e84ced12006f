"""Gives records the values of their groups' headers and of their addenda, as extra cells."""

from collections.abc import Iterable, Iterator

import polars as pl

from ftran.config.layout import Addendum
from ftran.config.request_type import RequestType
from ftran.formats.pieces import FILLER, MAX_RECORD_BYTES, MAX_VALUES, TAG, located, unreadable
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, RECORD_NO, TEXT, cell
from ftran.records.layout import Layout, Place

_TAG = pl.col(TAG)


def with_inherited(own: Layout, request_type: RequestType) -> Layout:
    names = request_type.inherited_names
    places = {name: Place(index) for index, name in enumerate(names, len(own.columns))}
    return Layout((*own.columns, *names), own.places | places, own.dialect)


def without_inherited(layout: Layout, request_type: RequestType) -> Layout:
    names = request_type.inherited_names
    places = {name: place for name, place in layout.places.items() if name not in names}
    return Layout(layout.columns[: len(layout.columns) - len(names)], places, layout.dialect)


def keeping_addenda_together(
    frames: Iterable[pl.DataFrame], request_type: RequestType
) -> Iterator[pl.DataFrame]:
    """The same pieces, in frames that never part a record from its addenda."""
    if not request_type.addenda:
        yield from frames
        return
    attached = _TAG.is_in([FILLER, *(addendum.tag for addendum in request_type.addenda)]).fill_null(False)
    held = pl.DataFrame()
    for frame in frames:
        frame = pl.concat([held, frame], how="diagonal_relaxed") if held.height else frame
        last = frame.select((~attached).arg_true().last()).item()
        cut = last if last is not None and frame[TAG][last] is None else frame.height
        held = frame[cut:]
        if held[TEXT].str.len_bytes().sum() > MAX_RECORD_BYTES or held.height > MAX_VALUES:
            raise unreadable(
                f"The record on line {held[LINE][0]} of the file and its addenda are longer than the limit "
                f"of {MAX_RECORD_BYTES // 2**20} MB or {MAX_VALUES:,} lines.",
                "Check the tags in the request type.",
            )
        yield frame[:cut]
    if held.height:
        yield held


class Inheritance:
    def __init__(self, request_type: RequestType) -> None:
        self._type = request_type
        self._current: dict[str, str | None] = {}

    def give(self, pieces: pl.DataFrame, layout: Layout) -> pl.DataFrame:
        """The pieces come in order, and have RECORD_NO: for other pieces, that of the record above."""
        for header in (group.header for group in self._type.groups):
            begins = pieces[TAG].eq_missing(header.tag)
            for name, locator in header.values.items():
                # Gathered, the records of a group share one copy of its value.
                values = pl.Series([self._current.get(name)], dtype=pl.String)
                values.append(pieces[located(locator)].filter(begins).fill_null(""))
                column = values.gather(begins.cum_sum()).alias(cell(layout.places[name].cell))
                pieces = pieces.with_columns(column)
                self._current[name] = values[-1]
        for addendum in self._type.addenda:
            pieces = _with_addendum(pieces, addendum, layout) if addendum.values else pieces
        return pieces


def _with_addendum(pieces: pl.DataFrame, addendum: Addendum, layout: Layout) -> pl.DataFrame:
    values = {cell(layout.places[name].cell): located(locator) for name, locator in addendum.values.items()}
    several = pl.col(RECORD_NO).shift(-1) == pl.col(RECORD_NO)
    too_many = f"The record has several addenda ({addendum.tag}), and its fields can take only one."
    found = (
        pieces.filter(_TAG.eq(addendum.tag))
        .select(
            RECORD_NO,
            **values,
            fault=pl.when(several)
            .then(pl.lit(too_many))
            .otherwise(pl.format("In the addendum on line {}: {}", LINE, FAULT)),
            field=pl.when(several).then(pl.lit(next(iter(addendum.values)))).otherwise(FAULT_FIELD),
        )
        .filter(pl.col(RECORD_NO).is_first_distinct())
    )
    fails = _TAG.is_null() & pl.col(FAULT).is_null()
    return (
        pieces.drop(*values, strict=False)
        .join(found, RECORD_NO, how="left", maintain_order="left")
        .with_columns(
            pl.when(fails).then("fault").otherwise(FAULT).alias(FAULT),
            pl.when(fails).then("field").otherwise(FAULT_FIELD).alias(FAULT_FIELD),
        )
        .drop("fault", "field")
    )

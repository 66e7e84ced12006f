"""Writes some of a file's records as a valid file of its type."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.controls import SCOPE, Tallies, figures_of, restated, to_restate
from ftran.formats.pieces import BLOCK_BYTES, TAG
from ftran.formats.reading import AFTER, Block, format_of
from ftran.formats.structure import Level, Scopes, levels_of, without_inherited
from ftran.records.columns import LINE, RECORD_NO, TEXT, Layout, cell

_TAG = pl.col(TAG)


def write_subset(
    stream: BinaryIO,
    blocks: Callable[[], Iterator[Block]],
    request_type: RequestType,
    layout: Layout,
    constants: Mapping[str, str | None],
) -> None:
    """The blocks hold, in file order, the chosen records and all of the file's other lines.

    They are gone through up to three times, one after another: a header can state what only the
    records below it show.
    """
    chosen = _groups_with_records(blocks, request_type, layout)
    own = without_inherited(layout, request_type)

    def kept() -> Iterator[pl.DataFrame]:
        return _kept(_pieces(blocks(), layout), chosen, request_type)

    with ExitStack() as stack:
        figures = {
            level.depth: stack.enter_context(SpooledTemporaryFile(BLOCK_BYTES))
            for level in levels_of(request_type)
            if figures_of(level)
        }
        if figures:
            for level, groups in _tallied(kept(), request_type, layout, constants):
                found = groups.select(SCOPE, *(part for one in figures_of(level) for part in to_restate(one)))
                figures[level.depth].write(found.write_ndjson().encode())
        pieces = _restated(kept(), figures, request_type, own)
        columns = [LINE, TAG, TEXT, *map(cell, range(len(own.columns)))]
        format_of(request_type).write(stream, (frame.select(columns) for frame in pieces), request_type, own)


def _pieces(blocks: Iterable[Block], layout: Layout) -> Iterator[pl.DataFrame]:
    """Records and lines in one frame, in which a line has the RECORD_NO of the record above it."""
    texts = dict.fromkeys([TAG, TEXT, *map(cell, range(len(layout.columns)))], pl.String)
    columns = pl.DataFrame(schema={RECORD_NO: pl.Int64, LINE: pl.Int64, **texts})
    for records, lines in blocks:
        parts = [columns, records, lines.rename({AFTER: RECORD_NO}, strict=False)]
        if records.height or lines.height:
            yield pl.concat(parts, how="diagonal_relaxed").sort(RECORD_NO, maintain_order=True)


def _groups_with_records(
    blocks: Callable[[], Iterator[Block]], request_type: RequestType, layout: Layout
) -> dict[str, pl.Series]:
    """The numbers of the groups to keep, by their level's scope column."""
    chosen = {level.scope: pl.Series(dtype=pl.Int64) for level in levels_of(request_type)[1:]}
    scopes = Scopes(request_type)
    for pieces in _pieces(blocks(), layout) if chosen else ():
        records = scopes.number(pieces.select(TAG)).filter(_TAG.is_null())
        for scope, numbers in chosen.items():
            numbers.append(records[scope].unique(maintain_order=True))
    return {scope: numbers.rechunk() for scope, numbers in chosen.items()}


def _kept(
    frames: Iterable[pl.DataFrame], chosen: dict[str, pl.Series], request_type: RequestType
) -> Iterator[pl.DataFrame]:
    scopes, last_record = Scopes(request_type), 0
    for pieces in frames:
        pieces = scopes.number(pieces)
        above = pl.when(_TAG.is_null()).then(RECORD_NO).forward_fill().fill_null(last_record)
        dropped = [_TAG.eq(line.tag) & (above != pl.col(RECORD_NO)) for line in request_type.attached]
        for level in levels_of(request_type)[1:]:
            numbers, here = chosen[level.scope], pieces[level.scope]
            nearby = numbers[
                numbers.search_sorted(here[0], "left") : numbers.search_sorted(here[-1], "right")
            ]
            is_empty = ~pl.col(level.scope).is_in(nearby.implode())
            dropped.append(_TAG.is_in([control.tag for control in level.controls]) & is_empty)
        last_record = pieces.select(above.last()).item() or last_record
        pieces = pieces.remove(pl.any_horizontal(dropped)) if dropped else pieces
        if pieces.height:
            yield pieces


def _tallied(
    frames: Iterable[pl.DataFrame],
    request_type: RequestType,
    layout: Layout,
    constants: Mapping[str, str | None],
) -> Iterator[tuple[Level, pl.DataFrame]]:
    tallies = Tallies(request_type)
    for pieces in frames:
        yield from tallies.add(pieces, layout, constants)
    yield from tallies.finish()


def _restated(
    frames: Iterable[pl.DataFrame],
    figures: Mapping[int, IO[bytes]],
    request_type: RequestType,
    layout: Layout,
) -> Iterator[pl.DataFrame]:
    """`figures` has a line of JSON for each of a level's groups, in order."""
    for spool in figures.values():
        spool.seek(0)
    module = format_of(request_type)
    stating = {
        control.tag: (level, own)
        for level in levels_of(request_type)
        for control in level.controls
        if (own := [figure for figure in figures_of(level) if figure.control is control])
    }
    scopes = Scopes(request_type)
    groups: dict[int, dict[str, str]] = {}
    for pieces in frames:
        rows = pieces[TAG].is_in(list(stating)).arg_true() if stating else pl.Series(dtype=pl.UInt32)
        texts = []
        for line in scopes.number(pieces.select(TAG, TEXT))[rows].iter_rows(named=True):
            level, own = stating[line[TAG]]
            if groups.get(level.depth, {}).get(SCOPE) != line[level.scope]:
                groups[level.depth] = msgspec.json.decode(figures[level.depth].readline())
            found = groups[level.depth]
            stated = (restated(one, found, request_type) for one in own)
            values = {locator: value for of_figure in stated for locator, value in of_figure.items()}
            texts.append(module.restate(line[TEXT], values, request_type, layout))
        yield pieces.with_columns(pieces[TEXT].clone().scatter(rows, texts)) if texts else pieces

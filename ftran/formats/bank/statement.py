"""What the bank formats share: pieces of several lines, named values, running sums, and dates and amounts."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import FileFormat
from ftran.errors import Code, FtranError
from ftran.formats.documents import refuse_options
from ftran.formats.pieces import (
    MAX_INHERITED_BYTES,
    TAG,
    located,
    too_long_to_inherit,
    unreadable,
)
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, cell

STARTS = "#starts"
"""Whether a line is the first of a piece. If so, its TAG is the piece's."""
IS_ENTRY = pl.col(TAG).is_null()
RESEND = "Ask the bank to check the file and send it again. The same name is fine."

_MAX_PIECE_BYTES = 2**20
_LINES_AT_ONCE = 50_000  # A short line may become a piece with dozens of columns.
# ISO 4217: the currencies whose minor unit is not a hundredth.
_DECIMALS = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
    **dict.fromkeys(("CLF", "UYW"), 4),
}
_OTHER_FORMATS_KEYS = ("record_tag", "root_tag", "records_path", "decimal_mark", "thousands_mark")


def shared_names(request_type: RequestType) -> list[str]:
    """The values that an entry has from the lines above it."""
    headers = [request_type.header, *(group.header for group in request_type.groups)]
    return list(dict.fromkeys(name for header in headers if header for name in header.notes))


def check_sources(request_type: RequestType, own_names: Sequence[str]) -> None:
    refuse_options(request_type.file, *_OTHER_FORMATS_KEYS, has_lines=True)
    names = [*own_names, *shared_names(request_type)]
    for field in request_type.located_fields:
        if field.locator not in names and not request_type.may_be_absent(field):
            raise Mistake(
                f"field {field.name} reads {field.locator}, which is no value of {request_type.file.format}.",
                nearest(str(field.locator), names),
            )
        if field.implied_decimals:
            raise Mistake(
                f"field {field.name} has implied_decimals.", "Remove it: amounts come with their point."
            )


def without_ignored(lines: pl.DataFrame, file: FileFormat) -> pl.DataFrame:
    """Lines that skip_lines counts stay, since a file that is written again needs as many."""
    if not file.ignore_lines:
        return lines
    return lines.filter((pl.col(LINE) <= file.skip_lines) | ~pl.col(TEXT).str.contains(file.ignore_lines))


def split_where(lines: pl.DataFrame, chosen: pl.Expr, with_breaks: pl.Expr) -> pl.DataFrame:
    """The chosen lines become several, of the same LINE, at the line feeds of `with_breaks`."""
    rows = lines.select(chosen.arg_true()).to_series()
    if rows.is_empty():
        return lines
    texts = lines[TEXT].clone().scatter(rows, lines[rows].select(with_breaks).to_series())
    return lines.with_columns(texts.str.split("\n")).explode(TEXT, empty_as_null=False)


def pieces_of(
    frames: Iterable[pl.DataFrame], marked: Callable[[pl.DataFrame], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Frames of LINE, TAG and TEXT. `marked` adds STARTS and TAG to lines that begin with a piece."""
    held = pl.DataFrame(schema={LINE: pl.Int64, TEXT: pl.String})
    for frame in (part for whole in frames for part in whole.iter_slices(_LINES_AT_ONCE)):
        lines = marked(pl.concat([held, frame.select(LINE, TEXT)], rechunk=True))
        last = lines.select(pl.col(STARTS).arg_true().last()).item() or 0
        held = lines[last:].select(LINE, TEXT)
        if last:
            yield _joined(lines[:last])
        if held[TEXT].str.len_bytes().sum() + held.height - 1 > _MAX_PIECE_BYTES:
            raise _too_long(held[LINE][0])
    if held.height:
        yield _joined(marked(held))


def _joined(lines: pl.DataFrame) -> pl.DataFrame:
    pieces = lines.filter(STARTS).select(LINE, TAG, TEXT)
    if pieces.height < lines.height:
        of_piece = lines.group_by(pl.col(STARTS).cum_sum().set_sorted(), maintain_order=True).agg(TEXT)
        pieces = pieces.with_columns(of_piece[TEXT].list.join("\n"))
    for line in pieces[LINE].filter(pieces[TEXT].str.len_bytes() > _MAX_PIECE_BYTES):
        raise _too_long(line)
    return pieces


def _too_long(line: int) -> FtranError:
    return unreadable(
        f"What starts on line {line} of the file goes on for more than the limit of "
        f"{_MAX_PIECE_BYTES // 2**20} MB.",
        "Check `format` and `encoding` under [file].",
    )


class Above:
    """What a file's earlier pieces mean for each later one. It takes the file's frames in order."""

    def __init__(self) -> None:
        self._values: dict[str | None, pl.DataFrame] = {}
        self._sums: dict[str, pl.Series] = {}

    def with_values(
        self, pieces: pl.DataFrame, tag: str | None, values: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        """Each piece gets the values of the latest one with this tag, which may be itself."""
        has_tag = pieces[TAG].is_null() if tag is None else pieces[TAG].eq_missing(tag)
        if tag in self._values and not has_tag.any():
            known = self._values[tag]
        else:
            found = values(pieces.filter(has_tag))
            known = pl.concat([self._values.get(tag, found.clear(1)), found], rechunk=True)
        self._values[tag] = known.tail(1)
        return pieces.with_columns(known[has_tag.cum_sum()])

    def with_sums(self, pieces: pl.DataFrame, begins: pl.Expr, **amounts: pl.Expr) -> pl.DataFrame:
        """Each piece gets the sums from the latest one that `begins` them, up to and with itself."""
        frame = pieces.select(
            begins.alias(STARTS), **{name: amount.fill_null(0) for name, amount in amounts.items()}
        )
        sums = []
        for name in amounts:
            running = pl.col(name).cum_sum()
            before = pl.when(STARTS).then(running - pl.col(name)).forward_fill()
            carried = pl.lit(self._sums[name]).first() if name in self._sums else 0
            sums.append((running - before.fill_null(0 - carried)).cast(frame.schema[name]))
        pieces = pieces.with_columns(frame.select(sums))
        self._sums |= {name: pieces[name].tail(1) for name in amounts}
        return pieces


def with_cells(pieces: pl.DataFrame, request_type: RequestType) -> pl.DataFrame:
    """From pieces that have a column for each named value, and FAULT, to what a reader yields."""
    fields, present = request_type.located_fields, set(pieces.columns)
    for name in {str(field.locator) for field in fields}.intersection(shared_names(request_type)):
        for line in pieces.filter(pl.col(name).str.len_bytes() > MAX_INHERITED_BYTES)[LINE]:
            raise too_long_to_inherit(f"{name}, on line {line} of the file,")
    notes = {name for control in request_type.controls for name in control.notes}
    return pieces.select(
        LINE,
        TAG,
        TEXT,
        pl.when(IS_ENTRY).then(FAULT).alias(FAULT),
        pl.lit(None, pl.String).alias(FAULT_FIELD),
        *(pl.col(name).alias(located(name)) for name in notes),
        *(
            pl.col(str(one.locator)).alias(cell(at))
            for at, one in enumerate(fields)
            if one.locator in present
        ),
    )


def iso_date(yymmdd: pl.Expr) -> pl.Expr:
    """What is not six digits stays as it is, for its field to refuse."""
    century = pl.when(yymmdd >= "69").then(pl.lit("19")).otherwise(pl.lit("20"))  # As %y has it.
    iso = pl.concat_str(
        century + yymmdd.str.head(2), yymmdd.str.slice(2, 2), yymmdd.str.tail(2), separator="-"
    )
    return pl.when(yymmdd.str.contains("^[0-9]{6}$")).then(iso).otherwise(yymmdd)


def decimals_of(currency: pl.Expr) -> pl.Expr:
    return currency.replace_strict(_DECIMALS, default=2, return_dtype=pl.Int64)


def uncheckable(line: int, what: str) -> FtranError:
    return FtranError(
        Code.TOTAL_MISMATCH,
        f"The file's totals cannot be checked: {what} on line {line} cannot be read.",
        RESEND,
    )

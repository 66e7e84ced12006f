"""A record's children: packed into one of its cells, as rows to be checked, and as a list once they are.

A record stays one row wherever it is stored or moved, so nothing can part it from its children.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from ftran.config.type_spec import Child, Field, qualified
from ftran.errors import RecordCode
from ftran.records import digests, failures
from ftran.records.columns import LINE, RECORD_NO, cell
from ftran.records.numbers import significant
from ftran.records.values import Parsed
from ftran.wording import CHILD_PLACE

OWNER = "#owner"
"""UInt32: the row of a child's record, in the frame of records. Children are in its order."""
CHILD_NO = "#child_no"
"""Int64, from 1 in each record."""

# Signs that need no escape in JSON or in COPY, and that text hardly ever holds.
_BETWEEN_CHILDREN, _BETWEEN_CELLS, _ESCAPE = "\u241e", "\u241f", "\u241b"
_MARKS = [_ESCAPE, _BETWEEN_CHILDREN, _BETWEEN_CELLS]
_ESCAPED = [f"{_ESCAPE}{number}" for number in range(len(_MARKS))]

_SUM = pl.Decimal(38, 15)
_FITS_A_SUM = r"^-?[0-9]{1,18}(?:\.[0-9]{1,15}0*)?$"
_MOST_CAUSES = 20


def packed(rows: pl.DataFrame, height: int) -> pl.Series:
    """A cell for each of so many records, from OWNER, LINE and the children's cells. It is null for none."""
    cells = rows.drop(OWNER, LINE).fill_null("")
    if any(cells.select(pl.all().str.contains_any(_MARKS).any()).row(0) if cells.width else ()):
        cells = cells.select(pl.all().str.replace_many(_MARKS, _ESCAPED))
    texts = cells.with_columns(rows[LINE]).select(
        pl.concat_str(LINE, *cells.columns, separator=_BETWEEN_CELLS)
    )
    return lists(texts.to_series(), rows[OWNER], height).list.join(_BETWEEN_CHILDREN).replace("", None)


def unpacked(column: pl.Series, width: int) -> pl.DataFrame:
    """OWNER, CHILD_NO, LINE and so many cells, for each child."""
    children = _rows(column.replace("", None).str.split(_BETWEEN_CHILDREN).alias("child"))
    cells = [cell(index) for index in range(width)]
    parts = pl.col("child").str.split_exact(_BETWEEN_CELLS, width).struct.rename_fields([LINE, *cells])
    rows = children.with_columns(parts).unnest("child").with_columns(pl.col(LINE).cast(pl.Int64))
    if cells and column.str.contains(_ESCAPE, literal=True).any():
        return rows.with_columns(pl.col(cells).str.replace_many(_ESCAPED, _MARKS))
    return rows


def count_cells(column: pl.Series) -> int:
    return int(column.str.count_matches(_BETWEEN_CELLS, literal=True).sum())


def lists(values: pl.Series, owners: pl.Series, height: int) -> pl.Series:
    """For each of so many records, a list of its children's values."""
    found = (
        values.to_frame("value").group_by(owners.set_sorted().alias(OWNER), maintain_order=True).agg("value")
    )
    none = pl.Series([[]], dtype=found["value"].dtype)
    places = pl.int_range(found.height, dtype=pl.UInt32, eager=True)
    return pl.concat([found["value"], none], rechunk=True).gather(
        spread(places, found[OWNER], height).fill_null(found.height)
    )


def spread(values: pl.Series, owners: pl.Series, height: int) -> pl.Series:
    """From a value for each of some records to a column for all of them."""
    return values.clear(height).scatter(owners, values) if len(owners) else values.clear(height)


def counts(owners: pl.Series, height: int) -> pl.Series:
    runs = owners.rle().struct.unnest()
    return spread(runs["len"], runs["value"], height).fill_null(0)


def exploded(valid: pl.DataFrame, name: str, *own: str) -> pl.DataFrame:
    """A row for each child of valid records: OWNER, CHILD_NO, these columns of its record, and its own.

    Its fields, and its number, have their qualified names.
    """
    rows = _rows(valid[name].alias("child"))
    values = rows["child"].struct.unnest().rename(lambda one: one if "#" in one else qualified(name, one))
    numbered = rows.select(
        OWNER, CHILD_NO, pl.col(CHILD_NO).cast(pl.String).alias(qualified(name, "child_no"))
    )
    return numbered.hstack(values).hstack(
        [valid[column].gather(rows[OWNER]) for column in dict.fromkeys(own)]
    )


def with_lists(valid: pl.DataFrame, children: Sequence[Child]) -> pl.DataFrame:
    """With nothing but their fields in the lists of children."""
    return valid.with_columns(
        pl.col(child.name).list.eval(pl.struct(pl.element().struct.field(f.name) for f in child.fields))
        for child in children
    )


def _rows(column: pl.Series) -> pl.DataFrame:
    rows = column.to_frame().with_row_index(OWNER).filter(column.list.len() > 0)
    numbers = pl.int_ranges(1, pl.col(column.name).list.len() + 1).alias(CHILD_NO)
    return rows.with_columns(numbers).explode(column.name, CHILD_NO)


def compared(child: Child, parsed: Mapping[str, Parsed], owners: pl.Series, height: int) -> Parsed:
    """Each record's children as one value, which their order does not change. It is null for none.

    Digests are made of it, so what goes into it must never change.
    """
    hashes = digests.of_children(parsed, child.compared_fields, len(owners))
    sums = (
        hashes.cast(pl.Int128).to_frame("sum").group_by(owners.set_sorted().alias(OWNER), maintain_order=True)
    )
    found = sums.sum()
    text = spread(found["sum"], found[OWNER], height).cast(pl.String)
    return Parsed(text, text)


def compared_values(valid: pl.DataFrame, children: Sequence[Child]) -> pl.DataFrame:
    """Valid records, with what `compared` gives in place of their lists."""
    for child in children:
        rows = exploded(valid, child.name)
        values = {field.name: rows[qualified(child.name, field.name)] for field in child.fields}
        parsed = {name: Parsed(column, column) for name, column in values.items()}
        valid = valid.with_columns(compared(child, parsed, rows[OWNER], valid.height).value.alias(child.name))
    return valid


# Causes.


def place(number: pl.Expr, line: pl.Expr) -> pl.Expr:
    """What ends the message of a child's cause."""
    return pl.format(CHILD_PLACE, number, line)


def with_places(causes: pl.DataFrame, numbers: pl.Series, valid: pl.DataFrame) -> pl.DataFrame:
    """For a service's own causes, whose field names some children, and whose number says which of them."""
    if numbers.null_count() == len(numbers):
        return causes
    places = []
    for name in (name for name, dtype in valid.schema.items() if dtype == pl.List):
        rows = exploded(failures.among(valid, causes), name, RECORD_NO)
        places.append(
            rows.select(RECORD_NO, CHILD_NO, kind=pl.lit(name), at=place(pl.col(CHILD_NO), pl.col(LINE)))
        )
    if not places:
        return causes
    named = causes.with_columns(numbers.alias(CHILD_NO), kind=pl.col("field").str.extract("^([^.]+)"))
    found = named.join(pl.concat(places), [RECORD_NO, CHILD_NO, "kind"], how="left", maintain_order="left")
    # A reader is shown either the service's own words or, where those may be secret, the message.
    return found.with_columns(pl.col("message", "detail") + pl.col("at").fill_null("")).select(causes.columns)


def is_among_first(fails: pl.Expr, record: str) -> pl.Expr:
    """Whether a failure is one of its record's first. Where thousands of children fail, they fail alike."""
    return fails.cum_sum().over(record) <= _MOST_CAUSES


def count_of(name: str) -> str:
    """While records are checked, the column that says how many children of this name each has."""
    return f"#count {name}"


def miscounted(records: pl.DataFrame, child: Child) -> pl.DataFrame:
    """As failures, the records with too few or too many."""
    count = pl.col(count_of(child.name))
    limits = ((child.min, count < child.min, "at least"), (child.max, count > (child.max or 0), "at most"))
    return failures.joined(
        failures.of(
            records.filter(is_wrong),
            RecordCode.NOT_ALLOWED,
            f"must number {words} {limit:,}",
            field=pl.lit(child.name),
            detail=pl.format("the record has {}", count),
        )
        for limit, is_wrong, words in limits
        if limit
    )


def missummed(
    records: pl.DataFrame, parts: pl.Series, owners: pl.Series, part: Field, whole: Field
) -> pl.DataFrame:
    """As failures, the records whose field is not the sum of their children's. An empty value counts as 0."""
    rows = pl.DataFrame({OWNER: owners.set_sorted(), "value": parts})
    fits, number = (
        pl.col("value").str.contains(_FITS_A_SUM).fill_null(True),
        pl.col("value").cast(_SUM, strict=False),
    )
    sums = rows.select(OWNER, fits=fits, sum=pl.when(fits).then(number)).group_by(OWNER, maintain_order=True)
    found = sums.agg(pl.col("fits").all(), pl.col("sum").sum())
    found = found.hstack(records.select(RECORD_NO, value=pl.col(whole.name))[found[OWNER]])
    found = found.with_columns(pl.col("fits") & fits)
    wrong = found.filter(~pl.col("fits") | (number.fill_null(0) != pl.col("sum")))
    if wrong.is_empty():
        return failures.NONE
    message = (
        pl.when("fits")
        .then(pl.lit(f"is not the sum of {part.name}"))
        .otherwise(
            pl.lit(f"cannot be checked against {part.name}: a sum takes 18 digits and 15 decimal places")
        )
    )
    may_quote = pl.col("fits") & (whole.may_be_quoted and part.may_be_quoted)
    detail = pl.when(may_quote).then("they add up to " + significant(pl.col("sum").cast(pl.String)))
    causes = failures.of(wrong, RecordCode.WRONG_SUM, message, field=pl.lit(whole.name), detail=detail)
    return causes.with_columns(wrong.select(pl.when(may_quote).then("value")))

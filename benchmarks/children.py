"""Times payments with 0 to 5 allocations each, beside flat payments in as many lines or elements.

The -memory cases give the peak on a 2 GB file of such records, or of ones with the most children.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks import payments
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, typical
from benchmarks.dice import ROW, Dice, digits
from benchmarks.figures import parse_options, report, report_memory
from benchmarks.formats import Plain
from ftran.formats.pieces import MAX_CHILDREN

KINDS = ["csv", "fixed", "json-lines", "xml"]
MEMORY = [f"{kind}{limit}-memory" for limit in ("", "-limit") for kind in KINDS]
TABLES = f"""{payments.TABLE};
CREATE TABLE allocation (
    payment_id text, child_no integer, invoice text NOT NULL, part numeric(14, 2) NOT NULL, due date,
    PRIMARY KEY (payment_id, child_no))"""
FIELDS = {"invoice": ("required = true", 17), "part": ("type = 'decimal'", 10), "due": ("type = 'date'", 10)}

_LINES_IN_A_FRAME = 500_000


def request_type(kind: str) -> str:
    def listed(fields: dict[str, tuple[str, int]]) -> str:
        tables, start = [], 2
        for column, (name, (rules, width)) in enumerate(fields.items(), 2):
            source = {"csv": column, "fixed": f"'{start}-{start + width - 1}'"}.get(kind, f"'{name}'")
            tables.append(f"{{ name = '{name}', {rules}, source = {source} }}")
            start += width
        return f"fields = [{', '.join(tables)}]"

    file_format, _, keys = payments.KINDS[kind]
    keys = {"csv": "record_tag = '6'\ncolumn_names = false", "fixed": "record_tag = '6'"}.get(kind, keys)
    return f"""{listed(payments.FIELDS)}
services = [{{ kind = 'insert', table = 'payment' }},
            {{ kind = 'insert', table = 'allocation', each = 'parts' }}]
[file]
format = '{file_format}'
max_file_bytes = {2**32}
{keys}
[[children]]
name = 'parts'
{"tag = '4'" if kind in ("csv", "fixed") else "source = 'parts'"}
sums = {{ part = 'amount' }}
{listed(FIELDS)}"""


def _frames(lines: int, seed: int, each: int | None) -> Iterator[pl.DataFrame]:
    """Records, with their children's values as lists. Each has so many children, or else 0 to 5."""
    per_record = 3.5 if each is None else each + 1
    count, step = round(lines / per_record), int(_LINES_IN_A_FRAME / per_record)
    for start in range(1, count + 1, step):
        rows = range(start, min(start + step, count + 1))
        records = payments.records(rows, seed).with_row_index("row", start).cast({"row": pl.Int64})
        number = Dice(seed).draw(11, 6) if each is None else pl.lit(each)
        cents = Dice(seed).draw(12, 900) + 1
        records = records.with_columns(number=number, cents=cents)
        total = pl.col("cents") * pl.col("number")
        is_given = (pl.col("number") == 0) | (pl.col("amount") == "12.x0")
        yield records.with_columns(amount=pl.when(is_given).then("amount").otherwise(_money(total)))


def _money(cents: pl.Expr) -> pl.Expr:
    return digits(cents // 100, 1) + "." + digits(cents % 100, 2)


def _text(kind: str, records: pl.DataFrame) -> str:
    rows = records.filter(pl.col("number") > 0).with_columns(child=pl.int_ranges("number")).explode("child")
    invoice = "INV-" + digits(ROW * 7 + pl.col("child"), 13)
    values = {"invoice": invoice, "part": _money(pl.col("cents")), "due": pl.col("value_date")}
    own = payments.line(kind)
    if kind == "csv":
        child, whole = "\n4," + pl.concat_str(values.values(), separator=","), pl.format("6,{}{}", own, "all")
    elif kind == "fixed":
        child = "\n4" + pl.concat_str(value.str.pad_end(FIELDS[name][1]) for name, value in values.items())
        whole = pl.format("6{}{}", own, "all")
    elif kind == "xml":
        child = (
            "<parts>"
            + pl.concat_str(f"<{n}>" + value + f"</{n}>" for n, value in values.items())
            + "</parts>"
        )
        whole = own.str.strip_suffix("</payment>") + pl.col("all") + "</payment>"
    else:
        child = (
            ",{"
            + pl.concat_str((f'"{n}":"' + value + '"' for n, value in values.items()), separator=",")
            + "}"
        )
        whole = own.str.head(-1) + ',"parts":[' + pl.col("all").str.slice(1) + "]}"
    children = (
        rows.select("row", all=child).group_by("row").agg("all").with_columns(pl.col("all").list.join(""))
    )
    joined = records.join(children, "row", how="left", maintain_order="left").with_columns(
        pl.col("all").fill_null("")
    )
    return str(joined.select((whole + "\n").str.join()).item())


def write(kind: str, lines: int, seed: int, folder: Path, each: int | None = None) -> Path:
    path = folder / f"children.{payments.KINDS[kind][1]}"
    with path.open("w", encoding="utf-8") as file:
        file.write("<payments>\n" * (kind == "xml"))
        file.writelines(_text(kind, records) for records in _frames(lines, seed, each))
        file.write("</payments>\n" * (kind == "xml"))
    return path


def run(home: BenchHome, kind: str, file: Path) -> Usage:
    home.reset(TABLES, request_type(kind))
    home.drop(file)
    usage = home.timed(*RUN)
    sums = "SELECT payment_id, sum(part) FROM allocation GROUP BY 1"
    whole = f"{sums} EXCEPT SELECT payment_id, amount FROM payment"
    if home.fingerprint(f"({whole})")[0] or home.value("SELECT failed * 10 > total FROM ftran.file_request"):
        sys.exit("The allocations do not add up to their payments, or too many records failed.")
    return usage


def main() -> None:
    options = parse_options(
        __doc__, [*KINDS, *MEMORY], runs=3, lines=(1_000_000, 10_000), megabytes=(2000, 2)
    )
    with bench_home() as home:
        samples = home.path / "samples"
        for kind in (kind for kind in options.cases if kind in KINDS):
            lines = options.lines // 5 if kind == "xml" else options.lines
            flat, file = Plain(home, kind, lines, options.seed), write(kind, lines, options.seed, samples)
            pairs = [(flat.run(), run(home, kind, file)) for _ in range(options.runs)]
            without, with_children = map(typical, zip(*pairs, strict=True))
            seconds, megabytes = with_children
            note = f"{seconds:.2f} s against {without.seconds:.2f} s; {megabytes:.0f} MB"
            ratio = seconds / without.seconds
            report(f"{lines:,} lines of {kind}, with children", ratio, "x flat", note, at_most=1.5)
        for case in (case for case in options.cases if case in MEMORY):
            kind = case.removesuffix("-memory").removesuffix("-limit")
            each = MAX_CHILDREN if "-limit" in case else None
            sample = 10_000 if each is None else each + 1
            size = write(kind, sample, options.seed, samples, each).stat().st_size
            lines = max(sample, options.megabytes * 10**6 * sample // size)
            file = write(kind, lines, options.seed, samples, each)
            number = f"{each:,}" if each else "0 to 5"
            what = f"{file.stat().st_size // 10**6:,} MB of {kind}, {number} children each"
            report_memory(what, run(home, kind, file).megabytes)
            file.unlink()


if __name__ == "__main__":
    main()

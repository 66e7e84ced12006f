"""A payments workload: eight fields, one record in a hundred invalid, in every format."""

import json
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.dice import ROW, Dice, digits

TABLE = """CREATE TABLE payment (
    payment_id text PRIMARY KEY, account text NOT NULL, payer text NOT NULL, amount numeric(14, 2) NOT NULL,
    currency text NOT NULL, value_date date NOT NULL, reference text, method text NOT NULL)"""

# Each field's rules, and its width in a fixed-width file.
FIELDS = {
    "payment_id": ("required = true, pattern = '^P[0-9]{11}$'", 12),
    "account": ("required = true, pattern = '^[0-9]{10}$'", 10),
    "payer": ("required = true, max_length = 70", 20),
    "amount": ("required = true, type = 'decimal'", 10),
    "currency": ("required = true, pattern = '^[A-Z]{3}$'", 4),
    "value_date": ("required = true, type = 'date'", 10),
    "reference": ("max_length = 35", 17),
    "method": ("required = true, values = ['ACH', 'WIRE', 'CARD']", 4),
}

# Each kind of file: its format, its extension and the rest of its [file].
KINDS = {
    "csv": ("csv", "csv", ""),
    "psv": ("psv", "psv", ""),
    "fixed": ("fixed", "txt", ""),
    "json-lines": ("json", "json", ""),
    "json-irregular": ("json", "json", ""),
    "json-array": ("json", "json", ""),
    "xml": ("xml", "xml", "root_tag = 'payments'\nrecord_tag = 'payment'"),
    "xml-irregular": ("xml", "xml", "root_tag = 'payments'\nrecord_tag = 'payment'"),
    "xlsx": ("xlsx", "xlsx", ""),
}

_FRAME_ROWS = 250_000


def request_type(kind: str, file_keys: str = "", top: str = "") -> str:
    file_format, _, keys = KINDS[kind]
    fields, start = [], 1
    for name, (rules, width) in FIELDS.items():
        source = f", source = '{start}-{start + width - 1}'" if kind == "fixed" else ""
        fields.append(f"{{ name = '{name}', {rules}{source} }}")
        start += width
    file = f"[file]\nformat = '{file_format}'\nmax_file_bytes = {2**32}\n{keys}\n{file_keys}"
    return (
        f"{top}\nfields = [{', '.join(fields)}]\n{file}\n[[services]]\nkind = 'insert'\ntable = 'payment'\n"
    )


def records(rows: range, seed: int) -> pl.DataFrame:
    draw, pick = Dice(seed).draw, Dice(seed).pick
    fault = draw(0, 200)
    return pl.select(row=pl.int_range(rows.start, rows.stop)).select(
        payment_id="P" + digits(ROW, 11),
        account=digits(draw(1, 10**9), 10),
        payer=pick(2, "Acme ", "Åkesson ", "East, West & ", "Orbit ") + digits(draw(3, 10**5), 1),
        amount=pl.when(fault == 0)
        .then(pl.lit("12.x0"))
        .otherwise(digits(draw(4, 90_000), 1) + "." + digits(draw(5, 100), 2)),
        currency=pl.when(fault == 1).then(pl.lit("euro")).otherwise(pick(6, "EUR", "USD", "INR", "DKK")),
        value_date=pl.date(2026, draw(7, 12) + 1, draw(8, 28) + 1).cast(pl.String),
        reference="INV-2026-" + digits(draw(9, 10**8), 8),
        method=pick(10, "ACH", "WIRE", "CARD"),
    )


def write(kind: str, rows: int, seed: int, folder: Path) -> Path:
    path = folder / f"payments.{KINDS[kind][1]}"
    starts = range(1, rows + 1, _FRAME_ROWS)
    frames = (records(range(start, min(start + _FRAME_ROWS, rows + 1)), seed) for start in starts)
    if kind == "xlsx":
        _write_workbook(path, frames)
        return path
    opening, between, closing = {
        "csv": (",".join(FIELDS) + "\n", "\n", "\n"),
        "psv": ("|".join(FIELDS) + "\n", "\n", "\n"),
        "json-array": ("[", ",\n", "]\n"),
        "xml": ("<payments>\n", "\n", "\n</payments>\n"),
        "xml-irregular": ('<payments xmlns="urn:example:payments">\n', "\n", "\n</payments>\n"),
    }.get(kind, ("", "\n", "\n"))
    with path.open("w", encoding="utf-8") as file:
        for number, frame in enumerate(frames):
            file.write((between if number else opening) + frame.select(line(kind).str.join(between)).item())
        file.write(closing)
    return path


def _irregular_xml(values: dict[str, pl.Expr]) -> pl.Expr:
    """The same values, in records that differ in their elements, order, nesting and escapes."""

    def draw(salt: int, size: int) -> pl.Expr:
        return pl.col("payment_id").hash(salt) % size

    texts = {name: value.str.replace("&", "&amp;") for name, value in values.items()}
    texts["payer"] = (
        pl.when(draw(0, 4) == 0).then("<![CDATA[" + values["payer"] + "]]>").otherwise(texts["payer"])
    )
    extras = ['<note lang="en">a</note>', "<bank><id>7</id></bank>", "<!-- checked -->"]
    children = pl.concat_list(
        *(f"<{name}>" + text + f"</{name}>" for name, text in texts.items()),
        *(pl.when(draw(salt, 4) == 0).then(pl.lit(extra)) for salt, extra in enumerate(extras, 1)),
    )
    count = len(texts) + len(extras)  # A prime, so that every stride visits each child.
    shuffled = (
        children.list.get((draw(4, count) + n * (draw(5, count - 1) + 1)) % count) for n in range(count)
    )
    return "<payment>" + pl.concat_str(shuffled, ignore_nulls=True) + "</payment>"


def line(kind: str) -> pl.Expr:
    values = {name: pl.col(name) for name in FIELDS}
    if kind == "csv":
        payer = values["payer"]
        values["payer"] = pl.when(payer.str.contains(",")).then('"' + payer + '"').otherwise(payer)
    if kind in ("csv", "psv"):
        return pl.concat_str(values.values(), separator="," if kind == "csv" else "|")
    if kind == "fixed":
        return pl.concat_str(value.str.pad_end(FIELDS[name][1]) for name, value in values.items())
    if kind == "xml-irregular":
        return _irregular_xml(values)
    if kind == "xml":
        elements = (
            f"<{name}>" + value.str.replace("&", "&amp;") + f"</{name}>" for name, value in values.items()
        )
        return "<payment>" + pl.concat_str(elements) + "</payment>"
    texts = {name: '"' + value + '"' for name, value in values.items()}
    texts["amount"] = pl.when(values["amount"] == "12.x0").then(texts["amount"]).otherwise("amount")
    if kind == "json-irregular":
        return _irregular_json(texts)
    return (
        "{"
        + pl.concat_str((f"{json.dumps(name)}:" + text for name, text in texts.items()), separator=",")
        + "}"
    )


def _irregular_json(texts: dict[str, pl.Expr]) -> pl.Expr:
    """The same values, in records that differ in their keys, their order, their nesting and their escapes."""

    def draw(salt: int, size: int) -> pl.Expr:
        return pl.col("payment_id").hash(salt) % size

    texts["payer"] = (
        pl.when(draw(0, 2) == 0).then(texts["payer"].str.replace("Å", r"\u00c5")).otherwise(texts["payer"])
    )
    extras = [r'"note":"a \"b\"\n"', '"bank":{"id":7,"at":{"city":"Oslo"}}', '"tags":["x",{"y":null}]']
    members = pl.concat_list(
        *(f'"{name}":' + text for name, text in texts.items()),
        *(pl.when(draw(salt, 4) == 0).then(pl.lit(extra)) for salt, extra in enumerate(extras, 1)),
    )
    count = len(texts) + len(extras)  # A prime, so that every stride visits each member.
    shuffled = (
        members.list.get((draw(4, count) + n * (draw(5, count - 1) + 1)) % count) for n in range(count)
    )
    return "{" + pl.concat_str(shuffled, separator=",", ignore_nulls=True) + "}"


def _write_workbook(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    """With number and date cells and shared strings, as Excel saves one."""
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, list(FIELDS))
        rows = (
            row for frame in frames for row in frame.with_columns(pl.col("value_date").str.to_date()).rows()
        )
        for number, (*first, amount, currency, day, reference, method) in enumerate(rows, 1):
            amount = amount if "x" in amount else float(amount)
            sheet.write_row(number, 0, [*first, amount, currency, day, reference, method])

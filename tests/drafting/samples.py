"""The same rows written in each format, and drafting from a sample without a database."""

import csv
import gzip
import io
import json
import tomllib
from xml.sax.saxutils import escape

import xlsxwriter

from ftran.drafting.draft import request_type_text
from ftran.drafting.survey import survey


def delimited(names, rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([names, *rows])
    return text.getvalue().encode()


def objects(names, rows):
    return [dict(zip(names, row, strict=True)) for row in rows]


def xml(names, rows):
    records = "".join(
        "<row>" + "".join(f"<{n}>{escape(v)}</{n}>" for n, v in record.items() if v) + "</row>\n"
        for record in objects(names, rows)
    )
    return f'<?xml version="1.0"?>\n<all xmlns="urn:x"><rows>{records}</rows></all>\n'.encode()


def xlsx(names, rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([names, *rows]):
            sheet.write_row(number, 0, row)
    return file.getvalue()


WRITERS = {
    "s.csv": delimited,
    "s.CSV": lambda *table: delimited(*table, ";"),
    "s.tsv": lambda *table: delimited(*table, "\t"),
    "s.dat": lambda *table: delimited(*table, "~"),
    "s.psv": lambda *table: delimited(*table, "|"),
    "s.csv.gz": lambda *table: gzip.compress(delimited(*table)),
    "s.json": lambda *table: json.dumps(objects(*table), indent=1).encode(),
    "s.jsonl": lambda *table: "".join(json.dumps(one) + "\n" for one in objects(*table)).encode(),
    "nested.json": lambda *table: json.dumps({"v": 1, "data": {"rows": objects(*table)}}).encode(),
    "s.xml": xml,
    "s.xlsx": xlsx,
}


def drafted(content, extension=".csv"):
    """The draft's text and its TOML."""
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    text = request_type_text("T", survey(stream, extension, "utf-8"))
    return text, tomllib.loads(text)


def load(site, name, content, *options, code="T"):
    """Draft, create the table, check and run. The table's rows, in file order."""
    sample = site.home.parent / name
    sample.write_bytes(content.encode() if isinstance(content, str) else content)
    done = site.ftran("init", "--from", sample, "--request-type", code, *options)
    assert done.exit == 0, done.output
    site.sql((site.home / "request_types" / f"{code}.sql").read_text())
    site.sql(f"ALTER TABLE {code} ADD arrival serial")
    site.drop(name, sample.read_bytes())
    checked = site.ftran("check", "--request-type", code)
    assert checked.exit == 0, checked.output
    run = site.run("--threads", 1, code=code)
    assert (run.exit, run.file["failed"]) == (0, 0), run.output
    return [row[:-1] for row in site.sql(f"SELECT * FROM {code} ORDER BY arrival")]

"""One file of groups of records, with a header and a footer, in each format."""

import csv
import io
import json
from functools import partial
from xml.sax.saxutils import escape

import xlsxwriter

NAMES = ("id", "note", "amount")


def request_type(file, places, day, group, count, total, group_total):
    sources = [json.dumps(place) for place in (*places, day, group, count, total, group_total)]
    return """
        key = ["id"]
        fields = [
          {{ name = "id", source = {} }},
          {{ name = "note", source = {} }},
          {{ name = "amount", source = {}, type = "decimal", min = 0 }},
        ]
        services = [{{ kind = "insert", table = "entry" }}]
        header = {{ tag = "H", values = {{ day = {} }} }}
        groups = [{{ name = "g", header = {{ tag = "G", values = {{ batch = {} }} }}, footer = {{ tag = "E", \
totals = {{ amount = {g} }} }} }}]
        footer = {{ tag = "T", count = {}, totals = {{ amount = {} }} }}
        [file]
        extension = "dat"
        {file}
    """.format(*sources[:-1], g=sources[-1], file=file)


def total(records):
    return f"{sum(record[2] for record in records):.2f}"


def rows(groups):
    everything = [record for group in groups for record in group]
    yield "H", "mon"
    for number, group in enumerate(groups):
        yield "G", f"b{number}"
        yield from (("D", code, note, str(amount)) for code, note, amount in group)
        yield "E", total(group)
    yield "T", str(len(everything)), total(everything)


def delimited(groups, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows(groups))
    return text.getvalue()


def fixed(groups):
    return "".join(tag + "".join(cell.rjust(12) for cell in cells) + "\n" for tag, *cells in rows(groups))


def workbook(groups):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows(groups)):
            sheet.write_row(number, 0, row)
    return stream.getvalue()


def members(tag, cells):
    names = {"H": ["day"], "G": ["batch"], "D": NAMES, "E": ["sum"], "T": ["count", "sum"]}[tag]
    return dict(zip(names, cells, strict=True))


def objects(groups):
    return [members(tag, cells) if tag == "D" else {tag: members(tag, cells)} for tag, *cells in rows(groups)]


def arrays(groups):
    return [cells if tag == "D" else {tag: members(tag, cells)} for tag, *cells in rows(groups)]


def xml(groups):
    def element(tag, *cells):
        inner = "".join(f"<{name}>{escape(text)}</{name}>" for name, text in members(tag, cells).items())
        return f"<{tag}>{inner}</{tag}>"

    return "<all>" + "\n".join(element(*row) for row in rows(groups)) + "</all>"


def tabular(name):
    return request_type(
        f'format = "{name}"\ncolumn_names = false\nrecord_tag = "D"', (2, 3, 4), 2, 2, 2, 3, 2
    )


def by_name(file):
    return request_type(file, NAMES, "day", "batch", "count", "sum", "sum")


_CELLS = ("2-13", "14-25", "26-37")
LAYOUTS = {
    "csv": (tabular("csv"), partial(delimited, delimiter=",")),
    "psv": (tabular("psv"), partial(delimited, delimiter="|")),
    "xlsx": (tabular("xlsx"), workbook),
    "fixed": (
        request_type('format = "fixed"\nrecord_tag = "D"', _CELLS, "2-13", "2-13", "2-13", "14-25", "2-13"),
        fixed,
    ),
    "lines": (by_name('format = "json"'), lambda groups: "\n".join(map(json.dumps, objects(groups))) + "\n"),
    "array": (by_name('format = "json"'), lambda groups: json.dumps(objects(groups), indent=1)),
    "arrays": (
        request_type('format = "json"', ("[0]", "[1]", "[2]"), "day", "batch", "count", "sum", "sum"),
        lambda groups: json.dumps(arrays(groups)),
    ),
    "xml": (by_name('format = "xml"\nrecord_tag = "D"'), xml),
}

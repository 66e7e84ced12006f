"""Makes small workbooks, by XlsxWriter or from raw XML, and reads them as the engine does."""

import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import FtranError
from ftran.formats.reading import Reading
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, cell

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PAYMENT = 'fields = [{ name = "id" }, { name = "amount", type = "decimal" }]'
NAMES = ["id", "amount"]


def request_type(top=PAYMENT, file="", tables=""):
    toml = f'process = false\n{top}\n[file]\nformat = "xlsx"\n{file}\n{tables}'
    return RequestType.build(TypeSource("SHEET", toml, {})).for_feed([])


def by_position(*types, file=""):
    fields = ", ".join(
        f'{{ name = "f{n}", source = {n}, type = "{kind}" }}' for n, kind in enumerate(types, 1)
    )
    return request_type(f"fields = [{fields}]", f"column_names = false\n{file}")


def workbook(rows=(), *, sheets=None, hidden=(), **options):
    """A cell is a value, (value, number format), or {"formula": ..., "value": ...}."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"strings_to_urls": False, **options}) as book:
        for name, sheet_rows in (sheets or {"Sheet1": rows}).items():
            sheet = book.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            else:
                sheet.activate()
            for row, values in sheet_rows.items() if isinstance(sheet_rows, dict) else enumerate(sheet_rows):
                for column, value in values.items() if isinstance(values, dict) else enumerate(values):
                    _write(book, sheet, row, column, value)
    return stream.getvalue()


def _write(book, sheet, row, column, value):
    if isinstance(value, dict):
        sheet.write_formula(row, column, value["formula"], None, value.get("value", 0))
    elif isinstance(value, tuple):
        sheet.write(row, column, value[0], book.add_format({"num_format": value[1]}))
    elif isinstance(value, str):
        sheet.write_string(row, column, value)
    elif value is not None:
        sheet.write(row, column, value)


def sheet_xml(rows):
    declaration = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n'
    return f'{declaration}<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData></worksheet>'


def parts_of(rows="", *, strings="", formats=(), sheet=None):
    """Style 1 has the first of the formats."""
    codes = "".join(f'<numFmt numFmtId="{164 + n}" formatCode="{code}"/>' for n, code in enumerate(formats))
    styles = "".join(f'<xf numFmtId="{164 + n}"/>' for n in range(len(formats)))
    return {
        "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{LINKS}">'
        '<sheets><sheet name="Data" sheetId="1" r:id="worksheet"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _links(
            worksheet="/xl/sheet.xml", sharedStrings="strings.xml", styles="styles.xml"
        ),
        "xl/sheet.xml": sheet or sheet_xml(rows),
        "xl/strings.xml": f'<sst xmlns="{MAIN}">{strings}</sst>',
        "xl/styles.xml": f'<styleSheet xmlns="{MAIN}"><numFmts>{codes}</numFmts>'
        f'<cellXfs><xf numFmtId="0"/>{styles}</cellXfs></styleSheet>',
    }


def _links(**targets):
    links = (
        f'<Relationship Id="{kind}" Type="{LINKS}/{kind}" Target="{to}"/>' for kind, to in targets.items()
    )
    return f"<Relationships>{''.join(links)}</Relationships>"


def zipped(parts):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def raw(rows="", **parts):
    return zipped(parts_of(rows, **parts))


def records(data, kind=None):
    """For each record, its line, its fault and the text of each field."""
    reading = Reading(io.BytesIO(data), kind or request_type(), {})
    return [
        record
        for block in reading
        if block.records.height
        for record in block.records.select(
            line=LINE,
            fault=FAULT,
            fault_field=FAULT_FIELD,
            **{name: pl.col(cell(place.cell)) for name, place in reading.layout.places.items()},
        ).to_dicts()
    ]


def texts(data, kind=None):
    found = records(data, kind)
    assert [record["fault"] for record in found] == [None] * len(found)
    return [list(record.values())[3:] for record in found]


def refusal(data, kind=None):
    with pytest.raises(FtranError) as raised:
        records(data, kind)
    return raised.value

import io
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.features.uploads import uploads
from ftran.formats.xlsx.cells import filled_cells
from ftran.formats.xlsx.workbook import Workbook

JOBS_SQL = Path(__file__).parents[2] / "config/packs/bbu/jobs.sql"
CODE = "BLK_STOCK"
NAMES = ["Sequence Number", "Item", "Count", "Note"]
TYPE = """
description = "Counts stock"
{top}
[file]
format = "xlsx"
also = ["csv"]
{file}
[[fields]]
name = "sequence_number"
source = "Sequence Number"
[[fields]]
name = "item"
source = "Item"
description = "What was counted"
required = true
values = ["007", "a", "b", "c", "d, e"]
[[fields]]
name = "count"
source = "Count"
type = "integer"
min = 0
[[fields]]
name = "note"
source = "Note"
[[services]]
kind = "upsert"
table = "stock"
"""


def csv(*lines):
    return "".join(f"{line}\n" for line in (",".join(NAMES), *lines)).encode()


def xlsx(*lines):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"strings_to_formulas": False}) as workbook:
        sheet = workbook.add_worksheet()
        for row, cells in enumerate([NAMES, *(line.split(",") for line in lines)]):
            sheet.write_row(row, 0, cells)
    return stream.getvalue()


def sheets(content):
    """The filled cells of each row of each visible sheet."""
    workbook = Workbook(io.BytesIO(content), 2**30)
    return {
        sheet.name: [
            row
            for cells in filled_cells(workbook, sheet)
            for row in cells.group_by("line", maintain_order=True).agg("text")["text"].to_list()
        ]
        for sheet in workbook.visible_sheets
    }


def first_sheet(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml").decode()


def edited(content, old, new):
    """The workbook with a change to its first sheet's XML."""
    assert old in first_sheet(content)
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(stream, "w") as copy:
        for name in source.namelist():
            is_sheet = name.endswith("worksheets/sheet1.xml")
            copy.writestr(name, first_sheet(content).replace(old, new) if is_sheet else source.read(name))
    return stream.getvalue()


class Stock:
    def __init__(self, site):
        self.site = site
        site.sql("CREATE TABLE stock (item text PRIMARY KEY, count integer, note text); CREATE SCHEMA mdm")
        self.define()

    def define(self, top="", file="", code=CODE):
        self.site.request_type(TYPE.format(top=top, file=file), code)

    def engine(self, actor="clerk"):
        return Engine(Home.load(self.site.home), actor)

    def upload(self, name, content, ticket=None, *, code=CODE, **more):
        with self.engine() as engine:
            return uploads.upload(engine, io.BytesIO(content), name, code, ticket, **more)

    def advance(self):
        with self.engine("portal") as engine:
            return uploads.advance_waiting(engine)

    def run(self, name, content):
        self.site.drop(name, content)
        return self.site.run(code=CODE)

    def written(self, *arguments, name="out.xlsx"):
        path = self.site.home / name
        path.unlink(missing_ok=True)
        done = self.site.ftran(*arguments, "-o", path)
        assert done.exit == 0, done.output
        return path.read_bytes()

    def counts(self):
        return dict(self.site.sql("SELECT item, count FROM stock"))

    def jobs(self, columns="status, status_details"):
        self.site.sql(JOBS_SQL.read_text())
        return self.site.sql(f"SELECT {columns} FROM mdm.bbu_history ORDER BY bbu_id")

    def let_pass(self, seconds):
        self.site.sql("UPDATE ftran.file_request SET accepted_at = accepted_at - %s * interval '1s'", seconds)


@pytest.fixture
def stock(site):
    return Stock(site)

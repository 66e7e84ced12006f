"""A home with the BBU pack and its sample data, and a user who sends it templates."""

import csv
import io
import shutil
import tomllib
from pathlib import Path

from ftran.config.home import Home
from ftran.secrecy.causes import limit_to_sender
from tests.formats.xlsx_samples import workbook

CONFIG = Path(__file__).parents[2] / "config"
PACK = CONFIG / "packs" / "bbu"
MANIFEST = tomllib.loads((PACK / "pack.toml").read_text())

OK = "PROCESSED"
DUPLICATE = "SKIPPED"


class Steward:
    def __init__(self, site):
        self.site = site
        self.sql = site.sql
        for source in (CONFIG / "request_types").glob("BLK_*"):
            shutil.copy(source, site.home / "request_types")
        self.migrate()
        self.install()
        self.configure()
        self.migrate()

    def migrate(self):
        done = self.site.ftran("db", "migrate")
        assert done.exit == 0, done.output

    def install(self):
        for name in (*MANIFEST["sql"], MANIFEST["sample"]):
            self.sql((PACK / name).read_text())

    def configure(self, master=""):
        self.site.configure(master, (PACK / "ftran.toml").read_text())

    def fields(self, code):
        """Those that are columns of the template."""
        fields = tomllib.loads((self.site.home / "request_types" / f"{code}.toml").read_text())["fields"]
        return [field for field in fields if "source" in field]

    def send(self, code, rows, form="csv"):
        """A row is its cells after Sequence Number, or a dict by field.

        Gives each record's status, or for a failed one its first field.
        """
        fields = self.fields(code)
        names = [field["name"] for field in fields]
        table = [[field["source"] for field in fields]]
        for number, row in enumerate(rows, 1):
            cells = row if isinstance(row, dict) else dict(zip(names[1:], row, strict=False))
            assert cells.keys() <= {*names}
            table.append([({"sequence_number": number} | cells).get(name) for name in names])
        self.site.drop(f"upload.{form}", workbook(table) if form == "xlsx" else _csv(table))
        done = self.site.run(code=code)
        assert done.exit == 0, done.output
        self.file_id = done.file["file_id"]
        records = self.site.records(self.file_id)
        self.messages = [record["error_message"] for record in records]
        return [r["error_field"] if r["status"] == "ERROR" else r["status"] for r in records]

    def told_to_sender(self):
        """The messages about the last file, as its sender or a limited user gets them."""
        query = "SELECT error_message FROM ftran.file_request_record WHERE file_id = %s AND status = 'ERROR'"
        with self.site.db.transaction():
            limit_to_sender(self.site.db, Home.load(self.site.home), self.file_id)
            return [message for (message,) in self.sql(f"{query} ORDER BY record_no", self.file_id)]

    def changes(self, table):
        """What history holds of the last file, as (record, action)."""
        return self.sql(
            "SELECT record_no, action FROM ftran.history_row"
            " JOIN ftran.history_change_set USING (change_set_id)"
            " WHERE file_id = %s AND table_name = %s ORDER BY record_no, change_set_id",
            self.file_id,
            f"mdm.{table}",
        )


def _csv(table):
    text = io.StringIO()
    csv.writer(text).writerows(table)
    return text.getvalue()

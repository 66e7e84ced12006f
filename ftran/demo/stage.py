"""A scratch home with a private database, and made-up files for it. It is gone afterwards."""

import io
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from importlib import resources
from pathlib import Path

from ftran.config.home import Home
from ftran.config.new_home import copy_pack, shipped_pack
from ftran.config.request_type import RequestType, template_fields, template_names
from ftran.engine import check
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.formats.xlsx.package import Mark
from ftran.formats.xlsx.writer import new_workbook
from ftran.reports import template

_PAYMENT_TABLE = """CREATE TABLE payment (
    payment_id text PRIMARY KEY, account text NOT NULL, amount numeric(12, 2) NOT NULL,
    currency text NOT NULL, value_date date NOT NULL, business_date date NOT NULL)"""

FACILITY = "BLK_UPDATE_FACILITY"

Row = dict[str, str]
"""By the names of the fields."""

Say = Callable[[str], None]


@dataclass(frozen=True)
class Sandbox:
    engine: Engine
    say: Say

    def ftran(self, arguments: str, expected_exit: int = 0) -> None:
        """Show a command, and run it as a user would."""
        self.say(f"\n$ ftran {arguments}")
        command = [sys.executable, "-m", "ftran", f"--home={self.engine.home.path}", *shlex.split(arguments)]
        if subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode != expected_exit:
            raise FtranError(Code.SETUP_FAULT, "The demo stopped.", "The message above says why.")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ftran-demo-") as folder:
        yield Path(folder).resolve()


@contextmanager
def staged(home: Path, settings: str, say: Say, *more_files: str) -> Iterator[Sandbox]:
    """With the request type PAYMENTS, and the pack bbu with its sample data."""
    (home / "request_types").mkdir(parents=True)
    (home / "ftran.toml").write_text(settings)
    for name in ("PAYMENTS.toml", *more_files):
        (home / "request_types" / name).write_bytes((resources.files(__package__) / name).read_bytes())
    copy_pack(home, shipped_pack("bbu"))
    # Never the user's own database.
    os.environ.pop("FTRAN_DATABASE_URL", None)
    engine = Engine(Home.load(home), "demo")
    try:
        with engine:
            engine.connection.execute(_PAYMENT_TABLE)
            check.set_up_pack(engine, "bbu", sample_data=True)
            yield Sandbox(engine, say)
    finally:
        if engine.database.embedded:
            engine.database.embedded.stop()


def daily_file(day: date, count: int, *, wrong: int) -> bytes:
    """A bank's file. Up to five payments are wrong, each in its own way."""
    draw, sequence = random.Random(day.toordinal()), f"{day:%Y%m%d}"
    rows = [
        [
            f"P{day:%m%d}{number:05}",
            f"{draw.randrange(10**9):010}",
            str(Decimal(draw.randrange(1, 10**6)).scaleb(-2)),
            "EUR",
            str(day + timedelta(days=1)),
        ]
        for number in range(1, count + 1)
    ]
    mistakes = [(1, "12345"), (2, "10.005"), (3, "euro"), (4, "03/04/2026"), (0, rows[0][0])]
    for row, (column, text) in zip(sorted(draw.sample(range(1, count), wrong)), mistakes, strict=False):
        rows[row][column] = text
    total = sum(Decimal(row[2]) for row in rows)
    lines = [f"HDR,{day},{sequence}", "Payment ID,Account,Amount,Currency,Value Date", *map(",".join, rows)]
    return "\n".join([*lines, f"TRL,{len(rows)},{total}\n"]).encode()


def facility(code: str, name: str, country: str, city: str = "", **more: str) -> Row:
    return {"facility_code": code, "name": name, "country_code": country, "city": city, "status": "A"} | more


DEPOT_MOVE = [
    facility("FAC001", "Example Depot North", "NL", "Amsterdam", postal_code="1000 AA", street_number="12"),
    facility("FAC004", "Example Terminal", "DE", "Hamburg", customer_code="CUST003", action="LINK"),
    facility("FAC005", "Sample Yard", "XX", "Leeds"),
]


def filled_workbook(request_type: RequestType, rows: list[Row]) -> bytes:
    """The template, filled in as a data steward would."""
    names, fields, stream = template_names(request_type), template_fields(request_type), io.BytesIO()
    with new_workbook(stream) as workbook:
        sheet = template.lay_out(workbook, request_type, names, fields, Mark(request_type.code), ())
        for number, row in enumerate(rows, 1):
            values = {"sequence_number": str(number)} | row
            for column, field in enumerate(fields):
                if field and (text := values.get(field.name)):
                    sheet.write_string(number, column, text)
    return stream.getvalue()

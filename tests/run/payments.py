"""A small payments feed, with a header, a footer and a total."""

from decimal import Decimal

import pytest

TYPE = """
[header]
tag = "HDR"
sequence = 2
[footer]
tag = "TRL"
count = 2
totals = { amount = 3 }
[[fields]]
name = "id"
required = true
[[fields]]
name = "amount"
type = "decimal"
min = 0
[[services]]
kind = "insert"
table = "payment"
"""
UNSEQUENCED = TYPE.replace("sequence = 2\n", "")
LOG = ("--error-log-path", "@SHARED_DIR/log")


def payments(*rows, sequence=1, count=None, total=None):
    """Each row is "id,amount"."""
    total = sum(Decimal(row.split(",")[1]) for row in rows) if total is None else total
    footer = f"TRL,{len(rows) if count is None else count},{total}"
    return "\n".join([f"HDR,{sequence}", "id,amount", *rows, footer, ""])


GOOD = payments("a,1.50", "b,2")
TWO_BAD = payments("a,1", "b,-2", "c,-3", "d,4")


@pytest.fixture
def bank(site):
    site.sql("CREATE TABLE payment (id text PRIMARY KEY, amount numeric(12,2), arrival serial)")
    site.request_type(TYPE)
    return site


def paid(site):
    return [row[0] for row in site.sql("SELECT id FROM payment ORDER BY arrival")]


def outcomes(done):
    return [(file["file_name"], file["status"], file["error_code"]) for file in done.json["files"]]

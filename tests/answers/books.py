"""Customers and their payments, for the tests of find, reconcile and erase."""

import re
import subprocess
from datetime import datetime, timedelta
from decimal import Decimal

import polars as pl

from ftran.store import frames
from ftran.store.embedded import find_programs

TABLES = """
CREATE TABLE customer (code text PRIMARY KEY, name text, email text UNIQUE,
                       credit integer CHECK (credit >= 0));
CREATE TABLE payment (ref text, payer text, amount numeric(12, 2) CHECK (amount < 1000), memo text)"""
ENTITY = '[entities.customer.sections]\nCustomer = { table = "customer", code = "code" }\n'
CUSTOMERS = """
service_logs = true
file = { format = "csv", also = ["xlsx"] }
fields = [{ name = "code", pattern = "^C[0-9]+$" }, { name = "name" }, { name = "email" },
          { name = "credit" }]
services = [{ kind = "upsert", table = "customer" }]"""
PAYMENTS = """
record_id = ["ref"]
key = ["payer"]
reconcile = ["amount"]
fields = [{ name = "ref" }, { name = "payer", references = "customer.code" },
          { name = "amount", type = "decimal" }, { name = "memo" }]
services = [{ kind = "insert", table = "payment" }]"""
HEADS = {"CUSTOMERS": "code,name,email,credit", "PAYMENTS": "ref,payer,amount,memo"}
OUTCOMES = ("applied", "failed", "skipped", "waiting", "undone")


def set_up(site, master="", rest="", payments=PAYMENTS, customers=CUSTOMERS):
    site.sql(TABLES)
    site.request_type(customers, "CUSTOMERS")
    site.request_type(payments, "PAYMENTS")
    site.configure(master, ENTITY + rest)
    done = site.ftran("db", "migrate")
    assert done.exit == 0, done.output


def csv(code, *lines):
    return "\n".join([HEADS[code], *lines, ""])


def run(site, code, *lines, flags=()):
    number = site.sql("SELECT count(*) + 1 FROM ftran.file_request")[0][0]
    site.drop(f"{code}-{number}.csv", csv(code, *lines))
    return site.run(*flags, code=code)


def find(site, value, *flags):
    done = site.ftran("find", value, *flags, "--json")
    assert done.exit == 0, done.output
    return [(one["file_id"], one["record_no"], one["status"]) for one in done.lines]


def reconcile(site, *flags):
    """It checks that each row adds up."""
    today = datetime.now().astimezone().date()
    done = site.ftran("reconcile", "--from", today - timedelta(3650), "--to", today, *flags, "--json")
    assert done.exit == 0, done.output
    for row in done.lines:
        for figures in (row["records"], *filter(None, row["sums"].values())):
            parts = [Decimal(figures[name]) for name in OUTCOMES]
            assert sum(map(int, (part * 10**6 for part in parts))) == int(
                Decimal(figures["received"]) * 10**6
            ), row
    return done.lines


def figures(site, name=None, *flags, code="PAYMENTS"):
    """Those that are not zero, over all feeds and days: of records, or of the sum of that name."""
    rows = [
        row["sums"][name] if name else row["records"]
        for row in reconcile(site, "--request-type", code, *flags)
    ]
    return added(rows)


def added(rows):
    rows = list(rows)
    totals = {outcome: sum(Decimal(row[outcome]) for row in rows) for outcome in OUTCOMES}
    return {outcome: total for outcome, total in totals.items() if total}


def dump(site):
    """With what its binary values hold, unpacked."""
    text = subprocess.check_output([find_programs(None) / "pg_dump", site.url], text=True)
    parts = [text]
    for digits in re.findall(r"\\\\x([0-9a-f]{16,})", text):
        block = bytes.fromhex(digits)
        parts.append(block.decode(errors="ignore"))
        if block.startswith((b"PAR1", b"\xff\xff\xff\xff")):
            parts.append(frames.unpack(block).select(pl.all().cast(pl.String)).write_csv())
    return "\n".join(parts)

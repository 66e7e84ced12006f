"""A small feed for these tests."""

from ftran.config.home import Home
from ftran.engine.context import Engine
from tests.once.forked import run_to_kill

TYPE = """
{top}
[file]
format = "csv"
[footer]
tag = "TRL"
count = 2
totals = {{ amount = 3 }}
[[fields]]
name = "id"
type = "integer"
[[fields]]
name = "amount"
type = "decimal"
{amount}
[[services]]
kind = "insert"
table = "payment"
"""


def set_up(site, top="", amount=""):
    site.sql(
        "CREATE TABLE IF NOT EXISTS payment (id integer PRIMARY KEY, amount numeric CHECK (amount < 900))"
    )
    site.request_type(TYPE.format(top=top, amount=amount))


def payments(*ids, amount=5, count=None):
    lines = "".join(f"{one},{amount}\n" for one in ids)
    return f"id,amount\n{lines}TRL,{count or len(ids)},{amount * len(ids)}\n"


def engine_of(site):
    return Engine(Home.load(site.home), "tester")


def killed(site, moment, step, *arguments):
    run_to_kill(site, moment, step, 1, *arguments)

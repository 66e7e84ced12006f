"""A request type that adds to a balance, so that a record applied twice shows."""

TABLE = "CREATE TABLE balance (account text PRIMARY KEY, amount numeric(24, 2) NOT NULL)"
ADD = """
INSERT INTO balance SELECT account, amount FROM records
ON CONFLICT (account) DO UPDATE SET amount = balance.amount + excluded.amount
"""
TYPE = """
key = ["account"]
{top}
[file]
also = ["xlsx"]
[[fields]]
name = "account"
source = "Account No"
required = true
[[fields]]
name = "amount"
source = "Amount"
type = "decimal"
required = true
min = -1000000
[[services]]
kind = "sql"
file = "add.sql"
"""


def set_up(site, top="", code="T"):
    site.sql(TABLE.replace("TABLE", "TABLE IF NOT EXISTS"))
    site.request_type(TYPE.format(top=top), code, add=ADD)


def balances(site):
    return dict(site.sql("SELECT account, amount::text FROM balance"))


def csv(*rows):
    return "".join(f"{row}\n" for row in ("Account No,Amount", *rows)).encode()

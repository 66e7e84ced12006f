"""A bank's daily file, made up."""

import random
from datetime import date, timedelta
from decimal import Decimal

TABLE = """CREATE TABLE payment (
    payment_id text PRIMARY KEY, account text NOT NULL, amount numeric(12, 2) NOT NULL,
    currency text NOT NULL, value_date date NOT NULL, business_date date NOT NULL)"""


def daily_file(day: date, count: int, *, wrong: int) -> bytes:
    """Up to five payments are wrong, each in its own way."""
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

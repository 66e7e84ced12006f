"""Payments with allocations and notes, as a request type and a file in each format."""

import json
from typing import NamedTuple
from xml.sax.saxutils import escape

FORMATS = ("csv", "fixed", "json", "xml")
TABLES = """
CREATE TABLE payment (id text PRIMARY KEY, amount numeric(12, 2));
CREATE TABLE allocation (
    id text REFERENCES payment, child_no int, invoice varchar(10) CHECK (invoice <> 'BANNED'),
    part numeric(12, 2), PRIMARY KEY (id, child_no));
CREATE TABLE note (id text, child_no int, words text, no serial PRIMARY KEY)"""
INSERTS = """services = [
  { kind = "insert", table = "payment" },
  { kind = "insert", table = "allocation", each = "allocations" },
  { kind = "insert", table = "note", each = "notes" },
]"""

_FILE = {
    "csv": 'column_names = false, record_tag = "P"',
    "fixed": 'record_tag = "P", positions = "characters"',
    "json": "",
    "xml": 'record_tag = "Pay"',
}
# Of id, amount, the allocations, invoice, part, the notes and words.
_PLACES = {
    "csv": (2, 3, 'tag = "A"', 2, 3, 'tag = "N"', 2),
    "fixed": ("2-6", "7-16", 'tag = "A"', "2-11", "12-21", 'tag = "N"', "2-40"),
    "json": ("id", "amount", 'source = "remit.lines"', "invoice", "part", 'source = "notes"', "."),
    "xml": ("@id", "Amt", 'source = "Remit/Line"', "Inv", "Part", 'source = "Note"', "."),
}


class Payment(NamedTuple):
    id: str
    amount: str
    allocations: list[tuple[str, str]] = []  # noqa: RUF012
    notes: list[str] = []  # noqa: RUF012


def request_type(format, services=INSERTS, top="", rules='sums = { part = "amount" }', invoice=""):
    id_, amount, allocations, invoice_at, part, notes, words = (
        place if "=" in str(place) else f"source = {json.dumps(place)}" for place in _PLACES[format]
    )
    return f"""{top}
file = {{ {", ".join(filter(None, [f'format = "{format}"', _FILE[format]]))} }}
fields = [{{ name = "id", {id_} }}, {{ name = "amount", {amount}, type = "decimal" }}]
{services}

[[children]]
name = "allocations"
{allocations}
fields = [{{ name = "invoice", {invoice_at}{invoice} }}, {{ name = "part", {part}, type = "decimal" }}]
{rules}

[[children]]
name = "notes"
{notes}
fields = [{{ name = "words", {words} }}]
"""


def written(format, payments):
    """Each child is on a line of its own."""
    if format == "json":
        records = [
            {
                "id": one.id,
                "amount": one.amount,
                "remit": {"lines": [{"invoice": invoice, "part": part} for invoice, part in one.allocations]},
                "notes": one.notes,
            }
            for one in payments
        ]
        return json.dumps(records, indent=1, ensure_ascii=False).replace('{\n     "invoice"', '{"invoice"')
    lines = [line for one in payments for line in _lines(format, one)]
    return "\n".join(["<Pays>", *lines, "</Pays>\n"] if format == "xml" else [*lines, ""])


def _lines(format, one):
    if format == "csv":
        yield f"P,{one.id},{one.amount}"
        yield from (f"A,{invoice},{part}" for invoice, part in one.allocations)
        yield from ('N,"{}"'.format(words.replace('"', '""')) for words in one.notes)
    elif format == "fixed":
        yield f"P{one.id:5}{one.amount:>10}"
        yield from (f"A{invoice:10}{part:>10}" for invoice, part in one.allocations)
        yield from (f"N{words}" for words in one.notes)
    else:
        yield f'<Pay id="{one.id}"><Amt>{one.amount}</Amt><Remit>'
        yield from (
            f"<Line><Inv>{invoice}</Inv><Part>{part}</Part></Line>" for invoice, part in one.allocations
        )
        yield from ("</Remit>", *(f"<Note>{escape(words)}</Note>" for words in one.notes), "</Pay>")


def name_for(format, stem):
    return f"{stem}.{'txt' if format == 'fixed' else format}"


def send(site, format, stem, payments, *flags):
    site.drop(name_for(format, stem), written(format, payments))
    done = site.run(*flags)
    assert done.stdout, done.stderr
    return done


def stored(site):
    """The tables' rows as payments. A child without its payment would be missed, so there must be none."""
    found = {
        id_: Payment(id_, amount, [], []) for id_, amount in site.sql("SELECT id, amount::text FROM payment")
    }
    for id_, number, *pair in site.sql("SELECT id, child_no, invoice, part::text FROM allocation ORDER BY 2"):
        found[id_].allocations.append(tuple(pair))
        assert number == len(found[id_].allocations)
    for id_, words in site.sql("SELECT id, words FROM note ORDER BY child_no"):
        found[id_].notes.append(words)
    return sorted(found.values())


def messages(site, file_id=1):
    return {one["record_no"]: one["error_message"] for one in site.records(file_id) if one["error_message"]}

"""The two templates whose rules span rows give what applying one row at a time gives, at any unit size."""

import random
from datetime import date, timedelta

import pytest

from tests.bbu.steward import DUPLICATE, OK

CELLS = ("name", "country_code", "city", "street_number", "status")
UNIT_SIZES = (1, 7, 60, 25_000)
DAYS = [date(2026, 1, 1) + timedelta(days) for days in range(6)]
FOR_EVER = DAYS[-1] + timedelta(1)


class Facilities:
    def __init__(self):
        self.stored, self.links, self.since_change, self.changes = {}, set(), {}, []

    def apply_file(self, rows):
        self.since_change, self.changes = {}, []
        return [self.apply(number, row) for number, row in enumerate(rows, 1)]

    def apply(self, number, row):
        code, action = row["facility_code"], row["action"]
        if row in self.since_change.setdefault(code, []):
            return DUPLICATE
        old = self.stored.get(code)
        if old and old[2] and not row["city"] and old[1] != row["country_code"]:
            return "city"
        new = tuple(
            None if row[name] == "#CLEAR" else row[name] or (old and old[n]) for n, name in enumerate(CELLS)
        )
        if any(other != code and place(cells) == place(new) for other, cells in self.stored.items()):
            return "name"
        link = (code, row["customer_code"])
        if action == "DELINK" and link not in self.links:
            return "action"
        toggles = action == "DELINK" or (action == "LINK" and link not in self.links)
        if toggles:
            self.links ^= {link}
        if new != old:
            self.changes.append((number, "update" if old else "insert"))
        if toggles or new != old:
            self.since_change[code] = []
        self.stored[code] = new
        self.since_change[code].append(row)
        return OK


def place(cells):
    return [(cell or "").lower().replace(" ", "") for cell in cells[:4]]


def facility_rows(chance, world, count):
    """Each world has codes and names of its own, and its own amount of crowding."""
    codes, names = chance.randint(1, 6), chance.randint(1, 4)
    # In the later worlds most rows give their whole place, so that one name does not tangle them all.
    cities = ["Delft", "Gouda"] * 6 + [None] if world >= 10 else [None, None, "Delft", "Gouda", "#CLEAR"]
    numbers = ["1"] if world >= 10 else [None, None, None, "1"]
    rows = []
    for _ in range(count):
        row = {
            "facility_code": f"W{world}-{chance.randrange(codes)}",
            "name": chance.choice(["Yard {} - {}", "YARD{}-{}"]).format(world, chance.randrange(names)),
            "country_code": chance.choice(["NL"] * 6 + ["DE"]),
            "city": chance.choice(cities),
            "street_name": "Quay",
            "street_number": chance.choice(numbers),
            "status": chance.choice("AAAI"),
        }
        action = chance.choice([None, "LINK", "LINK", "DELINK"])
        link = {"action": action, "customer_code": action and f"CUST00{chance.randint(1, 3)}"}
        earlier = chance.choice(rows[-3:] or [row | link])
        rows.append(chance.choice([row | link, row | link, earlier, earlier | link]))
    return rows


def worlds(chance, make_rows, unit_records):
    """A file of many small worlds, which mostly follow each other."""
    count = 6 if unit_records == 1 else 20
    rows = [row for world in range(count) for row in make_rows(chance, world, chance.randint(1, 14))]
    return [row for _, row in sorted(enumerate(rows), key=lambda pair: pair[0] + chance.expovariate(0.3))]


@pytest.mark.parametrize("unit_records", UNIT_SIZES)
def test_facilities_end_as_if_applied_one_at_a_time(bbu, unit_records):
    chance, model, seen = random.Random(unit_records), Facilities(), set()
    bbu.sql("TRUNCATE mdm.facility CASCADE")
    bbu.configure(f"unit_records = {unit_records}")
    for _ in range(3 if unit_records == 1 else 2):
        rows = worlds(chance, facility_rows, unit_records)
        expected = model.apply_file(rows)
        assert bbu.send("BLK_UPDATE_FACILITY", rows) == expected
        stored = bbu.sql(f"SELECT facility_code, {', '.join(CELLS)} FROM mdm.facility")
        assert {row[0]: row[1:] for row in stored} == model.stored
        assert set(bbu.sql("TABLE mdm.facility_customer")) == model.links
        assert bbu.changes("facility") == model.changes
        seen |= {*expected}
    assert seen == {OK, DUPLICATE, "name", "action", "city"}


def relate(stored, row):
    """`stored` maps (parent, child, type, first day) to the last day."""
    parent, child, _, first, last = row
    key = tuple(row[:4])
    if parent == child:
        return "child_code"
    if last and last < first:
        return "valid_through"
    last = last or stored.get(key)
    for day in (day for day in DAYS if first <= day <= (last or FOR_EVER)):
        if any(other[:3] == key[:3] and other != key for other in in_force(stored, day)):
            return "valid_from"
    for day in (day for day in (*DAYS, FOR_EVER) if first <= day <= (last or FOR_EVER)):
        above, edges = {parent}, in_force(stored, day)
        while more := {up for up, down, *_ in edges if down in above} - above:
            above |= more
        if child in above:
            return "child_code"
    stored[key] = last
    return OK


def in_force(stored, day):
    return [key for key, last in stored.items() if key[3] <= day <= (last or FOR_EVER)]


def relationship_rows(chance, world, count):
    codes = [f"W{world}-{n}" for n in range(chance.randint(2, 6))]
    return [
        [
            *chance.sample(codes, 2),
            chance.choice(["BRANCH", "BRANCH", "BRANCH", "AGENT"]),
            chance.choice([DAYS[1], DAYS[1], DAYS[4]]),
            chance.choice([None, None, None, *DAYS]),
        ]
        for _ in range(count)
    ]


@pytest.mark.parametrize("unit_records", UNIT_SIZES)
def test_relationships_end_as_if_applied_one_at_a_time(bbu, unit_records):
    chance, model, seen = random.Random(unit_records), {}, set()
    bbu.sql("TRUNCATE mdm.customer_relationship")
    bbu.sql(
        "INSERT INTO mdm.customer SELECT format('W%s-%s', world, n), 'Trader'"
        " FROM generate_series(0, 39) AS world, generate_series(0, 5) AS n"
    )
    bbu.configure(f"unit_records = {unit_records}")
    for _ in range(2):
        rows = worlds(chance, relationship_rows, unit_records)
        expected = [relate(model, row) for row in rows]
        assert bbu.send("BLK_CUST_RELATIONSHIP", rows) == expected
        stored = bbu.sql(
            "SELECT parent_code, child_code, relationship_type, valid_from, valid_through"
            " FROM mdm.customer_relationship"
        )
        assert {row[:4]: row[4] for row in stored} == model
        seen |= {*expected}
    assert seen == {OK, "child_code", "valid_from", "valid_through"}


def test_a_cycle_through_thousands_of_rows_fails_only_its_last(bbu):
    size = 3_000
    bbu.sql("INSERT INTO mdm.customer SELECT 'C-' || n, 'Trader' FROM generate_series(0, %s) AS n", size)
    bbu.configure("unit_records = 700")
    rows = [[f"C-{n}", f"C-{(n + 1) % size}", "BRANCH", "2026-01-01"] for n in range(size)]
    random.Random(1).shuffle(rows)
    assert bbu.send("BLK_CUST_RELATIONSHIP", rows) == [OK] * (size - 1) + ["child_code"]

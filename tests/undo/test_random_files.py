"""Run, then undo, on seeded random files."""

import random

import pytest

from tests.bbu.steward import Steward
from tests.bbu.test_one_at_a_time import facility_rows, relationship_rows, worlds
from tests.undo.depots import contents


def random_action(chance):
    values = {
        "add": chance.choice(["", "Alpha", "N1", "N2"]),
        "name": chance.choice(["", "Alpha", "Beta", "Gamma", "N1", "{a}\\ 100%"]),
        "size": chance.choice(["", "1", "2.50"]),
        "move": chance.choice("ABCDE"),
        "drop": "",
        "link": chance.choice("xyz"),
        "unlink": chance.choice("xyz"),
    }
    action = chance.choice([*values, "name", "link", "move"])
    return f"{chance.choice('ABCDE')},{action},{values[action]}"


def test_an_undo_restores_every_table_exactly(depots):
    depots.track(master="unit_records = 9")
    for seed in range(15):
        chance = random.Random(seed)
        file_id = depots.act(*(random_action(chance) for _ in range(chance.randint(1, 30))))
        depots.undo(file_id)
        assert contents(depots.site) == depots.at_first, seed


def test_later_edits_survive_and_the_rest_is_put_back(depots):
    chance = random.Random(1)
    depots.sql("INSERT INTO depot (code, name, size) SELECT n, n, n FROM generate_series(1, 40) AS n")
    for turn in range(4):
        expected = {row[0]: [*row[1:]] for row in depots.sql("SELECT code, name, size, note FROM depot")}
        codes = [*expected]
        file_id = depots.send(
            *(f"{chance.choice(codes)},n{turn}-{n},{chance.randrange(4)}" for n in range(50))
        )
        for code in chance.sample(codes, 15):
            place, column = chance.choice([*enumerate(["name", "size", "note"])])
            edit = f"UPDATE depot SET {column} = 1000 + id + {turn}00 WHERE code = %s RETURNING {column}"
            ((expected[code][place],),) = depots.sql(edit, code)
        depots.undo(file_id, "--skip-conflicts")
        assert {
            row[0]: [*row[1:]] for row in depots.sql("SELECT code, name, size, note FROM depot")
        } == expected


def contact_rows(chance, world, count):
    return [
        {
            "contact_code": chance.choice(["CONT001", "CONT002", f"NEW{world}"]),
            "last_name": chance.choice(["Desk", "Office"]),
            "email": chance.choice(["a@example.com", "b@example.com"]),
            "customer_code": f"CUST00{chance.randint(1, 3)}",
            "action": chance.choice(["LINK", "DELINK"]),
        }
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("code", "make_rows"),
    [
        ("BLK_UPDATE_FACILITY", facility_rows),
        ("BLK_CUST_RELATIONSHIP", relationship_rows),
        ("BLK_CUST_CONTACT", contact_rows),
    ],
)
def test_templates_are_undone_newest_first_to_exactly_what_was(site, code, make_rows):
    bbu, chance, earlier = Steward(site), random.Random(7), []
    bbu.sql("COMMENT ON TABLE mdm.facility_row IS 'ftran: scratch'")
    bbu.sql(
        "INSERT INTO mdm.customer SELECT format('W%s-%s', world, n), 'Trader'"
        " FROM generate_series(0, 39) AS world, generate_series(0, 5) AS n"
    )
    bbu.configure("unit_records = 150")
    for _ in range(3):
        earlier.append(contents(site))
        bbu.send(code, worlds(chance, make_rows, 150))
    assert contents(site) != earlier[0]
    assert "UNDO_CONFLICT" in site.ftran("undo", 1, "--yes").stderr
    for file_id in (3, 2, 1):
        done = site.ftran("undo", file_id, "--yes")
        assert done.exit == 0, done.output
        assert contents(site) == earlier.pop()
    assert bbu.sql("SELECT count(*) FROM mdm.bbu_history WHERE status_details LIKE 'It was undone by%'") == [
        (3,)
    ]

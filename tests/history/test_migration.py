import random
import re
import shutil
from pathlib import Path

import pytest

from ftran.config.home import Home
from ftran.features.history.mappings import OldSystem
from ftran.secrecy.columns import Secrecy
from tests.answers.books import dump

PACK = Path(__file__).parents[2] / "config/packs/bbu/history"
WHY = ("not_loaded", "repeated", "join_only", "no_entity", "unchanged", "changed")
MAPPINGS = {
    "exports": 'timezone = "Europe/Copenhagen"\ndate = "AT"\nauthor = "BY"',
    "SITE": 'key = ["ID"]\nattributes = ["NAME"]\nalso = ["NOTE"]\n'
    'sections = [{ entity = "depot", section = "Depot", code = "CODE" }]',
    "SITE_ADDR": 'key = ["ID"]',
    "ADDR": 'key = ["ID"]\nattributes = ["CITY"]\n[[sections]]\nentity = "depot"\nsection = "Address"\n'
    'code = "CODE"\nvia = [{ table = "SITE_ADDR", on = { ID = "ADDR" } },'
    '{ table = "SITE", on = { SITE = "ID" } }]',
}
COLUMNS = {"SITE": "ID,AT,BY,CODE,NAME,NOTE", "SITE_ADDR": "ID,AT,BY,SITE,ADDR", "ADDR": "ID,AT,BY,CITY"}


@pytest.fixture
def old(tracked):
    (tracked.site.home / "history").mkdir()
    for name, text in MAPPINGS.items():
        (tracked.site.home / "history" / f"{name}.toml").write_text(text)
    return tracked


def attempt(old, *flags, **exports):
    for table, rows in exports.items():
        old.site.drop(f"{table}_HIST.csv", "\n".join([COLUMNS[table], *rows, ""]))
    return old.site.ftran("migrate-history", "--file-path", "@SHARED_DIR/in", *flags)


def migrate(old, **exports):
    """For each table, its figures that are not 0."""
    done = attempt(old, "--json", **exports)
    assert done.exit == 0, done.output
    tables = {account.pop("table"): account for account in done.json["tables"]}
    assert all(account["read"] == sum(account[why] for why in WHY) for account in tables.values())
    return {table: {name: n for name, n in account.items() if n} for table, account in tables.items()}


def site_row(year, name, code="A", row=1, note=""):
    return f"{row},{year}-01-01 12:00:00,user{year},{code},{name},{note}"


def values(old, name="NAME", code="A"):
    return [tuple(event.changes[name]) for event in old.events(code) if name in event.changes]


def test_only_approved_changes_become_events_and_every_row_is_accounted_for(old):
    old.sql("INSERT INTO depot VALUES ('A', 'now')")
    rows = [site_row(2003, ""), site_row(2001, "007"), site_row(2002, "007", note="x"), site_row("when", "x")]
    report = migrate(old, SITE=[*rows, site_row(2001, "x", code="", row=2)])["SITE"]
    eventless = {"not_loaded": 1, "no_entity": 1, "unchanged": 1}
    assert report == {"read": 5, **eventless, "changed": 2, "events": 2, "added": 2}
    first, second, live = old.site.ftran("history", "depot", "A", "--json").json["DepotEntityHistory"]
    assert old.events("A")[0].at.timestamp() == 978346800
    assert (first["actor"], first["file_id"], first["record_no"], first["key"]) == (
        "user2001",
        1,
        2,
        {"ID": "1"},
    )
    assert second["Depot"] == {"NAME": {"before": "007", "after": None}}
    assert (first["migrated"], live["migrated"]) == (True, False)
    assert (
        len(
            old.site.ftran("history", "depot", "A", "--to", "2002-01-01", "--json").json["DepotEntityHistory"]
        )
        == 1
    )
    assert "Unchanged: no approved attribute changed." in attempt(old).stdout


def test_again_or_overlapping_adds_nothing_twice_even_within_one_second(old):
    rows = [site_row(2001, "a"), site_row(2001, "b"), site_row(2001, "a")]
    migrate(old, SITE=rows)
    earlier = old.events("A")
    assert "added" not in migrate(old)["SITE"]
    report = migrate(old, SITE=[*rows, site_row(2002, "c")])["SITE"]
    assert report == {"read": 7, "repeated": 3, "changed": 4, "events": 4, "added": 1}
    assert old.events("A")[:3] == earlier
    assert values(old) == [(None, "a"), ("a", "b"), ("b", "a"), ("a", "c")]


def test_exports_in_any_order_give_the_same_timeline(old):
    chance = random.Random(5)
    names = [chance.choice("abc") for _ in range(40)]
    rows = [site_row(1980 + number, name) for number, name in enumerate(names)]
    migrate(old, SITE=chance.sample(rows, 15))
    assert migrate(old, SITE=chance.sample(rows, 40))["SITE"]["withdrawn"] > 0
    assert values(old) == [pair for pair in zip([None, *names], names, strict=False) if pair[0] != pair[1]]


def test_a_join_finds_the_code_of_the_snapshots_time(old):
    cities = [
        f"9,{year}-06-01 00:00:00,u,{city}" for year, city in [(2000, "Oslo"), (2002, "Rome"), (2004, "Riga")]
    ]
    assert migrate(old, ADDR=cities)["ADDR"] == {"read": 3, "no_entity": 3}
    links = ["5,2001-01-01 00:00:00,u,1,9", "6,2001-01-01 00:00:00,u,1,9"]
    links += ["5,2003-01-01 00:00:00,u,2,9", "6,2003-01-01 00:00:00,u,2,8"]
    report = migrate(old, SITE=[site_row(2001, "a"), site_row(2001, "b", "B", 2)], SITE_ADDR=links)
    assert report["SITE_ADDR"] == {"read": 4, "join_only": 4}
    assert values(old, "CITY") == [(None, "Oslo"), ("Oslo", "Rome")]
    assert values(old, "CITY", "B") == [("Rome", "Riga")]


def test_nothing_is_migrated_from_staging_that_would_give_wrong_events(old):
    migrate(old, SITE=[site_row(2001, "a")])
    old.site.drop("ADDR_HIST.csv", "ID,AT\n1,2001-01-01 00:00:00\n")
    assert "UNREADABLE" in attempt(old).stderr
    (old.site.home / "history/SITE.toml").write_text(MAPPINGS["SITE"].replace('"NAME"', '"NAME", "MORE"'))
    assert "now need MORE of SITE" in attempt(old).stderr
    old.sql("DROP TABLE ftran.site_hist")
    assert "no longer holds" in attempt(old).stderr
    assert values(old) == [(None, "a")]


def test_a_mistake_in_a_mapping_names_its_file(old):
    for name, right, wrong, cause in [
        ("ADDR", '"SITE_ADDR"', '"SITE_ADR"', "Did you mean SITE_ADDR?"),
        ("SITE", '"depot"', '"depo"', "Did you mean depot?"),
        ("SITE", "attributes", "atributes", "Did you mean attributes?"),
        ("SITE", "also =", 'names.NAMES = "n"\nalso =', "Did you mean NAME?"),
        ("SITE", "also =", 'row_ids.NAME = { table = "ADR", take = "X" }\nalso =', "Did you mean ADDR?"),
        ("exports", "Europe/Copenhagen", "+02:00", "timezone cannot be +02:00"),
    ]:
        path = old.site.home / "history" / f"{name}.toml"
        path.write_text(MAPPINGS[name].replace(right, wrong))
        done = attempt(old)
        assert done.exit == 1 and f"history/{name}.toml" in done.stderr and cause in done.stderr
        path.write_text(MAPPINGS[name])


def test_every_shipped_mapping_makes_events(tracked):
    shutil.copytree(PACK, tracked.site.home / "history")
    parties = {"CUST": "customer", "CONT": "contact", "CONCERN": "concern", "F": "facility"}
    section = 'sections.Main = { table = "depot", code = "code" }'
    tracked.track("\n".join(f"[entities.{name}]\n{section}" for name in parties.values()))
    system = OldSystem.load(Home.load(tracked.site.home))
    for table in system.mappings:
        columns = [name for name in system.columns(table) if name != "LAST_ROWID_SYSTEM"]
        rows = [
            ",".join("2001-01-01 00:00:00" if name == "LAST_UPDATE_DATE" else role for name in columns)
            for role in parties
        ]
        tracked.site.drop(f"{table}_HIST_1.csv", "\n".join([",".join(columns), *rows, ""]))
    report = migrate(tracked)
    assert len(report) == 21
    for table, mapping in system.mappings.items():
        made = sum(4 if section.entity == "facility" else 1 for section in mapping.sections)
        assert report[table].get("events", 0) == made, table
    (party,) = (event for event in tracked.events("CONT", "contact") if "name" in event.changes)
    assert list(party.changes) == ["role", "name", "is_active"]
    assert all(name.islower() for event in tracked.events("CUST", "customer") for name in event.changes)


def test_events_have_business_names_and_what_a_row_id_pointed_at_then(old):
    mapping = MAPPINGS["SITE"].replace('["NAME"]\nalso = ["NOTE"]', '["NAME", "NOTE"]')
    mapping += '\nnames = { NAME = "name", NOTE = "city" }\nrow_ids.NOTE = { table = "ADDR", take = "CITY" }'
    (old.site.home / "history/SITE.toml").write_text(mapping)
    rows = [(2001, "a", 8), (2003, "b", 8), (2004, "b", 9), (2005, "b", 7), (2006, "b", "")]
    migrate(old, SITE=[site_row(year, name, note=city) for year, name, city in rows])
    assert values(old, "city")[0] == (None, "NOTE 8")
    cities = [
        "8,2000-01-01 00:00:00,u,Bombay",
        "8,2002-01-01 00:00:00,u,Mumbai",
        "9,2000-01-01 00:00:00,u,Oslo",
    ]
    migrate(old, ADDR=cities)
    assert values(old, "city") == [(None, "Bombay"), ("Mumbai", "Oslo"), ("Oslo", "NOTE 7"), ("NOTE 7", None)]
    assert values(old, "name") == [(None, "a"), ("a", "b")]

    for table, marked, hidden in [("SITE", "NAME", ["name"]), ("ADDR", "CITY", ["name", "city"])]:
        path = old.site.home / f"history/{table}.toml"
        path.write_text(f'sensitive = ["{marked}"]\n{path.read_text()}')
        migrate(old)
        assert Secrecy(old.connection, Home.load(old.site.home)).hidden_in(old.events("A")[0]) == hidden


def test_an_erased_entity_leaves_no_snapshot_and_the_next_migration_brings_nothing_back(old):
    sites = [site_row(2001, "Zelda"), site_row(2002, "Zelda", note="Quux"), site_row(2001, "Ann", "B", row=2)]
    links, at = ["1,2001-01-01 12:00:00,u,1,7", "2,2001-01-01 12:00:00,u,2,8"], "2001-01-01 12:00:00,u"
    migrate(old, SITE=sites, SITE_ADDR=links, ADDR=[f"7,{at},Quuxton", f"8,{at},Oslo"])
    done = old.site.ftran("erase", "depot", "A", "--ticket", "T1", "--yes", "--json")
    assert done.json["removed"]["history_events"] == 2 and done.json["removed"]["records"] == 3
    assert old.site.ftran("migrate-history").exit == 0
    assert not re.search("Zelda|Quux", dump(old.site))
    assert old.events("A") == [] and values(old, "CITY", "B") == [(None, "Oslo")]

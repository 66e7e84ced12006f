"""`ftran reconcile`: its figures add up, whatever is done to the files."""

import itertools
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from tests.answers import books
from tests.answers.books import figures, reconcile, run
from tests.once.histories import WAITING, History, Setup
from tests.uploads.conftest import sheets

RANKS = ("applied", "waiting")
DAY = str(datetime.now().astimezone().date() - timedelta(100))


def test_a_corrected_record_is_received_once_and_its_sums_outlive_a_purge(site, tmp_path):
    books.set_up(site)
    run(site, "CUSTOMERS", "C1,Ann,a@x,3")
    lines = ("P1,C1,10.10,", "P2,C1,2000,", "P3,C1,x,", "P4,C9,40,", "P5,C9,0.5,")
    run(site, "PAYMENTS", *lines)
    run(site, "PAYMENTS", *lines)
    assert figures(site, "amount") == {"applied": Decimal("10.1"), "failed": Decimal("2040.5")}
    site.sql(f"UPDATE ftran.file_request SET accepted_at = '{DAY} 12:00' WHERE file_id = 2")
    (tmp_path / "fix.csv").write_text(books.csv("PAYMENTS", "P2,C1,20,", "P3,C1,3,"))
    assert site.ftran("correct", 2, tmp_path / "fix.csv").exit == 0
    site.ftran("mark", 2, "--from", "ERROR", "--to", "IGNORE", "--record", 5, "--reason", "Paid by hand")

    then, today = reconcile(site, "--request-type", "PAYMENTS")
    assert (then["day"], then["files"], then["corrections"], today["refused"]) == (DAY, 1, 1, 1)
    assert then["records"] == {
        "received": 5,
        "applied": 3,
        "failed": 1,
        "skipped": 1,
        "waiting": 0,
        "undone": 0,
    }
    assert list(then["sums"]["amount"].values()) == [
        "73.60",
        "33.10",
        "40.00",
        "0.50",
        "0.00",
        "0.00",
        "-1977.00",
    ]
    assert figures(site, "credit", "--sum", "credit", code="CUSTOMERS") == {"applied": 3}
    days = ("--from", DAY, "--to", DAY)
    assert "Did you mean amount?" in site.ftran("reconcile", *days, "--sum", "memo").stderr

    assert site.ftran("purge", "--older-than", 0, "--json").json["records"] == 8
    assert reconcile(site, "--request-type", "PAYMENTS") == [then, today]
    assert reconcile(site, "--request-type", "CUSTOMERS", "--sum", "credit")[0]["sums"] == {"credit": None}
    (mark,) = site.ftran("marks", 2, "--json").lines
    assert (mark["records"], mark["to_status"], mark["reason"]) == ("5", "IGNORE", "Paid by hand") and mark[
        "actor"
    ]
    shown = site.ftran("reconcile", *days, "-o", tmp_path / "r.xlsx").stdout
    assert "73.60" in shown and "Corrections changed the sum of amount by -1977.00." in shown
    book = sheets((tmp_path / "r.xlsx").read_bytes())
    assert book["Records"][2] == ["PAYMENTS", "Total", *"110531100"]
    assert book["Sums"][1][3:7] == ["amount", "73.6", "33.1", "40"]


def test_a_footers_totals_are_kept_exactly_and_by_their_conditions(site):
    site.sql("CREATE TABLE t (side text, amount numeric CHECK (amount <> 5))")
    site.request_type("""
        file = { column_names = false }
        footer = { tag = "T", totals = { debits = { field = "amount", source = 2, when = "side = 'D'" } } }
        fields = [{ name = "side", source = 1 }, { name = "amount", source = 2, type = "decimal" }]
        services = [{ kind = "insert", table = "t" }]""")
    large = "9" * 20 + ".000001"
    site.drop("a.csv", f"D,5\nD,0.1\nC,{large}\nT,5.1\n")
    site.run()
    site.ftran("purge", "--older-than", 0)
    ((sums,),) = [[row["sums"]] for row in reconcile(site)]
    assert (sums["debits"]["applied"], sums["debits"]["failed"]) == ("0.1", "5.0")
    assert sums["amount"]["applied"] == "9" * 20 + ".100001"


def expected(history):
    """From what was sent: the rows of one family that have one `ref` stand for one thing."""
    things, seen = defaultdict(list), Counter()
    for record in history.records():
        seen[record.file.file_id, record.row.ref] += 1
        thing = (
            history.first_of(record.file).file_id,
            record.row.ref,
            seen[record.file.file_id, record.row.ref],
        )
        if record.file.facts["kind"] == "whole" and history.setup.mode == "sets":
            # A setting type takes an applied record that has changed as a new one.
            applied = [one.row for one in things[thing] if one.status == "PROCESSED"]
            thing += (record.row,) if applied and record.row not in applied else ()
        things[thing].append(record)
    counts, sums = Counter(), Counter()
    for records in filter(None, things.values()):
        standing = [one for one in records if not one.replaced_by] or records
        ranked = sorted(
            standing,
            key=lambda one: (*(outcome(history, one) != name for name in RANKS), one.status == "SKIPPED"),
        )
        for one in [one for one in ranked if outcome(history, one) == "applied"] or ranked[:1]:
            counts[outcome(history, one)] += 1
            sums[outcome(history, one)] += 0 if one.row.typo else one.row.amount
    return +counts, +sums


def outcome(history, record):
    if record.status == "PROCESSED":
        return (
            "undone" if record.file.facts["undone_at"] and record.place not in history.edited else "applied"
        )
    return "waiting" if record.status in WAITING else "failed" if record.status == "ERROR" else "skipped"


def play(site, seed, steps, setup=None):
    history = History(site, seed, setup, kills=0.05)
    path = site.home / "request_types" / "T.toml"
    typed = path.read_text().replace('{ name = "amount" }', '{ name = "amount", type = "decimal" }')
    path.write_text('reconcile = ["amount"]\n' + typed)
    for _ in itertools.chain(history.steps(steps), history.mend()):
        if history.files:
            rows = reconcile(site)
            found = (
                books.added(row["records"] for row in rows),
                books.added(row["sums"]["amount"] for row in rows),
            )
            assert found == expected(history), "\n".join([f"Seed {seed}: {history.setup}", *history.log])
            if history.setup.mode != "sets":
                ((rows, total),) = site.sql("SELECT count(*), coalesce(sum(amount), 0) FROM entry")
                assert (found[0].get("applied", 0), found[1].get("applied", 0)) == (rows, total)


@pytest.mark.parametrize(("seed", "mode"), [(13, "adds"), (2, "ids")])
def test_the_figures_are_those_of_what_was_sent_after_each_step_of_any_history(site, seed, mode):
    play(site, seed, 12, Setup.of(seed, mode))

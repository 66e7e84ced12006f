"""What an undo means for the file, its history and its subscribers."""

import pytest
from typer.testing import CliRunner

from ftran.cli.main import app
from tests.fixtures.webhook import SECRET
from tests.invariants import check_invariants, check_records
from tests.once.forked import run_to_kill
from tests.outbox.test_publishing import subscriber, taken
from tests.undo.depots import UPSERT, contents


def test_it_shows_its_plan_and_asks(depots):
    depots.send("A,,10")
    arguments = ["undo", "1", "--home", str(depots.site.home)]
    for answer in ("n\n", ""):
        declined = CliRunner().invoke(app, arguments, input=answer)
        assert (declined.exit_code, depots.is_as_at_first) == (1, False)
        assert "size 1" in declined.stdout
        assert declined.stderr.strip().startswith("Aborted")
    assert CliRunner().invoke(app, arguments, input="y\n").exit_code == 0
    assert depots.is_as_at_first


def test_an_undone_file_may_come_again_but_is_neither_undone_twice_nor_retried(depots):
    rows = ("A,,10", "B,,much")
    depots.send(*rows, name="a.csv")
    depots.undo()
    assert "already undone" in depots.refused().stderr
    assert "was undone" in depots.site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY", "--force").stderr
    assert "UNDONE" in depots.site.ftran("files").stdout
    depots.send(*rows, name="a.csv")
    assert depots.rows()[0] == ("A", "Alpha", 10)
    fixed = depots.site.drop("fixed.csv", "code,name,size\nA,,10\nB,,20\n", "log")
    assert depots.site.ftran("correct", 1, fixed, "--json").counts == (2, 0, 0, 0)
    assert depots.rows()[:2] == [("A", "Alpha", 10), ("B", "Beta", 20)]
    check_records(depots.site)


def test_waiting_records_are_given_up(depots):
    depots.send("A,,10", "B,,much")
    depots.site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY")
    depots.undo()
    assert depots.site.statuses() == ["PROCESSED", "IGNORE"]
    check_records(depots.site)


def test_a_correction_is_undone_before_its_file_and_both_then_count_for_nothing(depots):
    site = depots.site
    depots.send("A,,10", "B,,much")
    fixed = site.drop("fixed.csv", "code,name,size\nA,,10\nB,,20\n", "log")
    assert site.ftran("correct", 1, fixed, "--json").counts == (1, 0, 1, 0)
    assert depots.conflicts(1) == [("A", "", "a later file carried its key")]
    depots.undo(2)
    assert site.ftran("rejects", 1, "-o", site.home / "again.csv").exit == 0
    depots.undo(1)
    assert depots.is_as_at_first
    assert site.ftran("correct", 1, fixed, "--json").counts == (2, 0, 0, 0)
    check_records(site)


def test_one_file_of_a_merged_job_is_undone_alone(depots):
    site = depots.site
    site.request_type(f"{UPSERT}[file]\nmerge_seconds = 300")
    for code in "AB":
        site.ftran("upload", site.drop(f"{code}.csv", f"code,name,size\n{code},,9\n"), "--request-type", "T")
    assert "has not finished" in depots.refused().stderr
    site.sql("UPDATE ftran.file_request SET accepted_at = accepted_at - interval '1 hour'")
    site.ftran("uploads")
    assert depots.undo(1)["merged_with"] == [2]
    assert depots.rows()[:2] == [("A", "Alpha", 1), ("B", "Beta", 9)]


def test_an_undo_is_in_the_history_and_is_published(depots, webhook):
    (depots.site.home / "secret").write_text(SECRET)
    depots.track(subscriber(webhook, entity="depot"))
    depots.send("A,,10")
    depots.undo()
    ran, undid = depots.site.ftran("history", "depot", "A", "--json").json["DepotEntityHistory"]
    assert (undid["undoes_file_id"], undid["file_id"], undid["actor"]) == (1, None, ran["actor"])
    assert [event.get("undoes_file_id") for event in taken(webhook)] == [None, 1]


@pytest.mark.parametrize(
    ("step", "was_committed"),
    [
        ("after ftran.features.undo.restore:Restore.put_back 1", False),
        ("after ftran.features.undo.undo:publish 1", False),
        ("after ftran.features.undo.undo:undo 1", True),
    ],
)
def test_a_killed_undo_is_all_or_nothing(depots, step, was_committed):
    site = depots.site
    depots.act("A,drop,", "B,move,D", "E,add,Eps", "E,link,x")
    applied = contents(site)
    run_to_kill(site, *step.split(), "undo", 1, "--yes")
    assert contents(site) == (depots.at_first if was_committed else applied)
    assert site.ftran("undo", 1, "--yes").exit == int(was_committed)
    assert depots.is_as_at_first
    dropped = {"1.csv": b"code,action,value\nA,drop,\nB,move,D\nE,add,Eps\nE,link,x\n"}
    check_invariants(site, dropped, error_logs=False)

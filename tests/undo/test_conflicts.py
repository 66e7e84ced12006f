import time

import pytest

from ftran.errors import FtranError
from ftran.features.undo import undo
from tests.fixtures.site import finish
from tests.outbox.payments import engine_of
from tests.undo.depots import UPSERT

CARRIED = "a later file carried its key"


def test_a_value_changed_since_stops_the_undo_and_is_never_overwritten(depots):
    depots.send("A,New,10", "B,,20", "D,Delta,4")
    depots.sql("UPDATE depot SET size = 11 WHERE code = 'A'; UPDATE depot SET note = 'n' WHERE code <> 'A'")
    assert depots.conflicts() == [("A", "size", "changed since"), ("D", "", "changed since")]
    depots.undo(1, "--skip-conflicts")
    assert depots.rows() == [("A", "Alpha", 11), ("B", "Beta", 2), ("C", "Gamma", 3), ("D", "Delta", 4)]
    depots.send("A,New,10", name="1.csv", exit=1)
    assert "undone in part" in depots.site.ftran("correct", 1, depots.site.drop("fix", "code", "log")).stderr


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE depot SET size = 5 WHERE code = 'A'; UPDATE depot SET size = 10 WHERE code = 'A'",
        "ALTER TABLE depot DISABLE TRIGGER USER; UPDATE depot SET size = 5;"
        "ALTER TABLE depot ENABLE TRIGGER USER",
    ],
)
def test_a_change_counts_even_if_it_was_reversed_or_left_no_history(depots, edit):
    depots.send("A,,10")
    depots.sql(edit)
    assert depots.conflicts() == [("A", "size", "changed since")]


def test_a_key_that_a_later_file_carried_conflicts_until_that_file_is_undone(depots):
    depots.send("A,,10", "B,,20")
    depots.send("A,,10.0")
    assert depots.conflicts() == [("A", "", CARRIED)]
    assert depots.undo(2)["tables"] == []
    depots.undo(1)
    assert depots.is_as_at_first


def test_a_later_file_of_another_type_holds_only_its_own_columns(depots):
    sizes = 'fields = [{name = "code"}, {name = "size"}]\nservices = [{kind = "update", table = "depot"}]'
    depots.site.request_type(sizes, "SIZES")
    depots.send("A,New,10", "B,Newer,")
    depots.send("A,10", "B,7", code="SIZES", head="code,size")
    assert depots.conflicts() == [("A", "size", CARRIED)]
    depots.undo(1, "--skip-conflicts")
    assert depots.rows()[:2] == [("A", "Alpha", 10), ("B", "Beta", 7)]


def test_a_later_key_is_found_where_no_column_has_its_name(depots):
    depots.site.request_type(
        'key = ["which"]\neffect = "sets"\nfields = [{name = "which"}, {name = "n"}]\n'
        'services = [{kind = "sql", file = "n.sql"}]',
        n="UPDATE depot SET note = n FROM records WHERE code = which",
    )
    depots.send("A,1", head="which,n")
    depots.send("B,1", head="which,n")
    depots.send("A,1", "C,1", head="which,n")
    assert depots.conflicts() == [("A", "", CARRIED)]
    depots.undo(2)


def test_a_row_that_others_now_refer_to_stays_with_them(depots):
    depots.send("D,Delta,4", "E,Eps,5")
    depots.sql("INSERT INTO link VALUES ('D', 'later')")
    assert depots.conflicts() == [("D", "", "a row of link refers to it")]
    depots.undo(1, "--skip-conflicts")
    assert depots.sql("SELECT code FROM link WHERE client = 'later'") == [("D",)]
    assert [code for code, *_ in depots.rows()] == ["A", "B", "C", "D"]


def test_a_row_whose_place_is_taken_stays_out_with_those_that_need_it(depots):
    depots.act("A,drop,", "C,size,9")
    depots.sql("INSERT INTO depot (code, name) VALUES ('Z', 'Alpha')")
    assert depots.conflicts() == [
        ("A", "", "another row now has its old value in depot_name_key"),
        ("A", "x", "", "the row of depot that it referred to is gone"),
    ]
    depots.undo(1, "--skip-conflicts")
    assert depots.rows() == [("B", "Beta", 2), ("C", "Gamma", 3), ("Z", "Alpha", None)]


def test_a_plan_changes_nothing_and_is_checked_again_before_it_runs(depots):
    depots.send("A,,10", "B,,20", "D,Delta,4")
    with engine_of(depots.site) as engine:
        plan = undo.plan(engine, 1)
        (figures,) = plan.tables
        assert (figures.to_delete, figures.to_update, figures.columns) == (1, 2, {"size": 2})
        assert plan.examples[0].changes == {"size": ("10.00", "1.00")}
        depots.sql("UPDATE depot SET size = 11 WHERE code = 'A'")
        with pytest.raises(undo.ConflictError):
            undo.undo(engine, 1, agreed=plan.fingerprint)
        with pytest.raises(FtranError, match="The data has moved"):
            undo.undo(engine, 1, agreed=plan.fingerprint, skip_conflicts=True)
    assert depots.rows()[1] == ("B", "Beta", 20)


def test_an_edit_that_commits_while_the_undo_waits_is_a_conflict(depots):
    depots.send("A,,10")
    with depots.site.db.transaction():
        depots.sql("UPDATE depot SET size = 11 WHERE code = 'A'")
        process = depots.site.start("undo", 1, "--yes")
        waiting = "SELECT 1 FROM pg_locks WHERE relation = 'depot'::regclass AND NOT granted"
        while process.poll() is None and not depots.sql(waiting):
            time.sleep(0.02)
    assert "UNDO_CONFLICT" in finish(process).stderr
    assert depots.rows()[0] == ("A", "Alpha", 11)


def test_a_key_that_an_earlier_file_carried_in_a_later_retry_conflicts(depots):
    depots.sql("ALTER TABLE depot ADD CONSTRAINT small CHECK (size < 10)")
    depots.send("A,,10")
    depots.sql("ALTER TABLE depot DROP CONSTRAINT small")
    depots.send("A,Alpha,10.0")
    assert depots.site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY").exit == 0
    assert depots.site.ftran("process", "--request-type", "T").exit == 0
    assert depots.conflicts(2) == [("A", "", CARRIED)]


def test_a_row_that_a_later_snapshot_also_lacks_does_not_come_back(depots):
    depots.sql("DELETE FROM link")
    depots.site.request_type(f'{UPSERT}[snapshot]\ntable = "depot"\nmax_missing_percent = 100\n')
    depots.send("B,,2", "C,,3")
    depots.send("C,,3.0", "B,Beta,2.0")
    assert depots.conflicts() == [("A", "", CARRIED)]

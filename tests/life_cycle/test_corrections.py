from tests.life_cycle.ledger import csv


def test_fixed_rejects_are_applied_once_however_often_they_are_given(site, ledger):
    ledger.run("1.csv", "a1 bx c3 dy")
    assert ledger.rejects(1) == csv("bx dy")
    assert ledger.correct(1, "b2 d4").counts == (2, 0, 0, 0)
    assert ledger.correct(1, "b2 d4").counts == (0, 0, 2, 0)
    assert [(r["status"], r["corrected_by"]) for r in site.records()[:2]] == [
        ("PROCESSED", None),
        ("IGNORE", 2),
    ]
    assert "0 records went" in ledger.mark(1, "IGNORE", "RETRY", "--force").output
    assert "WRONG_STATUS" in site.ftran("rejects", 1, "-o", site.home / "none.csv").output
    assert ledger.entries == "a1 c3 b2 d4"


def test_a_whole_file_again_is_skipped_occurrence_for_occurrence(site, ledger):
    ledger.run("1.csv", "a1 a1 ax b2")
    ledger.correct(1, "a01 a1 a1 b2")
    assert site.statuses(2) == ["SKIPPED", "SKIPPED", "PROCESSED", "SKIPPED"]


def test_a_chain_of_corrections_repeats_nothing(ledger):
    ledger.run("1.csv", "a1 bx cy")
    ledger.correct(1, "b2 cz")
    assert ledger.rejects(2) == csv("cz")
    ledger.correct(2, "c3")
    for file_id in (1, 3):
        assert ledger.correct(file_id, "a1 b2 c3").counts == (0, 0, 3, 0)


def test_a_record_that_a_later_correction_applied_is_not_retried(ledger):
    ledger.tell(frozen="b")
    ledger.run("1.csv", "a1 b2")
    ledger.correct(1, "b2")
    ledger.tell(frozen="")
    ledger.correct(1, "b2")
    assert "0 records went" in ledger.mark(2, "IGNORE", "RETRY", "--force").output
    ledger.process()
    assert ledger.entries == "a1 b2"


def test_a_dropped_correction_is_archived(site, ledger):
    ledger.run("1.csv", "a1 bx")
    site.drop("1.csv", csv("a1 b2"))
    assert ledger.correct(1, "@SHARED_DIR/in/1.csv").counts == (1, 0, 1, 0)
    assert site.shared_files() == ["archive/1/1.csv", "archive/2/1.csv"]
    assert ledger.correct(1, "@SHARED_DIR/in/1.csv").json["error_code"] == "NO_FILE"


def test_rejects_dropped_under_another_name_hold_a_correction_that_repeats_them(site, ledger):
    ledger.run("1.csv", "a1 bx c3")
    ledger.run("rejects.csv", "b2")
    assert ledger.correct(1, "b2").file["error_code"] == "OVERLAP"
    assert site.ftran("approve", 3, "--new", "--json").counts == (0, 0, 1, 0)
    assert ledger.correct(1, "a1 b2 c3").file["error_code"] == "OVERLAP"
    assert site.ftran("approve", 4, "--new", "--json").counts == (0, 0, 3, 0)


def test_a_whole_file_after_dropped_rejects_repeats_nothing_and_other_files_hide_nothing(ledger):
    ledger.run("1.csv", "a1 bx cy")
    ledger.run("1.errors-1.csv", "b2")
    ledger.run("unrelated.csv", "c3 e5")
    assert ledger.correct(1, "a1 b2 c3").counts == (1, 0, 2, 0)
    assert ledger.entries == "a1 b2 c3 e5 c3"


def test_rejects_with_a_row_more_are_not_taken_for_the_whole_file(ledger):
    ledger.define("process = false")
    ledger.run("1.csv", "a1 bx c3 d4 e5")
    assert ledger.correct(1, "b1 b2").json["error_code"] == "NEEDS_CHOICE"
    ledger.correct(1, "b2")
    ledger.process()
    assert ledger.entries == "a1 c3 d4 e5 b2"


def test_a_whole_file_takes_over_what_waits(site, ledger):
    ledger.tell(down="1")
    ledger.run("1.csv", "a1 b2 a3")
    ledger.tell(down="")
    ledger.correct(1, "a1 b2 a4")
    ledger.process()
    assert (site.statuses(), ledger.entries) == (["IGNORE", "PROCESSED", "IGNORE"], "b2 a1 a4")


def stopped(ledger):
    ledger.tell(frozen="b")
    assert ledger.run("1.csv", "a1 b2 c3 d4", "--max-errors", 0).counts == (1, 1, 0, 2)
    ledger.tell(frozen="")


def test_the_rejects_of_a_cancelled_file_hold_all_that_was_not_applied(site, ledger):
    stopped(ledger)
    site.ftran("cancel", 1)
    ledger.correct(1, ledger.rejects(1))
    assert ledger.entries == "a1 b2 c3 d4"


def test_a_pending_file_goes_on_after_its_rejects_are_corrected(site, ledger):
    stopped(ledger)
    ledger.correct(1, ledger.rejects(1))
    assert site.run("--threads", 1).counts == (3, 0, 1, 0)
    assert ledger.entries == "a1 b2 c3 d4"


def test_a_correction_that_is_killed_is_finished_by_the_same_command(site, ledger):
    stopped(ledger)
    ledger.kill_at("3", "correct", 1, ledger.fixed("a1 b2 c3 d4 ex"))
    assert ledger.correct(1, "a1 b2 c3 d4 ex").counts == (3, 1, 1, 0)
    assert (ledger.entries, site.shared_files()) == ("a1 b2 c3 d4", ["error/1/1.csv"])


def test_a_rolled_back_file_is_corrected_whole_and_once(ledger):
    ledger.define("atomic = true")
    ledger.run("1.csv", "a1 bx")
    assert ledger.rejects(1) == csv("a1 bx")
    assert ledger.correct(1, "a1 by").file["error_code"] == "ROLLED_BACK"
    assert ledger.correct(1, "a1 b2").counts == (2, 0, 0, 0)
    assert ledger.correct(2, "a1 b2").counts == (0, 0, 2, 0)


def test_a_refused_file_that_was_sent_again_is_not_applied_again_by_a_correction(site, ledger):
    ledger.define("atomic = true")
    ledger.run("1.csv", "a1 bx")
    ledger.run("1.csv", "a1 b2")
    assert "--force" in ledger.mark(1, "ERROR", "RETRY").output
    assert ledger.correct(1, "a1 b2 c3").file["error_code"] == "OVERLAP"
    assert site.ftran("approve", 3, "--new", "--json").counts == (1, 0, 2, 0)


def test_a_duplicate_cannot_be_corrected_in_place_of_its_original(ledger):
    ledger.run("1.csv", "a1 bx")
    assert ledger.run("2.csv", "a1 bx").file["error_code"] == "DUPLICATE_FILE"
    assert ledger.correct(2, "a1 b2").json["error_code"] == "WRONG_STATUS"
    assert ledger.entries == "a1"


def test_a_reject_is_not_taken_for_its_twin_in_another_group(site, ledger):
    group = '[[groups]]\nname = "day"\nheader = { tag = "DAY", values = { day = 2 } }'
    ledger.define(tables=group)
    site.drop("1.csv", "account,amount\nDAY,mon\na,1\nDAY,tue\na,l\n")
    assert site.run().counts == (1, 1, 0, 0)
    assert ledger.correct(1, ledger.rejects(1).replace("a,l", "a,1")).counts == (1, 0, 0, 0)


def test_a_dropped_correction_that_is_killed_is_finished_by_the_same_command(site, ledger):
    ledger.run("1.csv", "a1 bx cx")
    site.drop("again.csv", csv("a1 b2 c3"))
    ledger.kill_at("3", "correct", 1, "@SHARED_DIR/in/again.csv")
    assert ledger.correct(1, "@SHARED_DIR/in/again.csv").counts == (2, 0, 1, 0)
    assert (ledger.entries, site.shared_files()) == ("a1 b2 c3", ["archive/1/1.csv", "archive/2/again.csv"])


def test_renamed_rejects_after_a_correction_that_differs_are_held(site, ledger):
    ledger.run("1.csv", "a1 bx cy")
    ledger.correct(1, "b2 cz")
    assert (ledger.run("rejects.csv", "b2 c3").file["error_code"], ledger.entries) == ("OVERLAP", "a1 b2")
    site.ftran("decline", 3)
    assert ledger.correct(1, "b2 c3").json["error_code"] == "NEEDS_CHOICE"
    assert site.ftran("correct", 1, ledger.fixed("b2 c3"), "--rejects", "--json").counts == (1, 0, 1, 0)
    assert ledger.entries == "a1 b2 c3"


def test_ordinary_files_after_a_correction_lose_no_record(ledger):
    ledger.run("1.csv", "a1 bx cy")
    ledger.correct(1, "b2 c3")
    assert ledger.run("next.csv", "b2 e5 f6").counts == (3, 0, 0, 0)


def test_dropped_rejects_go_ahead_of_the_file_that_they_stopped(ledger):
    ledger.define("max_errors = 0")
    assert ledger.run("1.csv", "a1 bx c3").json["error_code"] == "TOO_MANY_ERRORS"
    assert (ledger.run("1.errors-1.csv", "b2").exit, ledger.entries) == (0, "b2 a1 c3")

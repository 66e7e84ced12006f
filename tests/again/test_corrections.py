import pytest

from tests.again.desk import hundred

THREE_FAIL = "1,A,1 2,A,x 3,A,y 4,A,z"


def test_two_dropped_rejects_files_apply_their_shared_rows_once(postings):
    postings.send(THREE_FAIL, name="PAY.csv")
    name, rows = postings.rejects(1)
    assert (name, rows) == ("PAY.errors-1.csv", "2,A,x 3,A,y 4,A,z")
    assert postings.send("2,A,2 3,A,3 4,A,w", name=name).counts == (2, 1, 0, 0)
    assert postings.send("2,A,2 3,A,3 4,A,4", name="PAY.errors-1 (1).csv").counts == (1, 0, 2, 0)
    assert (postings.total, postings.of_file(3, "kind, corrects_file_id")) == (10, ("rejects", 1))


def test_a_revised_amount_fails_once_its_record_is_applied(postings):
    postings.send(THREE_FAIL)
    name, _ = postings.rejects(1)
    postings.send("2,A,2 3,A,3 4,A,4", name=name)
    assert postings.correct(1, "2,A,2 3,A,30 4,A,4").json["error_code"] == "NEEDS_CHOICE"
    revised = postings.correct(1, "2,A,2 3,A,30 4,A,4", "--rejects")
    assert revised.counts == (0, 1, 2, 0)
    assert postings.causes(revised.file["file_id"])[2] == (
        "ALREADY_CORRECTED",
        "replaces a record that was applied with other values: record 2 of file 2, which differs in amount",
    )
    assert postings.total == 10


def test_a_whole_file_in_which_an_applied_record_changed_is_refused(site, postings):
    postings.send("1,A,100 2,A,x 3,A,3")
    unsure = postings.correct(1, "1,A,110 2,A,2 3,A,3")
    assert (unsure.exit, unsure.json["files"]) == (1, [])
    assert "record 1 of file 1" in unsure.output and "--whole" in unsure.output
    refused = postings.correct(1, "1,A,110 2,A,2 3,A,3", "--whole")
    assert (refused.file["error_code"], "record 1 of file 1" in refused.output) == ("CANNOT_CORRECT", True)
    assert postings.correct(1, "1,A,110 2,A,2 3,A,3", "--rejects").json["error_code"] == "NEEDS_CHOICE"
    assert (postings.total, site.statuses()[1]) == (103, "ERROR")
    assert postings.correct(1, "3,A,3 1,A,100 2,A,2 5,A,5", "--record", 2).counts == (2, 0, 2, 0)


def test_a_fix_that_equals_an_applied_record_is_applied(postings):
    postings.send("R,A,10.00 R,A,1O.00")
    name, _ = postings.rejects(1)
    assert (postings.correct(1, "R,A,10.00", name=name).counts, postings.total) == ((1, 0, 0, 0), 20)


def test_equal_fixes_in_two_steps_are_both_applied_and_a_repeat_is_not(postings):
    postings.adding('key = ["account"]').send("R,A,1O R,A,1o")
    first, _ = postings.rejects(1)
    postings.correct(1, "R,A,10", "--record", 1, name=first)
    assert postings.correct(1, "R,A,10", name=first).counts == (0, 0, 1, 0)
    assert postings.correct(1, "R,A,10.0", "--rejects").json["error_code"] == "NEEDS_CHOICE"
    second, rows = postings.rejects(1)
    assert rows == "R,A,1o"
    assert (postings.correct(1, "R,A,10", name=second).counts, postings.total) == ((1, 0, 0, 0), 20)


def test_an_ignored_record_stays_out(postings):
    postings.send("1,Z,5000.00 2,A,x")
    before, _ = postings.rejects(1)
    postings.mark(1, "ERROR", "IGNORE", "--record", 1)
    postings.site.sql("INSERT INTO account VALUES ('Z')")
    assert postings.rejects(1)[1] == "2,A,x"
    assert postings.correct(1, "1,Z,5000.00 2,A,2", name=before).counts == (1, 1, 0, 0)
    assert postings.correct(1, "1,Z,5000.00 2,A,2", "--whole").counts == (0, 1, 1, 0)
    assert (postings.causes(2)[1][0], postings.total) == ("GIVEN_UP", 2)


@pytest.mark.parametrize(
    ("top", "flags"), [("", ["--record", 3]), ('key = ["ref"]', []), ('record_id = ["ref"]', [])]
)
def test_records_that_nothing_replaces_stay_failed(site, postings, top, flags):
    postings.adding(top).send("1,A,1 2,Z,2 3,A,y 4,Z,4")
    if flags:
        asked = postings.correct(1, "3,A,3")
        assert "2, 3, 4" in asked.output and "--record" in asked.output and asked.json["files"] == []
    assert postings.correct(1, "3,A,3", *flags).counts == (1, 0, 0, 0)
    assert site.statuses() == ["PROCESSED", "ERROR", "IGNORE", "ERROR"]
    site.sql("INSERT INTO account VALUES ('Z')")
    assert (postings.retry(1).counts, postings.total) == ((3, 0, 1, 0), 10)


def test_rows_that_are_left_as_they_were_tie_the_rest(site, postings):
    postings.send(THREE_FAIL)
    assert postings.correct(1, "4,A,z 3,A,3 2,A,x").counts == (1, 2, 0, 0)
    assert site.sql(
        "SELECT corrected_by_record FROM ftran.file_request_detail WHERE file_id = 1 ORDER BY record_no"
    ) == [
        (None,),
        (3,),
        (2,),
        (1,),
    ]


def test_a_row_whose_record_was_retried_meanwhile_is_skipped(site, postings):
    postings.send("1,A,1 2,Z,2")
    name, rows = postings.rejects(1)
    site.sql("INSERT INTO account VALUES ('Z')")
    postings.retry(1, "--force")
    assert (postings.send(rows, name=name).counts, postings.total) == ((0, 0, 1, 0), 3)


def test_dropped_rejects_that_cannot_be_tied_are_refused(site, postings):
    postings.send(THREE_FAIL)
    refused = postings.send("3,A,3", name=postings.rejects(1)[0])
    assert (refused.exit, refused.file["error_code"], site.statuses().count("ERROR")) == (
        3,
        "CANNOT_CORRECT",
        3,
    )


def test_a_name_that_points_to_another_file_is_no_origin(postings):
    postings.send(THREE_FAIL, name="PAY.csv")
    postings.send("9,A,9", name="OTHER.errors-1.csv")
    assert postings.of_file(2, "kind, processed") == ("regular", 1)


def test_a_correction_behind_a_stopped_file_is_queued_once(site, postings):
    postings.send("1,A,1 2,A,x")
    postings.send("3,A,x", "--max-errors", 0)
    for rows in ("2,A,2", "2,A,2", "2,A,2.0"):
        queued = postings.correct(1, rows, "--rejects")
        assert (queued.json["error_code"], "queued" in queued.output) == ("QUEUED", True)
    assert (site.sql("SELECT count(*) FROM ftran.file_request"), postings.total) == ([(4,)], 1)
    site.run()
    assert (postings.total, site.statuses(3), site.statuses(4)) == (3, ["PROCESSED"], ["SKIPPED"])


def test_a_correction_is_held_where_it_repeats_another_file(postings):
    postings.send([*hundred(1, 20), "X,A,x", "Y,A,y"])
    postings.send("X,A,1 Y,A,2")
    assert postings.correct(1, "X,A,1 Y,A,2").file["error_code"] == "OVERLAP"
    assert (postings.approve(3, "--new").counts, postings.total) == ((0, 0, 2, 0), 213)


def test_a_retry_is_doubted_where_a_later_file_took_the_same_record(site, postings):
    postings.send([*hundred(1, 20), "X,Z,1"])
    site.sql("INSERT INTO account VALUES ('Z')")
    postings.send([*hundred(21, 40), "X,Z,1"])
    assert "(file 2) has taken a record" in postings.mark(1, "ERROR", "RETRY").output


def test_a_retry_is_not_stopped_by_the_errors_that_its_file_had(site, postings):
    postings.adding("max_errors = 2").send("1,A,x 2,A,y 3,A,z 4,A,w 5,A,5")
    site.ftran("cancel", 1)
    retried = postings.retry(1, "--record", 5, before="IGNORE")
    assert (retried.counts, "TOO_MANY_ERRORS" in retried.output, postings.total) == ((1, 4, 0, 0), False, 5)
    assert retried.exit == 0


def test_a_download_does_not_make_a_snapshot_pass_for_rejects(site, customers):
    customers.setting("atomic = true", '[snapshot]\ntable = "customer"')
    rows = [f"C{number},Oslo,NO" for number in range(20)]
    customers.send(rows)
    customers.send([*rows[:-1], "C19,Oslo,XX"])
    customers.rejects(2)
    assert customers.send(rows[:3]).file["status"] == "HELD"
    site.ftran("decline", 3)
    assert (customers.send(rows[:19]).exit, len(customers.cities)) == (0, 19)

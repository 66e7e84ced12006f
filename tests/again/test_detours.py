"""Longer ways round, on which a record could be applied twice, be lost, or overwrite a newer one."""

import signal
from functools import partial

import pytest

from tests.again.desk import hundred
from tests.once.forked import Forked
from tests.once.killer import arm


def accept_only(desk, rows):
    desk.site.drop("accepted.csv", desk.text(rows))
    prepare = partial(arm, "after", "ftran.engine.run:accept", 1)
    assert Forked(desk.site, *desk.site.run_arguments(), prepare=prepare).finish().exit == -signal.SIGKILL


def test_a_stopped_file_does_not_overwrite_the_correction_of_its_later_record(site, customers):
    customers.send("D1,Oslo,NO D1,Much_too_long,NO D2,Oslo,NO", "--max-errors", 0)
    assert customers.correct(1, "D1,Bern,NO", "--rejects").counts == (1, 0, 0, 0)
    site.run()
    assert (customers.cities, customers.causes(1)[1][0]) == ({"D1": "Bern", "D2": "Oslo"}, "SUPERSEDED")


def test_rejects_in_another_order_do_not_let_the_older_record_win(site, customers):
    customers.send("D1,Oslo,DK D1,Bern,DK")
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.correct(1, "D1,Bern,DK D1,Oslo,DK", "--rejects")
    assert (customers.cities, customers.causes(2)[2][0]) == ({"D1": "Bern"}, "SUPERSEDED")


def test_a_retry_in_a_whole_file_sees_the_corrections_that_came_after_it(site, customers):
    customers.send("D1,Oslo,XX D1,Bern,XX D2,Oslo,NO")
    customers.correct(1, "D1,Oslo,DK D1,Bern,YY D2,Oslo,NO", "--whole")
    customers.correct(2, "D1,Bern,NO", "--record", 2)
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.retry(2)
    assert (customers.cities["D1"], customers.causes(2)[1][0]) == ("Bern", "SUPERSEDED")


def test_a_whole_file_that_spoils_an_applied_row_does_not_let_an_older_one_win(customers):
    customers.send("D1,Oslo,XX D1,Bern,NO")
    customers.correct(1, "D1,Oslo,NO D1,Bern,YY", "--whole", "--record", 1)
    assert (customers.cities, customers.causes(2)[1][0]) == ({"D1": "Bern"}, "SUPERSEDED")


def test_a_fix_keeps_its_rank_where_the_whole_file_came_with_fewer_rows(customers):
    customers.send("D2,Oslo,NO D3,Oslo,NO D1,Oslo,XX D1,Rome,XX")
    customers.correct(1, "D1,Oslo,XX D1,Rome,NO", "--whole")
    assert (customers.correct(2, "D1,Oslo,NO", "--rejects").counts, customers.cities["D1"]) == (
        (0, 1, 0, 0),
        "Rome",
    )


def test_a_file_that_was_cancelled_before_it_began_keeps_its_place_through_retries(site, customers):
    accept_only(customers, "D1,Oslo,NO")
    site.ftran("cancel", 1)
    customers.send("D1,Bern,NO")
    assert customers.retry(1, before="IGNORE").counts == (0, 1, 0, 0)
    assert (customers.retry(1).counts, customers.cities) == ((0, 1, 0, 0), {"D1": "Bern"})


def test_a_fix_sees_the_whole_file_that_went_ahead_of_its_original(customers):
    accept_only(customers, "D1,Oslo,XX D1,Bern,NO")
    customers.correct(1, "D1,Oslo,YY D1,Bern,NO", "--whole")
    assert (customers.correct(2, "D1,Oslo,NO").counts, customers.cities) == ((0, 1, 0, 0), {"D1": "Bern"})


def test_a_record_that_is_retried_as_another_is_ignored_is_still_found_as_a_repeat(site, postings):
    postings.adding("process = false").send("2,A,2 3,Z,3")
    postings.mark(1, "PENDING", "IGNORE", "--record", 2)
    site.sql("INSERT INTO account VALUES ('Z')")
    postings.send("9,A,9")
    postings.mark(1, "IGNORE", "RETRY", "--record", 2)
    postings.mark(1, "PENDING", "IGNORE", "--record", 1)
    assert postings.process().exit == 0
    assert postings.send("3,Z,3.0").file["error_code"] == "OVERLAP"


@pytest.mark.parametrize("top", ["", 'record_id = ["ref"]'])
def test_a_whole_file_applies_a_record_that_was_skipped_for_one_undone_since(site, postings, top):
    postings.adding(top).track("posting", "ref")
    postings.send("1,A,1")
    if postings.send("1,A,1 2,A,x").file["status"] == "HELD":
        postings.approve(2, "--new")
    assert site.ftran("undo", 1, "--yes").exit == 0
    assert (postings.correct(2, "1,A,1 2,A,2", "--whole").counts, postings.total) == ((2, 0, 0, 0), 3)


def test_a_whole_file_applies_everything_once_its_family_is_undone(site, postings):
    postings.track("posting", "ref")
    postings.send("1,A,1 2,A,x")
    postings.correct(1, "1,A,1 2,A,2")
    assert [site.ftran("undo", file_id, "--yes").exit for file_id in (2, 1)] == [0, 0]
    again = postings.correct(1, "2,A,2 1,A,1.0", "--whole", "--record", 2)
    assert (again.counts, postings.total) == ((2, 0, 0, 0), 3)


def test_a_whole_file_is_held_where_its_fixes_came_before_as_a_file_of_their_own(postings):
    postings.send([*hundred(), "X,A,x", "Y,A,y"])
    postings.send("X,A,1 Y,A,2")
    assert postings.correct(1, [*hundred(), "X,A,1", "Y,A,2"]).file["error_code"] == "OVERLAP"
    assert (postings.approve(3, "--new").counts, postings.total) == ((0, 0, 102, 0), 1053)


def test_a_retry_sees_the_correction_that_was_forced_in_its_place(site, postings):
    postings.send("1,A,1 2,Z,2")
    postings.mark(1, "ERROR", "IGNORE")
    site.sql("INSERT INTO account VALUES ('Z')")
    postings.correct(1, "2,Z,2", "--rejects", "--force")
    assert (postings.retry(1, "--force", before="IGNORE").counts, postings.total) == ((1, 0, 1, 0), 3)


def test_a_retry_after_an_undo_sees_the_later_correction_that_still_stands(site, postings):
    postings.track("posting", "ref")
    postings.send("1,A,x 2,Z,2")
    postings.correct(1, "1,A,1 2,Z,2", "--rejects")
    postings.correct(2, "2,A,2", "--rejects")
    assert site.ftran("undo", 2, "--yes").exit == 0
    site.sql("INSERT INTO account VALUES ('Z')")
    postings.retry(1, "--record", 2)
    assert (postings.total, postings.causes(1)[2][0]) == (2, "ALREADY_CORRECTED")


def test_an_approval_stands_where_a_purged_file_has_the_same_records_as_a_kept_one(postings):
    postings.send("1,A,1 2,A,2")
    postings.purge()
    for file_id, rows in ((2, "1,A,1 3,A,3"), (3, "1,A,1 4,A,4")):
        assert postings.send(rows).file["error_code"] == "OVERLAP"
        assert postings.approve(file_id, "--all").counts == (2, 0, 0, 0)


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_file_that_was_undone_in_part_hides_no_other_from_new(site, postings, is_purged):
    postings.track("posting", "ref")
    for file_id in (1, 2):
        postings.send(f"1,A,1 {file_id + 1},A,2")
        postings.approve(file_id, "--all")
        if is_purged and file_id == 1:
            postings.purge()
    undone = 2 if is_purged else 1
    site.sql("UPDATE posting SET amount = 20 WHERE ref = %s", str(undone + 1))
    assert site.ftran("undo", undone, "--yes", "--skip-conflicts").exit == 0
    assert postings.send("1,A,1 9,A,9").file["error_code"] == "OVERLAP"
    postings.approve(3, "--new")
    expected = ("HELD", 0, 0, 0) if is_purged else ("COMPLETE", 1, 0, 1)
    assert postings.of_file(3, "status, processed, failed, skipped") == expected


@pytest.mark.parametrize("is_purged", [False, True])
def test_new_still_skips_what_a_second_file_has_once_the_first_is_undone(site, postings, is_purged):
    postings.track("posting", "ref")
    postings.send("1,A,1 2,A,2")
    postings.send("1,A,1 3,A,3")
    postings.approve(2, "--all")
    postings.send("9,A,9 1,A,1")
    prepare = partial(arm, "after", "ftran.engine.advance:start", 1)
    assert Forked(site, "approve", "3", "--new", prepare=prepare).finish().exit == -signal.SIGKILL
    assert site.ftran("undo", 1, "--yes").exit == 0
    if is_purged:
        postings.purge()
        assert ("NEEDS_CHOICE" in site.run().output, postings.total) == (True, 4)
    else:
        assert (site.run().counts, postings.total) == ((1, 0, 1, 0), 13)


def test_a_lone_script_that_says_it_inserts_nothing_is_still_taken_to_set(site, customers):
    script = "UPDATE customer c SET city = r.city, country = r.country FROM records r WHERE c.code = r.code"
    fields = 'fields = [{ name = "code" }, { name = "city" }, { name = "country" }]'
    (site.home / "request_types" / "set.sql").write_text(script)
    service = 'services = [{ kind = "sql", writes = [], file = "set.sql" }]'
    customers.setting('effect = "sets"\nkey = ["code"]', body=f"{fields}\n{service}")
    site.sql("INSERT INTO customer (code) VALUES ('D1')")
    customers.send("D1,Oslo,DK")
    customers.send("D1,Bern,NO")
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.retry(1)
    assert (customers.cities, customers.causes(1)[1][0]) == ({"D1": "Bern"}, "SUPERSEDED")


def test_rejects_keep_their_origin_in_capitals(postings):
    postings.send("1,A,1 2,A,x", name="pay.csv")
    name, _ = postings.rejects(1)
    postings.send("2,A,2", name=name.upper())
    assert (postings.of_file(2, "kind, corrects_file_id"), postings.total) == (("rejects", 1), 3)

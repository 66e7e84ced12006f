from decimal import Decimal

import pytest

from tests.again.desk import POSTING, hundred

WITH_ID = 'record_id = ["ref"]'
DOWN = """
import pathlib
from ftran import PassingFault

def post(frame, connection):
    if (pathlib.Path(__file__).parent / "down").exists():
        raise PassingFault("it is down")
    for row in frame.select("ref", "account", "amount").rows():
        connection.execute("INSERT INTO posting (ref, account, amount) VALUES (%s, %s, %s)", row)
"""


@pytest.fixture
def postings(postings):
    return postings.adding(WITH_ID)


def test_an_id_that_was_applied_is_skipped_or_refused_and_names_its_record(postings):
    postings.send(hundred())
    assert postings.send(["R7,A,10.5", "R8,B,11", "R101,A,1", ",A,1"]).counts == (1, 2, 1, 0)
    assert postings.causes(2) == {
        1: ("ALREADY_APPLIED", "was already applied, as record 7 of file 1"),
        2: (
            "ID_REUSED",
            "has the id of a record that was applied with other values: "
            "record 8 of file 1, which differs in account, amount",
        ),
        4: ("REQUIRED", "ref: is required"),
    }
    assert postings.total == 1051


@pytest.mark.parametrize("unit_records", [1, 3, 1000])
@pytest.mark.parametrize("top", ["", 'key = ["account"]', 'key = ["ref"]', "[guards]\nmax_changed = 9"])
def test_ids_within_a_file_are_judged_in_order_whatever_the_units(site, postings, top, unit_records):
    postings.adding(WITH_ID + "\n" + top * ("guards" not in top), tables=top * ("guards" in top))
    site.configure(f"unit_records = {unit_records}")
    postings.send("1,A,1 2,Z,2 1,A,1.0 3,A,x 2,B,2 1,B,1 3,A,3 2,B,2 4,Z,4", "--threads", 3)
    assert site.statuses() == [
        *("PROCESSED", "IGNORE", "SKIPPED", "IGNORE", "PROCESSED"),
        *("ERROR", "PROCESSED", "SKIPPED", "ERROR"),
    ]
    assert postings.causes(1)[6][1].endswith("record 1 of file 1, which differs in account")
    assert (postings.total, postings.of_file(1, "processed, failed, skipped")) == (6, (3, 2, 4))


def test_a_record_that_failed_gives_way_to_the_one_with_its_id(site, postings):
    postings.send("1,A,x 2,A,2")
    assert postings.send("1,A,1").counts == (1, 0, 0, 0)
    assert [(one["status"], one["corrected_by"]) for one in site.records()] == [
        ("IGNORE", 2),
        ("PROCESSED", None),
    ]
    assert postings.of_file(1, "failed, skipped") == (0, 1)


def test_an_id_is_judged_in_a_retry_too(site, postings):
    postings.adding().send("1,Z,1")
    postings.send("1,A,5")
    postings.adding(WITH_ID)
    site.sql("INSERT INTO account VALUES ('Z')")
    assert (postings.retry(1).counts, postings.causes(1)[1][0], postings.total) == (
        (0, 1, 0, 0),
        "ID_REUSED",
        5,
    )


def test_an_id_that_a_person_ignored_needs_a_forced_retry(postings):
    postings.send("1,A,x")
    postings.mark(1, "ERROR", "IGNORE")
    postings.purge()
    postings.send("1,A,5000")
    assert postings.causes(2)[1][0] == "GIVEN_UP"
    assert postings.retry(2).counts == (0, 1, 0, 0)
    assert (postings.retry(2, "--force").counts, postings.total) == ((1, 0, 0, 0), 5000)


def test_an_id_waits_behind_the_record_that_has_it(site, postings):
    (site.home / "service.py").write_text(DOWN)
    service = 'services = [{ kind = "python", function = "service:post" }]'
    postings.adding(f'{WITH_ID}\nkey = ["account"]', body=f"{POSTING.splitlines()[0]}\n{service}")
    (site.home / "down").touch()
    postings.send("1,A,1 1,B,1")
    (site.home / "down").unlink()
    assert postings.send("1,A,1 2,B,2 3,A,3").counts == (0, 0, 0, 3)
    postings.process()
    assert (site.statuses(1), site.statuses(2)) == (
        ["PROCESSED", "ERROR"],
        ["SKIPPED", "PROCESSED", "PROCESSED"],
    )


def test_ids_outlive_a_purge_and_those_that_failed_stay_free(site, postings):
    postings.send("1,A,1 2,A,2 3,A,x")
    postings.purge()
    assert postings.send("1,A,1.00 2,A,9 3,A,3").counts == (1, 1, 1, 0)
    assert postings.causes(2)[2][1].endswith(": record 2 of file 1")


def test_an_id_is_free_after_its_days(site, postings):
    postings.adding(f"{WITH_ID}\nrecord_id_days = 400").send("1,A,1 2,A,2")
    site.sql("UPDATE ftran.file_request SET accepted_at = now() - interval '399 days'")
    assert postings.send("1,A,7").counts == (0, 1, 0, 0)
    site.sql("UPDATE ftran.file_request SET accepted_at = now() - interval '401 days' WHERE file_id = 1")
    assert postings.send("2,A,7").counts == (1, 0, 0, 0)


def test_adding_an_id_takes_in_the_records_that_are_kept(postings):
    postings.adding().send(hundred())
    assert postings.adding(WITH_ID).send(hundred(last=101)).counts == (1, 0, 100, 0)


def test_an_undone_id_is_free_but_one_that_the_undo_left_is_not(site, postings):
    postings.track("posting", "ref")
    postings.send("1,A,1 2,A,2")
    site.sql("UPDATE posting SET amount = 20 WHERE ref = '2'")
    assert site.ftran("undo", 1, "--yes", "--skip-conflicts").exit == 0
    assert postings.send("1,A,1 2,A,2 3,A,3").counts == (2, 1, 0, 0)
    assert (postings.causes(2)[2][0], postings.total) == ("PARTLY_UNDONE", 24)


def test_an_undo_gives_back_the_failure_that_its_file_replaced(site, postings):
    postings.track("posting", "ref")
    postings.send("1,A,x")
    postings.send("1,A,1")
    site.ftran("undo", 2, "--yes")
    assert (site.statuses(1), postings.of_file(1, "failed, skipped")) == (["ERROR"], (1, 0))


def test_a_reused_id_rolls_an_atomic_file_back(postings):
    postings.adding(f"{WITH_ID}\natomic = true").send("1,A,1")
    assert postings.send("1,A,1 2,A,2").counts == (1, 0, 1, 0)
    assert postings.send("3,A,3 1,A,9").file["error_code"] == "ROLLED_BACK"
    assert postings.send("4,A,4 4,A,5").file["error_code"] == "ROLLED_BACK"
    assert (postings.causes(3)[2][0], postings.total) == ("ID_REUSED", 3)


def test_a_cancelled_record_is_applied_when_it_comes_again(site, postings):
    site.configure("unit_records = 1")
    postings.send("1,A,1 2,Z,2 3,A,3", "--max-errors", 0, "--threads", 1)
    site.ftran("cancel", 1)
    assert (postings.send("1,A,1 2,B,2 3,A,3").counts, postings.total) == ((2, 0, 1, 0), Decimal(6))


def test_an_id_may_come_from_the_footer(postings):
    postings.adding('record_id = ["ref", "partner"]\nfooter = { tag = "T", values = { partner = 2 } }')
    postings.send("1,A,1 T,X")
    assert postings.send("1,A,1 2,A,2 T,X").counts == (1, 0, 1, 0)
    assert postings.send("1,A,1 T,Y").counts == (1, 0, 0, 0)


def test_a_unit_that_is_rolled_back_fails_no_record_for_an_id_that_it_took_back(postings):
    done = postings.send("a,A,1 a,A,2", "--max-errors", 0)
    assert (done.exit, done.counts) == (1, (0, 0, 0, 2))
    assert "Record 2 has the id of record 1" in done.stderr and "would have more than 0" in done.stderr
    assert postings.site.run().counts == (1, 1, 0, 0)

from decimal import Decimal

import pytest

from tests.again.desk import POSTING, hundred

DATED = 'header = { tag = "H", values = { day = 2 } }'
WITH_DAY = POSTING.replace("fields = [", 'fields = [{ name = "day", type = "date" }, ')


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("ref,account,amount", hundred()[::-1]),
        ("ref,account,amount", [row[:-1] for row in hundred()]),
        ("ref,account,amount,sent", [f"{row},09:15" for row in hundred()]),
        ("AMOUNT;Ref;account", [f"+10.50;R{number};A" for number in range(1, 101)]),
    ],
)
def test_the_same_records_are_a_duplicate_however_they_are_written(postings, columns, rows):
    postings.send(hundred())
    postings.columns = columns
    assert (postings.send(rows).file["error_code"], postings.total) == ("DUPLICATE_FILE", 1050)


def test_records_that_swap_a_value_are_other_records(postings):
    postings.send("R1,A,1 R2,B,2")
    assert postings.send("R1,A,2 R2,B,1").counts == (2, 0, 0, 0)


@pytest.mark.parametrize(("first", "again"), [(100, 101), (40, 100)])
def test_a_file_that_comes_again_with_more_is_held_and_only_the_new_is_applied(site, postings, first, again):
    postings.send(hundred(last=first))
    held = postings.send(hundred(last=again))
    assert (held.exit, held.file["status"], held.file["error_code"]) == (3, "HELD", "OVERLAP")
    assert f"{first} of its {again} records were applied from file 1." in site.ftran("preview", 2).output
    assert "record_id" in held.output
    assert postings.approve(2).json["error_code"] == "NEEDS_CHOICE"
    assert postings.approve(2, "--new").counts == (again - first, 0, first, 0)
    assert postings.total == again * Decimal("10.50")
    assert postings.causes(2)[7] == ("ALREADY_APPLIED", "was already applied, as record 7 of file 1")


def test_all_applies_every_record_and_decline_none(site, postings):
    postings.send(hundred())
    postings.send(hundred(last=99))
    assert site.ftran("decline", 2).exit == 0
    postings.send(hundred(last=98))
    assert postings.approve(3, "--all").counts == (98, 0, 0, 0)


@pytest.mark.parametrize(
    ("earlier", "later", "is_held"),
    [
        (hundred(1, 4), hundred(3, 6), True),
        (hundred(1, 5), hundred(4, 8), False),
        (hundred(1, 20), hundred(11, 100), True),
        (hundred(1, 18), hundred(10, 100), False),
        (hundred(1, 100), hundred(91, 110), True),
        (hundred(1, 100), hundred(91, 111), False),
        (["R1,A,10.50", "R2,A,x"], hundred(1, 9), True),
        (["R1,A,10.50"], hundred(1, 9), False),
    ],
)
def test_largely_means_what_the_manual_says(postings, earlier, later, is_held):
    postings.send(earlier)
    assert postings.send(later).file["status"] == ("HELD" if is_held else "COMPLETE")


def test_records_count_as_often_as_they_come(postings):
    postings.send("R,A,1 R,A,1 R,A,2")
    postings.send("R,A,1 R,A,1 R,A,1 R,A,2")
    assert (postings.approve(2, "--new").counts, postings.total) == ((1, 0, 3, 0), 5)


def test_new_leaves_out_a_file_of_which_one_in_a_hundred_is_shared(site, postings):
    postings.send(hundred(1, 10_000))
    postings.send(hundred(20_001, 21_000))
    postings.send([*hundred(5001, 5100), *hundred(20_001, 21_020)])
    assert "1,100 of its 1,120 records were applied from files 1 and 2" in site.ftran("preview", 3).output
    assert postings.approve(3, "--new").counts == (20, 0, 1100, 0)


def test_parts_of_several_files_add_up(postings):
    for first in (1, 101, 201):
        postings.send(hundred(first, first + 99))
    assert postings.send([*hundred(1, 30), *hundred(101, 130), *hundred(201, 230)]).file["status"] == "HELD"


def test_the_end_of_a_large_file_is_found_without_a_sample(postings):
    postings.send(hundred(1, 60_000))
    assert postings.send(hundred(59_991, 60_000)).file["error_code"] == "OVERLAP"


def test_new_is_worked_out_when_it_is_applied(site, postings):
    postings.track("posting", "ref")
    postings.send(hundred(1, 20))
    postings.send(hundred(1, 30))
    assert site.ftran("undo", 1, "--yes").exit == 0
    assert (postings.approve(2, "--new").counts, postings.total) == ((30, 0, 0, 0), 315)


def test_an_overlap_stops_its_own_feed_alone(site, postings):
    postings.feed(more='[feeds.g]\nrequest_type = "T"\npath = "@SHARED_DIR/other"')
    postings.send(hundred(), feed="f")
    postings.send(hundred(last=101), feed="f")
    assert postings.send("X1,A,1", feed="f").exit == 3
    assert postings.send("X2,A,1", feed="g", folder="other").counts == (1, 0, 0, 0)
    assert postings.total == 1051


def test_an_approval_of_all_is_asked_again_for_a_file_that_came_since(postings):
    postings.feed(more='[feeds.g]\nrequest_type = "T"\npath = "@SHARED_DIR/other"')
    postings.send(hundred(1, 50), feed="f")
    postings.send(hundred(1, 100), feed="f")
    postings.send(hundred(51, 100), feed="g", folder="other")
    assert postings.approve(2, "--all").file["error_code"] == "OVERLAP"
    assert postings.approve(2, "--new").counts == (0, 0, 100, 0)


def test_after_a_purge_the_figures_are_estimates_and_new_is_refused(site, postings):
    postings.send(hundred(1, 5000))
    postings.purge()
    assert postings.send(hundred(1, 5000)[::-1]).file["error_code"] == "DUPLICATE_FILE"
    assert postings.send(hundred(1, 5001)).file["error_code"] == "OVERLAP"
    assert "About 5,000 of its 5,001" in site.ftran("preview", 3).output
    assert postings.approve(3, "--new").json["error_code"] == "PURGED"
    assert postings.of_file(3, "status") == ("HELD",)


def test_a_purged_file_counts_although_a_kept_one_has_the_same_record(postings):
    postings.send(hundred(1, 2))
    postings.purge()
    assert postings.send(hundred(2, 9)).counts == (8, 0, 0, 0)
    assert postings.send(hundred(2, 2) + hundred(50, 50)).file["error_code"] == "OVERLAP"
    assert postings.approve(3, "--new").counts == (1, 0, 1, 0)


@pytest.mark.parametrize(("top", "feed"), [('overlap = "allow"', ""), ("", 'overlap = "allow"')])
def test_a_payroll_may_repeat_itself(postings, top, feed):
    postings.adding(top).feed(feed)
    postings.send(hundred(), feed="f")
    assert postings.send(hundred(last=101), feed="f").counts == (101, 0, 0, 0)


def test_a_unique_key_needs_no_hold(site, postings):
    site.sql("ALTER TABLE posting ALTER ref SET NOT NULL, ADD UNIQUE (ref)")
    postings.send(hundred())
    assert postings.send(hundred(last=101)).counts == (1, 100, 0, 0)


def test_another_date_in_the_header_is_held_or_applied_where_it_is_part_of_the_id(postings):
    postings.adding(DATED, body=WITH_DAY)
    postings.send(hundred(), header="H,2027-01-01")
    assert postings.send(hundred(), header="H,2027/1/1").file["error_code"] == "DUPLICATE_FILE"
    assert postings.send(hundred(), header="H,2027-02-01").file["error_code"] == "OVERLAP"
    postings.site.ftran("decline", 3)
    postings.adding(f'record_id = ["day", "ref"]\n{DATED}', body=WITH_DAY)
    assert postings.send(hundred(), header="H,2027-02-01").counts == (100, 0, 0, 0)
    assert postings.send(hundred(last=101), header="H,2027-01-01").counts == (1, 0, 100, 0)


def test_the_values_of_two_feeds_tell_equal_rows_apart(postings):
    other = '[feeds.g]\nrequest_type = "T"\npath = "@SHARED_DIR/other"\nvalues = { partner = "B" }'
    postings.feed('values = { partner = "A" }', more=other)
    postings.send(hundred(), feed="f")
    assert postings.send(hundred(), feed="g", folder="other").counts == (100, 0, 0, 0)


def test_an_edit_of_the_fields_hides_no_repeat(postings):
    postings.columns += ",partner"
    rows = [f"{row},P" for row in hundred()]
    postings.send(rows)
    postings.adding(
        body=POSTING.replace("fields = [", 'fields = [{ name = "partner" }, ')
    ).columns += ",partner"
    assert postings.send(rows[::-1]).file["error_code"] == "DUPLICATE_FILE"
    postings.send([*rows, "R0,A,1,P"])
    assert (postings.approve(3, "--new").counts, postings.total) == ((1, 0, 100, 0), 1051)
    # Without one of its fields, an earlier version must read the file itself.
    postings.adding(body=POSTING.replace('{ name = "ref" }, ', "")).columns += ",partner"
    assert postings.send([*rows[1:], rows[0]]).file["error_code"] == "DUPLICATE_FILE"


def test_a_field_that_is_not_compared_makes_no_record_new(postings):
    body = POSTING.replace('{ name = "ref" }', '{ name = "ref", compare = false }')
    postings.adding(body=body).send("1,A,5 2,B,6")
    assert postings.send("8,A,5 9,B,6").file["error_code"] == "DUPLICATE_FILE"


def test_a_plan_foresees_the_hold(site, postings):
    site.drop("1.csv", postings.text(hundred()))
    site.drop("2.csv", postings.text(hundred(last=101)))
    planned = site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in", "--json")
    assert [(one["status"], one["error_code"]) for one in planned.json["files"]] == [
        ("COMPLETE", None),
        ("HELD", "OVERLAP"),
    ]
    assert (planned.exit, planned.json["files"][1]["overlap"]["records"], postings.total) == (3, 100, 0)


def test_records_that_wait_count_as_taken(postings):
    postings.adding("process = false").send(hundred())
    postings.send(hundred(last=101))
    postings.approve(2, "--new")
    postings.process()
    assert postings.total == Decimal("1060.50")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "xml", "json"])
def test_zero_bytes_are_unreadable_where_a_format_is_never_empty(site, postings, suffix):
    tag = 'record_tag = "r"' if suffix == "xml" else ""
    postings.adding(tables=f'[file]\nformat = "{suffix}"\n{tag}')
    site.drop(f"F.{suffix}", b"")
    assert site.run().file["error_code"] == "UNREADABLE"


@pytest.mark.parametrize("tables", ["", "[file]\nallow_empty = true"])
def test_zero_bytes_never_make_the_real_file_a_duplicate(site, postings, tables):
    postings.adding(tables=tables)
    site.drop("F.csv", b"")
    assert site.run().file["status"] == ("COMPLETE" if tables else "ERROR")
    assert postings.send(hundred(), name="F.csv").counts == (100, 0, 0, 0)


def test_a_whole_correction_leaves_out_what_new_had_left_out(postings):
    postings.send("R1,A,1 R2,A,x")
    postings.send(["R1,A,1", "R3,A,y", *hundred(10, 19)])
    postings.approve(2, "--new")
    postings.mark(1, "ERROR", "IGNORE")
    assert postings.correct(2, ["R1,A,1", "R3,A,3", *hundred(10, 19)]).counts == (1, 0, 11, 0)

import pytest
import xlsxwriter

from tests.invariants import check_records

APPROVAL = "[guards]\napproval = true"


@pytest.fixture
def held(customers, site):
    customers.request_type("[guards]\nmax_changed_percent = 10")
    customers.drop("a.csv", [1, 2, 3], "Bern")
    assert site.run().exit == 3
    return customers


@pytest.mark.parametrize(
    ("guards", "guard"),
    [
        ("max_failed_percent = 24.9", "max_failed_percent"),
        ("max_failed_percent = 25", None),
        ("max_changed = 1", "max_changed"),
        ("max_changed = 2\nmax_changed_percent = 10", None),
        ("max_changed_percent = 9", "max_changed_percent"),
        ("max_deleted = 0", "max_deleted"),
        ("max_deleted_percent = 4", "max_deleted_percent"),
        ("max_deleted = 0\ntables.customer.max_deleted = 1", None),
        ("tables.customer.max_changed = 1", "max_changed"),
    ],
)
def test_a_guard_trips_only_past_its_limit(customers, site, guards, guard):
    services = """services = [{kind = "upsert", table = "customer", when = "city <> 'Gone'"},
                              {kind = "delete", table = "customer", when = "city = 'Gone'"}]"""
    customers.request_type(f"[guards]\n{guards}", services=services)
    customers.drop("a.csv", [1, 2], "Bern", "C3,Gone,1\nC4,Bern,-1\n")

    done = site.run()

    if guard:
        assert (done.exit, done.file["status"], customers.count("city = 'Oslo'")) == (3, "HELD", 20)
        assert [trip["guard"] for trip in site.ftran("preview", 1, "--json").json["preview"]["trips"]] == [
            guard
        ]
    else:
        assert (done.exit, done.counts) == (0, (3, 1, 0, 0))


def test_a_count_far_from_the_feeds_usual_is_held(customers, site):
    customers.request_type("[guards]\nmax_count_change_percent = 50")
    for name, count in zip("abcde", (10, 2, 11, 15, 4), strict=True):
        customers.drop(f"{name}.csv", range(count), name)

    assert [file["status"] for file in site.run().json["files"]] == [*["COMPLETE"] * 4, "HELD"]


def test_a_held_file_stays_and_holds_back_its_type_until_it_is_approved(held, site):
    held.drop("b.csv", [1], "Rome")
    held.drop("c.csv", [2], "Rome", folder="other")
    other = ["run", "--request-type", "T", "--file-path", "@SHARED_DIR/other"]

    assert (site.run().exit, site.ftran(*other).exit, held.count("city = 'Oslo'")) == (3, 3, 20)
    assert site.shared_files() == ["in/a.csv", "in/b.csv", "other/c.csv"]
    assert site.sql("SELECT state FROM ftran.job ORDER BY file_id") == [("HELD",), ("READY",)]

    assert [site.ftran("approve", 1).exit, site.run().exit, site.ftran(*other).exit] == [0, 0, 0]
    assert (held.count("city = 'Rome'"), held.count("city = 'Bern'")) == (2, 1)
    check_records(site)


def test_approval_applies_the_stored_records_and_not_a_file_dropped_since(held, site):
    held.drop("a.csv", range(1, 21), "Rome")

    assert "FILE_CHANGED" in site.ftran("approve", 1).output
    assert (held.count("city = 'Bern'"), held.count("city = 'Rome'")) == (3, 0)


def test_a_file_is_held_again_when_the_approved_figures_no_longer_hold(held, site, act_as):
    act_as("checker")
    site.sql("DELETE FROM customer WHERE code = 'C1'")

    again = site.ftran("approve", 1)

    assert (again.exit, held.count("city = 'Bern'")) == (3, 0)
    assert "data has moved" in again.output
    assert (site.ftran("approve", 1).exit, held.count("city = 'Bern'")) == (0, 3)
    decisions = site.sql("SELECT decision, decided_by FROM ftran.file_hold WHERE decided_at IS NOT NULL")
    assert decisions == [("APPROVED", "checker")] * 2
    assert "WRONG_STATUS" in site.ftran("approve", 1).output


def test_a_declined_file_applies_nothing_and_may_be_sent_again(held, site):
    assert site.ftran("decline", 1, "--json").json["error_code"] == "DECLINED"
    assert (site.shared_files(), site.statuses()) == (["error/1/a.csv"], ["IGNORE"] * 3)
    held.drop("a.csv", [1], "Bern")
    assert (site.run().exit, held.count("city = 'Bern'")) == (0, 1)


def test_no_other_command_gets_a_held_or_declined_file_past_its_guards(held, site, tmp_path):
    (tmp_path / "fix.csv").write_text("code,city,credit\nC1,Bern,1\n")
    commands = [
        ("correct", 1, tmp_path / "fix.csv"),
        ("mark", 1, "--from", "PENDING", "--to", "IGNORE"),
        ("cancel", 1),
    ]
    assert ["WRONG_STATUS" in site.ftran(*command).output for command in commands] == [True] * 3
    held.drop("copy.csv", [1, 2, 3], "Bern", folder="other")
    assert (
        "DUPLICATE_FILE"
        in site.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/other").output
    )

    site.ftran("decline", 1)
    retry = site.ftran("mark", 1, "--from", "IGNORE", "--to", "RETRY", "--force")
    site.ftran("process", "--request-type", "T")

    assert ("WRONG_STATUS" in retry.output, held.count("city = 'Bern'")) == (True, 0)


def test_an_upload_is_approved_by_someone_other_than_its_uploader(customers, site, act_as):
    customers.request_type(APPROVAL)
    act_as("maker")
    path = customers.drop("a.csv", [1], "Bern")
    assert site.ftran("upload", path, "--request-type", "T").exit == 3

    assert "FORBIDDEN" in site.ftran("approve", 1).output
    assert customers.count("city = 'Bern'") == 0
    act_as("checker")
    assert (site.ftran("approve", 1).exit, customers.count("city = 'Bern'")) == (0, 1)


@pytest.mark.parametrize(("decision", "moved"), [("approve", 3), ("decline", 0)])
def test_an_upload_only_file_is_judged_when_it_is_processed(customers, site, decision, moved):
    customers.request_type("[guards]\nmax_changed = 2", "process = false")
    customers.drop("a.csv", [1, 2, 3], "Bern")
    assert site.run().exit == 0

    assert [site.ftran("process", "--request-type", "T").exit for _ in range(2)] == [3, 3]
    assert (site.ftran(decision, 1).exit, customers.count("city = 'Bern'")) == (0, moved)
    check_records(site)


def test_an_atomic_file_that_would_fail_is_rolled_back_and_not_held(customers, site):
    customers.request_type(APPROVAL, "atomic = true")
    customers.drop("a.csv", [1], "Bern", "C2,Bern,-1\n")

    assert site.run().file["error_code"] == "ROLLED_BACK"
    check_records(site)


def test_a_guard_on_a_table_that_is_not_there_stops_the_run(customers, site):
    customers.request_type("[guards.tables.custmer]\nmax_changed = 1")
    customers.drop("a.csv", [1], "Bern")

    assert (site.run().json["error_code"], customers.count("city = 'Bern'")) == ("SETUP_FAULT", 0)


def test_a_retry_that_no_guard_would_judge_needs_force(customers, site):
    site.sql("ALTER TABLE customer ADD CONSTRAINT only_c1 CHECK (city = 'Oslo' OR code = 'C1')")
    customers.request_type("[guards]\nmax_changed = 2")
    customers.drop("a.csv", range(1, 21), "Bern")
    assert site.run().counts == (1, 19, 0, 0)
    site.sql("ALTER TABLE customer DROP CONSTRAINT only_c1")
    retry = ("mark", 1, "--from", "ERROR", "--to", "RETRY")

    assert "guards will not judge a retry" in site.ftran(*retry).output
    site.ftran("process", "--request-type", "T")
    assert customers.count("city = 'Bern'") == 1
    assert site.ftran(*retry, "--force").exit == 0


def test_the_error_workbook_of_a_declined_file_is_no_way_past_its_guard(customers, site):
    customers.request_type('[file]\nformat = "xlsx"\n[snapshot]\ntable = "customer"')
    with xlsxwriter.Workbook(site.shared / "in" / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ("code", "city", "credit"))
        sheet.write_row(1, 0, ("C1", "Bern", 1))
    assert (site.run().exit, site.ftran("decline", 1).exit) == (3, 0)
    assert site.ftran("rejects", 1, "-o", site.shared / "in" / "errors.xlsx").exit == 0

    assert (site.run().file["error_code"], customers.count("city = 'Bern'")) == ("CANNOT_CORRECT", 0)


@pytest.mark.parametrize("top", ["", "atomic = true", "process = false"])
def test_a_file_that_passes_is_applied_once_by_the_transaction_that_judged_it(customers, site, top):
    site.sql("ALTER TABLE customer ADD number serial")
    site.configure("unit_records = 2")
    services = 'services = [{kind = "insert", table = "customer"}]'
    customers.request_type("[guards]\nmax_deleted = 0", top, services)
    customers.drop("a.csv", range(21, 26))

    assert site.run().exit == 0
    if "process" in top:
        assert site.ftran("process", "--request-type", "T").exit == 0

    assert site.sql("SELECT count(*), max(number) FROM customer") == [(25, 25)]
    assert site.sql("SELECT state, processed, start_tick < end_tick FROM ftran.file_request") == [
        ("COMPLETE", 5, True)
    ]
    check_records(site)


def test_a_file_that_passes_its_guards_still_stops_at_max_errors(customers, site):
    customers.request_type("[guards]\nmax_deleted = 0")
    customers.drop("a.csv", [1, 2], "Bern", "C3,Bern,x\n")

    done = site.run("--max-errors", 0)

    assert (done.file["error_code"], customers.count("city = 'Bern'")) == ("TOO_MANY_ERRORS", 0)

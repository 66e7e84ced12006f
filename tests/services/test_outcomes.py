"""All of a record's services or none, the limit on errors, skipped duplicates and service logs."""

from tests.invariants import check_records
from tests.services.feeds import causes, define, feed

INSERT = 'kind = "insert", table = "item"'
ITEM = "CREATE TABLE item (id int PRIMARY KEY, n int CHECK (n > 0))"


def test_service_log_has_just_what_took_effect(site):
    site.sql(f"{ITEM}; CREATE TABLE trail (id int, n int CHECK (n <> 9))")
    trail = 'kind = "insert", table = "trail", when = "n > 1", entity = "n"'
    define(site, ["id", "n"], 'kind = "upsert", table = "item"', trail, top="service_logs = true")
    assert feed(site, "id,n", "1,1", "1,1", "1,9", "1,2", "2,9").counts == (3, 2, 0, 0)
    assert site.sql("TABLE item") == site.sql("TABLE trail") == [(1, 2)]
    columns = "record_no, service_no, result, entity_type, entity"
    assert site.sql(f"SELECT {columns} FROM ftran.file_request_dtl_service ORDER BY 1, 2") == [
        (1, 1, "inserted", "item", "1"),
        (2, 1, "left", "item", "1"),
        (4, 1, "changed", "item", "1"),
        (4, 2, "inserted", "trail", "2"),
    ]


def test_when_that_cannot_be_worked_out_fails_its_record_alone(site):
    site.sql("CREATE TABLE item (id int, n int)")
    define(site, ["id", "n"], 'kind = "upsert", table = "item", match = ["id"], when = "6 / n > 2"')
    assert feed(site, "id,n", "1,1", "2,0", "3,6", "4,").counts == (3, 1, 0, 0)
    assert site.sql("TABLE item") == [(1, 1)]


def test_required_column_may_be_left_blank_but_not_cleared(site):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, n int NOT NULL); INSERT INTO item VALUES (1, 5)")
    define(site, ["id", "n"], 'kind = "upsert", table = "item"')
    feed(site, "id,n", "1,", "1,#CLEAR", "2,")
    assert causes(site) == {2: ("n", "REQUIRED"), 3: ("n", "DATABASE_REFUSED")}
    assert site.sql("TABLE item") == [(1, 5)]


def test_max_errors_counts_over_all_runs(site):
    site.sql(ITEM)
    site.configure("unit_records = 4")
    define(site, ["id", "n"], INSERT, top="max_errors = 1")
    first = feed(site, "id,n", *(f"{n},{n % 4}" for n in range(1, 17)), flags=("--threads", 1))
    assert (first.exit, first.json["error_code"], first.counts) == (1, "TOO_MANY_ERRORS", (3, 2, 0, 11))
    assert site.run("--threads", 1).counts == (3, 2, 0, 11)
    assert site.run("--threads", 1, "--max-errors", 3).counts == (9, 4, 0, 3)
    last = site.run("--max-errors", 4)
    assert (last.exit, last.counts) == (0, (12, 4, 0, 0))
    assert len(site.sql("TABLE item")) == 12
    check_records(site)


def test_too_many_field_errors_stop_a_file_before_anything_is_applied(site):
    site.sql(ITEM)
    site.configure("unit_records = 1")
    define(site, ["id", "n"], INSERT, top="max_errors = 1")
    assert feed(site, "id,n", "1,1", "2,2", "3,x", "4,x").counts == (0, 2, 0, 2)


def test_duplicates_are_equal_as_typed_values_to_an_earlier_valid_record(site):
    site.sql("CREATE TABLE item (id numeric, n int)")
    site.configure("unit_records = 1")
    define(site, ["id", "n"], INSERT, top='skip_duplicates = true\nduplicate_key = ["id"]')
    feed(site, "id,n", "1.5,x", "1.5,1", "01.50,2", "15,3")
    assert site.statuses() == ["ERROR", "PROCESSED", "SKIPPED", "PROCESSED"]

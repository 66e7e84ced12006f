import pytest

from tests.again.desk import CUSTOMER

SEQUENCED = 'header = { tag = "H", sequence = 2 }'


def send(customers, sequence, rows):
    return customers.send(rows, header=f"H,{sequence}", feed="f")


@pytest.mark.parametrize(
    "sequences",
    [
        ("20270101", "20270103", "20270102"),
        ("2027-1-9", "2027-01-31", "2027/1/10"),
        ("9-Jan-2027", "1-Feb-2027", "10-Jan-2027"),
    ],
)
def test_a_late_file_is_held(site, customers, sequences):
    customers.setting(SEQUENCED).feed()
    for sequence, city in zip(sequences, ("Oslo", "Bern", "Rome"), strict=True):
        done = send(customers, sequence, f"D1,{city},NO")
    assert (done.exit, done.file["error_code"], customers.cities) == (3, "LATE_FILE", {"D1": "Bern"})
    assert (customers.approve(3).exit, customers.cities) == (0, {"D1": "Rome"})


def test_a_file_that_fills_a_released_gap_is_late(site, customers):
    customers.setting(SEQUENCED).feed()
    send(customers, 5, "D1,Oslo,NO")
    send(customers, 7, "D1,Bern,NO")
    site.ftran("release", 2)
    site.ftran("run", "--feed", "f")
    assert (send(customers, 6, "D1,Rome,NO").file["error_code"], customers.cities) == (
        "LATE_FILE",
        {"D1": "Bern"},
    )


def test_a_retry_gives_way_to_a_higher_sequence_that_came_first_and_was_applied_later(site, customers):
    customers.setting(SEQUENCED).feed()
    customers.setting(f"{SEQUENCED}\natomic = true")
    send(customers, 7, "D1,Bern,DK")
    customers.setting(SEQUENCED)
    assert send(customers, 5, "D1,Oslo,DK D2,Oslo,NO").counts == (1, 1, 0, 0)
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.retry(1)
    customers.retry(2)
    assert (customers.cities["D1"], customers.causes(2)[1][0]) == ("Bern", "SUPERSEDED")


def test_a_guarded_file_that_is_rolled_back_twice_keeps_its_place(site, customers):
    customers.setting("atomic = true\nguards = { max_deleted = 100 }")
    customers.send("D1,Oslo,DK")
    customers.send("D1,Bern,NO")
    customers.retry(1, "--force")
    assert site.sql("SELECT error_code FROM ftran.file_request WHERE file_id = 1") == [("ROLLED_BACK",)]

    customers.correct(1, "D1,Oslo,NO", "--whole")

    assert (customers.cities, customers.causes(3)[1][0]) == ({"D1": "Bern"}, "SUPERSEDED")


def test_a_restarted_sequence_counts_on_from_its_new_mark(customers):
    customers.setting(SEQUENCED).feed()
    send(customers, 3, "D1,Oslo,NO")
    send(customers, 1, "D1,Bern,NO")
    assert customers.approve(2, "--restart-sequence").exit == 0
    assert [send(customers, number, f"D1,C{number},NO").exit for number in (2, 3)] == [0, 0]
    assert customers.cities == {"D1": "C3"}


def test_late_files_may_be_applied_unasked(customers):
    customers.setting(SEQUENCED).feed('late_files = "apply"')
    send(customers, 20270103, "D1,Oslo,NO")
    assert send(customers, 20270102, "D1,Bern,NO").exit == 0


def test_a_value_may_come_back_under_a_new_sequence(customers):
    customers.setting(SEQUENCED).feed()
    exits = [send(customers, number, f"D1,{price},NO").exit for number, price in enumerate((10, 8, 10, 9), 1)]
    assert (exits, customers.cities) == ([0] * 4, {"D1": "9"})


def test_a_retry_does_not_overwrite_a_later_record_unless_it_is_forced(site, customers):
    customers.send("D1,Oslo,DK D2,Oslo,DK D3,Oslo,DK D4,Oslo,DK")
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.send("D1,Bern,DK D2,,DK D3,Oslo,DK")
    assert customers.retry(1).counts == (3, 1, 0, 0)
    assert customers.causes(1) == {
        1: ("SUPERSEDED", "would overwrite what a later record has set: record 1 of file 2 has set city")
    }
    assert customers.cities == {"D1": "Bern", "D2": "Oslo", "D3": "Oslo", "D4": "Oslo"}
    assert (customers.retry(1, "--force").counts, customers.cities["D1"]) == ((4, 0, 0, 0), "Oslo")


@pytest.mark.parametrize(
    ("rows", "counts"), [("D1,Bern,NO", (0, 1, 0, 0)), ("D1,Oslo,NO D1,Bern,NO D1,Oslo,NO", (0, 1, 2, 0))]
)
def test_a_fix_does_not_undo_what_a_later_duplicate_confirmed(site, customers, rows, counts):
    customers.setting("skip_duplicates = true").send("D1,Oslo,NO D1,Bern,XX D1,Oslo,NO")
    assert (customers.correct(1, rows).counts, customers.cities) == (counts, {"D1": "Oslo"})
    assert (customers.correct(2, "D1,Bern,NO", "--force", "--rejects").exit, customers.cities) == (
        0,
        {"D1": "Bern"},
    )


def test_corrections_rank_as_their_originals_whichever_comes_first(customers):
    customers.send("D1,Oslo,XX")
    customers.send("D1,Bern,XX")
    customers.send("D1,Rome,XX")
    assert customers.correct(1, "D1,Oslo,NO").counts == (1, 0, 0, 0)
    assert customers.correct(3, "D1,Rome,NO").counts == (1, 0, 0, 0)
    assert (customers.correct(2, "D1,Bern,NO").counts, customers.cities) == ((0, 1, 0, 0), {"D1": "Rome"})


def test_a_whole_file_may_change_an_applied_row_but_not_a_later_files(customers):
    customers.send("D1,Oslo,NO D2,Oslo,NO D3,Oslo,XX")
    customers.send("D2,Rome,NO")
    assert customers.correct(1, "D1,Bern,NO D2,Bern,NO D3,Bern,NO", "--whole").counts == (2, 1, 0, 0)
    assert customers.cities == {"D1": "Bern", "D2": "Rome", "D3": "Bern"}


def test_a_retry_does_not_bring_back_a_row_that_was_deleted_since(site, customers):
    fields = CUSTOMER.splitlines()[0]
    services = """services = [{ kind = "upsert", table = "customer", when = "city <> 'gone'" },
                              { kind = "delete", table = "customer", when = "city = 'gone'" }]"""
    customers.setting(body=f"{fields}\n{services}").send("D1,Oslo,NO D1,Bern,DK D1,gone,")
    site.sql("INSERT INTO country VALUES ('DK')")
    assert (customers.retry(1).counts, customers.cities) == ((2, 1, 0, 0), {})


def test_a_retry_does_not_bring_back_a_row_that_a_later_snapshot_lacks(site, customers):
    customers.setting(tables='[snapshot]\ntable = "customer"').send("D1,Oslo,NO D2,Bern,DK")
    customers.send("D1,Rome,NO")
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.retry(1)
    assert customers.causes(1)[2][1].endswith("file 2, a full snapshot, no longer has its row")


def test_a_retry_is_in_doubt_once_a_later_file_is_purged(site, customers):
    site.configure(rest="[retention]\nkeep_failed = true")
    customers.send("D1,Oslo,DK")
    customers.send("D1,Bern,NO")
    customers.purge()
    site.sql("INSERT INTO country VALUES ('DK')")
    assert (customers.retry(1).counts, customers.cities) == ((0, 1, 0, 0), {"D1": "Bern"})


@pytest.mark.parametrize("kind", ["update", "upsert"])
def test_only_if_newer_leaves_a_row_that_is_not_older(site, customers, kind):
    site.sql(
        "ALTER TABLE customer ADD as_of date; INSERT INTO customer VALUES ('D1');"
        "INSERT INTO customer VALUES ('D2', 'Oslo', 'NO', '2027-01-05')"
    )
    fields = 'fields = [{ name = "code" }, { name = "city" }, { name = "as_of" }]'
    service = f'services = [{{ kind = "{kind}", table = "customer", only_if_newer = "as_of" }}]'
    customers.setting(body=f"{fields}\n{service}").columns = "code,city,as_of"
    many = [f"D1,C{day},2027-01-{day}" for day in (*range(1, 29), 3)]
    assert customers.send([*many, "D2,Bern,2027-01-05", "D2,Rome,2027-01-04", "D2,Riga,"]).counts == (
        31,
        1,
        0,
        0,
    )
    assert (customers.cities, customers.of_file(1, "rows_left")) == ({"D1": "C28", "D2": "Oslo"}, (3,))


def set_the_clock_back(site):
    """As if everything so far had happened tomorrow."""
    times = ("accepted_at", "started_at", "ended_at", "first_applied_at", "last_applied_at")
    site.sql(
        f"UPDATE ftran.file_request SET {', '.join(f'{one} = {one} + %s::interval' for one in times)}",
        *["1 day"] * 5,
    )


def test_files_are_processed_in_their_order_whatever_the_clock_says(site, customers):
    customers.setting("process = false").send("D1,Oslo,NO")
    set_the_clock_back(site)
    customers.send("D1,Bern,NO")
    customers.process()
    assert customers.cities == {"D1": "Bern"}


def test_an_undo_sees_a_later_file_whatever_the_clock_says(site, customers):
    customers.track("customer", "code")
    customers.send("D1,Oslo,NO")
    set_the_clock_back(site)
    customers.send("D1,Oslo,NO D2,Bern,NO")
    assert "UNDO_CONFLICT" in site.ftran("undo", 1, "--yes").output


@pytest.mark.parametrize("unit_records", [2, 1000])
@pytest.mark.parametrize("key", ["code", "city"])
def test_a_reference_sees_the_row_that_an_earlier_record_made(site, customers, key, unit_records):
    site.configure(f"unit_records = {unit_records}")
    site.request_type(
        f"""key = ["{key}"]
        fields = [{{ name = "code" }}, {{ name = "city" }},
                  {{ name = "country", references = "country.country" }}]
        services = [{{ kind = "sql", file = "open.sql" }}]""",
        open="INSERT INTO country SELECT 'DK' FROM records WHERE country IS NULL",
    )
    rows = ["D1,Y,DK", "D1,Z,", *(f"D1,C{number},DK" for number in range(11))]
    assert customers.send(rows, "--threads", 2).counts == (12, 1, 0, 0)


@pytest.mark.parametrize("unit_records", [2, 1000])
@pytest.mark.parametrize("kind", ["insert", "upsert"])
def test_a_foreign_key_to_a_later_record_fails_whatever_the_units(site, customers, kind, unit_records):
    site.configure(f"unit_records = {unit_records}")
    site.sql("ALTER TABLE customer ADD FOREIGN KEY (city) REFERENCES customer")
    customers.setting(body=CUSTOMER.replace("upsert", kind)).send("A,,NO B,F,NO C,A,NO D,C,NO E,E,NO F,D,NO")
    assert site.statuses() == ["PROCESSED", "ERROR", *["PROCESSED"] * 4]


def test_a_later_record_frees_nothing_for_an_earlier_one(site, customers):
    site.sql("CREATE UNIQUE INDEX ON customer (lower(city))")
    customers.send("D1,Oslo,NO")
    customers.send("D2,OSLO,NO D1,Bern,NO")
    assert site.statuses(2) == ["ERROR", "PROCESSED"]


def test_a_parent_is_not_deleted_before_its_child(site, customers):
    site.sql("ALTER TABLE customer ADD FOREIGN KEY (city) REFERENCES customer")
    customers.send("A,,NO B,A,NO")
    customers.setting(body=CUSTOMER.replace("upsert", "delete")).send("A,, B,,")
    assert site.statuses(2) == ["ERROR", "PROCESSED"]


def test_a_parent_that_a_later_record_adds_to_another_table_is_too_late(site, customers):
    fields = CUSTOMER.splitlines()[0]
    services = """services = [
        { kind = "insert", table = "country", columns = { country = "city" }, when = "city IS NOT NULL" },
        { kind = "insert", table = "customer" }]"""
    customers.setting('key = ["code"]', body=f"{fields}\n{services}").send("A,,DK B,DK,NO C,,DK")
    assert site.statuses() == ["ERROR", "PROCESSED", "PROCESSED"]

"""`ftran find`: by id, key or any field, in any file and status."""

import pytest

from ftran.features.search import index
from tests.answers import books
from tests.answers.books import find, run


def test_a_record_is_found_by_its_id_its_key_or_any_field_whatever_became_of_it(site):
    books.set_up(
        site, "unit_records = 2", '[entities.payment.sections]\nP = { table = "payment", code = "ref" }'
    )
    site.sql("ALTER TABLE payment ADD no serial PRIMARY KEY")
    run(site, "CUSTOMERS", "C1,Ann,a@x,1", "C2,Bob,b@x,2")
    run(site, "PAYMENTS", 'P1,C1,10.50,"a ""b"" \\ é"', "P2,C2,x,", " P3 ,C1,7,")
    run(site, "PAYMENTS", 'P1,C1,10.5,"a ""b"" \\ é"', "P4,C2,4,")
    site.request_type("guards = { approval = true }" + books.PAYMENTS, "PAYMENTS")
    run(site, "PAYMENTS", "P2,C2,2,", "P5,C1,5,")

    assert find(site, "P1") == [(3, 1, "SKIPPED"), (2, 1, "PROCESSED")]
    assert find(site, " P3") == [(2, 3, "PROCESSED")]
    assert find(site, "P2") == [(4, 1, "PENDING"), (2, 2, "ERROR")]
    assert [one[:2] for one in find(site, "C1")] == [(4, 2), (3, 1), (2, 1), (2, 3), (1, 1)]
    assert find(site, "C1", "--request-type", "CUSTOMERS") == [(1, 1, "PROCESSED")]
    assert find(site, "C1", "--to", "2020-01-01") == find(site, "P") == find(site, "Ann") == []
    assert find(site, "Ann", "--field", "name") == [(1, 1, "PROCESSED")]
    assert find(site, "P1", "--field", "payer") == []
    for value, field in (("10.500", "amount"), ('a "b" \\ é', "memo")):
        assert [one[:2] for one in find(site, value, "--field", field)] == [(3, 1), (2, 1)]
    assert find(site, "x", "--field", "amount") == [(2, 2, "ERROR")]
    assert "amount: 'x' is not a number" in site.ftran("find", "P2").stdout
    assert "Did you mean amount?" in site.ftran("find", "1", "--field", "amont").stderr
    assert "UNKNOWN_REQUEST_TYPE" in site.ftran("find", "1", "--request-type", "PAY").stderr
    assert "INVALID_REQUEST" in site.ftran("find", " ").stderr

    site.ftran("decline", 4)
    assert site.ftran("undo", 3, "--yes").exit == 0
    assert [one["undone"] for one in site.ftran("find", "P4", "--json").lines] == [True]
    site.ftran("purge", "--older-than", 0)
    assert site.sql("SELECT count(*) FROM ftran.search_page") == [(0,)]
    assert find(site, "P3") == [(2, 3, "PROCESSED")] and "purged" in site.ftran("find", "P3").stdout
    assert find(site, "C1") == [] and "4 files were purged" in site.ftran("find", "C1").stdout


def test_a_key_that_is_added_later_finds_the_older_files_and_a_number_is_found_in_any_spelling(site):
    site.sql("CREATE TABLE t (no integer, day date)")
    toml = """file = { format = "fixed" }
        fields = [{ name = "no", source = "1-6" }, { name = "day", source = "7-18" }]
        services = [{ kind = "insert", table = "t" }]"""
    site.request_type(toml)
    site.drop("a.txt", "000007  20260102\n    12  2026-01-03\n")
    site.run()
    assert "Records of T have no id or key" in site.ftran("find", "7").stdout
    assert site.sql("SELECT record_no FROM ftran.file_request_record WHERE request ->> 'no' = '12'") == [(2,)]
    site.request_type('key = ["no", "day"]\n' + toml)
    for value in ("7", "007", "2026-01-02", "2-Jan-2026"):
        assert find(site, value) == [(1, 1, "PROCESSED")], value
    assert site.sql("SELECT fields FROM ftran.search_file") == [("no:integer,day:date",)]
    site.sql("DROP TABLE t")
    (site.home / "request_types" / "T.toml").unlink()
    assert find(site, "12") == [(1, 2, "PROCESSED")]


def test_a_key_is_found_as_its_sender_spells_it_and_after_its_field_is_renamed(site):
    site.sql("CREATE TABLE t (day date, amount numeric)")
    toml = """key = ["day", "amount"]
        file = { delimiter = ";", decimal_mark = "," }
        fields = [{ name = "day", type = "date", format = "%d/%m/%Y" }, { name = "amount" }]
        services = [{ kind = "insert", table = "t" }]"""
    site.request_type(toml)
    site.drop("a.csv", "day;amount\n01/02/2027;1,50\n")
    assert site.run().counts == (1, 0, 0, 0)
    for value in ("01/02/2027", "2027-02-01", "1,50", "1,5", "1.5"):
        assert find(site, value) == [(1, 1, "PROCESSED")], value
    site.sql("ALTER TABLE t RENAME day TO due")
    site.request_type(toml.replace('"day"', '"due"'))
    assert find(site, "01/02/2027") == [(1, 1, "PROCESSED")]


@pytest.mark.parametrize("count", [63, 5000])
def test_every_record_is_in_the_page_that_a_search_reads(site, monkeypatch, count):
    monkeypatch.setattr(index, "_ENTRIES_IN_A_BLOCK", 3000)
    books.set_up(site)
    run(site, "CUSTOMERS", *(f"C{number},,," for number in range(1, count + 1)))
    numbers = range(1, count + 1, count // 60)
    assert index.look_up(site.db, [f"C{number}" for number in numbers])[1].to_list() == list(numbers)

"""A record is known again, whatever has become of its file or its request type since."""

from ftran.features.duplicates import files, overlap
from tests.again.desk import hundred

FIELDS = 'fields = [{ name = "id" }, { name = "amount" }%s]\n'
SERVICES = 'services = [{ kind = "insert", table = "payment" }]'


def first_file(site):
    site.sql("CREATE TABLE payment (id text, amount int, note text)")
    site.request_type(FIELDS % "" + SERVICES)
    site.drop("a.csv", "id,amount,note\nA,1,x\nB,2,y\nC,3,z\n")
    site.run()


def test_a_record_that_was_purged_before_there_was_a_record_id_holds_its_file(site):
    first_file(site)
    site.ftran("purge", "--older-than", 0)
    site.request_type('record_id = ["id"]\n' + FIELDS % "" + SERVICES)
    site.drop("b.csv", "id,amount\nD,4\n")
    site.run()
    site.drop("failed.csv", "id,amount\nH,bad\n")
    site.run()
    assert site.sql("SELECT file_id FROM ftran.file_request WHERE sample_no IS NOT NULL") == [(1,)]
    site.drop("c.csv", "id,amount\nA,1\nD,4\nE,5\nF,6\nG,7\n")
    assert site.run().file["error_code"] == "OVERLAP"
    assert site.sql("SELECT count(*) FROM payment") == [(4,)]
    assert site.ftran("approve", 4, "--all", "--json").counts == (4, 0, 1, 0)


def test_a_file_is_known_more_than_a_hundred_files_after_an_edit_to_the_fields(site, monkeypatch):
    monkeypatch.delattr(files, "hash_stream")  # A field that was only added costs no second reading.
    first_file(site)
    site.request_type(FIELDS % ', { name = "note" }' + SERVICES)
    site.drop("b.csv", "id,amount,note\nD,4,w\n")
    site.run()
    query = "SELECT attname FROM pg_attribute WHERE attrelid = 'ftran.file_request'::regclass AND attnum > 1"
    columns = ", ".join(name for (name,) in site.sql(f"{query} AND attgenerated = '' AND NOT attisdropped"))
    site.sql(
        f"INSERT INTO ftran.file_request (file_id, {columns}) OVERRIDING SYSTEM VALUE"
        f" SELECT n, {columns} FROM ftran.file_request, generate_series(1001, 1100) AS n WHERE file_id = 2"
    )
    site.drop("c.csv", "id,amount,note\nC,3,z\nB,2,y\nA,1,x\n")
    assert site.run().file["error_code"] == "DUPLICATE_FILE"


def test_a_late_file_is_held_in_a_run_that_names_no_feed(site):
    site.sql("CREATE TABLE payment (id text PRIMARY KEY, amount int)")
    site.request_type(
        'header = { tag = "H", sequence = 2 }\n' + FIELDS % "" + SERVICES.replace("insert", "upsert")
    )
    for number, code in ((2, None), (1, "LATE_FILE")):
        site.drop(f"{number}.csv", f"H,{number}\nid,amount\nA,{number}\n")
        assert site.run().file["error_code"] == code
    assert site.sql("SELECT amount FROM payment") == [(2,)]


def test_a_few_records_of_a_large_purged_file_are_known_though_its_sample_has_none(postings, monkeypatch):
    monkeypatch.setattr(overlap, "_SAMPLE", 1)
    postings.send(hundred(1, 3000))
    postings.site.ftran("purge", "--older-than", 0)
    assert postings.send([*hundred(1, 20), *hundred(5001, 5080)]).file["status"] == "COMPLETE"
    held = postings.send([*hundred(101, 150), *hundred(6001, 6050)])
    assert held.file["error_code"] == "OVERLAP" and "50 of its 100 records" in held.stderr

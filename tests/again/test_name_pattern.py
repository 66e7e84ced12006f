"""Fields and the sequence number from a file's name."""

import gzip

import pytest

from ftran.config.type_spec import FileFormat
from ftran.intake.names import values_in
from tests.recovery.backups import dump, post, restore

PATTERN = r"PAY_(?P<branch>[A-Z]+)_(?P<sequence>\d+)"
FIELDS = '[{ name = "ref" }, { name = "amount", type = "integer" }, { name = "branch" }]'
FEED = '[feeds.f]\nrequest_type = "T"\npath = "@SHARED_DIR/in"'


def define(site, top="", fields=FIELDS, kind="insert", pattern=PATTERN):
    site.request_type(f"""{top}
        fields = {fields}
        services = [{{ kind = "{kind}", table = "pay", match = ["ref"] }}]
        file = {{ name_pattern = '{pattern}' }}""")


@pytest.fixture
def pay(site):
    site.sql("CREATE TABLE pay (no serial, ref text, amount int, branch text, sequence int)")
    site.configure(rest=FEED)
    define(site)
    return lambda: site.sql("SELECT ref, amount, branch, sequence FROM pay ORDER BY no")


def text(rows):
    return "\n".join(["ref,amount", *rows.split(), ""])


def send(site, name, rows):
    site.drop(name, text(rows))
    return site.ftran("run", "--feed", "f", "--json")


def local(site, name, rows):
    path = site.home.parent / name
    path.write_text(text(rows))
    return path


@pytest.mark.parametrize(
    ("pattern", "name", "value"),
    [
        (r"P_(?P<a>.+)", "P_x.csv.gz.pgp", "x"),
        (r"P_(?P<a>.+)\.csv", "P_x.CSV.gpg", "x"),
        (r"P_(?P<a>.+)\.csv", "P_x.zip", "x"),
        (r"P_(?P<a>.+)\.CSV", "P_x.CSV.gz", "x"),
        (r"P_(?P<a>.+)\.csv\.pgp", "P_x.csv.pgp", "x"),
        (r"_(?P<a>\d+)\.csv$", "any_12.csv", "12"),
        (r"^P_(?P<a>\d+)", "P_12_more.csv", "12"),
        (r"P(_(?P<a>\d+))?", "P.csv", None),
    ],
)
def test_endings_are_no_part_of_a_value(pattern, name, value):
    assert values_in(name, FileFormat(name_pattern=pattern)) == {"a": value}


@pytest.mark.parametrize("name", ["P_12_more.csv", "XP_12.csv", "p_12.csv", "P_12.errors-3.csv"])
def test_the_whole_name_must_match(name):
    assert values_in(name, FileFormat(name_pattern=r"P_(?P<a>\d+)")) is None


def test_the_name_gives_fields_the_order_duplicates_and_gaps(site, pay):
    site.drop("PAY_A_10.csv.gz", gzip.compress(text("b,2").encode()))
    site.drop("PAY_A.csv", text("x,1"))
    done = send(site, "PAY_B_009.csv", "a,1")
    assert pay() == [("a", 1, "B", 9), ("b", 2, "A", 10)]
    (refused,) = (file for file in done.json["files"] if file["status"] == "ERROR")
    assert (done.exit, refused["error_code"], PATTERN in done.stderr) == (3, "WRONG_NAME", True)
    assert send(site, "PAY_C_010.csv", "c,3").file["error_code"] == "DUPLICATE_FILE"
    assert send(site, "PAY_A_12.csv", "e,5").file["error_code"] == "SEQUENCE_GAP"
    send(site, "PAY_A_11.csv", "d,4")
    assert [row[0] for row in pay()] == ["a", "b", "d", "e"]
    assert send(site, "PAY_A_13.csv", "e,5").file["error_code"] == "OVERLAP"


def test_a_late_file_is_held(site, pay):
    define(site, kind="upsert")
    send(site, "PAY_A_20270103.csv", "a,3")
    assert send(site, "PAY_A_20270102.csv", "a,2").file["error_code"] == "LATE_FILE"


def test_only_a_declared_value_makes_the_same_records_another_file(site, pay):
    define(site, 'overlap = "allow"', pattern=r"(?P<branch>[A-Z])_(?P<stamp>\d)")
    names = ("A_1.csv", "A_2.csv", "B_1.csv")
    assert [send(site, name, "a,1").file["error_code"] for name in names] == [None, "DUPLICATE_FILE", None]


def test_the_name_and_the_header_must_agree(site, pay):
    define(site, 'header = { tag = "H", sequence = 2 }')
    site.drop("PAY_A_07.csv", "H,8\n" + text("a,1"))
    assert "name and header give different sequence numbers" in site.run().stderr


def test_corrections_have_their_originals_values_and_recovery_finds_them_again(site, pay):
    assert site.ftran("db", "migrate").exit == 0
    before = dump(site)
    send(site, "PAY_A_1.csv", "a,1 b,x c,y")
    assert send(site, "PAY_A_1.errors-1.csv", "b,2 c,y").counts == (1, 1, 0, 0)
    assert site.ftran("correct", 2, local(site, "PAY_Z_9.csv", "c,3"), "--rejects").exit == 0
    assert send(site, "PAY_B_2.csv", "d,4").exit == 0
    expected = [("a", 1, "A", 1), ("b", 2, "A", 1), ("c", 3, "A", 1), ("d", 4, "B", 2)]
    assert pay() == expected
    restore(site, before)
    assert (site.ftran("recover", "--yes").exit, pay()) == (0, expected)


def test_a_file_that_was_refused_unread_can_be_corrected(site, pay):
    site.drop("PAY_A_1.csv", "other,columns\n1,2\n")
    site.drop("misnamed.csv", text("b,2"))
    site.run()
    ids = dict(site.sql("SELECT error_code, file_id FROM ftran.file_request"))
    site.ftran("correct", ids["UNREADABLE"], local(site, "fixed.csv", "a,1"), "--whole")
    site.ftran("correct", ids["WRONG_NAME"], local(site, "PAY_B_2.csv", "b,2"), "--whole")
    assert pay() == [("a", 1, "A", 1), ("b", 2, "B", 2)]


def test_an_upload_is_named_like_any_file_and_a_post_gives_the_values_itself(site, pay):
    for name, rows, code in (("mine.csv", "x,1", 3), ("PAY_U_5.csv", "a,1", 0)):
        assert site.ftran("upload", local(site, name, rows), "--request-type", "T").exit == code
    post(site, [{"ref": "b", "amount": "2", "branch": "P"}])
    assert pay() == [("a", 1, "U", 5), ("b", 2, "P", None)]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"pattern": "(?<branch>.+)"}, "is not a valid pattern"),
        ({"fields": '[{ name = "branch", source = "B" }]'}, "name_pattern gives it too"),
        ({"fields": '[{ name = "branch", sensitive = true }]'}, "never hidden"),
        ({"top": 'header = { tag = "H", values = { branch = 2 } }'}, "both give branch"),
    ],
)
def test_mistakes(site, keys, words):
    define(site, **keys)
    assert words in site.run().output

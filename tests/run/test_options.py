"""The options of `ftran run`, feeds, the order of files, and duplicates."""

import hashlib

import pytest

from tests.run.payments import GOOD, LOG, TWO_BAD, TYPE, UNSEQUENCED, outcomes, paid, payments


def test_files_run_by_sequence_number_whatever_their_names_and_padding(bank):
    for name, sequence in (("a", "10"), ("b", "0009"), ("c", "100"), ("d", "2")):
        bank.drop(f"{name}.csv", payments(f"{name},1", sequence=sequence))
    assert [outcome[0][0] for outcome in outcomes(bank.run())] == paid(bank) == list("dbac")


def test_without_a_sequence_files_run_by_name(bank):
    bank.request_type(UNSEQUENCED)
    for name in "cab":
        bank.drop(f"{name}.csv", payments(f"{name},1"))
    assert bank.run().exit == 0
    assert paid(bank) == list("abc")


def test_percent_is_as_in_sql_and_the_hint_knows_ormb(bank):
    for number, name in enumerate(("CUST_1.csv", "old_CUST.CSV", "my_CUST_2.csv")):
        bank.drop(name, payments(f"{number},1", sequence=number))
    assert "ORMB" in bank.run("--file-name", "%old").stderr
    for pattern, name in (("CUST%", "CUST_1.csv"), ("%CUST", "old_CUST.CSV"), ("%CUST%", "my_CUST_2.csv")):
        assert bank.run("--file-name", pattern).file["file_name"] == name


def test_a_scheduler_can_pass_over_no_file_and_notice_failed_records(bank):
    done = bank.run("--if-no-file", "ok")
    assert (done.exit, done.json["status"], done.json["files"]) == (0, "COMPLETE", [])
    assert bank.run("--if-no-file", "ok", "--file-path", "@SHARED_DIR/absent").exit == 1
    bank.drop("p.csv", TWO_BAD)
    done = bank.run("--fail-on-record-errors")
    assert (done.exit, done.json["status"]) == (4, "COMPLETE")


def test_file_chunks_gives_each_thread_an_equal_unit(bank):
    bank.request_type("key = []" + TYPE)
    bank.drop("p.csv", payments(*(f"{number},1" for number in range(30))))
    assert bank.run("--file-chunks", "--threads", 3).counts == (30, 0, 0, 0)
    assert bank.sql("SELECT count(*) FROM payment GROUP BY xmin::text") == [(10,)] * 3


@pytest.mark.parametrize(
    ("shared", "name", "content"),
    [
        ("name", "p.csv", payments("z,1", sequence=2)),
        ("sequence", "q.csv", payments("z,1", sequence="001")),
        ("content", "q.csv", GOOD.replace("HDR,1", "HDR,").replace("\n", "\r\n")),
    ],
)
def test_each_kind_of_duplicate_is_refused_unless_switched_off(bank, shared, name, content):
    bank.drop("p.csv", GOOD)
    bank.run()
    bank.drop(name, content)
    assert bank.run().json["error_code"] == "DUPLICATE_FILE"
    bank.request_type(f"duplicate_file_by = {sorted({'name', 'sequence', 'content'} - {shared})}" + TYPE)
    bank.drop(name, content)
    assert bank.run().file["status"] == "COMPLETE"


def test_names_and_sequences_belong_to_a_feed_and_records_to_the_type(bank):
    for folder, content, code in (("in", GOOD, 0), ("two", payments("z,1"), 0), ("three", GOOD, 1)):
        bank.drop("p.csv", content, folder)
        assert bank.run("--file-path", f"@SHARED_DIR/{folder}").exit == code
    bank.drop("p.csv", payments("y,1"))
    assert bank.run("--file-path", "@SHARED_DIR/./in/").json["error_code"] == "DUPLICATE_FILE"


def test_files_without_records_are_no_duplicates_of_each_other(bank):
    for number in (1, 2):
        bank.drop(f"{number}.csv", payments(sequence=number))
    assert [outcome[1] for outcome in outcomes(bank.run())] == ["COMPLETE"] * 2


def test_without_an_archive_a_file_stays_and_is_taken_again_only_by_its_name(bank):
    bank.configure("archive = false")
    bank.drop("p.csv", GOOD)
    assert bank.run().exit == 0
    runs = [bank.run(), bank.run("--allow-duplicate"), bank.run("--file-name", "p.csv")]
    assert [done.json["error_code"] for done in runs] == ["NO_FILE", "NO_FILE", "DUPLICATE_FILE"]
    bank.sql("TRUNCATE payment")
    assert bank.run("--allow-duplicate", "--file-name", "p.csv").counts == (2, 0, 0, 0)
    assert bank.shared_files() == ["in/p.csv"]


def test_a_feed_gives_values_and_overrides_the_type_and_the_master(bank):
    bank.sql("ALTER TABLE payment ADD partner text")
    bank.request_type("[file]\narchive_path = '@SHARED_DIR/of_type'\nvalidate_checksum = false" + TYPE)
    feed = """[feeds.acme]
        request_type = "T"
        path = "@SHARED_DIR/acme"
        file_name = "p%"
        error_log_path = "@SHARED_DIR/log"
        values = { partner = "007" }
        archive_path = "@SHARED_DIR/of_feed"
    """
    bank.configure("validate_checksum = true", feed)
    bank.drop("p.csv", TWO_BAD, "acme")
    bank.drop("q.csv", GOOD, "acme")
    assert bank.ftran("run", "--feed", "acme", "--json").counts == (2, 2, 0, 0)
    assert bank.sql("SELECT DISTINCT partner FROM payment") == [("007",)]
    assert bank.shared_files() == ["acme/q.csv", "log/p.csv.1.errors.csv", "of_feed/1/p.csv"]
    assert "Did you mean acme?" in bank.ftran("run", "--feed", "acne").stderr


def test_the_error_log_names_every_failed_field_and_holds_no_formula(bank):
    bank.request_type(TYPE.replace("totals = { amount = 3 }", ""))
    bank.drop("p.csv", payments(",=1+1", total=0))
    bank.run(*LOG)
    assert (bank.shared / "log/p.csv.1.errors.csv").read_text().splitlines()[1:] == [
        "1,3,id,REQUIRED,is required,",
        "1,3,amount,INVALID_VALUE,is not a number,'=1+1",
    ]


def test_a_signed_and_checksummed_file_goes_from_sftp_to_its_table(bank, sshd, keyring, sender_keyring):
    master = f"""encryption = true
        validate_checksum = true
        settle_seconds = 600
        gnupg_home = '{keyring.folder}'
        signed_by = ['{sender_keyring.fingerprint}']"""
    bank.configure(master, sshd.location_toml(bank.shared))
    for name, sign in (("p.csv.gpg", True), ("q.csv.gpg", False)):
        sealed = sender_keyring.encrypt(TWO_BAD.encode(), to=keyring.fingerprint, sign=sign)
        bank.drop(name, sealed)
        bank.drop(f"{name}.checksum", f"{hashlib.sha256(sealed).hexdigest()}  {name}\n")
    assert sorted(outcomes(bank.run(*LOG))) == [
        ("p.csv.gpg", "COMPLETE", None),
        ("q.csv.gpg", "ERROR", "DECRYPTION_FAILED"),
    ]
    assert sorted(paid(bank)) == ["a", "d"]
    assert bank.shared_files() == [
        *("archive/1/p.csv.gpg", "archive/1/p.csv.gpg.checksum"),
        *("error/2/q.csv.gpg", "error/2/q.csv.gpg.checksum"),
        *("log/p.csv.gpg.1.errors.csv", "log/q.csv.gpg.2.errors.csv"),
    ]


def test_files_and_records_find_what_was_taken(bank):
    bank.drop("p_1.csv", TWO_BAD)
    bank.drop("px1.csv", "nothing\n")
    summary = bank.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in").stdout
    assert "4 records: 2 processed, 2 failed" in summary
    assert "line 4 and 1 more: amount must be at least 0" in summary
    for flags, found in [
        ([], [2, 1]),
        (["--file-name", "P_1"], [1]),
        (["--file-name", "%1.csv", "--limit", 1], [2]),
        (["--file-name", "caf\udce9"], []),
        (["--status", "error"], [2]),
        (["--request-type", "U"], []),
        (["--from", "2001-01-01", "--to", "9999-12-31"], [2, 1]),
        (["--from", "0001-01-01", "--to", "2001-01-01"], []),
    ]:
        assert [file["file_id"] for file in bank.ftran("files", "--json", *flags).lines] == found, flags
    (record,) = bank.ftran("records", 1, "--status", "ERROR", "--limit", 1, "--json").lines
    assert (record["record_no"], record["error_field"]) == (2, "amount")
    assert record["fields"] == {"id": "b", "amount": "-2"}
    assert "must be at least 0" in bank.ftran("records", 1).stdout
    assert "NO_HEADER" in bank.ftran("records", 2).stdout
    assert "UNKNOWN_FILE" in bank.ftran("records", 3).stderr

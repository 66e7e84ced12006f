"""Each condition that ends a run, with its code, its statuses and its exit."""

import socket
from dataclasses import replace

import pytest

from tests.run.payments import GOOD, LOG, TWO_BAD, TYPE, outcomes, paid, payments


def ended(site, done):
    """The batch's status, code and exit, which batch_run must agree with."""
    said = (done.json["status"], done.json["error_code"])
    row = site.sql(
        "SELECT status, error_code FROM ftran.batch_run WHERE batch_id = %s", done.json["batch_id"]
    )
    assert row == [said]
    assert ("HINT: " in done.stderr) == bool(said[1])
    return (*said, done.exit)


def test_a_file_with_failed_records_is_complete_and_archived_as_dropped(bank):
    bank.drop("p.csv", TWO_BAD)
    done = bank.run(*LOG)
    assert ended(bank, done) == ("COMPLETE", None, 0)
    file = {"file_id": 1, "file_name": "p.csv", "status": "COMPLETE", "error_code": None}
    counts = {"total": 4, "processed": 2, "failed": 2, "skipped": 0, "pending": 0}
    assert done.json == {"batch_id": 1, "status": "COMPLETE", "error_code": None, "files": [file | counts]}
    assert bank.shared_files() == ["archive/1/p.csv", "log/p.csv.1.errors.csv"]
    assert (bank.shared / "archive/1/p.csv").read_text() == TWO_BAD
    assert (bank.shared / "log/p.csv.1.errors.csv").read_text().splitlines() == [
        "record_no,line,field,code,message,value",
        "2,4,amount,NOT_ALLOWED,must be at least 0,-2",
        "3,5,amount,NOT_ALLOWED,must be at least 0,-3",
    ]


def test_a_wrong_parameter_logs_no_file_and_moves_none(bank):
    bank.drop("p.csv", GOOD)
    bank.drop("q.txt", GOOD)
    for code, *flags in [
        ("INVALID_PATH", "--file-path", "@SHARED_DIR/absent"),
        ("INVALID_PATH", "--file-path", "@SHARED_DIR/../request_types"),
        ("INVALID_PATH", "--file-path", "@SHARED_DIR/in/p.csv"),
        ("INVALID_PATH", "--file-path", "@NOWHERE/in"),
        ("INVALID_PATH", "--file-path", ""),
        ("INVALID_ERROR_LOG_PATH", "--error-log-path", "@SHARED_DIR/absent"),
        ("INVALID_ERROR_LOG_PATH", "--error-log-path", "@SHARED_DIR/in/"),
        ("NO_FILE", "--file-name", "other"),
        ("NO_FILE", "--file-name", "_"),
        ("NO_FILE", "--file-name", "caf\udce9"),
        ("WRONG_EXTENSION", "--file-name", "q.txt"),
        ("WRONG_EXTENSION", "--file-name", "q"),
        ("UNKNOWN_REQUEST_TYPE", "--request-type", "U"),
        ("UNKNOWN_REQUEST_TYPE", "--request-type", "caf\udce9"),
    ]:
        done = bank.run(*flags)
        assert ended(bank, done) == ("ERROR", code, 1), flags
        assert done.json["files"] == []
    assert bank.sql("SELECT 1 FROM ftran.file_request") == []
    assert bank.shared_files() == ["in/p.csv", "in/q.txt"]


@pytest.mark.parametrize(
    ("code", "master", "content"),
    [
        ("TOO_LARGE", f"max_file_bytes = {len(GOOD) - 1}", GOOD),
        ("DECRYPTION_FAILED", "encryption = true", GOOD),
        ("NO_HEADER", "", GOOD.partition("\n")[2]),
        ("NO_FOOTER", "", GOOD.partition("TRL")[0]),
        ("COUNT_MISMATCH", "", payments("a,1", count=2)),
        ("TOTAL_MISMATCH", "", payments("a,1", total="1.01")),
        ("UNREADABLE", "", GOOD.replace("amount", "sum")),
        ("UNREADABLE", "", GOOD.encode().replace(b"b,", b"\xe9,")),
    ],
)
def test_a_refused_file_applies_nothing_and_may_be_sent_again(bank, keyring, code, master, content):
    bank.configure(f"{master}\ngnupg_home = '{keyring.folder}'\nunit_records = 1")
    bank.drop("p.csv", content)
    done = bank.run(*LOG)
    assert ended(bank, done) == ("COMPLETE", code, 3)
    assert (outcomes(done), paid(bank)) == ([("p.csv", "ERROR", code)], [])
    assert bank.shared_files() == ["error/1/p.csv", "log/p.csv.1.errors.csv"]
    assert f",{code}," in (bank.shared / "log/p.csv.1.errors.csv").read_text()
    bank.configure(f"max_file_bytes = {len(GOOD)}")
    bank.drop("p.csv", GOOD)
    assert bank.run().counts == (2, 0, 0, 0)


def test_one_failed_record_rolls_an_atomic_file_back(bank):
    bank.request_type("atomic = true" + TYPE)
    bank.drop("p.csv", payments("a,1", "a,2", "c,3"))
    done = bank.run()
    assert ended(bank, done) == ("COMPLETE", "ROLLED_BACK", 3)
    assert (done.file["status"], bank.statuses(), paid(bank)) == ("ERROR", ["ERROR"] * 3, [])
    assert bank.shared_files() == ["error/1/p.csv"]
    bank.drop("p.csv", GOOD)
    assert bank.run().exit == 0


def test_a_file_already_taken_is_rejected(bank):
    for _ in range(2):
        bank.drop("p.csv", GOOD)
        done = bank.run()
    assert ended(bank, done) == ("ERROR", "DUPLICATE_FILE", 1)
    assert (done.file["status"], len(paid(bank))) == ("REJECT", 2)
    assert bank.shared_files() == ["archive/1/p.csv", "error/2/p.csv"]
    assert "duplicate_file_by" in done.stderr


def test_a_wrong_or_missing_checksum_rejects_the_file(bank):
    bank.configure("validate_checksum = true")
    bank.drop("missing.csv", GOOD)
    bank.drop("wrong.csv", GOOD)
    bank.drop("wrong.csv.checksum", "0" * 64)
    done = bank.run()
    assert ended(bank, done) == ("ERROR", "CHECKSUM_FAILED", 1)
    assert [outcome[1:] for outcome in outcomes(done)] == [("REJECT", "CHECKSUM_FAILED")] * 2
    assert bank.shared_files() == ["error/1/missing.csv", "error/2/wrong.csv", "error/2/wrong.csv.checksum"]


def test_too_many_errors_leave_the_file_pending_with_nothing_applied(bank):
    bank.drop("p.csv", TWO_BAD)
    done = bank.run("--max-errors", 1, *LOG)
    assert ended(bank, done) == ("ERROR", "TOO_MANY_ERRORS", 1)
    assert (outcomes(done), done.counts) == ([("p.csv", "PENDING", "TOO_MANY_ERRORS")], (0, 2, 0, 2))
    assert bank.shared_files() == ["in/p.csv", "log/p.csv.1.errors.csv"]


def test_a_database_out_of_reach_exits_75(bank, tmp_path, monkeypatch):
    bank.drop("p.csv", GOOD)
    monkeypatch.setenv("FTRAN_DATABASE_URL", f"postgresql:///none?host={tmp_path}")
    done = bank.run()
    assert done.json == {"batch_id": None, "status": "ERROR", "error_code": "INTERRUPTED", "files": []}
    assert (done.exit, bank.shared_files()) == (75, ["in/p.csv"])


def test_an_sftp_server_out_of_reach_exits_75(bank, sshd):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bank.configure(rest=replace(sshd, port=deaf.getsockname()[1]).location_toml(bank.shared))
        assert ended(bank, bank.run()) == ("ERROR", "INTERRUPTED", 75)


def test_wrong_usage_exits_2(bank):
    for flags in (["--threads", 0], ["--max-errors", -1], ["--feed", "x"], ["--if-no-file", "x"], ["--x"]):
        done = bank.run(*flags)
        assert (done.exit, done.stdout) == (2, ""), flags
    assert bank.ftran("run", "--request-type", "T").exit == 2


def test_a_refused_file_does_not_stop_the_rest_and_the_worst_exit_wins(bank):
    bank.drop("a.csv", payments("x,1", count=5))
    bank.drop("b.csv", TWO_BAD)
    assert bank.run("--fail-on-record-errors").exit == 3
    bank.drop("a.csv", payments("x,1", count=5))
    bank.drop("b.csv", TWO_BAD)
    bank.drop("c.csv", payments("z,1", sequence=2))
    done = bank.run()
    assert ended(bank, done) == ("ERROR", "DUPLICATE_FILE", 1)
    assert [outcome[1] for outcome in outcomes(done)] == ["ERROR", "REJECT", "COMPLETE"]

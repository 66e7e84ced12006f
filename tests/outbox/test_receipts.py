import json

import pytest

from ftran.outbox import receipts
from tests.outbox.payments import payments, set_up

OUT = 'receipt_path = "@SHARED_DIR/out"'


def receipt(folder, name="a.csv.1"):
    return json.loads((folder / f"{name}.receipt.json").read_text())


def test_a_receipt_on_sftp_has_the_status_counts_totals_and_errors(site, sshd):
    site.configure(OUT, sshd.location_toml(site.shared))
    set_up(site)
    site.drop("a.csv", "id,amount\n1,5.10\nx,2\n3,1000\nTRL,3,1007.10\n")
    site.drop("b.csv", payments(7, count=2))
    assert site.run().exit == 3
    taken, refused = (receipt(site.shared / "out", name) for name in ("a.csv.1", "b.csv.2"))
    assert (taken["status"], taken["totals"], taken["more_errors"]) == (
        "COMPLETE",
        {"amount": "1007.10"},
        False,
    )
    assert taken["counts"] == {"total": 3, "processed": 1, "failed": 2, "skipped": 0, "pending": 0}
    errors = [(error["record_no"], error["line"], error["code"]) for error in taken["errors"]]
    assert (errors, taken["errors"][0]["value"]) == (
        [(2, 3, "INVALID_VALUE"), (3, 4, "DATABASE_REFUSED")],
        "x",
    )
    assert "Failing row" not in json.dumps(taken)
    assert (refused["status"], refused["error_code"]) == ("ERROR", "COUNT_MISMATCH")
    assert len(list((site.shared / "out").iterdir())) == 2


def test_a_receipt_lists_the_first_records_at_fault_and_says_that_there_are_more(site, monkeypatch):
    monkeypatch.setattr(receipts, "MAX_RECORDS", 2)
    site.configure(OUT)
    set_up(site, "atomic = true")
    site.drop("a.csv", payments(1, 2, "x", "y", "z"))
    site.run()
    found = receipt(site.shared / "out")
    assert ([error["record_no"] for error in found["errors"]], found["more_errors"]) == ([3, 4], True)


def test_a_receipt_that_cannot_be_written_holds_up_no_file_and_raises_an_alert(site, webhook):
    site.configure(OUT, webhook.toml(site.home, "max_tries = 1"))
    set_up(site)
    (site.shared / "out").touch()
    site.drop("a.csv", payments(1))
    assert (site.run().exit, site.shared_files()) == (0, ["archive/1/a.csv", "out"])
    (site.shared / "out").unlink()
    assert (site.ftran("outbox", "--send-flagged").exit, webhook.kinds) == (0, ["delivery_flagged"])
    assert receipt(site.shared / "out")["status"] == "COMPLETE"


@pytest.mark.parametrize("path", ["@SHARED_DIR/in/", "shared/other"])
def test_no_receipt_goes_where_files_are_taken_from(site, path):
    site.configure(
        f'receipt_path = "{path}"', '[feeds.other]\nrequest_type = "T"\npath = "@SHARED_DIR/other"'
    )
    set_up(site)
    site.drop("a.csv", payments(1))
    assert (site.run().json["error_code"], site.shared_files()) == ("INVALID_CONFIG", ["in/a.csv"])

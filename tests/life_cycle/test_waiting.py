import polars as pl

from ftran.config.type_spec import Field
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.services.stages import Waiting
from tests.life_cycle.ledger import csv


def test_uploaded_records_wait_for_process_and_are_applied_once(site, ledger):
    ledger.define("process = false")
    assert ledger.run("1.csv", "a1 bx a2").file["status"] == "COMPLETE"
    ledger.run("2.csv", "a3")
    assert (site.statuses(), ledger.entries) == (["PENDING", "ERROR", "PENDING"], "")
    assert ledger.process().exit == 0
    assert ledger.process().json["files"] == []
    assert ledger.entries == "a1 a2 a3"


def test_a_killed_process_goes_on_where_it_stopped(site, ledger):
    ledger.define("process = false")
    ledger.run("1.csv", "a1 a2 a3")
    ledger.kill_at("2", "process", "--request-type", "T")
    assert ledger.entries == "a1"
    assert ledger.process().counts == (3, 0, 0, 0)
    assert ledger.entries == "a1 a2 a3"


def test_an_atomic_upload_is_processed_whole_or_not_at_all(site, ledger):
    ledger.define("process = false\natomic = true")
    ledger.run("1.csv", "a1 b2 a3")
    ledger.tell(down="3")
    assert (ledger.process().exit, ledger.entries) == (75, "")
    ledger.tell(down="", frozen="b")
    assert (ledger.process().file["error_code"], ledger.entries) == ("ROLLED_BACK", "")
    ledger.tell(frozen="")
    assert "--force" in ledger.mark(1, "ERROR", "RETRY", "--record", 1).output
    ledger.mark(1, "ERROR", "RETRY")
    assert (ledger.process().file["status"], ledger.entries) == ("COMPLETE", "a1 b2 a3")


def test_retries_end_at_the_limit_and_an_operator_can_start_them_anew(site, ledger):
    ledger.define("max_retries = 2")
    ledger.tell(down="1")
    ledger.run("1.csv", "a1")
    seen = [site.records()[0]]
    for _ in range(3):
        ledger.process()
        seen += site.records()
    assert [(record["status"], record["retry_count"]) for record in seen] == [
        ("RETRY", 0),
        ("RETRY", 1),
        ("RETRYLIMITEXCEED", 2),
        ("RETRYLIMITEXCEED", 2),
    ]
    ledger.tell(down="")
    ledger.mark(1, "RETRYLIMITEXCEED", "RETRY")
    assert (ledger.process().counts, ledger.entries) == ((1, 0, 0, 0), "a1")


def test_a_waiting_record_holds_back_its_key_in_its_file_and_in_later_ones(site, ledger):
    ledger.tell(down="1")
    ledger.run("1.csv", "a1 b2 a3")
    ledger.run("2.csv", "a4 b5")
    ledger.process()
    assert site.statuses(1) + site.statuses(2) == ["RETRY", "PROCESSED", "PENDING", "PENDING", "PROCESSED"]
    ledger.tell(down="")
    ledger.process()
    assert ledger.entries == "b2 b5 a1 a3 a4"


def test_a_waiting_record_of_a_stopped_file_holds_back_its_key_in_other_feeds(site, ledger):
    ledger.tell(down="1", frozen="b")
    assert ledger.run("1.csv", "a1 b2 c3", "--max-errors", 0).file["status"] == "PENDING"
    site.drop("2.csv", csv("a4 d5"), folder="other")
    site.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/other")
    ledger.tell(down="")
    ledger.process()
    assert site.statuses(2) == ["PENDING", "PROCESSED"]
    site.run()
    ledger.process()
    assert ledger.entries == "d5 c3 a1 a4"


def test_ignoring_a_waiting_record_frees_its_key(site, ledger):
    ledger.tell(down="1")
    ledger.run("1.csv", "a1 a2")
    ledger.mark(1, "RETRY", "IGNORE")
    ledger.process()
    assert (site.statuses(), ledger.entries) == (["IGNORE", "PROCESSED"], "a2")


def test_mark_takes_only_the_named_records_and_never_an_applied_one(site, ledger):
    ledger.tell(frozen="b c")
    ledger.run("1.csv", "a1 b2 c3")
    ledger.tell(frozen="")
    assert "WRONG_STATUS" in ledger.mark(1, "PROCESSED", "RETRY", "--force").output
    assert "1 record went" in ledger.mark(1, "ERROR", "RETRY", "--record", 1, "--record", 3).output
    ledger.process()
    ledger.rejects(1)
    assert "--force" in ledger.mark(1, "ERROR", "RETRY").output
    assert site.statuses() == ["PROCESSED", "ERROR", "PROCESSED"]
    ledger.mark(1, "ERROR", "RETRY", "--force")
    ledger.process()
    assert ledger.entries == "a1 c3 b2"


def test_a_malformed_record_fails_on_every_path(site, ledger):
    ledger.tell(frozen="a")
    ledger.define("process = false")
    ledger.run("1.csv", "b2,9")
    ledger.define()
    ledger.run("2.csv", "a1 c2,9", "--max-errors", 1)
    ledger.tell(hang="", frozen="")
    site.drop("3.csv", csv("a7 d2,9"))
    site.ftran("cancel", 2)
    ledger.kill_at("7", *site.run_arguments())
    site.ftran("cancel", 3)
    for file_id in (1, 2, 3):
        ledger.mark(file_id, "ERROR", "IGNORE")
        ledger.mark(file_id, "IGNORE", "RETRY")
    ledger.process()
    assert [site.statuses(file_id)[-1] for file_id in (1, 2, 3)] == ["ERROR"] * 3
    assert ledger.correct(3, ledger.rejects(3)).counts == (0, 1, 0, 0)
    assert ledger.entries == "a1 a7"


def test_the_view_shows_each_request_as_it_was_read(site, ledger):
    site.drop("1.csv", 'Amount,Account\n01,"a""\\u0000"\nx\0,b\n')
    site.run()
    assert site.sql(
        "SELECT status::text, request, error_field FROM ftran.file_request_record ORDER BY line"
    ) == [
        ("PROCESSED", {"account": 'a"\\u0000', "amount": "01"}, None),
        ("ERROR", {"account": "b", "amount": "x\u2400"}, "amount"),
    ]


def test_keys_added_bit_by_bit_all_hold_back():
    records = pl.DataFrame({RECORD_NO: range(300), "id": [str(number) for number in range(300)]})
    waiting = Waiting(Key([Field(name="id")]))
    for part in records[:200].iter_slices(7):
        waiting.add(part)
    free, held = waiting.split(records)
    assert (free[RECORD_NO].to_list(), held.height) == (list(range(200, 300)), 200)

"""A gap in a feed's sequence numbers, as `ftran run --feed` meets it."""

import pytest

from tests.daemon.running import alerts, feed
from tests.run.payments import TYPE, paid, payments


@pytest.fixture
def send(bank, alerting):
    bank.configure(rest=alerting + feed(schedule=""))

    def send(*numbers, **content):
        for number in numbers:
            bank.drop(f"{number}.csv", payments(f"{number},1", sequence=number, **content))
        return bank.ftran("run", "--feed", "acme", "--json")

    return send


def test_a_gap_holds_the_later_files_and_alerts_once_until_it_is_filled(bank, send):
    done = send(41, 44, 45)
    assert (done.exit, done.json["error_code"], paid(bank)) == (1, "SEQUENCE_GAP", ["41"])
    assert "numbers 42 to 43" in done.stderr
    assert bank.ftran("status", "--json").json["feeds"][0]["state"] == "held"
    assert "number 43 has" in send(42).stderr
    assert send(43).exit == 0
    assert (paid(bank), alerts(bank)) == (["41", "42", "43", "44", "45"], ["file_stopped"])
    assert bank.ftran("status").exit == 0


def test_a_release_lets_one_gap_pass_and_not_the_next(bank, send):
    send(1, 3, 4, 6)
    assert "not held" in bank.ftran("release", 3).stderr
    assert bank.ftran("release", 2).exit == 0
    assert (send().json["error_code"], paid(bank)) == ("SEQUENCE_GAP", ["1", "3", "4"])
    assert bank.sql("SELECT file_id FROM ftran.file_request WHERE released_by IS NOT NULL") == [(2,)]


def test_a_refused_file_fills_no_gap_until_it_is_sent_again(bank, send):
    send(1)
    send(2, count=9)
    assert send(3).json["error_code"] == "SEQUENCE_GAP"
    assert (send(2).exit, paid(bank)) == (0, ["1", "2", "3"])


def test_a_first_file_that_was_rolled_back_holds_the_second(bank, send):
    bank.request_type("atomic = true" + TYPE)
    bank.drop("7.csv", payments("a,-1", sequence=7))
    assert "number 7 has" in send(8).stderr


def test_a_cancelled_file_with_a_wild_number_does_not_end_the_checks(bank, send):
    send(1, 9999)
    bank.ftran("cancel", 2)
    assert (send(2, 4).json["error_code"], paid(bank)) == ("SEQUENCE_GAP", ["1", "2"])


def test_rejects_and_corrections_repeat_a_number_and_pass(bank, send, tmp_path):
    for number in (1, 2):
        bank.drop(f"{number}.csv", payments(f"a{number},1", f"b{number},-1", sequence=number))
    send(5)
    bank.ftran("rejects", 1, "-o", tmp_path / "rejects.csv")
    bank.drop("1.errors-1.csv", payments("b1,1", sequence=1))
    send()
    (tmp_path / "fixed.csv").write_text(payments("b2,1", sequence=2))
    assert bank.ftran("correct", 2, tmp_path / "fixed.csv").exit == 0
    assert paid(bank) == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize("numbers", [("A1", "A7"), (20260410, 20260413), (20260410060000, 20260411060001)])
def test_dates_and_text_are_no_counters(send, numbers):
    assert send(*numbers).exit == 0


def test_a_sender_may_be_allowed_to_skip(bank, send):
    send(10, 20)
    bank.configure(rest=feed(schedule="", more='sequence_gaps = "allow"'))
    assert (send(30).exit, paid(bank)) == (0, ["10", "20", "30"])


def test_the_numbers_of_a_confidential_file_are_not_shown(bank, send):
    bank.request_type(TYPE.replace("required = true", "sensitive = true"))
    bank.drop("a.csv", payments("a,1", sequence=7001))
    bank.drop("b.csv", payments("b,1", sequence=7003))
    done = send()
    assert (done.json["error_code"], "7002" in done.output) == ("SEQUENCE_GAP", False)

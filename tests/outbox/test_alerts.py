import json

import pytest

from tests.outbox.payments import killed, payments, set_up

FAULTY_SERVICE = """
from ftran.errors import PassingFault

def apply(records, connection):
    raise PassingFault("busy")
"""
RETRYING_TYPE = """
key = []
max_retries = 1
[file]
format = "csv"
[[fields]]
name = "id"
[[services]]
kind = "python"
function = "faulty:apply"
"""


@pytest.fixture(autouse=True)
def alerting(site, webhook):
    site.configure(rest=webhook.toml(site.home))
    set_up(site)


def test_a_good_file_and_an_empty_folder_raise_nothing_and_a_refused_file_one_alert(site, webhook):
    site.drop("a.csv", payments(1))
    assert (site.run().exit, site.run().exit, webhook.tries) == (0, 1, [])
    site.drop("b.csv", payments(2, count=9))
    assert (site.run().exit, site.run().exit, webhook.kinds) == (3, 1, ["file_refused"])
    assert webhook.events[0]["facts"]["code"] == "COUNT_MISMATCH"


@pytest.mark.parametrize(("sensitive", "shown"), [("false", "column 3 (Fee)"), ("true", "column 3")])
def test_a_new_column_raises_one_alert_however_it_is_spelled_later(site, webhook, sensitive, shown):
    site.sql("CREATE TABLE thing (id text)")
    site.request_type(
        f'fields = [{{ name = "id", sensitive = {sensitive} }}]\n'
        'services = [{ kind = "insert", table = "thing" }]'
    )
    for number, names in enumerate(["id,note,", "id,note,Fee", "id,note,Fee", "id,FEE,Note"]):
        site.drop(f"{number}.csv", f"{names}\n{number},,\n")
    done = site.run()
    assert (done.exit, webhook.kinds, done.stderr.count("new column")) == (0, ["new_column"], 1)
    facts = webhook.events[0]["facts"]
    assert (facts["file_name"], facts["columns"]) == ("1.csv", [shown])


def test_a_rolled_back_file_raises_one_alert_with_its_causes(site, webhook):
    set_up(site, "atomic = true")
    site.drop("a.csv", payments(1, "x"))
    assert (site.run().exit, webhook.kinds) == (3, ["file_rolled_back"])
    (cause,) = webhook.events[0]["facts"]["causes"]
    assert cause.startswith("1 from line 3: id: ")


def test_a_stopped_file_raises_one_alert_however_often_it_is_run_and_none_when_cancelled(site, webhook):
    site.drop("a.csv", payments("x", "y"))
    assert [site.run("--max-errors", 0).exit for _ in range(2)] == [1, 1]
    assert (site.ftran("cancel", 1).exit, site.ftran("outbox", "--deliver").exit) == (0, 0)
    assert webhook.kinds == ["file_stopped"]


def test_a_lasting_fault_raises_one_alert_and_another_if_it_comes_back(site, webhook):
    for times in (1, 2):
        (site.shared / "in").rmdir()
        assert [site.run().json["error_code"] for _ in range(2)] == ["INVALID_PATH"] * 2
        assert webhook.kinds == ["batch_failed"] * times
        (site.shared / "in").mkdir()
        site.run()


def test_a_server_out_of_reach_raises_an_alert_only_once_that_has_lasted(site, webhook, relay, tmp_path):
    relay.close()
    site.configure(rest=webhook.toml(site.home) + relay.sshd.location_toml(tmp_path))
    assert (site.run().exit, webhook.kinds) == (75, [])
    site.sql("UPDATE ftran.lasting_fault SET since = since - interval '16 minutes'")
    assert (site.run().exit, site.run().exit, webhook.kinds) == (75, 75, ["batch_failed"])


def test_failed_records_can_be_kept_quiet_but_not_those_out_of_retries_even_across_a_kill(site, webhook):
    site.configure(rest=webhook.toml(site.home, "failed_records = false"))
    site.drop("a.csv", payments(1, "x"))
    assert site.run().counts == (1, 1, 0, 0)
    (site.home / "faulty.py").write_text(FAULTY_SERVICE)
    site.request_type(RETRYING_TYPE, "R")
    site.drop("b.csv", "id\n1\n")
    assert (site.run(code="R").counts, webhook.kinds) == ((0, 0, 0, 1), [])
    process = ("process", "--request-type", "R")
    killed(site, "before", "ftran.engine.notices:batch_ending", *process)
    assert site.statuses(2) == ["RETRYLIMITEXCEED"]
    for _ in range(2):
        site.ftran(*process)
    assert [event["facts"]["out_of_retries"] for event in webhook.events] == [1]


@pytest.mark.parametrize(
    ("moment", "step"),
    [
        ("before", "ftran.engine.notices:file_ended"),
        ("after", "ftran.engine.notices:file_ended"),
        ("before", "ftran.outbox.deliverer:deliver"),
    ],
)
def test_a_kill_and_a_restart_give_one_alert_and_one_receipt(site, webhook, moment, step):
    site.configure('receipt_path = "@SHARED_DIR/out"', webhook.toml(site.home))
    site.drop("a.csv", payments(1, "x"))
    killed(site, moment, step, *site.run_arguments())
    site.run()
    (site.shared / "out" / "a.csv.1.receipt.json").unlink()
    site.run()
    assert (webhook.kinds, site.shared_files()) == (["records_failed"], ["archive/1/a.csv"])


@pytest.mark.parametrize("is_encrypted", [True, False])
def test_no_value_of_a_confidential_file_leaves_in_an_alert_or_a_receipt(
    site, webhook, keyring, is_encrypted
):
    encryption = f'encryption = true\ngnupg_home = "{keyring.folder}"\n' * is_encrypted
    site.configure(f'{encryption}receipt_path = "@SHARED_DIR/out"', webhook.toml(site.home))
    set_up(site, amount="" if is_encrypted else "sensitive = true")
    wrong_total = "id,amount\n1,4242.42\nTRL,1,4242.43\n"
    for name, text in (("a.csv", "id,amount\n1,4242.42\nx4242.4,0\nTRL,2,4242.42\n"), ("b.csv", wrong_total)):
        site.drop(name, keyring.encrypt(text.encode()) if is_encrypted else text)
    assert (site.run().exit, webhook.kinds) == (3, ["records_failed", "file_refused"])
    receipts = [json.loads(path.read_text()) for path in sorted((site.shared / "out").iterdir())]
    assert [len(receipt["errors"]) for receipt in receipts] == [2, 0]
    assert "4242.4" not in json.dumps([webhook.events, receipts])

"""A run that stops, and the same command again."""

import signal
import sys
import threading
import time

from ftran.demo.sender import running_sshd
from tests.fixtures.site import finish
from tests.run.payments import GOOD, LOG, TWO_BAD, TYPE, UNSEQUENCED, outcomes, paid, payments


def signalled_after(patch):
    """ftran, but it gets a SIGTERM when the function that `patch` calls `step` has returned."""
    script = f"""
import signal
from ftran.cli.main import main
{patch}
def step_and_signal(*arguments, step=getattr(owner, name), **keywords):
    step(*arguments, **keywords)
    signal.raise_signal(signal.SIGTERM)
setattr(owner, name, step_and_signal)
main()
"""
    return [sys.executable, "-c", script]


def test_sigterm_while_records_are_applied_exits_75_and_the_restart_finishes(bank):
    bank.drop("p.csv", GOOD)
    with bank.db.transaction():
        bank.sql("LOCK payment IN SHARE MODE")
        process = bank.start(*bank.run_arguments())
        while not bank.sql("SELECT 1 FROM pg_locks WHERE relation = 'payment'::regclass AND NOT granted"):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        done = finish(process)
    assert (done.exit, outcomes(done)) == (75, [("p.csv", "PENDING", "INTERRUPTED")])
    assert bank.sql("SELECT status, error_code FROM ftran.batch_run") == [("ERROR", "INTERRUPTED")]
    assert outcomes(bank.run()) == [("p.csv", "COMPLETE", None)]


def test_sigterm_after_the_last_move_does_not_make_the_restart_no_file(bank):
    bank.drop("p.csv", TWO_BAD)
    command = signalled_after("from ftran.engine import closing as owner; name = 'close'")
    assert finish(bank.start(*bank.run_arguments(), command=command)).exit == 75
    done = bank.run("--fail-on-record-errors")
    assert (done.exit, outcomes(done)) == (4, [("p.csv", "COMPLETE", None)])
    assert bank.run().json["error_code"] == "NO_FILE"


def test_sigterm_at_start_up_exits_75(site):
    command = signalled_after("from ftran.cli import main as owner; name = 'start_logging'")
    done = finish(site.start(*site.run_arguments(), command=command))
    assert (done.exit, "Traceback" in done.stderr) == (75, False)


def test_a_growing_file_is_left_alone_and_exits_75(bank):
    bank.configure("settle_seconds = 0.3")
    path, stop = bank.drop("p.csv", GOOD), threading.Event()

    def grow():
        with path.open("ab", buffering=0) as file:
            while not stop.wait(0.005):
                file.write(b"\n")

    sender = threading.Thread(target=grow)
    sender.start()
    try:
        done = bank.run()
    finally:
        stop.set()
        sender.join()
    assert (done.exit, done.json["files"], bank.shared_files()) == (75, [], ["in/p.csv"])


def test_a_pending_file_holds_back_its_feed_and_its_errors_add_up_over_runs(bank):
    bank.request_type("max_errors = 1" + UNSEQUENCED)
    bank.drop("m.csv", TWO_BAD)
    bank.run(*LOG)
    bank.drop("a.csv", payments("z,1"))
    assert outcomes(bank.run()) == [("m.csv", "PENDING", "TOO_MANY_ERRORS")]
    done = bank.run("--max-errors", 2)
    assert outcomes(done) == [("m.csv", "COMPLETE", None), ("a.csv", "COMPLETE", None)]
    assert paid(bank)[2:] == ["z"]
    assert len((bank.shared / "log/m.csv.1.errors.csv").read_text().splitlines()) == 3


def test_cancel_gives_up_a_pending_file_and_frees_its_feed(bank):
    bank.drop("p.csv", TWO_BAD)
    bank.run("--max-errors", 0)
    assert "CANCELLED" in bank.ftran("cancel", 1).stdout
    assert bank.statuses() == ["IGNORE", "ERROR", "ERROR", "IGNORE"]
    assert bank.shared_files() == ["error/1/p.csv"]
    assert "WRONG_STATUS" in bank.ftran("cancel", 1).stderr
    bank.drop("p.csv", GOOD)
    assert bank.run().exit == 0


def test_a_missing_table_is_no_records_error_and_the_restart_keeps_the_old_fields(bank):
    bank.sql("ALTER TABLE payment RENAME TO away")
    bank.drop("p.csv", GOOD)
    done = bank.run()
    assert (done.exit, outcomes(done), done.counts) == (
        1,
        [("p.csv", "PENDING", "SETUP_FAULT")],
        (0, 0, 0, 2),
    )
    bank.sql("ALTER TABLE away RENAME TO payment")
    bank.request_type(TYPE.replace("min = 0", "min = 100"))
    assert bank.run("--allow-duplicate").counts == (2, 0, 0, 0)


def test_edited_services_need_accept_config(bank):
    bank.request_type(TYPE.replace('"payment"', '"paymnet"'))
    bank.drop("p.csv", GOOD)
    bank.run()
    bank.request_type(TYPE)
    done = bank.run()
    assert (done.exit, done.json["error_code"], paid(bank)) == (1, "CONFIG_CHANGED", [])
    assert "--accept-config" in done.stderr
    assert bank.run("--accept-config").counts == (2, 0, 0, 0)


def test_a_file_that_changed_after_it_was_read_stays(bank):
    bank.drop("p.csv", TWO_BAD)
    bank.run("--max-errors", 0)
    bank.drop("p.csv", payments("z,1"))
    done = bank.run()
    assert (done.exit, done.json["error_code"], done.file["status"]) == (1, "FILE_CHANGED", "COMPLETE")
    assert (sorted(paid(bank)), bank.shared_files()) == (["a", "d"], ["archive/1/p.csv", "in/p.csv"])
    assert (bank.shared / "archive/1/p.csv").read_text() == TWO_BAD


def test_after_a_read_only_archive_the_restart_only_moves_the_file(bank, tmp_path):
    (vault := tmp_path / "vault").mkdir()
    bank.drop("p.csv", GOOD)
    with running_sshd(tmp_path / "sshd", "-R") as read_only:
        bank.configure("archive_path = '@VAULT'", read_only.location_toml(vault, "VAULT"))
        done = bank.run()
    assert (done.exit, done.json["error_code"], bank.shared_files()) == (1, "ARCHIVE_FAILED", ["in/p.csv"])
    bank.configure("archive_path = '@VAULT'", f"[locations.VAULT]\nurl = '{vault}'")
    done = bank.run()
    assert (done.exit, done.counts, bank.shared_files()) == (0, (2, 0, 0, 0), [])
    assert (vault / "1/p.csv").read_text() == GOOD


def test_a_wrong_expr_stops_the_run_before_a_file_is_bound_to_it(bank):
    bank.request_type(TYPE + '[[fields]]\nname = "twice"\nexpr = "id * 2"')
    bank.drop("p.csv", GOOD)
    done = bank.run()
    assert (done.exit, done.json["files"]) == (1, [])
    bank.request_type(TYPE + '[[fields]]\nname = "twice"\nexpr = "amount * 2"')
    assert bank.run().counts == (2, 0, 0, 0)

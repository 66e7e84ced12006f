"""`ftran.run` and `ftran.plan`, and how a batch of many files ends."""

import logging
import os
import pickle
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ftran
from tests.daemon.running import feed
from tests.docs.test_examples import write_examples
from tests.run.payments import GOOD, TYPE, UNSEQUENCED, paid, payments


def state_of_the_host():
    loggers = [(one.level, [*one.handlers], one.propagate) for one in map(logging.getLogger, (None, "ftran"))]
    signals = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return loggers, signals, os.getcwd(), dict(os.environ), [*sys.path], "own" in sys.modules  # noqa: PTH109


def test_a_host_plans_and_runs_off_its_main_thread_and_stays_as_it_was(bank, caplog):
    (bank.home / "own.py").write_text("def check(*_):\n    print('checked')\n")
    bank.request_type(f"validator = 'own:check'{TYPE}")
    bank.configure(rest=feed(folder="${FOLDER}"))
    bank.drop("a.csv", payments("a,1", "b,-2"))
    bank.drop("b.csv", payments("c,1", sequence=2, count=5))
    logging.getLogger("ftran").propagate = True
    caplog.set_level(logging.INFO, "ftran")
    before, given = state_of_the_host(), {"home": bank.home, "feed": "acme", "environment": {"FOLDER": "in"}}
    with ThreadPoolExecutor(1) as thread:
        plan = thread.submit(ftran.plan, **given, check=False).result()
        assert paid(bank) == []
        failure = thread.submit(ftran.run, **given, threads=1).exception()
    planned = {file.file_name: file for file in plan.files}
    assert (plan.exit_code, planned["a.csv"].failed, planned["a.csv"].tables[0].inserted) == (3, 1, 1)
    result = pickle.loads(pickle.dumps(failure)).result
    assert isinstance(failure, ftran.CommandFailed) and str(failure).startswith("COUNT_MISMATCH: b.csv: ")
    assert (result.exit_code, result.batch_id, result.status, paid(bank)) == (3, 1, "COMPLETE", ["a"])
    first = next(file for file in result.files if file.file_name == "a.csv")
    assert (first.processed, first.failed, first.archived_to) == (
        1,
        1,
        f"@SHARED_DIR/archive/{first.file_id}/a.csv",
    )
    assert {"checked", "Batch 1: COMPLETE, 2 files, but with 1 refused"} <= {*caplog.messages}
    assert state_of_the_host() == before
    with pytest.raises(ValueError, match="--threads"):
        ftran.run(**given, threads=0)
    with pytest.raises(TypeError, match="'fed'"):
        ftran.run(fed="acme")


def test_the_recipe_for_schedulers_has_a_killed_run_tried_again_and_no_other_fault(bank, monkeypatch):
    write_examples(bank.home)
    recipe = runpy.run_path(bank.home / "scheduled.py")
    killer = "import os\ndef check(*_):\n    if os.environ.get('KILL'):\n        os.kill(os.getpid(), 9)\n"
    (bank.home / "own.py").write_text(killer)
    bank.request_type(f"validator = 'own:check'{TYPE}")
    bank.configure(rest=feed())
    bank.drop("a.csv", GOOD)
    with monkeypatch.context() as patch, pytest.raises(ftran.CommandFailed, match="INTERRUPTED"):
        patch.setenv("KILL", "1")
        recipe["take_feed"](bank.home, "acme", give_up=KeyError)
    assert recipe["take_feed"](bank.home, "acme", give_up=KeyError) == 2
    with pytest.raises(KeyError, match="UNKNOWN_FEED"):
        recipe["take_feed"](bank.home, "acne", give_up=KeyError)


def test_the_calls_load_no_library_and_the_engine_no_client_for_s3():
    program = """import sys, ftran
assert ftran.run and not {"polars", "psycopg", "typer"} & {*sys.modules}
import ftran.engine.run
assert "botocore" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_batch_of_many_files_shows_those_that_need_a_person_and_ends_with_totals(bank, monkeypatch):
    monkeypatch.setattr("ftran.cli.common._SECONDS_BETWEEN_LINES", 1000)
    bank.request_type(UNSEQUENCED)
    for number in range(9):
        bank.drop(f"{number}.csv", payments(f"p{number},1"))
    bank.drop("some.csv", payments("a,1", "b,-1"))
    bank.drop("wrong.csv", payments("c,1", count=2))
    done = bank.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in")
    lines = done.stdout.splitlines()
    assert "Reading 0.csv" in done.stderr and "wrong.csv" not in done.stderr
    assert [line for line in lines if line[0] != " "] == [
        "wrong.csv (file 11): ERROR",
        "some.csv (file 10): COMPLETE",
        "9 other files: COMPLETE, with no failed record. See `ftran files`.",
        "Batch 1: COMPLETE, 11 files, but with 1 refused",
    ]
    assert lines[-2:] == ["  11 records: 10 processed, 1 failed", "  Rows: 10 inserted"]

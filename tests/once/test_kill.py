"""SIGKILL at each step, then the same command again."""

import hashlib

import pytest

from tests.invariants import PLAINTEXT, Ledger, check_invariants
from tests.once.forked import run_to_kill

LOG = ("--error-log-path", "@SHARED_DIR/log")
FLAGS = (*LOG, "--threads", 2)
UNITS = "unit_records = 6\n"


def kill(site, step, *flags):
    return run_to_kill(site, *step.split(), *site.run_arguments(*flags))


def drop(site, files):
    for name, content in files.items():
        site.drop(name, content)
    return files


def with_checksum(name, content):
    return {name: content, f"{name}.checksum": hashlib.sha256(content).hexdigest().encode()}


@pytest.mark.parametrize(
    "step",
    [
        "after ftran.engine.accept:fetch 1",
        "after ftran.store.units:add 3",
        "after ftran.store.files:insert 1",
        "after ftran.engine.run:accept 1",
        "after ftran.store.units:remove_if_whole 3",
        "after ftran.services.applier:Applier.apply 3",
        "after ftran.engine.outcomes:settle 4",
        "before ftran.store.files:change_state 2",
        "after ftran.store.files:change_state 2",
        "before ftran.intake.locations.storage:LocalStorage.rename 1",
        "before ftran.intake.archive:move 1",
        "after ftran.intake.archive:_Move._transfer 1",
        "after ftran.intake.archive:move 1",
        "after ftran.engine.closing:close 1",
    ],
)
def test_restart_after_a_kill_applies_each_record_once(site, step):
    site.configure(f"{UNITS}validate_checksum = true")
    ledger = Ledger(site)
    dropped = drop(site, with_checksum("a.csv", ledger.file()))
    kill(site, step, *FLAGS)
    done = site.run(*FLAGS)
    assert (done.exit, done.counts) == (0, (32, 8, 0, 0)), done.output
    ledger.check()
    check_invariants(site, dropped)


@pytest.mark.parametrize(
    ("step", "faulty"),
    [
        ("after ftran.engine.outcomes:settle 4", False),
        ("before ftran.store.files:change_state 2", False),
        ("after ftran.engine.outcomes:settle 3", True),
        ("after ftran.engine.apply:roll_back 1", True),
    ],
)
def test_killed_atomic_file_is_applied_whole_or_not_at_all(site, step, faulty):
    site.configure(UNITS)
    ledger = Ledger(site, "atomic = true")
    dropped = drop(site, {"a.csv": ledger.file(faulty=faulty, applied=not faulty)})
    kill(site, step, *FLAGS)
    assert site.sql("SELECT count(*) FROM deposit")[0][0] in (0, 40)
    done = site.run(*FLAGS)
    assert (done.exit, done.counts) == ((3, (0, 40, 0, 0)) if faulty else (0, (40, 0, 0, 0))), done.output
    ledger.check()
    check_invariants(site, dropped)


@pytest.mark.parametrize(
    ("step", "applied"),
    [("after ftran.engine.outcomes:settle 4", 0), ("after ftran.features.approvals.guards:judge 1", 40)],
)
def test_killed_guarded_file_is_applied_whole_or_not_at_all(site, step, applied):
    site.configure(UNITS)
    ledger = Ledger(site, "guards = {max_deleted = 0}")
    dropped = drop(site, {"a.csv": ledger.file(faulty=False)})
    kill(site, step, *FLAGS)
    assert site.sql("SELECT count(*) FROM deposit") == [(applied,)]
    done = site.run(*FLAGS)
    assert (done.exit, done.counts) == (0, (40, 0, 0, 0)), done.output
    ledger.check()
    check_invariants(site, dropped)


@pytest.mark.parametrize(
    ("step", "archive"),
    [
        ("after ftran.intake.downloads:Scratch.write 1", "SHARED_DIR"),
        ("after ftran.intake.pgp:decrypt 1", "SHARED_DIR"),
        ("after ftran.intake.archive:_Move._transfer 1", "SHARED_DIR"),
        ("after ftran.intake.locations.sftp:SftpStorage.create 2", "OTHER"),
        ("after ftran.intake.archive:_Move._transfer 1", "OTHER"),
    ],
)
def test_kill_over_sftp_leaves_no_plaintext_and_one_copy(site, sshd, keyring, step, archive):
    site.configure(
        f"""{UNITS}validate_checksum = true
        encryption = true
        gnupg_home = "{keyring.folder}"
        archive_path = "@{archive}/archive"
        """,
        "\n".join(sshd.location_toml(site.shared, name) for name in ("SHARED_DIR", "OTHER")),
    )
    ledger = Ledger(site)
    dropped = drop(site, with_checksum("a.csv.gpg", keyring.encrypt(ledger.file())))
    killed = kill(site, step, *FLAGS)
    assert not any(PLAINTEXT.encode() in one.read_bytes() for one in site.home.rglob("*") if one.is_file())
    done = site.run(*FLAGS)
    assert (done.exit, done.counts) == (0, (32, 8, 0, 0)), done.output
    assert PLAINTEXT not in killed.output + done.output
    ledger.check()
    check_invariants(site, dropped, plaintext=PLAINTEXT)


def test_restarts_with_other_flags_keep_the_order_of_keys_and_of_files(site):
    site.configure(UNITS)
    ledger = Ledger(site)
    dropped = drop(site, {"a.csv": ledger.file(90), "b.csv": ledger.file()})
    kill(site, "after ftran.engine.outcomes:settle 5", *LOG, "--threads", 3)
    kill(
        site,
        "after ftran.engine.outcomes:settle 3",
        "--threads",
        2,
        "--file-chunks",
        "--allow-duplicate",
    )
    assert site.run(*LOG, "--threads", 1, "--file-name", "b").exit == 0
    ledger.check()
    check_invariants(site, dropped)


def test_kill_while_duplicates_are_skipped_skips_each_once(site):
    site.configure(UNITS)
    ledger = Ledger(site, "skip_duplicates = true")
    content = ledger.file(20, faulty=False)
    dropped = drop(site, {"a.csv": content + content.partition(b"\n")[2]})
    kill(site, "after ftran.engine.outcomes:settle 2", *FLAGS)
    assert site.run(*FLAGS).counts == (20, 0, 20, 0)
    ledger.check()
    check_invariants(site, dropped)


def test_the_manifest_beside_a_file_catches_up_after_a_kill_while_it_is_written(site):
    site.drop("a.csv", Ledger(site).file())
    site.run()
    mark = ("mark", 1, "--from", "ERROR", "--to", "IGNORE")
    run_to_kill(site, "before", "ftran.intake.locations.storage:LocalStorage.rename", 2, *mark)
    assert len(list((site.shared / "archive/1").glob("*.part"))) == 1
    site.run()
    assert site.shared_files() == ["archive/1/a.csv"]
    assert "IGNORE" in (site.shared / "archive/1/.ftran-manifest.json").read_text()


def test_a_retry_that_is_killed_after_its_last_record_is_ended_by_the_next(site):
    ledger = Ledger(site, "atomic = true")
    site.sql("DELETE FROM account WHERE account = 'A1'")
    site.drop("a.csv", ledger.file(faulty=False))
    assert site.run(*LOG).file["error_code"] == "ROLLED_BACK"
    site.sql("INSERT INTO account VALUES ('A1')")
    site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY")
    process = ("process", "--request-type", "T", "--json")
    run_to_kill(site, "before", "ftran.features.duplicates.verdicts:conclude", 1, *process)
    assert site.ftran(*process).file["status"] == "COMPLETE"
    assert len((site.shared / "log/a.csv.1.errors.csv").read_text().splitlines()) == 1
    assert site.ftran(*process).json["files"] == []
    ledger.check()

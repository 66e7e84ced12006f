"""A server that hands each file out once."""

import shutil
import signal
from functools import partial

import pytest

from tests.daemon.running import QUICK, files, running, until, with_checksum
from tests.locations.site import files_under
from tests.once.forked import Forked
from tests.once.killer import arm
from tests.run.payments import paid
from tests.sources.bank import PLAIN, code, csv, far_feed, not_taken, private_copies, run

BOTH = pytest.mark.parametrize("goes_on", ["open", "close"])


def archived(site):
    return [(site.shared / path).read_bytes() for path in site.shared_files()]


@BOTH
def test_each_file_is_opened_once_and_the_archive_gets_the_copy(bank, odd, goes_on):
    odd.has(mailbox=goes_on)
    far_feed(bank, odd, "settle_seconds = 0.02")
    odd.drop("a.csv", csv("a"))
    odd.drop("b.csv", csv("b").rstrip())
    assert run(bank).exit == 0
    assert (paid(bank), odd.habits.opened) == (["a", "b"], ["/in/a.csv", "/in/b.csv"])
    assert bank.shared_files() == ["archive/1/a.csv", "archive/2/b.csv"]
    assert ((bank.shared / "archive/1/a.csv").read_text(), private_copies(bank)) == (csv("a"), [])


def test_the_daemon_opens_a_file_and_its_checksum_once_and_takes_the_same_name_again(bank, odd):
    odd.has(mailbox="close", refuses=("write", "remove", "rename"))
    far_feed(bank, odd, "validate_checksum = true", rest=QUICK)
    dropped = with_checksum("a.csv", csv("a").encode())
    for name, content in dropped.items():
        odd.drop(name, content)
    with running(bank):
        until(lambda: files(bank))
        for name, content in with_checksum("a.csv", csv("b").encode()).items():
            odd.drop(f".{name}", content).rename(odd.root / "in" / name)
        until(lambda: "archive/2/a.csv.checksum" in bank.shared_files())
    assert (paid(bank), len(odd.habits.opened), files_under(bank.shared / "archive/1")) == (
        ["a", "b"],
        4,
        dropped,
    )


@pytest.mark.parametrize(
    ("goes_on", "step"),
    [
        ("open", "after ftran.intake.downloads:Downloads._keep"),
        ("close", "before ftran.intake.downloads:Downloads._keep"),
        ("close", "before ftran.intake.downloads:Downloads._conclude"),
        ("close", "after ftran.store.files:insert"),
        ("open", "before ftran.intake.archive:forget"),
        ("open", "after ftran.intake.archive:forget"),
    ],
)
def test_a_kill_after_the_download_loses_nothing_and_repeats_nothing(bank, odd, goes_on, step):
    odd.has(mailbox=goes_on)
    far_feed(bank, odd)
    odd.drop("a.csv", csv("a"))
    killed = Forked(bank, "run", "--feed", "acme", prepare=partial(arm, *step.split(), 1))
    assert killed.finish().exit == -signal.SIGKILL
    assert (run(bank).exit, code(run(bank))) == (0, "NO_FILE")
    assert (paid(bank), archived(bank), private_copies(bank)) == (["a"], [csv("a").encode()], [])


def test_a_plan_or_a_fault_of_ours_leaves_the_file_for_the_next_run_before_a_later_one_of_its_name(bank, odd):
    odd.has(mailbox="close")
    far_feed(bank, odd)
    odd.drop("a.csv", csv("a"))
    assert bank.ftran("plan", "--feed", "acme").exit == 0
    bank.request_type(PLAIN + '[[fields]]\nname = "twice"\nexpr = "id * 2"')
    assert run(bank).exit == 1
    bank.request_type(PLAIN)
    odd.drop("a.csv", csv("later"))
    assert [run(bank).exit, run(bank).exit] == [0, 0]
    assert paid(bank) == ["a", "later"]


def test_a_file_whose_successor_looks_the_same_is_kept_and_shown(bank, odd):
    odd.has(mailbox="open", size="none", tells_time=False, queued=[csv("b")])
    far_feed(bank, odd)
    odd.drop("a.csv", csv("a"))
    bank.ftran("plan", "--feed", "acme")
    assert (run(bank).exit, code(run(bank)), paid(bank)) == (0, "NO_FILE", ["b"])
    assert ([*not_taken(bank).values()], private_copies(bank)) == (["WITHDRAWN"], [csv("a").encode()])


def test_an_encrypted_file_is_kept_and_archived_as_it_came(bank, odd, keyring):
    odd.has(mailbox="open")
    far_feed(bank, odd, 'encryption = true\ngnupg_home = "missing"')
    sent = odd.drop("a.csv.gpg", keyring.encrypt(csv("SECRET").encode())).read_bytes()
    assert (code(run(bank)), private_copies(bank)) == ("SETUP_FAULT", [sent])
    far_feed(bank, odd, f'encryption = true\ngnupg_home = "{keyring.folder}"')
    assert (run(bank).exit, archived(bank)) == (0, [sent])
    assert not any(b"SECRET" in content for content in files_under(bank.home).values())


def test_without_an_archive_the_only_copy_is_kept_in_the_home(bank, odd):
    odd.has(mailbox="close")
    far_feed(bank, odd, "archive = false")
    odd.drop("a.csv", "no,such\ncolumns,here\n")
    assert run(bank).file["status"] == "ERROR"
    assert (bank.home / "var/archive/1/a.csv").read_text() == "no,such\ncolumns,here\n"


def test_a_file_that_another_host_finished_is_archived_from_here_and_not_taken_again(bank, odd):
    odd.has(mailbox="close")
    far_feed(bank, odd)
    odd.drop("a.csv", csv("a") + "b,x\n")
    assert code(run(bank, "--max-errors", 0)) == "TOO_MANY_ERRORS"
    shutil.move(bank.home / "var/downloads", bank.home / "elsewhere")
    assert (run(bank).exit, bank.shared_files()) == (0, [])
    shutil.move(bank.home / "elsewhere", bank.home / "var/downloads")
    assert code(run(bank)) == "NO_FILE"
    assert (paid(bank), bank.shared_files(), private_copies(bank)) == (["a"], ["archive/1/a.csv"], [])


@BOTH
def test_a_download_that_breaks_off_is_never_applied_nor_taken_for_delivered(bank, odd, goes_on):
    odd.has(mailbox=goes_on, breaks_off_at=2**15)
    far_feed(bank, odd)
    odd.drop("a.csv", csv(*range(5000)))
    assert (run(bank).exit, paid(bank)) == (75 if goes_on == "open" else 1, [])
    odd.has(mailbox=goes_on)
    run(bank)
    assert (len(paid(bank)), [*not_taken(bank).values()]) == (
        (0, ["BROKEN_OFF"]) if goes_on == "open" else (5000, [])
    )


def test_a_file_that_its_sender_withdrew_is_kept_and_shown_but_not_applied(bank, odd):
    far_feed(bank, odd)
    path = odd.drop("a.csv", csv("a"))
    bank.ftran("plan", "--feed", "acme")
    path.unlink()
    assert (code(run(bank)), [*not_taken(bank).values()]) == ("NO_FILE", ["WITHDRAWN"])
    assert private_copies(bank) == [csv("a").encode()]


def test_a_local_file_that_goes_before_it_is_finished_is_archived_from_its_copy(bank):
    path = bank.drop("a.csv", csv("a") + "b,x\n")
    sent = path.read_bytes()
    bank.ftran("plan", *bank.run_arguments()[1:])
    assert private_copies(bank) == []
    bank.run("--max-errors", 0)
    path.unlink()
    assert (bank.run().exit, archived(bank), private_copies(bank)) == (0, [sent], [])

"""Servers that keep to SFTP v3 and no more, and locations that ftran may not change."""

import os

import pytest
from paramiko.sftp import SFTP_FAILURE, SFTP_PERMISSION_DENIED

from ftran.demo.sender import HOST, running_sshd
from ftran.errors import Code
from tests.daemon.running import QUICK, await_looks, feed, files, running, until, with_checksum
from tests.locations.site import Site, fails, files_under
from tests.run.payments import paid
from tests.sources.bank import code, csv, far_feed, private_copies, run

ON_THE_SERVER = 'archive_path = "@FAR/archive"\narchive_error_path = "@FAR/error"'
ALL_AT_ONCE = {"mode": "none", "size": "none", "tells_time": False, "missing": SFTP_FAILURE}
NO_CHANGES = ("write", "mkdir", "rename", "remove")


def far_folder(odd, tmp_path, more=""):
    site = Site(tmp_path / "home", odd.location_toml(more=more))
    return site.locations.folder("@FAR/in")


@pytest.mark.parametrize(
    "habits",
    [
        {"mode": "no type"},
        {"size": "zero"},
        {"listed_time_shift": 3600},
        {"missing": SFTP_PERMISSION_DENIED},
        ALL_AT_ONCE,
    ],
    ids=str,
)
def test_a_server_that_tells_little_passes_the_check_and_has_its_files_taken(bank, odd, habits):
    odd.has(**habits)
    far_feed(bank, odd, f"settle_seconds = 0.02\n{ON_THE_SERVER}")
    odd.drop("a.csv", csv("a"))
    (odd.root / "in/folder.csv").mkdir()
    (odd.root / "in/link.csv").symlink_to(odd.drop("other", csv("x")))
    assert [bank.ftran("check").exit, run(bank).exit, code(run(bank))] == [0, 0, "NO_FILE"]
    assert (paid(bank), files_under(odd.root / "archive/1")) == (["a"], {"a.csv": csv("a").encode()})


def test_a_server_that_invents_times_is_told_the_cure_and_then_has_each_file_taken_once(bank, odd):
    odd.has(invents_times=True)
    far_feed(bank, odd, "settle_seconds = 0.02", "read_only = true")
    odd.drop("a.csv", csv("a"))
    assert "trust_times = false for @FAR" in run(bank).output
    far_feed(bank, odd, "settle_seconds = 0.02", "read_only = true\ntrust_times = false")
    assert (run(bank).exit, code(run(bank)), paid(bank)) == (0, "NO_FILE", ["a"])


def test_a_long_listing_agrees_with_stat_though_the_server_does_not(odd, tmp_path):
    odd.has(listed_time_shift=-59)
    names = [odd.drop(f"{number:02}.csv", "1").name for number in range(20)]
    folder = far_folder(odd, tmp_path)
    assert folder.entries() == [folder.stat(name) for name in names]


def test_a_server_that_ignores_a_third_read_is_named_with_its_cure(odd, tmp_path):
    odd.has(most_reads=2)
    data = odd.drop("a.csv", os.urandom(300_000)).read_bytes()
    with fails(Code.INTERRUPTED, "max_requests"):
        b"".join(far_folder(odd, tmp_path, "timeout_seconds = 0.5").blocks("a.csv"))
    assert b"".join(far_folder(odd, tmp_path, "max_requests = 2").blocks("a.csv")) == data


def test_a_server_that_refuses_a_third_read_needs_no_setting(odd, tmp_path):
    odd.has(most_reads=2, answers_further_reads=True)
    data = odd.drop("a.csv", os.urandom(300_000)).read_bytes()
    assert b"".join(far_folder(odd, tmp_path).blocks("a.csv")) == data


@pytest.mark.parametrize("refused", NO_CHANGES)
def test_check_fails_where_the_archive_would_and_its_hint_works(bank, odd, refused):
    odd.has(refuses=(refused,))
    far_feed(bank, odd, ON_THE_SERVER)
    done = bank.ftran("check")
    assert (done.exit, "read_only = true" in done.stdout) == (1, True)
    far_feed(bank, odd, ON_THE_SERVER, "read_only = true")
    assert (bank.ftran("check").exit, code(run(bank))) == (1, "INVALID_CONFIG")
    far_feed(bank, odd, location="read_only = true")
    assert bank.ftran("check").exit == 0


def test_check_fails_where_an_error_log_or_a_receipt_would(bank, odd):
    odd.has(refuses=("rename",))
    far_feed(bank, odd, more='error_log_path = "@FAR"')
    assert "INVALID_ERROR_LOG_PATH" in bank.ftran("check").stdout
    far_feed(bank, odd, 'receipt_path = "@FAR/receipts"', "read_only = true")
    assert "@FAR is read_only" in bank.ftran("check").stdout


def test_check_fails_on_a_read_only_openssh_folder_and_a_run_is_finished_once_that_is_said(bank, tmp_path):
    (far := tmp_path / "far").mkdir()
    for name, content in with_checksum("a.csv", csv("a").encode()).items():
        (far / name).write_bytes(content)
    with running_sshd(tmp_path / "sshd", "-R") as sshd:
        bank.configure(rest=feed(folder="@FAR") + sshd.location_toml(far, "FAR"))
        stopped = run(bank)
        assert (bank.ftran("check").exit, code(stopped), "read_only" in stopped.stderr) == (
            1,
            "ARCHIVE_FAILED",
            True,
        )
        bank.configure(rest=feed(folder="@FAR") + sshd.location_toml(far, "FAR") + "read_only = true")
        assert [bank.ftran("check").exit, run(bank).exit, code(run(bank))] == [0, 0, "NO_FILE"]
    assert (paid(bank), files_under(bank.shared / "archive/1")) == (["a"], files_under(far))


@pytest.mark.parametrize("habits", [{}, ALL_AT_ONCE], ids=["by size and time", "by hash"])
@pytest.mark.parametrize(("master", "location"), [("", "read_only = true"), ("archive = false", "")])
def test_files_that_stay_are_taken_once_and_again_only_when_changed(bank, odd, habits, master, location):
    odd.has(**habits)
    far_feed(bank, odd, master, location)
    odd.drop("a.csv", csv("a"))
    assert (run(bank).exit, code(run(bank))) == (0, "NO_FILE")
    assert bank.ftran("plan", "--feed", "acme", "--json", "--if-no-file", "ok").json["files"] == []
    assert len(odd.habits.opened) == 1 or habits
    odd.drop("a.csv", csv("changed"))
    assert (run(bank).exit, code(run(bank))) == (0, "NO_FILE")
    assert (paid(bank), odd.habits.changes, private_copies(bank)) == (["a", "changed"], [], [])
    assert bank.shared_files() == (["archive/1/a.csv", "archive/2/a.csv"] if location else [])


def test_the_daemon_passes_over_what_it_took_from_a_read_only_server_that_tells_nothing(bank, odd):
    odd.has(**ALL_AT_ONCE, refuses=NO_CHANGES)
    far_feed(bank, odd, location="read_only = true", rest=QUICK)
    odd.drop("a.csv", csv("a"))
    with running(bank) as daemon:
        until(lambda: files(bank))
        await_looks(bank)
        assert [line for line in daemon.lines if line.get("code")] == []
    assert (paid(bank), odd.habits.changes) == (["a"], [])


def test_a_local_read_only_location_is_never_written_to(bank):
    bank.configure(
        'archive_path = "old"\narchive_error_path = "bad"',
        "[locations.SHARED_DIR]\nurl = 'shared'\nread_only = true",
    )
    bank.drop("a.csv", csv("a"))
    assert code(bank.run("--error-log-path", "@SHARED_DIR/log")) == "INVALID_ERROR_LOG_PATH"
    assert (bank.run().exit, code(bank.run()), bank.shared_files()) == (0, "NO_FILE", ["in/a.csv"])
    assert (bank.home / "old/1/a.csv").read_text() == csv("a")


@pytest.mark.parametrize(
    "logins",
    [
        ("password",),
        ("keyboard-interactive",),
        ("publickey", "password"),
        ("password", "publickey"),
        ("publickey", "keyboard-interactive"),
    ],
    ids="+".join,
)
def test_a_second_login_method_works_on_a_server_that_takes_one_service_request(odd, tmp_path, logins):
    odd.has(logins=logins)
    assert far_folder(odd, tmp_path).entries() == []


@pytest.mark.parametrize(
    "offered",
    [
        {"ciphers": ("3des-cbc", "aes128-cbc", "aes256-cbc")},
        {"digests": ("hmac-md5-96", "hmac-md5", "hmac-sha1", "hmac-sha1-96")},
    ],
    ids=["ciphers", "digests"],
)
def test_outdated_ciphers_and_digests_are_refused(odd, tmp_path, offered):
    odd.has(**offered)
    with fails(Code.SETUP_FAULT, "no secure method"):
        far_folder(odd, tmp_path)


def test_wildcards_in_known_hosts_match_unless_a_pattern_excludes_the_host(odd, tmp_path):
    for hosts in ("*", "other,[127.0.0.?]:*", f"!other,[127.*]:{odd.port}"):
        odd.trust(hosts)
        assert far_folder(odd, tmp_path).entries() == []
    for hosts in (f"*,![{HOST}]:*", "[128.*]:*", "!other", "#,*"):
        odd.trust(hosts)
        with fails(Code.HOST_KEY_REFUSED):
            far_folder(odd, tmp_path)

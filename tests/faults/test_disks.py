"""The disks that ftran itself writes to: full, or read-only."""

import tempfile
from functools import partial

import pytest

from tests.daemon.running import until
from tests.faults.disk import small_disk
from tests.faults.midway import held, recovers, says

LARGE_UNITS = "unit_records = 2000"


@pytest.mark.parametrize("name", ["run", "daemon", "portal"])
def test_a_full_home_stops_the_private_copy_and_blames_no_file(site, make, name):
    with small_disk(site.home / "var") as disk:
        target = make(name, master=LARGE_UNITS, prepare=disk.enter)
        target.give(1500)
        disk.fill()
        target.start()
        says(target, "INTERRUPTED", f"{site.home}/var: {disk.words}")
        assert site.sql("TABLE ftran.file_request") == []
        disk.free(target.process.pid)
        recovers(target)


def test_an_upload_that_fills_the_disk_as_it_arrives_is_not_called_a_bad_request(site, make, tmp_path):
    with small_disk(tmp_path / "tmp") as disk:
        target = make("portal", "", "unit_records = 50000", prepare=partial(with_temporary_files_on, disk))
        target.give(35_000)  # Too large to be kept in memory.
        disk.fill()
        target.start()
        assert (target.answer.status_code, disk.words in target.answer.text) == (503, True)
        says(target, "INTERRUPTED", "Free some space", str(disk.folder))
        disk.free(target.process.pid)
        target.start()
        assert target.answer.status_code == 202


def with_temporary_files_on(disk):
    disk.enter()
    tempfile.tempdir = str(disk.folder)


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ("", "INVALID_ERROR_LOG_PATH: 0001.csv (file 1) is COMPLETE, with 1,200 of its records applied"),
        ("atomic = true", "ARCHIVE_FAILED: 0001.csv could not be moved to @VAULT"),
    ],
    ids=["error log", "archive"],
)
def test_a_full_disk_at_the_end_keeps_the_file_and_leaves_no_part(site, make, settings, phrase):
    (vault := site.shared / "archive").mkdir()
    with small_disk(site.shared) as disk:
        site.shared = disk.view
        # To another location, a move is a copy.
        master, rest = f"{LARGE_UNITS}\narchive_path = '@VAULT'", f"[locations.VAULT]\nurl = '{vault}'"
        target = make("run", settings, master, rest, disk.enter)
        target.give(1500)
        with held(target):
            disk.fill(target.process.pid)
        says(target, phrase, disk.words, "Free some space")
        until(lambda: {*site.shared_files()} - {".ballast"} == {"in/0001.csv", "in/0001.csv.checksum"})
        disk.free(target.process.pid)
        recovers(target)


def test_an_archive_that_turns_read_only_keeps_the_file(site, make):
    with small_disk(site.shared / "archive") as disk:
        target = make("daemon", prepare=disk.enter)
        target.give()
        with disk.read_only() as words:
            target.start()
            says(target, "ARCHIVE_FAILED", words)
        target.check_midway()
        target.start()
        target.finish()
        target.ledger.check()
        assert (disk.view / "1/0001.csv").read_bytes() == target.dropped["0001.csv"]
        assert not any((site.shared / "in").iterdir())

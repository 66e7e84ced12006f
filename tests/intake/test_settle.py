import gzip
import hashlib
import logging

import pytest

from ftran.intake import settle
from ftran.intake.arrival import Arrival, fetch
from tests.locations.site import Site, request_type


class Clock:
    """Skips the waits, and lets the test's sender act during them."""

    def __init__(self, real):
        self.time = real.time
        self.slept = 0
        self.sender = lambda: None

    def monotonic(self):
        return self.slept

    def sleep(self, seconds):
        self.slept += seconds
        self.sender()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock(settle.time)
    monkeypatch.setattr(settle, "time", clock)
    return clock


def watch(site, kind=None, **changes):
    entries = [entry for entry in site.folder.entries() if entry.name.endswith(".csv")]
    return settle.settled(site.folder, entries, kind or request_type(), site.settings(**changes))


def outcome(results):
    return [(entry.name, entry.size, ready) for entry, ready in results]


def checksum(data):
    return hashlib.sha256(data).hexdigest().encode()


def test_an_old_local_file_needs_no_wait(local_site, clock):
    local_site.drop("a.csv", age=6)
    assert (outcome(watch(local_site)), clock.slept) == ([("a.csv", 5, True)], 0)


def test_a_servers_clock_is_not_trusted(sftp_site, clock):
    sftp_site.drop("a.csv", age=1000)
    assert (outcome(watch(sftp_site)), clock.slept) == ([("a.csv", 5, True)], 5)


def test_many_files_cost_one_wait_and_one_line_even_from_the_future(site, clock, caplog):
    caplog.set_level(logging.INFO, "ftran")
    for number in range(100):
        site.drop(f"{number:02}.csv", age=-1000)
    assert outcome(watch(site)) == [(f"{number:02}.csv", 5, True) for number in range(100)]
    assert clock.slept == 5
    assert caplog.messages == ["Waiting until 00.csv has been unchanged for 5 seconds."]


def test_the_first_file_does_not_wait_for_the_others(local_site, clock):
    local_site.drop("a.csv", age=6)
    local_site.drop("b.csv")
    assert (next(watch(local_site))[0].name, clock.slept) == ("a.csv", 0)


def test_a_file_that_stops_growing_is_taken_whole(site, clock):
    site.drop("a.csv")
    clock.sender = lambda: clock.slept <= 3 and site.drop("a.csv", b"1\n" * int(clock.slept))
    assert (outcome(watch(site)), clock.slept) == ([("a.csv", 6, True)], 8)


def test_a_writer_that_finishes_while_it_is_looked_for_has_its_file_taken_whole(
    local_site, clock, monkeypatch
):
    local_site.drop("a.csv", age=100)
    last_words = [b"id\n1\n2\n"]

    def is_being_written(_):
        while last_words:
            local_site.drop("a.csv", last_words.pop())
        return False

    monkeypatch.setattr(local_site.folder.storage, "is_being_written", is_being_written)
    assert outcome(watch(local_site)) == [("a.csv", 7, True)]


def test_files_that_keep_growing_are_given_up_together(site, clock):
    clock.sender = lambda: [site.drop(name, b"1\n" * int(clock.slept + 1)) for name in ("a.csv", "b.csv")]
    clock.sender()
    site.drop("c.csv")
    assert [ready for _, ready in watch(site)] == [False, False, True]
    assert clock.slept == 15


def test_a_file_that_changes_while_an_earlier_one_runs_settles_again(site, clock):
    site.drop("a.csv", age=6)
    site.drop("b.csv", age=6)
    results = watch(site)
    next(results)
    before = clock.slept
    site.drop("b.csv", b"longer\n", age=6)
    assert (outcome(results), clock.slept - before) == ([("b.csv", 7, True)], 5)


@pytest.mark.parametrize("changes", [{}, {"settle_seconds": 0}])
def test_a_file_that_vanishes_is_left_out(site, clock, changes):
    gone = site.drop("a.csv")
    site.drop("b.csv")
    results = watch(site, **changes)
    gone.unlink()
    assert outcome(results) == [("b.csv", 5, True)]


@pytest.mark.parametrize("changes", [{"settle_seconds": 0}, {"ready_suffix": ".done"}])
def test_a_marker_or_zero_seconds_means_no_wait(site, clock, changes):
    site.drop("a.csv", b"id\n1")
    assert (outcome(watch(site, **changes)), clock.slept) == ([("a.csv", 4, True)], 0)


def test_a_matching_checksum_skips_the_wait_and_the_file_is_downloaded_once(relay, tmp_path, clock):
    data = bytes(3_000_000)
    with Site(tmp_path, relay.sshd.location_toml(tmp_path / "shared")) as site:
        site.drop("a.csv", data)
        site.drop("a.csv.checksum", checksum(data))
        ((entry, ready),) = watch(site, validate_checksum=True)
        settings = site.settings(validate_checksum=True)
        with fetch(Arrival.dropped(site.folder, entry, settings), settings, site.home) as copy:
            assert (ready, clock.slept, copy.file.read()) == (True, 0, data)
        assert relay.bytes < 1.1 * len(data)


@pytest.mark.parametrize("sidecar", [None, b"", checksum(b"other")])
def test_a_missing_or_wrong_checksum_waits_out_the_settling(site, clock, sidecar):
    site.drop("a.csv", age=1000)
    if sidecar is not None:
        site.drop("a.csv.checksum", sidecar, age=-1)
    assert (outcome(watch(site, validate_checksum=True)), clock.slept) == ([("a.csv", 5, True)], 5)


@pytest.mark.parametrize("late", ["a.csv", "a.csv.checksum"])
def test_the_wait_ends_when_file_and_checksum_agree(site, clock, late):
    whole = {"a.csv": b"id\n1\n", "a.csv.checksum": checksum(b"id\n1\n")}
    for name, data in whole.items():
        site.drop(name, data[:2] if name == late else data)
    clock.sender = lambda: clock.slept == 2 and site.drop(late, whole[late])
    assert (outcome(watch(site, validate_checksum=True)), clock.slept) == ([("a.csv", 5, True)], 2)


FIXED = 'format = "fixed"\nrecord_length = 3\n'


@pytest.mark.parametrize(
    ("data", "file", "seconds"),
    [
        (b"id\n1", "", 60),
        (b"id\r1\r", "", 5),
        (b"id\r\n1\r\n\x1a", "", 5),
        (b"", "", 5),
        ("id\n1\n".encode("utf-16"), "", 5),
        ("\ufeffid\n1\n".encode("utf-16-be"), "", 5),
        ("id\n1\u0a05".encode("utf-16"), "", 60),
        ("id\n1\n".encode("utf-16")[:-1], "", 60),
        ("id\x851\x85".encode("cp037"), 'encoding = "cp037"', 5),
        ("id\n1\n".encode("cp037"), 'encoding = "cp037"', 5),
        ("id\n1".encode("cp037"), 'encoding = "cp037"', 60),
        (b"id\n1\x85", 'encoding = "latin-1"', 60),
        (b"abcdef", FIXED, 5),
        (b"abcde", FIXED, 60),
        ("abc".encode("utf-16"), FIXED, 5),
        (b'{"a":1}\n{"a":2}', 'format = "json"', 60),
        (b' [{"a":1}]', 'format = "json"', 5),
        (b"<a/>", 'format = "xml"', 5),
        (gzip.compress(b"id\n1", mtime=0), "", 5),
        (b"id\n1\nTRL", '[footer]\ntag = "TRL"', 5),
    ],
)
def test_text_that_stops_within_a_line_settles_twelve_times_as_long(local_site, clock, data, file, seconds):
    local_site.drop("a.csv", data, age=-1000)
    assert outcome(watch(local_site, request_type(file))) == [("a.csv", len(data), True)]
    assert clock.slept == seconds


def test_the_long_wait_says_why_and_encryption_needs_none(sftp_site, clock, caplog):
    caplog.set_level(logging.INFO, "ftran")
    sftp_site.drop("a.csv", b"id\n1")
    list(watch(sftp_site, encryption=True))
    assert clock.slept == 5
    list(watch(sftp_site))
    assert "60 seconds: its last line has no line end" in caplog.messages[-1]


def test_a_fresh_file_settles_by_the_real_clock(site):
    site.drop("a.csv")
    assert outcome(watch(site, settle_seconds=0.05)) == [("a.csv", 5, True)]

import hashlib
import resource

import pytest

from ftran.errors import Code
from ftran.intake.arrival import Arrival, fetch
from ftran.intake.downloads import Scratch
from tests.intake.opening import DATA, opened
from tests.locations.site import fails


def test_a_copy_is_whole_hashed_and_closed_after_use(local_site):
    arrival = Arrival.local(local_site.drop("a.csv", DATA))
    with fetch(arrival, local_site.settings(max_file_bytes=len(DATA)), local_site.home) as copy:
        assert (copy.file.read(), copy.size, copy.sha256) == (DATA, 20, hashlib.sha256(DATA).hexdigest())
    assert copy.file.closed


def test_a_file_known_to_be_too_large_is_not_read(local_site):
    with fails(Code.TOO_LARGE, "max_file_bytes"):
        fetch(Arrival("a.csv", 11, pytest.fail), local_site.settings(max_file_bytes=10), local_site.home)


def test_a_stream_without_end_is_stopped_at_the_limit(local_site):
    def endless(write):
        while True:
            write(b"1")

    with fails(Code.TOO_LARGE):
        fetch(Arrival("a.csv", None, endless), local_site.settings(max_file_bytes=10), local_site.home)


@pytest.mark.parametrize("new", [DATA * 2, DATA[:5], DATA[::-1]])
def test_a_file_that_changes_while_it_is_read_interrupts(site, new, monkeypatch):
    site.drop("a.csv", DATA, age=100)
    arrival = Arrival.dropped(site.folder, site.folder.stat("a.csv"), site.settings())
    write = Scratch.write
    monkeypatch.setattr(Scratch, "write", lambda *given: (write(*given), site.drop("a.csv", new)))
    with fails(Code.INTERRUPTED, "changed while it was read"):
        arrival.download()


def test_a_disk_that_takes_no_more_interrupts(local_site):
    arrival = Arrival("a.csv", None, lambda write: [write(bytes(1000)) for _ in range(9000)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8_000_000, limits[1]))
    try:
        with fails(Code.INTERRUPTED, "Free some space"):
            fetch(arrival, local_site.settings(), local_site.home)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["absent.csv", "shared"])
def test_a_local_path_that_is_no_file_is_refused(local_site, name):
    with fails(Code.NO_FILE, name):
        Arrival.local(local_site.home.path / name)


def test_an_empty_file_reaches_the_reader(site):
    assert opened(site, b"") == b""

import io
import os
import random

import pytest

from ftran.errors import Code
from tests.locations.site import fails, files_under


def test_only_regular_files_are_listed_or_read(site):
    site.drop("b.csv", b"12")
    site.drop("a.csv", b"1")
    (site.inbox / "folder.csv").mkdir()
    (site.inbox / "link.csv").symlink_to(site.home.path / "ftran.toml")
    os.mkfifo(site.inbox / "fifo.csv")
    assert [(entry.name, entry.size) for entry in site.folder.entries()] == [("a.csv", 1), ("b.csv", 2)]
    for name in ("folder.csv", "link.csv", "fifo.csv", "absent.csv", "long" * 100):
        assert site.folder.stat(name) is None
        with fails(Code.INTERRUPTED):
            site.folder.download(name, pytest.fail)


def test_a_stamp_changes_with_the_file(site):
    site.drop("a.csv", b"1", age=100)
    (listed,) = site.folder.entries()
    assert site.folder.stat("a.csv") == listed
    site.drop("a.csv", b"2")
    assert site.folder.stat("a.csv").stamp != listed.stamp


def test_a_file_of_any_size_comes_back_as_it_was_put(site):
    folder = site.folder
    for size in (0, 1, 2**15, 2**15 + 1, 261_120, 261_121, 5_000_003, 2):
        data = random.Random(size).randbytes(size)
        folder.put("é [1].csv", io.BytesIO(data))
        received = io.BytesIO()
        folder.download("é [1].csv", received.write)
        assert received.getvalue() == data
        assert files_under(site.inbox) == {"é [1].csv": data}


def test_a_killed_put_keeps_the_old_file_and_its_repeat_leaves_no_litter(site):
    class Killed(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise SystemExit
            return super().read(size)

    site.drop("log.csv", b"old")
    with pytest.raises(SystemExit):
        site.folder.put("log.csv", Killed(b"half"))
    assert files_under(site.inbox)["log.csv"] == b"old"
    site.folder.put("log.csv", io.BytesIO(b"new"))
    assert files_under(site.inbox) == {"log.csv": b"new"}


def test_put_never_writes_through_a_link(site):
    outside = site.home.path / "outside"
    outside.write_text("kept")
    (site.inbox / "log.csv").symlink_to(outside)
    site.folder.put("log.csv", io.BytesIO(b"new"))
    assert outside.read_text() == "kept"


def test_a_receivers_failure_is_its_own_and_the_folder_still_works(site):
    def full(_):
        raise OSError("the receiver's")

    site.drop("a.csv", bytes(3_000_000))
    with pytest.raises(OSError, match="receiver's"):
        site.folder.download("a.csv", full)
    assert site.folder.stat("a.csv").size == 3_000_000


def test_require_names_what_is_wrong(site):
    site.drop("a.csv")
    with fails(Code.INVALID_PATH, "does not exist"):
        site.folder.child("new").require(Code.INVALID_PATH)
    with fails(Code.INVALID_ERROR_LOG_PATH, "not a folder"):
        site.folder.child("a.csv").require(Code.INVALID_ERROR_LOG_PATH)
    with fails(Code.INVALID_PATH, "not a folder"):
        site.locations.folder("@SHARED_DIR/in/a.csv/new").can_make(Code.INVALID_PATH)


def test_checks_leave_nothing_behind(site):
    site.folder.require(Code.INVALID_PATH, writable=True)
    site.locations.folder("@SHARED_DIR/in/a/b").can_make(Code.INVALID_PATH)
    assert list(site.inbox.iterdir()) == []


def test_make_makes_parents_and_may_be_repeated(site):
    for _ in range(2):
        site.locations.folder("@SHARED_DIR/a/b/c").make()
    assert (site.shared / "a/b/c").is_dir()

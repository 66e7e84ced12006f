import hashlib
import itertools
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from ftran.demo.sender import running_sshd
from ftran.errors import Code
from ftran.intake.archive import Moved, Original, can_archive, move
from tests.intake.opening import DATA
from tests.locations.site import Site, fails, files_under

DROPPED = {"a.csv": DATA, "a.csv.checksum": b"sum", "a.csv.done": b""}
ARCHIVED = {f"12/{name}": data for name, data in DROPPED.items()}
NEW = {"a.csv": b"a new file", "a.csv.checksum": b"new sum", "a.csv.done": b""}


class Route:
    """A file that was read, on its way from @SHARED_DIR/in to an archive."""

    def __init__(self, site, destination, archive):
        self.site, self.archive = site, archive
        self.folder, self.destination = site.folder, site.locations.folder(destination)
        self.start()

    def start(self):
        shutil.rmtree(self.archive, ignore_errors=True)
        shutil.rmtree(self.site.home.var())
        self.drop(DROPPED)
        self.stamp = self.folder.stat("a.csv").stamp
        self.sha256 = hashlib.sha256(DATA).hexdigest()

    def drop(self, files):
        for name, data in files.items():
            self.site.drop(name, data)

    def move(self):
        settings = self.site.settings(ready_suffix=".done")
        return move(Original(self.folder, "a.csv", self.stamp, self.sha256, 12), self.destination, settings)

    @property
    def files(self):
        return files_under(self.site.inbox), files_under(self.archive)

    @contextmanager
    def changing(self, around):
        """Put `around` about every call that changes a location."""
        with pytest.MonkeyPatch.context() as patch:
            for storage in {self.folder.storage, self.destination.storage}:
                for name in ("create", "rename", "remove", "make_folder"):
                    patch.setattr(storage, name, around(name, getattr(storage, name)))
            yield

    def killed_moves(self):
        """Start afresh and stop dead after each change in turn, until a move gets through."""
        for last in itertools.count(1):
            steps = itertools.count(1)

            def mortal(_, call, steps=steps, last=last):
                def step(*arguments, **options):
                    call(*arguments, **options)
                    if next(steps) == last:
                        raise SystemExit

                return step

            self.start()
            try:
                with self.changing(mortal):
                    self.move()
            except SystemExit:
                yield
            else:
                assert last > 4
                return


@pytest.fixture(params=["local", "sftp", "local to sftp", "sftp to local", "sftp to sftp"])
def route(request, tmp_path, sshd):
    source, _, other = request.param.partition(" to ")
    toml = sshd.location_toml(tmp_path / "shared") if source == "sftp" else ""
    if other == "sftp":
        toml += sshd.location_toml(tmp_path / "vault", "VAULT")
    else:
        toml += '[locations.VAULT]\nurl = "vault"'
    destination, archive = ("@VAULT/old", "vault/old") if other else ("@SHARED_DIR/old", "shared/old")
    with Site(tmp_path, toml) as site:
        yield Route(site, destination, tmp_path / archive)


def test_a_file_moves_with_its_sidecars_and_a_repeat_changes_nothing(route):
    for _ in range(2):
        assert route.move() == Moved("moved", route.destination.child("12"))
        assert route.files == ({}, ARCHIVED)


def test_a_move_killed_after_any_step_is_finished_by_the_same_call(route):
    for _ in route.killed_moves():
        assert route.move().outcome == "moved"
        assert route.files == ({}, ARCHIVED)


def test_a_new_file_dropped_after_a_kill_at_any_step_stays(route):
    for _ in route.killed_moves():
        archived = (route.archive / "12/a.csv").exists()
        route.drop(NEW)
        assert route.move().outcome == ("moved" if archived else "changed")
        assert route.files[0] == NEW
        assert route.files[1].items() <= ARCHIVED.items()


def test_the_same_bytes_dropped_again_after_the_move_stay(route):
    route.move()
    route.site.drop("a.csv", DATA, age=-5)
    assert route.move().outcome == "moved"
    assert route.files == ({"a.csv": DATA}, ARCHIVED)


def test_a_file_rewritten_at_once_at_the_same_size_stays_with_its_sidecars(route):
    route.site.drop("a.csv", DATA[::-1])
    if route.folder.storage.remote:
        route.stamp = route.folder.stat("a.csv").stamp
    else:
        route.site.drop("a.csv", DATA[::-1], age=-0.5)
    assert route.move() == Moved("changed")
    assert route.files == (DROPPED | {"a.csv": DATA[::-1]}, {})


@pytest.mark.parametrize("route", ["sftp", "sftp to local"], indirect=True)
@pytest.mark.parametrize("was_copied", [False, True])
def test_a_large_file_rewritten_with_its_size_and_time_stays(route, was_copied):
    read, rewritten = bytes(2**23) + b"1", bytes(2**23) + b"2"
    route.site.drop("a.csv", rewritten)
    route.stamp, route.sha256 = route.folder.stat("a.csv").stamp, hashlib.sha256(read).hexdigest()
    if was_copied:  # By a move that was killed.
        (route.archive / "12").mkdir(parents=True)
        (route.archive / "12/a.csv").write_bytes(read)
    route.move()
    assert route.files[0].get("a.csv", b"")[-1:] == b"2"


def test_a_file_replaced_during_the_move_is_not_lost(route):
    def replacing(name, call):
        def step(*arguments, **options):
            call(*arguments, **options)
            if name == "rename":
                route.site.drop("a.csv", b"a new file")

        return step

    with route.changing(replacing):
        assert route.move().outcome == "changed"
    assert route.files[0]["a.csv"] == b"a new file"


def test_a_file_that_was_only_touched_moves(route):
    route.site.drop("a.csv", DATA, age=100)
    assert route.move().outcome == "moved"
    assert route.files == ({}, ARCHIVED)


def test_a_file_too_large_to_have_been_hashed_moves_by_its_stamp(route):
    route.sha256 = None
    assert [route.move().outcome for _ in range(2)] == ["moved", "moved"]
    assert route.files == ({}, ARCHIVED)


def test_a_file_in_neither_place_is_gone(route):
    (route.site.inbox / "a.csv").unlink()
    assert route.move().outcome == "gone"


def test_a_name_already_in_the_archive_keeps_both(route):
    (route.archive / "12").mkdir(parents=True)
    (route.archive / "12/a.csv").write_bytes(DATA[::-1])
    (route.archive / "12-2").write_bytes(b"a file")
    for _ in range(2):
        assert route.move().slot == route.destination.child("12-3")
    moved = {f"12-3/{name}": data for name, data in DROPPED.items()}
    assert route.files == ({}, {"12/a.csv": DATA[::-1], "12-2": b"a file", **moved})


def test_an_archive_that_cannot_be_written_leaves_the_file(route):
    route.archive.parent.mkdir(exist_ok=True)
    route.archive.write_text("in the way")
    with fails(Code.ARCHIVE_FAILED, "not a folder"):
        route.move()
    assert files_under(route.site.inbox) == DROPPED


def test_a_copy_that_arrives_damaged_never_replaces_the_original(local_site):
    def damaging(name, call):
        return (
            (lambda path, blocks, mode: call(path, [b"".join(blocks)[::-1]], mode))
            if name == "create"
            else call
        )

    route = Route(local_site, "@INSTALL_DIR/old", local_site.home.path / "old")
    with route.changing(damaging), fails(Code.ARCHIVE_FAILED, "copy differs"):
        route.move()
    assert route.files == (DROPPED, {})


def test_a_server_that_lets_nothing_be_moved_fails_the_archive(tmp_path):
    with running_sshd(tmp_path / "sshd", "-P rename,remove") as sshd:
        site = Site(tmp_path, sshd.location_toml(tmp_path / "shared"))
        with site, fails(Code.ARCHIVE_FAILED, "Permission denied"):
            Route(site, "@SHARED_DIR/old", site.shared / "old").move()
    assert files_under(site.inbox) == DROPPED


@pytest.mark.parametrize("remote", [False, True])
def test_a_move_crosses_file_systems_within_a_location(tmp_path, sshd, remote):
    toml = sshd.location_toml(Path("/"), "ALL") if remote else '[locations.ALL]\nurl = "/"'
    (tmp_path / "drop").mkdir()
    (tmp_path / "drop/a.csv").write_bytes(data := DATA * 300_000)
    (tmp_path / "drop/a.csv").chmod(0o600)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other, Site(tmp_path / "home", toml) as site:
        folder, destination = (site.locations.folder(f"@ALL{path}") for path in (tmp_path / "drop", other))
        read = (folder.stat("a.csv").stamp, hashlib.sha256(data).hexdigest())
        assert move(Original(folder, "a.csv", *read, 12), destination, site.settings()).outcome == "moved"
        assert (files_under(tmp_path / "drop"), files_under(Path(other))) == ({}, {"12/a.csv": data})
        assert Path(other, "12/a.csv").stat().st_mode & 0o777 == 0o600


def test_the_drop_folder_cannot_be_its_own_archive(local_site):
    can_archive(local_site.folder, local_site.folder.child("old"))
    with fails(Code.INVALID_CONFIG, "archive_path"):
        can_archive(local_site.folder, local_site.locations.folder("shared/in/"))


def test_a_new_file_that_comes_in_the_last_moment_stays(route):
    def just_before(name, call):
        def step(path, *arguments, **options):
            if name in ("rename", "remove") and str(path).endswith("/in/a.csv") and next(turns) == 0:
                route.site.drop("a.csv", NEW["a.csv"])
            return call(path, *arguments, **options)

        return step

    turns = itertools.count()
    with route.changing(just_before):
        assert route.move().outcome == "changed"
    assert route.files[0] == {"a.csv": NEW["a.csv"]}
    assert route.files[1].items() <= ARCHIVED.items()

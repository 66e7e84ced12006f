"""A home whose @SHARED_DIR is local or on SFTP, with a drop folder that tests also reach directly."""

import os
import time
from contextlib import contextmanager

import msgspec
import pytest

from ftran.config.home import Home
from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import FtranError
from ftran.intake.locations.folder import Locations
from tests.fixtures.site import MANIFESTS


class Site:
    def __init__(self, path, toml=""):
        self.shared = path / "shared"
        self.inbox = self.shared / "in"
        self.inbox.mkdir(parents=True, exist_ok=True)
        (path / "ftran.toml").write_text(toml)
        self.home = Home.load(path)
        self.locations = Locations(self.home)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.locations.__exit__()

    @property
    def folder(self):
        return self.locations.folder("@SHARED_DIR/in")

    def drop(self, name, data=b"id\n1\n", age=0):
        path = self.inbox / name
        path.write_bytes(data)
        if age:
            os.utime(path, (time.time() - age,) * 2)
        return path

    def settings(self, **changes):
        return msgspec.structs.replace(self.home.master, **changes)


@pytest.fixture
def local_site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def sftp_site(tmp_path, sshd):
    with Site(tmp_path, sshd.location_toml(tmp_path / "shared")) as site:
        yield site


@pytest.fixture(params=["local", "sftp"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")


def request_type(file="", rest=""):
    return RequestType.build(TypeSource("PAY", f"process = false\n[file]\n{file}\n{rest}", {}))


def files_under(path):
    """Without manifests."""
    found = (file for file in path.rglob("*") if file.is_file())
    kept = (file for file in found if not any(own in str(file) for own in MANIFESTS))
    return {str(file.relative_to(path)): file.read_bytes() for file in kept}


@contextmanager
def fails(code, saying=""):
    with pytest.raises(FtranError) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message
    assert saying in f"{caught.value.message} {caught.value.hint}"
